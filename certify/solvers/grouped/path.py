"""The group Lasso at a falling sequence of λ, with one pass over Γ for many of them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from certify.designs.matrix import DenseDesign
from certify.inputs import Array
from certify.solvers.grouped.descent import INNER_TOL, Descent
from certify.solvers.grouped.problem import Point

FIRST_BATCH, MAX_BATCH = 8, 16
# A batch spans no more than this ratio of λ, so that its entrants can be foreseen.
LEAST_RATIO = 0.45
# Extrapolation amplifies errors by the sum of its weights. Beyond this, fewer points are used.
MAX_AMPLIFICATION = 100


def follow(descent: Descent, lams: list[float], tol: float) -> list[Point]:
    """Return the minimiser at each λ.

    A product of a dense Γ with one vector waits on memory, and one with many vectors does not. So
    a batch of λ is solved on one working set, and checked in one product. The first point that
    fails its check is mended by the ordinary descent, and the next batch starts from there.
    """
    points: list[Point] = []
    dense, size = isinstance(descent.problem.design, DenseDesign), FIRST_BATCH
    while (done := len(points)) < len(lams):
        ahead = lams[done : done + size] if dense and done else []
        batch = [lam for lam in ahead if lam > LEAST_RATIO * lams[done - 1]]
        if batch:
            for point in _attempt(descent, lams[:done][-3:], points[-3:], batch, tol):
                descent.point = point
                if descent.distance(point, lams[len(points)], tol) > 1:
                    break
                points.append(point)
            passed = len(points) - done
            size = min(2 * size, MAX_BATCH) if passed == len(batch) else max(2, passed + 1)
            if passed == len(batch):
                continue
        points.append(descent.run(lams[len(points)], tol))
    return points


def _attempt(
    descent: Descent, known: list[float], points: list[Point], lams: list[float], tol: float
) -> Iterator[Point]:
    """Yield the minimisers at `lams` on one working set, given the `points` at the `known` λ."""
    problem, working, point = descent.problem, descent.working, points[-1]
    c = _extrapolate(known[-2:], [earlier.c for earlier in points[-2:]], lams[-1])
    forecast = point._replace(c=c, scores=problem.scores(c))
    selection, z, _ = descent.enlarge(forecast, lams[-1])
    if working.selection is not selection or working.atoms is None or not len(z):
        return
    form = working.form(z, point.c, point.residual)
    trail = [problem.expand(earlier)[selection.columns] for earlier in points]
    for lam in lams:
        if not working.singles:  # whose programme is solved exactly from any start
            z = _extrapolate(known[-3:], trail[-3:], lam) * (z != 0)
        z = working.solve(form, z, lam, INNER_TOL * tol)
        known.append(lam)
        trail.append(z)
    solved = trail[len(points) :]
    residuals = problem.observation.samples - np.array(solved) @ working.atoms
    for z, residual, c in zip(solved, residuals, problem.design.adjoint(residuals), strict=True):
        yield problem.point(selection, z, residual, c)


def _extrapolate(lams: list[float], values: Sequence[Array], lam: float) -> Array:
    """Return the value at `lam` of the polynomial through these values."""
    weights = [math.prod((lam - b) / (a - b) for b in lams if b != a) for a in lams]
    if sum(map(abs, weights)) > MAX_AMPLIFICATION:
        return _extrapolate(lams[1:], values[1:], lam)
    return np.dot(weights, values)
