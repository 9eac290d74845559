"""Γ given as a dense array, a sparse array or a `LinearOperator`."""

from typing import Any

import numpy as np

from certify import inputs
from certify.designs.base import Design, Observation
from certify.errors import InputError
from certify.inputs import Array
from certify.model.operator import MAX_SAMPLES

MAX_DENSE_ENTRIES = 4_000_000_000


class MatrixDesign(Design):
    """What the three kinds of matrix share."""

    rows: int

    def __init__(self, matrix: Any) -> None:
        shape = tuple(matrix.shape)
        if len(shape) != 2 or not 1 <= min(shape) <= max(shape) <= MAX_SAMPLES:
            raise InputError(
                f"the matrix needs two axes of 1 to {MAX_SAMPLES:,} entries, not shape {shape}"
            )
        self.matrix = matrix
        self.rows, self.columns = map(int, shape)

    def observe(self, y: object) -> Observation:
        if isinstance(y, Observation):
            return y
        samples = inputs.numbers(y, "y")
        if samples.shape != (self.rows,):
            raise InputError(
                f"y needs one entry a row of the matrix ({self.rows}), not shape {samples.shape}"
            )
        with np.errstate(invalid="ignore", over="ignore"):
            correlations = self.adjoint(samples)
            energy = float(np.vdot(samples, samples).real)
        if not np.isfinite(correlations).all():
            raise InputError("the matrix must be finite, but Γ*y holds NaN or infinity")
        return Observation(correlations, energy, samples)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.rows} × {self.columns})"


class DenseDesign(MatrixDesign):
    """A float64 or complex128 array, in either memory order. It is not copied."""

    def observe(self, y: object) -> Observation:
        observation = super().observe(y)
        # Γ*y exposes every NaN and infinity in Γ, unless BLAS skips the rows where y is 0.
        if observation.samples is not None and not observation.samples.all():
            inputs.numbers(self.matrix[observation.samples == 0], "the matrix")
        return observation

    def atoms(self, columns: Array) -> Array:
        return self.matrix.T[columns]

    def gram(self, rows: Array, columns: Array) -> Array:
        return self.atoms(rows).conj() @ self.atoms(columns).T

    def apply(self, columns: Array, coefficients: Array) -> Array:
        return coefficients @ self.atoms(columns)

    def adjoint(self, samples: Array) -> Array:
        if samples.dtype.kind == "c" and self.matrix.dtype.kind != "c":  # NumPy would copy Γ
            return samples.real @ self.matrix + 1j * (samples.imag @ self.matrix)
        return (samples.conj() @ self.matrix).conj()


class SparseDesign(MatrixDesign):
    """A `scipy.sparse` array or matrix."""

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse import csc_array

        super().__init__(matrix)
        stored = csc_array(matrix)
        entries = inputs.numbers(stored.data, "the matrix")
        self.matrix = csc_array((entries, stored.indices, stored.indptr), stored.shape, copy=True)

    def atoms(self, columns: Array) -> Array:
        return self.matrix[:, columns].T.toarray()

    def sparse_gram(self, rows: Array, columns: Array) -> Any:
        """Return `gram(rows, columns)` as a sparse array."""
        return self.matrix[:, rows].T.conj() @ self.matrix[:, columns]

    def gram(self, rows: Array, columns: Array) -> Array:
        return self.sparse_gram(rows, columns).toarray()

    def apply(self, columns: Array, coefficients: Array) -> Array:
        return self.matrix[:, columns] @ coefficients

    def adjoint(self, samples: Array) -> Array:
        return (self.matrix.T @ samples.conj()).conj()


class LinearDesign(MatrixDesign):
    """A `scipy.sparse.linalg.LinearOperator` with `matvec` and `rmatvec`."""

    def gram(self, rows: Array, columns: Array) -> Array:
        if len(rows) < len(columns):
            return self.gram(columns, rows).conj().T
        atoms = (self.apply(column, np.ones(1)) for column in columns[:, None])
        block = np.array([self.adjoint(atom)[rows] for atom in atoms])
        return block.reshape(len(columns), len(rows)).T

    def apply(self, columns: Array, coefficients: Array) -> Array:
        z = np.zeros(self.columns, coefficients.dtype)
        z[columns] = coefficients
        return self._product(self.matrix.matvec, z)

    def adjoint(self, samples: Array) -> Array:
        try:
            return self._product(self.matrix.rmatvec, samples)
        except NotImplementedError:
            raise InputError("the LinearOperator needs an rmatvec") from None

    def _product(self, multiply: Any, vector: Array) -> Array:
        """Multiply, giving a real operator only real vectors: it may drop imaginary parts."""
        if vector.dtype.kind == "c" and np.dtype(self.matrix.dtype).kind != "c":
            return self._product(multiply, vector.real) + 1j * self._product(multiply, vector.imag)
        return np.array(inputs.numbers(multiply(vector.copy()), "the LinearOperator's output"))


def as_design(matrix: Any, *, scan: bool = True) -> Design:
    """Return a dense array, a sparse array, a `LinearOperator` or a `Design` as a `Design`.

    With `scan=False` a float array is not searched for NaN now: `observe` finds it at no cost.
    """
    if isinstance(matrix, Design):
        return matrix
    if isinstance(matrix, np.ndarray) and matrix.size > MAX_DENSE_ENTRIES:
        raise InputError(f"a dense matrix has at most {MAX_DENSE_ENTRIES:,} entries")
    if not scan and type(matrix) is np.ndarray and matrix.dtype in (float, complex):
        return DenseDesign(matrix if matrix.flags.forc else np.asfortranarray(matrix))
    if hasattr(matrix, "tocsc"):
        return SparseDesign(matrix)
    if hasattr(matrix, "rmatvec"):
        return LinearDesign(matrix)
    return DenseDesign(inputs.numbers(matrix, "the matrix"))
