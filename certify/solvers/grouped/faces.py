"""Minimising a quadratic with some unknowns held at 0, for one set of them after another."""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv
from scipy.linalg.lapack import dgesv, dposv

from certify.inputs import Array

# A factor of at least this size serves for faces that differ in up to this share of its unknowns.
LEAST_REUSED, CHANGED_SHARE = 100, 0.2
# The correction cancels the digits that a smaller pivot has cost, and those are lost.
LEAST_PIVOT = 1e-4


class Faces:
    """The steps d from x that minimise ½dᵀHd − descentᵀd, where H has a unit diagonal."""

    def __init__(self, hessian: Array, descent: Array, x: Array) -> None:
        self.hessian, self.descent, self.x = hessian, descent, x
        self._base: tuple[Array, Array, Array] | None = None

    def step(self, free: Array) -> Array | None:
        """Return the step that ends at 0 outside `free`. None if H does not factor there."""
        if self._base is not None:
            inside, factor, step = self._base
            is_changed = free.copy()
            is_changed[inside] ^= True
            if 0 < np.count_nonzero(is_changed) <= CHANGED_SHARE * len(inside):
                return self._bordered(inside, factor, step, free, is_changed)
        hessian, inside = self.hessian, free.nonzero()[0]
        if len(inside) == len(free):
            factor, step, failed = dposv(hessian.T, self.descent, 1)
        else:
            step = self.x * (free - 1.0)
            if not len(inside):
                return step
            target = (self.descent - hessian.dot(step))[inside]
            block = hessian.take(inside, 0).take(inside, 1)
            factor, step[inside], failed = dposv(block.T, target, 1, 1, 1)
        if failed:
            return None
        is_reusable = len(inside) >= LEAST_REUSED and factor.diagonal().min() > LEAST_PIVOT
        self._base = (inside, factor, step) if is_reusable else None
        return step

    def _bordered(
        self, inside: Array, factor: Array, step: Array, free: Array, is_changed: Array
    ) -> Array | None:
        """Correct the step on the face `inside`, whose block of H is factor·factorᵀ.

        That block gains a border: a column of H for each unknown that is set free, and a unit
        column, whose multiplier holds it at 0, for each that is no longer.
        """
        added, dropped = (is_changed & free).nonzero()[0], is_changed[inside].nonzero()[0]
        rows, count, held = self.hessian.take(added, 0), len(added), inside[dropped]
        border = np.zeros((count + len(dropped), len(inside)))
        border[:count] = rows.take(inside, 1)
        border[np.arange(count, len(border)), dropped] = 1
        solved = dtrsm(1.0, factor, border.T, 0, 1, 0, 0, 1)
        schur = solved.T.dot(solved)
        schur[:count, :count] -= rows.take(added, 1)
        defect = np.concatenate([rows.dot(step) - self.descent[added], (self.x + step)[held]])
        *_, weights, failed = dgesv(schur, defect)
        step = step.copy()
        step[inside] -= dtrsv(factor, solved.dot(weights), lower=1, trans=1)
        step[added] += weights[:count]
        step[held] = -self.x[held]
        return None if failed else step
