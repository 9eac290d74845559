"""The sign-constrained quadratic programme that every step of the solver reduces to."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from certify.inputs import Array
from certify.solvers.grouped.faces import Faces

# Added to a unit diagonal, in turn, until the matrix factors. It damps the step and not the
# solution, so singular matrices (duplicate columns, more columns than rows) bias nothing.
DAMPINGS = (1e-13, 1e-11, 1e-9, 1e-7, 1e-5, 1e-3, 1e-1, 1e1, 1e3)
# Exchanging two unknowns with a larger cosine at once tends to cycle, so only the worse moves.
COUPLED = 0.2
MAX_EXCHANGES = 15
# Pivoting one unknown at a time never cycles, but is slow beyond this size.
MAX_SINGLY = 200


def nonnegative_step(hessian: Array, descent: Array, x: Array, signs: Array | float = 1.0) -> Array:
    """Return an x′ with signs·x′ ≥ 0 that minimises q = ½dᵀHd − descentᵀd, where d = x′ − x.

    In a large programme whose zeros are hard to find, x′ may only lower q, by more than any step
    along one axis would. Repeated steps then find them.
    """
    diagonal = hessian.diagonal()
    scale = signs / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unit = np.multiply(hessian, scale, order="C")
    unit *= scale[:, None]
    descent, start = descent * scale, x / scale
    for damping in DAMPINGS:
        unit.ravel()[:: len(x) + 1] = 1 + damping
        end = _pivot_blocks(unit, descent, start)
        if end is not None:
            return end * scale
    return x


def _pivot_blocks(hessian: Array, descent: Array, x: Array) -> Array | None:
    """Guess the zeros, solve for the rest, and exchange the wrong. None if H does not factor."""
    free, faces = np.maximum(x, descent) > 0, Faces(hessian, descent, x)
    for exchanges in range(2 * MAX_EXCHANGES):
        step = faces.step(free)
        if step is None:
            return None
        end = x + step
        slack = np.where(free, end, hessian.dot(step) - descent)
        wrong = (slack < 0).nonzero()[0]
        if not len(wrong):
            return end
        if exchanges >= MAX_EXCHANGES:  # it cycles somewhere
            if len(x) <= MAX_SINGLY:
                break
            wrong = wrong[free[wrong]]
            if not len(wrong):  # feasible: it will do, if it beats moving any one unknown
                single = np.maximum(descent, -x)
                gain = step.dot(descent - hessian.dot(step) / 2)
                if gain > (single * (descent - single / 2)).max():
                    return end
                break
        elif exchanges and len(wrong) > 1:
            wrong = wrong[slack[wrong].argsort()]
            wrong = wrong[unlike_earlier(hessian.take(wrong, 0).take(wrong, 1), COUPLED)]
        free[wrong] ^= True
    return _pivot_singly(hessian, descent, x)


def unlike_earlier(cosines: Array, limit: float) -> Array:
    """Return which rows of a matrix of cosines stay within `limit` of every earlier row."""
    return (np.abs(cosines) > limit).argmax(1) == np.arange(len(cosines))


def _pivot_singly(hessian: Array, descent: Array, x: Array) -> Array | None:
    """Solve by Lawson and Hanson's method. None if rounding defeats it."""
    from scipy.optimize import nnls

    factor, failed = dpotrf(hessian.T, 1)
    if failed:
        return None
    target = dtrtrs(factor, descent, 1)[0] + x.dot(factor)
    try:
        return nnls(factor.T, target, maxiter=30 * len(x))[0]
    except RuntimeError:
        return None
