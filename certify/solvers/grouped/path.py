"""The group Lasso at a falling sequence of λ, with one pass over Γ for many of them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from certify.designs.matrix import DenseDesign
from certify.inputs import Array
from certify.solvers.grouped.descent import INNER_TOL, Descent
from certify.solvers.grouped.problem import Point

FIRST_BATCH, MAX_BATCH = 8, 16
# A batch shares the cost of its gradient steps, so it can afford many.
GRADIENT_ROUNDS = 12
# A batch spans no more than this ratio of λ, so that its entrants can be foreseen.
LEAST_RATIO = 0.45
# Extrapolation amplifies errors by the sum of its weights. Beyond this, fewer points are used.
MAX_AMPLIFICATION = 100


def follow(descent: Descent, lams: list[float], tol: float) -> Iterator[Point]:
    """Yield the minimiser at each λ.

    A product of a dense Γ with one vector waits on memory, and one with many vectors does not. So
    a batch of λ is solved on one working set, and checked in one product. The first point that
    fails its check is mended by the ordinary descent, and the next batch starts from there.
    """
    last: list[tuple[float, Point]] = []
    dense, size, done = isinstance(descent.problem.design, DenseDesign), FIRST_BATCH, 0
    while done < len(lams):
        ahead = lams[done : done + size] if dense and done else []
        batch, passed = [lam for lam in ahead if lam > LEAST_RATIO * lams[done - 1]], 0
        if batch:
            for lam, point in zip(batch, _attempt(descent, last, batch, tol), strict=False):
                descent.point = point
                if descent.distance(point, lam, tol) > 1:
                    break
                last, passed = [*last[-2:], (lam, point)], passed + 1
                yield point
            size = min(2 * size, MAX_BATCH) if passed == len(batch) else max(2, passed + 1)
        done += passed
        if not batch or passed < len(batch):
            last = [*last[-2:], (lams[done], descent.run(lams[done], tol))]
            done += 1
            yield last[-1][1]


def _attempt(
    descent: Descent, last: list[tuple[float, Point]], lams: list[float], tol: float
) -> Iterator[Point]:
    """Yield the minimisers at `lams` on one working set, given those at the `last` few λ."""
    problem, working, point = descent.problem, descent.working, last[-1][1]
    known = [lam for lam, _ in last]
    c = _extrapolate(known[-2:], [earlier.c for _, earlier in last[-2:]], lams[-1])
    forecast = point._replace(c=c, scores=problem.scores(c))
    selection, z, _ = descent.enlarge(forecast, lams[-1])
    if working.selection is not selection or working.atoms is None or not len(z):
        return
    form, inner = working.form(z, point.c, point.residual), INNER_TOL * tol
    trail = [problem.expand(earlier)[selection.columns] for _, earlier in last]
    solved, done = np.tile(z, (len(lams), 1)), np.zeros(len(lams), bool)
    if not descent.entrants.coherent:
        solved, done = working.approach(form, solved, np.array(lams), inner, GRADIENT_ROUNDS)
    for row, lam in enumerate(lams):
        if not done[row]:
            z = trail[-1]
            if not working.singles:  # whose programme is solved exactly from any start
                z = _extrapolate(known[-3:], trail[-3:], lam) * (z != 0)
            solved[row] = working.solve(form, z, lam, inner)
        known.append(lam)
        trail.append(solved[row])
    residuals = problem.observation.samples - solved @ working.atoms
    for z, residual, c in zip(solved, residuals, problem.design.adjoint(residuals), strict=True):
        yield problem.point(selection, z, residual, c)


def _extrapolate(lams: list[float], values: Sequence[Array], lam: float) -> Array:
    """Return the value at `lam` of the polynomial through these values."""
    weights = [math.prod((lam - b) / (a - b) for b in lams if b != a) for a in lams]
    if sum(map(abs, weights)) > MAX_AMPLIFICATION:
        return _extrapolate(lams[1:], values[1:], lam)
    return np.dot(weights, values)
