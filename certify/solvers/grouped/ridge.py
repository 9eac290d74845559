"""A restricted least-squares problem, real, and its ridge regressions.

For variances e ≥ 0, the ridge regression minimises ½‖y − Γz‖² + ½Σ zₖ²/eₖ. With
M = I + Γ diag(e) Γᵀ, its correlations are c = ΓᵀM⁻¹y, and z = e·c. Both forms below factor a
matrix that is ⪰ I, so a singular Γ is harmless. Both correct a guess of c rather than solve
afresh, which keeps c accurate where λ is tiny beside Γᵀy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dposv

from certify.designs.groups import Groups
from certify.inputs import Array


class Ridge(NamedTuple):
    """One ridge regression, with the Cholesky factor that gave it."""

    z: Array
    c: Array
    factor: Array
    active: Array
    deviations: Array


@dataclass
class GramForm:
    """The problem given by K = ΓᵀΓ, and by the correlations c = Γᵀ(y − Γz) at one point z."""

    gram: Array
    z: Array
    c: Array

    def correlations(self, z: Array) -> Array:
        """Return Γᵀ(y − Γz)."""
        return self.c - self.gram.dot(z - self.z)

    def ridge(self, variances: Array, guess: Array) -> Ridge | None:
        """Solve through I + √e·K·√e. None if rounding has made that indefinite."""
        active = variances.nonzero()[0]
        deviations = np.sqrt(variances[active])
        z = variances * guess
        if not len(active):
            return Ridge(z, self.correlations(z), z, active, deviations)
        system = self.gram.take(active, 0).take(active, 1)
        system *= deviations
        system *= deviations[:, None]
        system.ravel()[:: len(active) + 1] += 1
        defect = (self.correlations(z) - guess)[active]
        factor, x, failed = dposv(system.T, deviations * defect, 1, 1, 1)
        if failed:
            return None
        z[active] += deviations * x
        c = self.correlations(z)
        c[active] = guess[active] + x / deviations  # the same, without the cancellation
        return Ridge(z, c, factor, active, deviations)

    def hessian(self, ridge: Ridge, groups: Groups) -> Array:
        """Return UᵀM⁻¹U, where U has one column Γᵢcᵢ a group."""
        mixed = groups.combine(ridge.c, self.gram)
        hessian = groups.combine(ridge.c, np.ascontiguousarray(mixed.T))
        if len(ridge.active):
            right = mixed.take(ridge.active, 1)
            right *= ridge.deviations
            solved = dtrsm(1.0, ridge.factor, right.T, 0, 1, 0, 0, 1)
            hessian -= solved.T.dot(solved)
        return hessian


@dataclass
class SampleForm:
    """The problem given by Γᵀ and the residual at one point z: for more columns than rows."""

    atoms: Array
    z: Array
    residual: Array

    def __post_init__(self) -> None:
        self.c = self.atoms @ self.residual

    def ridge(self, variances: Array, guess: Array) -> Ridge | None:
        """Solve through M itself. None if rounding has made it indefinite."""
        active = variances.nonzero()[0]
        deviations = np.sqrt(variances[active])
        scaled = self.atoms.take(active, 0)
        scaled *= deviations[:, None]
        rows = len(self.residual)
        system = dsyrk(1.0, scaled.T, 1.0, np.eye(rows, order="F"), lower=1, overwrite_c=1)
        defect = (self.z - variances * self.c) @ self.atoms
        factor, change, failed = dposv(system, defect, 1, 1, 1)
        if failed:
            return None
        c = self.c + self.atoms @ change
        return Ridge(variances * c, c, factor, active, deviations)

    def hessian(self, ridge: Ridge, groups: Groups) -> Array:
        """Return UᵀM⁻¹U, where U has one column Γᵢcᵢ a group."""
        solved = dtrsm(1.0, ridge.factor, groups.combine(ridge.c, self.atoms).T, 0, 1, 0, 0, 1)
        return solved.T @ solved
