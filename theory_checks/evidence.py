"""What a check finds, and the few ways in which evidence becomes an outcome.

No check names an outcome. It hands its evidence to one of these functions, and each of them can
say no. Only exact algebra and ball arithmetic can say "proved".
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

import certify as ct

type Box = Mapping[str, tuple[float, float]]


class Outcome(StrEnum):
    """How a claim ends, from the weakest to the strongest."""

    REFUTED = "refuted"
    UNDECIDED = "undecided"
    SUPPORTED = "supported"
    PROVED = "proved"


class Basis(StrEnum):
    """The arithmetic behind an outcome, from the weakest to the strongest."""

    FLOATS = "floating point"
    BALLS = "enclosure"
    ALGEBRA = "symbolic"


REFUTED, UNDECIDED, SUPPORTED, PROVED = Outcome
RIGOROUS = {True: PROVED, False: REFUTED, None: UNDECIDED}
# A first, cheap enclosure. `decide` narrows it if the claimed bound falls inside.
COARSE = 1e-3


@dataclass(frozen=True)
class Finding:
    """An outcome, with the arithmetic and the facts behind it."""

    outcome: Outcome
    basis: Basis
    evidence: str


def exact(relation: Any, evidence: str) -> Finding:
    """Judge a SymPy relation, under the assumptions that its symbols carry."""
    holds = {sp.true: True, sp.false: False}.get(sp.sympify(relation))
    return Finding(RIGOROUS[holds], Basis.ALGEBRA, evidence)


def identity(left: Any, right: Any, evidence: str = "") -> Finding:
    """Judge left = right, for expressions or for lists of them, at all values of the symbols."""
    sides = (sp.Matrix(side if isinstance(side, list) else [side]) for side in (left, right))
    differences = (next(sides) - next(sides)).applyfunc(lambda d: sp.cancel(sp.expand(d)))
    if all(difference == 0 for difference in differences):
        return exact(True, evidence)
    symbols = sorted(differences.free_symbols, key=str)
    point = {symbol: sp.Rational(2 + i, 7) for i, symbol in enumerate(symbols)}
    if any(difference.is_zero is False for difference in differences.subs(point)):
        return exact(False, evidence)
    return exact(sp.Eq(differences.norm(1), 0), evidence)


def decided(holds: bool | None, evidence: str) -> Finding:
    """Pass on a verdict that `certify` reached in ball arithmetic."""
    return Finding(RIGOROUS[holds], Basis.BALLS, evidence)


def bounded(formula: Any, box: Box, bound: float, evidence: str = "") -> Finding:
    """Judge formula ≤ bound on the whole box."""
    return decided(ct.supremum(formula, box, tol=COARSE).decide(bound).holds, evidence)


def touches_zero(
    formula: sp.Expr, x: sp.Symbol, order: int, near: float, end: float, box: Box, evidence: str
) -> Finding:
    """Judge formula ≤ 0 for 0 ≤ x ≤ end, where it has a zero of this order at x = 0.

    No enclosure decides an inequality that is tight. So up to `near` Taylor's theorem takes over:
    the lower derivatives vanish at 0, and the next one is negative.
    """
    at_zero = [formula.diff(x, j).subs(x, 0) for j in range(order)]
    taylor = every(
        identity(at_zero, [0] * order),
        bounded(formula.diff(x, order), {x.name: (0, near), **box}, 0),
    )
    if taylor.outcome is REFUTED:  # that is this proof's failure, and not the claim's
        taylor = replace(taylor, outcome=UNDECIDED)
    return every(taylor, bounded(formula, {x.name: (near, end), **box}, 0, evidence))


def sampled(holds: ArrayLike, evidence: str) -> Finding:
    """Judge cases tried in floating point: one failure refutes, and none proves anything."""
    outcome = UNDECIDED if not np.size(holds) else SUPPORTED if np.all(holds) else REFUTED
    return Finding(outcome, Basis.FLOATS, evidence)


def agree(left: Any, right: Any, tolerance: float, what: str) -> Finding:
    """Judge sampled values that should be equal. Rounding errors are not printed: they vary."""
    error = float(np.max(np.abs(np.subtract(left, right))))
    if not np.isfinite(error):
        return Finding(UNDECIDED, Basis.FLOATS, f"{what}: the values are not finite.")
    close = error <= tolerance
    size = f"equal to within {tolerance:g}" if close else f"they differ by {error:.3g}"
    return sampled(close, f"{what}: {size}.")


def within(ratios: ArrayLike, what: str) -> Finding:
    """Judge a sampled bound by the ratios of the true values to it, which must lie in [0, 1]."""
    ratios = np.asarray(ratios)
    evidence = f"{what}: the largest ratio to the bound is {ratios.max():.3g}."
    return sampled((ratios >= 0) & (ratios <= 1), evidence)


def instance(finding: Finding) -> Finding:
    """Judge a general claim by one case of it, which can refute it but cannot prove it."""
    return replace(finding, outcome=SUPPORTED) if finding.outcome is PROVED else finding


def every(*findings: Finding) -> Finding:
    """Judge a conjunction: it is as strong as its weakest part."""
    outcome = min((finding.outcome for finding in findings), key=list(Outcome).index)
    deciding = [finding for finding in findings if finding.outcome is outcome]
    basis = min((finding.basis for finding in deciding), key=list(Basis).index)
    return Finding(outcome, basis, " ".join(f.evidence for f in findings if f.evidence))


def readings(*findings: Finding) -> Finding:
    """Judge a claim that can be read in several ways: it is undecided if they disagree."""
    whole = every(*findings)
    disagree = whole.outcome is REFUTED and any(f.outcome is not REFUTED for f in findings)
    return replace(whole, outcome=UNDECIDED) if disagree else whole


def listed(values: Iterable[Any], form: str = ".3g") -> str:
    """Return numbers as text, separated by commas."""
    return ", ".join(format(value, form) for value in values)


def seeded(seed: int) -> np.random.RandomState:
    """Return random numbers from the one generator whose stream NumPy promises never to change."""
    return np.random.RandomState(seed)
