"""The group Lasso at a falling sequence of λ, with one pass over Γ for many of them."""

from collections.abc import Iterator

import numpy as np

from certify.designs.matrix import DenseDesign
from certify.solvers.grouped.descent import Descent
from certify.solvers.grouped.problem import Point

FIRST_BATCH, MAX_BATCH = 8, 16
# A batch spans no more than this ratio of λ, so that its entrants can be foreseen.
LEAST_RATIO = 0.5


def follow(descent: Descent, lams: list[float], tol: float) -> Iterator[Point]:
    """Yield the minimiser at each λ.

    A product of a dense Γ with one vector waits on memory, and one with many vectors does not. So
    a batch of λ is solved on one working set, and checked in one product. The first point that
    fails its check is mended by the ordinary descent, which opens the next batch.
    """
    problem, done, size = descent.problem, 0, FIRST_BATCH
    batches = isinstance(problem.design, DenseDesign) and problem.observation.samples is not None
    while done < len(lams):
        yield descent.run(lams[done], tol)
        done += 1
        while batches and (
            batch := [lam for lam in lams[done : done + size] if lam > LEAST_RATIO * lams[done - 1]]
        ):
            passed = 0
            for lam, point in zip(
                batch, _attempt(descent, lams[done - 1], batch, tol), strict=False
            ):
                descent.point = point
                if descent.distance(point, lam, tol) > 1:
                    break
                passed += 1
                yield point
            done += passed
            size = min(2 * size, MAX_BATCH) if passed == len(batch) else max(2, passed + 1)
            if passed < len(batch):
                break


def _attempt(descent: Descent, last: float, lams: list[float], tol: float) -> Iterator[Point]:
    """Yield the minimisers on one working set, chosen at the descent's point for λ = `last`."""
    problem, working, point = descent.problem, descent.working, descent.point
    selection, _, z = descent.enlarge(point, lams[-1])
    if working.selection is not selection or not len(z):
        return
    assert working.atoms is not None
    form = working.form(z, point.c, point.residual)
    solved, slope = [], np.zeros_like(z)
    for lam in lams:
        before, z = z, working.solve(form, z + (lam - last) * slope, lam, 0.3 * tol)
        slope, last = (z - before) / (lam - last) * (z != 0) * (not problem.nonnegative), lam
        solved.append(z)
    residuals = problem.observation.samples - np.array(solved) @ working.atoms
    for z, residual, c in zip(solved, residuals, problem.design.adjoint(residuals), strict=True):
        yield problem.point(selection, z, residual, c)
