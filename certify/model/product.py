"""Separable operators in several dimensions."""

import math
from functools import reduce
from typing import Any

import numpy as np

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import MAX_DIMENSION, Grid
from certify.model.operator import MAX_SAMPLES, Operator
from certify.model.windows import Separable, jet_entries

# Among more points than this, as on a grid, it pays to look for repeated coordinates.
MANY_POINTS = 256


class Product(Operator):
    """Atoms φ₁(x₁) ⊗ φ₂(x₂) ⊗ …. The data have one axis a factor, if every factor has samples."""

    def __init__(self, *factors: Operator) -> None:
        for factor in factors:
            inputs.instance(factor, "each factor of a Product", Operator)
        self.factors: tuple[Operator, ...] = tuple(
            part for f in factors for part in (f.factors if isinstance(f, Product) else [f])
        )
        self.dimension = sum(factor.dimension for factor in factors)
        if not 1 <= self.dimension <= MAX_DIMENSION:
            raise InputError(f"a Product has 1 to {MAX_DIMENSION} axes, not {self.dimension}")
        self.is_complex = any(factor.is_complex for factor in factors)
        if all(factor.shape for factor in factors):
            self.shape = tuple(length for factor in factors for length in factor.shape or ())
            if math.prod(self.shape) > MAX_SAMPLES:
                raise InputError(f"an operator has at most {MAX_SAMPLES:,} samples")
        self._separable = Separable(self.factors)
        self._parts = list(zip(self.factors, self._separable.axes, strict=True))

    @property
    def periods(self) -> tuple[float | None, ...]:
        return tuple(period for factor in self.factors for period in factor.periods)

    @property
    def extent(self) -> tuple[tuple[float, float] | None, ...]:
        return tuple(span for factor in self.factors for span in factor.extent)

    def jets(self, x: Array, order: int = 0) -> Array:
        def outer(left: Array, right: Array) -> Array:
            samples = left.shape[-1] * right.shape[-1]
            return (left[..., :, None] * right[..., None, :]).reshape(*left.shape[:-1], samples)

        jets = (
            factor.jets(x[..., axes], order)[..., self._entries(axes, order), :]
            for factor, axes in self._parts
        )
        return reduce(outer, jets)

    def inner(self, x: Array, other: Array, order: int = 0, other_order: int = 0) -> Array:
        blocks = []
        for factor, axes in self._parts:
            here = x[..., axes]
            block = factor.inner(here, here if other is x else other[..., axes], order, other_order)
            blocks.append(block.transpose(-3, -1, *range(block.ndim - 3), -2))
        pairs = self._multiply(blocks, order, other_order)
        return pairs.transpose(*range(2, pairs.ndim - 1), 0, -1, 1)

    def self_inner(self, x: Array, order: int, other_order: int) -> Array:
        blocks = []
        for factor, axes in self._parts:
            here = x[..., axes]
            places: Any = ...
            if factor.dimension == 1 and here.size > MANY_POINTS and not arithmetic.is_ball(x):
                distinct, places = np.unique(here, return_inverse=True)
                here, places = distinct[:, None], places.reshape(x.shape[:-1])
            block = factor.self_inner(here, order, other_order)
            blocks.append(block.transpose(-2, -1, *range(block.ndim - 2))[:, :, places])
        pairs = self._multiply(blocks, order, other_order)
        return np.ascontiguousarray(pairs.transpose(*range(2, pairs.ndim), 0, 1))

    def _multiply(self, blocks: list[Array], order: int, other_order: int) -> Array:
        """Return the product's (α, β, ...) from its factors'. Jets first, to copy whole blocks."""
        rows, columns = self._separable.entries(order), self._separable.entries(other_order)
        spread = (
            np.ascontiguousarray(block)[np.array(own)[:, None], other]
            for block, own, other in zip(blocks, rows, columns, strict=True)
        )
        return reduce(np.multiply, spread)

    def correlate(self, y: Array, x: Array, order: int = 0) -> Array:
        if self._is_plain(y, x) or y.ndim > 1:
            return super().correlate(y, x, order)
        return self._separable.correlate(y, x, order)

    def correlate_grid(self, y: Array, grid: Grid, order: int = 0) -> Array:
        if self._is_plain(y):
            return super().correlate_grid(y, grid, order)
        return self._separable.correlate_grid(y, grid, order)

    def combine(self, x: Array, weights: Array, order: int = 0) -> Array:
        if self._is_plain(x, weights):
            return super().combine(x, weights, order)
        return self._separable.combine(x, weights, order)

    def _is_plain(self, *arrays: Array) -> bool:
        """Say whether to work from whole atoms: for balls, and where there is nothing to sum."""
        return self.shape is None or any(arithmetic.is_ball(a) or not a.size for a in arrays)

    def _entries(self, axes: slice, order: int) -> list[int]:
        return jet_entries(self.dimension, axes.start, axes.stop, order)

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.factors))})"
