"""The protocol through which solvers and certificates see Γ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from certify.errors import InputError
from certify.inputs import Array
from certify.model.parts import in_parts

MAX_ARRAY_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Observation:
    """The data y, as a solver needs them.

    Attributes:
        correlations: Γ*y, one entry a column.
        energy: ‖y‖².
        samples: y itself, flat, or None where only inner products are known.
    """

    correlations: Array
    energy: float
    samples: Array | None = None


class Design(ABC):
    """A linear map Γ, real or complex, known by its Gram blocks and perhaps by its samples.

    Attributes:
        columns: The number of columns.
        rows: The number of samples, or None for a Gram-only design.
        groups: The size of the design's own contiguous groups, or None if it has none.
        nonnegative: Whether the coefficients are real and ≥ 0, as in C-BP. Only the real parts
            of inner products then count.
    """

    columns: int
    rows: int | None = None
    groups: int | None = None
    nonnegative: bool = False

    @abstractmethod
    def observe(self, y: object) -> Observation:
        """Check the user's data and correlate them with every column."""

    @abstractmethod
    def gram(self, rows: Array, columns: Array) -> Array:
        """Return the dense block Γ[:, rows]* Γ[:, columns]."""

    def apply(self, columns: Array, coefficients: Array) -> Array:
        """Return the samples Γ[:, columns] @ coefficients. Needs `rows`."""
        raise NotImplementedError

    def adjoint(self, samples: Array) -> Array:
        """Return Γ* samples. Needs `rows`."""
        raise NotImplementedError

    def atoms(self, columns: Array) -> Array:
        """Return Γ[:, columns]ᵀ, dense, with one column of Γ a row. Needs `rows`."""
        return np.array([self.apply(column, np.ones(1)) for column in columns[:, None]])

    def toarray(self) -> Array:
        """Return Γ as a dense matrix, where there are samples."""
        if self.rows is None:
            raise InputError(f"{self!r} has no samples, so Γ is not a matrix")
        if self.rows * self.columns > MAX_ARRAY_ENTRIES:
            raise InputError(f"Γ would have more than {MAX_ARRAY_ENTRIES:,} entries")
        return self.atoms(np.arange(self.columns)).T

    def correlate(self, columns: Array, coefficients: Array) -> Array:
        """Return Γ*Γ[:, columns] @ coefficients, from Gram blocks of bounded size."""
        parts = in_parts(np.arange(self.columns), len(columns))
        return np.concatenate([self.gram(part, columns) @ coefficients for part in parts])
