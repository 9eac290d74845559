"""Fourier coefficients."""

from functools import cache, cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model import taylor
from certify.model.grid import MAX_DIMENSION, Grid
from certify.model.harmonics import Harmonics, waves
from certify.model.kernel import TranslationInvariant
from certify.model.kernels import DirichletKernel
from certify.model.operator import MAX_SAMPLES, Operator, describe_samples, sample_points

MAX_CUTOFF = (MAX_SAMPLES - 1) // 2


class Fourier(TranslationInvariant, Operator):
    """Atoms exp(−2πik·x), for k = −fc..fc or for the given `frequencies`.

    With whole frequencies, x lives on the circle [0, 1).

    Args:
        fc: The cut-off frequency.
        frequencies: Shape (m,), or (m, d) for positions in d dimensions.
    """

    is_complex = True

    def __init__(self, fc: int | None = None, *, frequencies: ArrayLike | None = None) -> None:
        if (fc is None) == (frequencies is None):
            raise InputError("Fourier takes either fc or frequencies")
        self.fc = None if fc is None else inputs.whole(fc, "fc", least=1, most=MAX_CUTOFF)
        band = frequencies if self.fc is None else np.arange(-self.fc, self.fc + 1)
        band = inputs.reals(band, "frequencies")
        if band.ndim == 2 and not 1 <= band.shape[1] <= MAX_DIMENSION:
            raise InputError(f"frequencies has 1 to {MAX_DIMENSION} columns, not {band.shape[1]}")
        columns = [sample_points(k, "frequencies") for k in (band.T if band.ndim == 2 else [band])]
        self.dimension, self.shape = len(columns), columns[0].shape
        self.frequencies = columns[0] if self.dimension == 1 else inputs.frozen(band)
        self._periods = tuple(1.0 if (np.rint(k) == k).all() else None for k in columns)
        self._harmonics = Harmonics(columns[0])

    @property
    def periods(self) -> tuple[float | None, ...]:
        return self._periods

    @cached_property
    def kernel(self) -> DirichletKernel:
        """The kernel of the unit-norm atoms of `Fourier(fc)`."""
        if self.fc is None:
            raise InputError(f"{self!r} has no real kernel in closed form: only Fourier(fc) has")
        return DirichletKernel(self.fc)

    def _repr_latex_(self) -> Any:
        return super()._repr_latex_() if self.fc else None

    def band(self, like: Array) -> Array:
        """Return the frequencies with shape (d, m), in the arithmetic of `like`."""
        return arithmetic.like(like, self.frequencies.reshape(-1, self.dimension).T)

    def jets(self, x: Array, order: int = 0) -> Array:
        if self._is_fast(x):
            atoms = self._harmonics.atoms(x)
        elif arithmetic.is_ball(x):
            atoms = np.exp(x @ self.band(x) * (arithmetic.like(x, [-2j]) * arithmetic.pi(x)))
        else:
            atoms = reduce(
                np.multiply, (waves(-x[..., [i]], k) for i, k in enumerate(self.band(x)))
            )
        return atoms[..., None, :] * self._rates(x, order) if order else atoms[..., None, :]

    def inner(self, x: Array, other: Array, order: int = 0, other_order: int = 0) -> Array:
        if not self._is_fast(x, other):
            return super().inner(x, other, order, other_order)
        here = x[..., 0]
        there = here if other is x else other[..., 0]
        moments = self._harmonics.moments(here, there, order + other_order)
        degrees, factors = _pairing(order, other_order)
        pairs = moments.transpose(*range(1, moments.ndim), 0)[..., degrees] * factors
        return pairs.swapaxes(-2, -3)

    def self_inner(self, x: Array, order: int, other_order: int) -> Array:
        origin = arithmetic.like(x, np.zeros((1, self.dimension)))
        everywhere = self.inner(origin, origin, order, other_order)[0, :, 0]
        return np.broadcast_to(everywhere, x.shape[:-1] + everywhere.shape)

    def normalizer(self, x: Array, order: int = 0) -> Array:
        size = taylor.size(self.dimension, order)
        norm = np.sqrt(arithmetic.like(x, [len(self.frequencies)]))
        return np.zeros((*x.shape[:-1], 1, 1)) + np.eye(size) / norm

    def correlate(self, y: Array, x: Array, order: int = 0) -> Array:
        if not self._is_fast(x, y):
            return super().correlate(y, x, order)
        return self._harmonics.analyse(self._weighted(y, order), x[:, 0])

    def correlate_grid(self, y: Array, grid: Grid, order: int = 0) -> Array:
        if not self._is_fast(y):
            return super().correlate_grid(y, grid, order)
        rows = self._weighted(y, order)
        return self._harmonics.analyse_grid(rows, grid.start[0], grid.step[0], grid.size)

    def combine(self, x: Array, weights: Array, order: int = 0) -> Array:
        if not self._is_fast(x, weights):
            return super().combine(x, weights, order)
        sums = self._harmonics.synthesise(weights, x[:, 0])
        return (sums * self._rates(x, order)).sum(0) if order else sums[0]

    def _is_fast(self, *arrays: Array) -> bool:
        """Say whether `Harmonics` applies: floats, in one dimension."""
        return self.dimension == 1 and not any(map(arithmetic.is_ball, arrays))

    def _rates(self, like: Array, order: int) -> Array:
        """Return the factors (−2πik)^α that the derivatives bring down, with shape (jet, m)."""
        rate = self.band(like) * (arithmetic.like(like, [-2j]) * arithmetic.pi(like))
        powers = taylor.powers(rate, order)
        alphas = np.array(taylor.multi_indices(self.dimension, order))
        return reduce(np.multiply, (powers[a, axis] for axis, a in enumerate(alphas.T)))

    def _weighted(self, y: Array, order: int) -> Array:
        """Return the rows (2πik)ʲ·y, for j ≤ order."""
        rows = np.empty((order + 1, len(y)), complex)
        rows[0] = y
        for j in range(order):
            np.multiply(rows[j], 2j * np.pi * self.frequencies, out=rows[j + 1])
        return rows

    def __repr__(self) -> str:
        if self.dimension > 1:
            return f"Fourier({len(self.frequencies)} frequencies in {self.dimension}-D)"
        return f"Fourier({self.fc or describe_samples(self.frequencies)})"


@cache
def _pairing(order: int, other_order: int) -> tuple[Array, Array]:
    """Return the power of k, and its factor, in ⟨∂ᵃφ, ∂ᵇφ⟩."""
    a, b = np.ogrid[: order + 1, : other_order + 1]
    return a + b, (2j * np.pi) ** a * (-2j * np.pi) ** b
