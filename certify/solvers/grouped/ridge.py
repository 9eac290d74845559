"""A restricted least-squares problem, real, and its ridge regressions.

For variances e ≥ 0, the ridge regression minimises ½‖y − Γz‖² + ½Σ zₖ²/eₖ. With
M = I + Γ diag(e) Γᵀ, its correlations are c = ΓᵀM⁻¹y, and z = e·c. Both forms below factor a
matrix that is ⪰ I, so a singular Γ is harmless. Both correct a guess of c rather than solve
afresh, which keeps c accurate where λ is tiny beside Γᵀy.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm, get_blas_funcs
from scipy.linalg.lapack import dposv, get_lapack_funcs

from certify.designs.groups import Groups
from certify.inputs import Array

# A single-precision factor leaves an error of 1e-7 times its condition number, times the step.
# Later steps correct that, if the condition number is below this.
MAX_SINGLE_CONDITION = 1e4
# The condition number is estimated again when M has grown by this factor.
RECHECK = 10


class Ridge(NamedTuple):
    """One ridge regression: z, c, and what its form needs for the next step."""

    z: Array
    c: Array
    factor: Any = None
    state: Any = None


@dataclass
class GramForm:
    """The problem given by K = ΓᵀΓ, and by the correlations c = Γᵀ(y − Γz) at one point z."""

    gram: Array
    z: Array
    c: Array

    def squared_norms(self) -> Array:
        """Return the diagonal of K."""
        return self.gram.diagonal()

    def times(self, steps: Array) -> Array:
        """Return K·step for each row."""
        return steps.dot(self.gram)

    def correlations(self, z: Array) -> Array:
        """Return Γᵀ(y − Γz)."""
        return self.c if z is self.z else self.c - self.gram.dot(z - self.z)

    def guess(self, z: Array, variances: Array) -> Ridge:
        """Return a guess of the ridge regression for the variances that z itself implies."""
        return Ridge(z, z / np.where(variances, variances, 1.0))

    def ridge(self, variances: Array, guess: Ridge) -> Ridge | None:
        """Solve through I + √e·K·√e. None if rounding has made that indefinite."""
        active = variances.nonzero()[0]
        z = variances * guess.c
        if not len(active):
            return Ridge(z, self.correlations(z))
        deviations = np.sqrt(variances[active])
        whole = len(active) == len(z)
        system = self.gram.copy() if whole else self.gram.take(active, 0).take(active, 1)
        system *= deviations
        system *= deviations[:, None]
        system.ravel()[:: len(active) + 1] += 1
        defect = (self.correlations(z) - guess.c)[active]
        factor, x, failed = dposv(system.T, deviations * defect, 1, 1, 1)
        if failed:
            return None
        z[active] += deviations * x
        c = np.empty(len(z)) if whole else self.correlations(z)
        c[active] = guess.c[active] + x / deviations  # the same, without the cancellation
        return Ridge(z, c, factor, (active, deviations))

    def hessian(self, ridge: Ridge, groups: Groups) -> Array:
        """Return UᵀM⁻¹U, where U has one column Γᵢcᵢ a group."""
        mixed = np.ascontiguousarray(groups.combine(ridge.c, self.gram).T)
        hessian = groups.combine(ridge.c, mixed)
        if ridge.factor is not None:
            active, deviations = ridge.state
            right = mixed.take(active, 0)
            right *= deviations[:, None]
            # BLAS divides by a triangle twice as fast from the right as from the left.
            solved = dtrsm(1.0, ridge.factor, right.T, 1, 1, 1, 0, 1)
            hessian -= solved.dot(solved.T)
        return hessian


@dataclass
class SampleForm:
    """The problem given by Γᵀ and the residual at one point z: for more columns than rows.

    M is factored in `precision`, which rises to double once M proves ill-conditioned.
    """

    atoms: Array
    z: Array
    residual: Array
    precision: type = np.float64

    def __post_init__(self) -> None:
        self.c, self._checked = self.atoms @ self.residual, 1.0

    def squared_norms(self) -> Array:
        """Return the diagonal of K = ΓᵀΓ."""
        return np.vecdot(self.atoms, self.atoms)

    def times(self, steps: Array) -> Array:
        """Return K·step for each row."""
        return steps.dot(self.atoms).dot(self.atoms.T)

    def guess(self, z: Array, variances: Array) -> Ridge:
        """Return the form's own point. Its state is the change of the residual from there."""
        return Ridge(self.z, self.c, None, np.zeros(len(self.residual)))

    def ridge(self, variances: Array, guess: Ridge) -> Ridge | None:
        """Solve through M itself. None if rounding has made it indefinite."""
        factor = self._factor(variances)
        if factor is None:
            return None
        defect = (self.z - variances * guess.c) @ self.atoms - guess.state
        scale = np.abs(defect).max() or 1.0  # single precision has a narrow range
        solve = get_lapack_funcs("potrs", (factor,))
        change = scale * solve(factor, defect / scale, lower=1)[0].astype(float)
        c = guess.c + self.atoms @ change
        return Ridge(variances * c, c, factor, guess.state + change)

    def hessian(self, ridge: Ridge, groups: Groups) -> Array:
        """Return UᵀM⁻¹U, where U has one column Γᵢcᵢ a group."""
        directions = groups.combine(ridge.c, self.atoms)
        scale = np.linalg.norm(directions) or 1.0
        solve = get_blas_funcs("trsm", (ridge.factor,))
        solved = solve(1.0, ridge.factor, (directions / scale).T, lower=1, overwrite_b=1)
        return (solved.T @ solved).astype(float, copy=False) * scale**2

    def _factor(self, variances: Array) -> Array | None:
        """Return the lower Cholesky factor of M."""
        active = variances.nonzero()[0]
        scaled = self.atoms.take(active, 0)
        scaled *= np.sqrt(variances[active])[:, None]
        system: Array = np.eye(len(self.residual), dtype=self.precision, order="F")
        if len(active):
            update = get_blas_funcs("syrk", (system,))
            system = update(1.0, scaled.T, 1.0, system, lower=1, overwrite_c=1)
        largest = system.diagonal().max()
        factorize, estimate = get_lapack_funcs(("potrf", "pocon"), (system,))
        factor, failed = factorize(system, lower=1, overwrite_a=1, clean=0)
        if self.precision is np.float32 and (failed or largest > RECHECK * self._checked):
            self._checked = largest
            if failed or not estimate(factor, largest, uplo="L")[0] > 1 / MAX_SINGLE_CONDITION:
                self.precision = np.float64
                return self._factor(variances)
        return None if failed else factor


type Form = GramForm | SampleForm
