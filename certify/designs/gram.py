"""Γ known only by its Gram matrix."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import get_lapack_funcs

from certify import inputs
from certify.designs.base import Design, Observation
from certify.errors import InputError
from certify.inputs import Array

# Inner products may have been formed in single precision; a larger defect is a mistake.
INNER_PRODUCT_SLACK = 1e-5


class Gram(Design):
    """A design given by its Gram matrix Γ*Γ, to pass in place of Γ.

    The data y are then given as the pair (Γ*y, ‖y‖²):
    `group_lasso(Gram(X.T @ X), (X.T @ y, y @ y), lam, groups)`.
    """

    def __init__(self, matrix: ArrayLike) -> None:
        gram = inputs.numbers(matrix, "the Gram matrix")
        if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or not gram.size:
            raise InputError(f"the Gram matrix must be square, not of shape {gram.shape}")
        self._norms = np.sqrt(np.abs(gram.diagonal()))
        bound = np.outer(self._norms, self._norms)
        if (np.abs(gram - gram.conj().T) > INNER_PRODUCT_SLACK * bound).any():
            raise InputError("the Gram matrix must be symmetric (Hermitian, if complex)")
        self.matrix = (gram + gram.conj().T) / 2
        cosines = self.matrix / np.where(bound > 0, bound, 1.0)
        cosines.flat[:: len(gram) + 1] += INNER_PRODUCT_SLACK * len(gram) ** 0.5
        if get_lapack_funcs("potrf", (cosines,))(cosines.T)[1] or gram[bound == 0].any():
            raise InputError("the Gram matrix must be positive semidefinite")
        self.columns = len(gram)

    def observe(self, y: object) -> Observation:
        if isinstance(y, Observation):
            return y
        if not isinstance(y, tuple | list) or len(y) != 2:
            raise InputError("with a Gram design, y must be the pair (Γ*y, ‖y‖²)")
        correlations = inputs.numbers(y[0], "Γ*y")
        if correlations.shape != (self.columns,):
            raise InputError(
                f"Γ*y needs one entry a column ({self.columns}), not shape {correlations.shape}"
            )
        energy = inputs.numbers(y[1], "‖y‖²")  # np.vdot(y, y) is of a complex type
        if (np.abs(energy.imag) > INNER_PRODUCT_SLACK * np.abs(energy)).any():
            raise InputError("‖y‖² must be real")
        squared_norm = inputs.positive(energy.real, "‖y‖²", or_zero=True)
        if (abs(correlations) > (1 + INNER_PRODUCT_SLACK) * self._norms * squared_norm**0.5).any():
            raise InputError("‖y‖² is too small for Γ*y: give the squared norm, not the norm")
        return Observation(correlations, squared_norm)

    def gram(self, rows: Array, columns: Array) -> Array:
        return self.matrix[np.ix_(rows, columns)]

    def correlate(self, columns: Array, coefficients: Array) -> Array:
        return (coefficients.conj() @ self.matrix[columns]).conj()

    def __repr__(self) -> str:
        return f"Gram({self.columns} × {self.columns})"
