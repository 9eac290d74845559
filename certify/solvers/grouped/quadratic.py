"""The non-negative quadratic programme that every step of the group-Lasso solver reduces to."""

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtrs

from certify.inputs import Array

# Added to a unit diagonal, in turn, until the matrix factors. It damps the step and not the
# solution, so singular matrices (duplicate columns, more columns than rows) bias nothing.
DAMPINGS = (1e-13, 1e-11, 1e-9, 1e-7, 1e-5, 1e-3, 1e-1, 1e1, 1e3)
# Block pivoting ends within a few exchanges, or else tends to cycle.
MAX_EXCHANGES = 8


def nonnegative_step(hessian: Array, descent: Array, x: Array) -> Array:
    """Return the x′ ≥ 0 that minimises ½dᵀHd − descentᵀd, where d = x′ − x. H is overwritten."""
    diagonal = hessian.diagonal()
    lengths = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scale = 1 / lengths
    hessian *= scale
    hessian *= scale[:, None]
    descent = descent * scale
    start = x * lengths
    for damping in DAMPINGS:
        hessian.flat[:: len(x) + 1] = 1 + damping
        end = _minimize(hessian, descent, start)
        if end is not None:
            return end * scale
    return x


def _minimize(hessian: Array, descent: Array, x: Array) -> Array | None:
    """Solve by block pivoting, then by Lawson and Hanson's method. None if H does not factor."""
    free = (x > 0) | (descent > 0)
    for _ in range(MAX_EXCHANGES):
        step, inside = x * (free - 1.0), free.nonzero()[0]
        if len(inside):
            block = hessian.take(inside, 0).take(inside, 1)
            target = (descent - hessian.dot(step))[inside]
            _, step[inside], failed = dposv(block.T, target, 1, 1, 1)
            if failed:
                return None
        end = x + step
        wrong = np.where(free, end, hessian.dot(step) - descent) < 0
        if not np.count_nonzero(wrong):
            return end
        free ^= wrong
    from scipy.optimize import nnls

    factor, failed = dpotrf(hessian, lower=1)
    if failed:
        return None
    target = dtrtrs(factor, descent, lower=1)[0] + x @ factor
    try:
        return nnls(factor.T, target, maxiter=30 * len(x))[0]
    except RuntimeError:  # it cycles where rounding swamps H: damp more
        return None
