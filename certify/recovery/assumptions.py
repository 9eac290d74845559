"""The hypotheses of Boyer, de Castro and Salmon's theorems, evaluated on an estimate."""

import math
from dataclasses import dataclass

import numpy as np

from certify.display import Result
from certify.model.spikes import Spikes

MAX_LAM_SNR = (math.sqrt(17) - 4) / 2
LEAST_SEPARATION = 1.26  # over fc


@dataclass(frozen=True)
class Assumption:
    """One inequality between `value` and `bound`, and whether it holds."""

    statement: str
    value: float
    bound: float
    holds: bool


@dataclass(frozen=True, repr=False, eq=False)
class Assumptions(Result):
    """The four hypotheses. They are sufficient, and far from necessary."""

    sampling_rate: Assumption
    large_lam: Assumption
    no_overfitting: Assumption
    separation: Assumption

    @classmethod
    def of(cls, fc: int, spikes: Spikes, lam: float, std: float, sigma: float) -> Assumptions:
        """Evaluate them, given CBLasso's λ, the deviation σ0 of one component, and σ̂."""
        n, mass = 2 * fc + 1, float(np.abs(spikes.amplitudes).sum())
        product = lam * mass / (math.sqrt(2) * std) if std > 0 else math.inf
        least = 2 * math.sqrt(2 * math.log(n) / n)
        x = np.sort(spikes.positions % 1)
        apart = float(np.diff(x, append=x[0] + 1).min()) if len(x) > 1 else math.inf
        needed = LEAST_SEPARATION / fc
        return cls(
            Assumption("λ·SNR ≤ (√17 − 4)/2", product, MAX_LAM_SNR, product <= MAX_LAM_SNR),
            Assumption("λ ≥ 2√(2·log n/n)", lam, least, lam >= least),
            Assumption("σ̂ > 0", sigma, 0.0, sigma > 0),
            Assumption("separation ≥ 1.26/fc", apart, needed, apart >= needed),
        )

    @property
    def holds(self) -> bool:
        """Whether all four hold."""
        return all(item.holds for item in vars(self).values())

    def headline(self) -> str:
        if self.holds:
            return "The CBLasso theorems' assumptions hold for this estimate."
        return "The CBLasso theorems do not cover this estimate. It may be good all the same."

    def rows(self) -> list[tuple[str, str]]:
        return [
            (a.statement, f"{'holds' if a.holds else 'fails'}: {a.value:.4g} against {a.bound:.4g}")
            for a in vars(self).values()
        ]
