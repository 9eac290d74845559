"""How well one setting of τ, step and λ serves a sample of signals."""

from dataclasses import dataclass

import numpy as np

from certify.certificates.fixed_lam import at_lams
from certify.inputs import Array
from certify.studies.signals import Signals
from certify.studies.statistics import binomial_interval

OBJECTIVES = ("share", "radius")
# The first λ to try, over the norm of the weakest spike's data, near which that spike is lost.
# Close spikes of one sign help each other, and can outlast it.
LAM_LADDER = np.r_[0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1.05, 1.25, 1.6, 2]
LAM_ROUNDS, LAM_POINTS = 2, 6


@dataclass(frozen=True)
class Setting:
    """τ, a step and a λ, with their figures on some signals. See `Tuning`."""

    tau: float | None
    step: float
    lam: float | None
    share: float
    share_interval: tuple[float, float]
    mean_radius: float
    undecided: float
    signals: int

    def score(self, objective: str) -> tuple[float, float]:
        """Return what is maximised. The other objective breaks ties."""
        pair = self.share, self.mean_radius
        return pair if objective == "share" else pair[::-1]

    def name(self) -> str:
        """Return the setting as text."""
        tau = "" if self.tau is None else f"τ = {self.tau:.4g}, "
        return f"{tau}step {self.step:.5g}" + ("" if self.lam is None else f", λ = {self.lam:.5g}")

    def figures(self) -> str:
        """Return the figures as text."""
        low, high = self.share_interval
        doubt = f", {self.undecided:.1%} undecided" if self.undecided else ""
        return (
            f"{self.share:.1%} guaranteed ({low:.1%} to {high:.1%}, {self.signals:,} signals), "
            f"mean radius {self.mean_radius:.3g}{doubt}"
        )


def best_setting(
    signals: Signals, method: str, objective: str, retained: float, pair: tuple[float, float]
) -> Setting:
    """Return this pair (τ, step) with its best λ among those that retain enough."""
    tried: dict[float, Setting] = {}
    # λ takes about its own size off the norm of a spike's data.
    shares = np.unique(np.minimum(LAM_LADDER, 1 - retained)) if retained else LAM_LADDER
    lams = shares * signals.layout.weakest
    for _ in range(1 + LAM_ROUNDS):
        tried |= dict(zip(lams.tolist(), _settings(signals, method, *pair, lams), strict=True))
        order = sorted(tried)
        i = max(range(len(order)), key=lambda i: tried[order[i]].score(objective))
        if tried[order[i]].lam is None:
            return max(tried.values(), key=lambda setting: setting.undecided)
        lams = np.linspace(order[max(i - 1, 0)], order[min(i + 1, len(order) - 1)], LAM_POINTS + 2)
        lams = lams[1:-1]
    return tried[order[i]]


def measured(signals: Signals, method: str, setting: Setting) -> Setting:
    """Return a setting's figures on these signals."""
    if setting.lam is None:
        return setting
    return _settings(signals, method, setting.tau or 0.0, setting.step, np.array([setting.lam]))[0]


def _settings(signals: Signals, method: str, tau: float, step: float, lams: Array) -> list[Setting]:
    design, positions = signals.on_grid(method, tau, step)
    count = len(positions)
    amplitudes = np.outer(signals.strengths, signals.layout.pattern.amplitudes)
    found = at_lams(design, positions, amplitudes, np.tile(lams, (count, 1)))
    hits = (found.noise_radius > signals.noise).sum(0)
    low, high = binomial_interval(hits, count)
    return [
        Setting(
            tau=tau if method == "sr-lasso" else None,
            step=step,
            lam=lam if found.right[:, i].any() else None,
            share=float(hits[i] / count),
            share_interval=(float(low[i]), float(high[i])),
            mean_radius=float(found.noise_radius[:, i].mean()),
            undecided=float(np.mean(~found.decided[:, i])),
            signals=count,
        )
        for i, lam in enumerate(lams.tolist())
    ]
