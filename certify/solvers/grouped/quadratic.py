"""The sign-constrained quadratic programme that every step of the solver reduces to."""

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtrs

from certify.inputs import Array

# Added to a unit diagonal, in turn, until the matrix factors. It damps the step and not the
# solution, so singular matrices (duplicate columns, more columns than rows) bias nothing.
DAMPINGS = (1e-13, 1e-11, 1e-9, 1e-7, 1e-5, 1e-3, 1e-1, 1e1, 1e3)
# Up to this size, compiled one-by-one pivoting beats a few block pivots in Python.
SMALL = 40
# Block pivoting ends within a few exchanges, or else tends to cycle.
FREE_EXCHANGES = 3
ROUNDS = 1


def nonnegative_step(hessian: Array, descent: Array, x: Array, signs: Array | float = 1.0) -> Array:
    """Return an x′ with signs·x′ ≥ 0 that minimises q = ½dᵀHd − descentᵀd, where d = x′ − x.

    Where the right zeros are hard to find, x′ may only lower q. Repeated steps find them.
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
    free = (x > 0) | (descent > 0)
    rounds = 0
    for exchanges in range(1 if len(x) <= SMALL else len(x)):
        step, inside = x * (free - 1.0), free.nonzero()[0]
        if len(inside):
            block = hessian.take(inside, 0).take(inside, 1)
            target = (descent - hessian.dot(step))[inside]
            _, step[inside], failed = dposv(block.T, target, 1, 1, 1)
            if failed:
                return None
        end, slope = x + step, hessian.dot(step) - descent
        wrong = np.where(free, end, slope) < 0
        if not np.count_nonzero(wrong):
            return end
        if exchanges < FREE_EXCHANGES:
            free ^= wrong
        elif np.count_nonzero(wrong & free):
            free &= ~wrong
        elif step.dot(slope - descent) < 0:
            return end
        elif (rounds := rounds + 1) > ROUNDS:
            break
        else:
            free ^= wrong
    return _pivot_singly(hessian, descent, x)


def _pivot_singly(hessian: Array, descent: Array, x: Array) -> Array | None:
    """Solve by Lawson and Hanson's method. None if H does not factor."""
    from scipy.optimize import nnls

    factor, failed = dpotrf(hessian.T, 1)
    if failed:
        return None
    target = dtrtrs(factor, descent, 1)[0] + x.dot(factor)
    try:
        return nnls(factor.T, target, maxiter=30 * len(x))[0]
    except RuntimeError:  # it cycles where rounding swamps H: damp more
        return None
