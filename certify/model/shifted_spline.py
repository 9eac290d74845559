"""Shifts of one compact spline as atoms, and their products by patches or by FFT."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.inputs import Array
from certify.model import spline, taylor
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.parts import in_parts

# Sub-pixel offsets that agree to this many binary places differ only by rounding.
OFFSET_BITS = 38
# From this many atoms with one sub-pixel offset, it pays to form their common patch once.
LEAST_SHARED = 8
# Correlating an atom by FFT costs about as much as forming this many.
TRANSFORM_COST = 6


class ShiftedSpline(Operator):
    """Atoms h(t − x) at the samples t = i·spacing, for a spline h whose knots are as far apart.

    Args:
        coefficients: Those of h.
        centre: Where h has its origin among the coefficients.
        spacing: The distance between samples along each axis.
        shape: The shape of the data. With an axis fewer than h, they are the plane t₀ = 0.
    """

    shape: tuple[int, ...]

    def __init__(
        self, coefficients: Array, centre: Array, spacing: Array, shape: tuple[int, ...]
    ) -> None:
        self.coefficients = inputs.frozen(np.ascontiguousarray(coefficients))
        self.centre, self.spacing, self.shape = centre, spacing, shape
        self.dimension = coefficients.ndim
        # One plane is a volume with one slice, so every case shares one code path.
        self._lattice = (1,) * (self.dimension - len(shape)) + shape
        self._reach = np.add(coefficients.shape, spline.DEGREE)
        self._size = np.minimum(self._reach, self._lattice)

    def jets(self, x: Array, order: int = 0) -> Array:
        points = x.reshape(-1, self.dimension)
        index, patches = self._local(points, order)
        jets = np.zeros((*patches.shape[:2], math.prod(self.shape)), patches.dtype)
        np.put_along_axis(jets, index[:, None], patches, axis=-1)
        return jets.reshape(*x.shape[:-1], *jets.shape[1:])

    def inner(self, x: Array, other: Array, order: int = 0, other_order: int = 0) -> Array:
        leading = np.broadcast_shapes(x.shape[:-2], other.shape[:-2])
        x, other = (np.broadcast_to(p, leading + p.shape[-2:]) for p in (x, other))
        jet, other_jet = (taylor.size(self.dimension, k) for k in (order, other_order))
        shape = (*leading, x.shape[-2], jet, other.shape[-2], other_jet)
        products = np.zeros(shape, np.result_type(x, other, float))
        for at in np.ndindex(leading):
            if x.shape[-2] <= other.shape[-2]:
                self._fill_inner(products[at], x[at], other[at], order, other_order)
            else:
                mirrored = products[at].transpose(2, 3, 0, 1)
                self._fill_inner(mirrored, other[at], x[at], other_order, order)
        return products

    def self_inner(self, x: Array, order: int, other_order: int) -> Array:
        points, most = x.reshape(-1, self.dimension), max(order, other_order)
        jet = taylor.size(self.dimension, most)
        products = np.zeros((len(points), jet, jet), np.result_type(x, float))
        alone = np.ones(len(points), bool)
        if not arithmetic.is_ball(x) and len(points) >= LEAST_SHARED:
            first = self._taps(points, 0)[0]
            alone[:] = ((first < 0) | (first + self._reach > self._lattice)).any(1)
            for part in self._parts(
                np.flatnonzero(~alone), 2 * most, [spline.TAPS] * self.dimension
            ):
                if len(part):
                    weights = self._taps(points[part], most)[1]
                    products[part] = spline.energies(self._autocorrelation, weights, most)
            cut = np.flatnonzero(alone)
            offsets = np.rint(self._origin(points[cut]) % 1 * 2.0**OFFSET_BITS)
            for members in _classes(offsets, LEAST_SHARED):
                products[cut[members]] = self._shared_self_inner(points[cut[members]], most)
                alone[cut[members]] = False
        for part in self._parts(np.flatnonzero(alone), most, self._size):
            patches = self._local(points[part], most)[1]
            products[part] = patches @ patches.swapaxes(-1, -2)
        rows, columns = (taylor.size(self.dimension, k) for k in (order, other_order))
        return products[:, :rows, :columns].reshape(*x.shape[:-1], rows, columns)

    def correlate(self, y: Array, x: Array, order: int = 0) -> Array:
        rows = np.arange(len(x))
        if self._patches_pay(x, y):
            local = (self._local(x[part], order) for part in self._parts(rows, order, self._size))
            return np.concatenate([(p @ y[index][..., None])[..., 0] for index, p in local])
        return self._by_transform(y.reshape(1, *self._lattice), 0, x, order)[0]

    def correlate_grid(self, y: Array, grid: Grid, order: int = 0) -> Array:
        if arithmetic.is_ball(y):
            return self.correlate(y, grid.lifted(np.arange(grid.size), y), order)
        first, weights = [], []
        for axis, coordinates in enumerate(grid.axes):
            start, weight = self._taps(coordinates[:, None], order)
            first.append(start[:, axis])
            weights.append(weight[:, axis])
        span = np.array([(start.min(), start.max()) for start in first]).T
        matched, least = spline.correlations(y.reshape(1, *self._lattice), self.coefficients, *span)
        first = [start - shift for start, shift in zip(first, least, strict=True)]
        return spline.on_axes(next(matched), first, weights, order).reshape(grid.size, -1)

    def combine(self, x: Array, weights: Array, order: int = 0) -> Array:
        samples = np.zeros(math.prod(self.shape), np.result_type(x, weights, float))
        for part in self._parts(np.arange(len(x)), order, self._size):
            index, patches = self._local(x[part], order)
            np.add.at(samples, index.ravel(), (weights[part, None] @ patches).ravel())
        return samples

    @cached_property
    def _autocorrelation(self) -> Array:
        return spline.autocorrelation(self.coefficients)

    def _origin(self, x: Array) -> Array:
        """Return where the first coefficient of the atom at x lies, in samples."""
        return x / arithmetic.like(x, self.spacing) - arithmetic.like(x, self.centre)

    def _taps(self, x: Array, order: int) -> tuple[Array, Array]:
        """Return the first sample that each atom reaches, in the data or not, and its taps."""
        first, weights = spline.taps(self._origin(x), order)
        scale = taylor.powers(1 / arithmetic.like(x, self.spacing), order)
        return first, weights * scale.T[..., None]

    def _patches(self, x: Array, corner: Array, size: Array, order: int) -> Array:
        """Return the jets (n, jet, *size) of the atoms on the boxes that start at `corner`."""
        first, weights = self._taps(x, order)
        start = corner - first - spline.DEGREE
        coefficients = arithmetic.like(x, self.coefficients)
        return spline.filtered(coefficients, start, list(size), weights[..., ::-1], order)

    def _local(self, x: Array, order: int) -> tuple[Array, Array]:
        """Return the flat samples (n, m) that the atoms reach, and the jets (n, jet, m) there."""
        corner = np.clip(self._taps(x, 0)[0], 0, self._lattice - self._size)
        index = spline.boxes(corner, self._size, self._lattice)[0]
        patches = self._patches(x, corner, self._size, order)
        count = math.prod(self._size)
        return index.reshape(len(x), count), patches.reshape(*patches.shape[:2], count)

    def _fill_inner(self, out: Array, x: Array, other: Array, order: int, other_order: int) -> None:
        """Multiply each tile of nearby atoms at x with the others that overlap them."""
        first, other_first = self._taps(x, 0)[0], self._taps(other, 0)[0]
        for tile in _classes(first // self._reach, 1):
            low = np.maximum(first[tile].min(0), 0)
            high = np.minimum(first[tile].max(0) + self._reach, self._lattice)
            near = np.flatnonzero(((other_first < high) & (other_first + self._reach > low)).all(1))
            if (high <= low).any() or not len(near):
                continue
            count = math.prod(high - low)
            for rows in self._parts(tile, order, (high - low) / 2):
                left = self._patches(x[rows], low, high - low, order).reshape(-1, count)
                if self._transform_pays(x[rows], other[near]):
                    boxes = left.reshape(-1, *high - low)
                    block = self._by_transform(boxes, low, other[near], other_order)
                    block = block.reshape(len(rows), -1, *block.shape[1:]).swapaxes(1, 2)
                    out[rows[:, None], :, near] = block
                    continue
                for columns in self._parts(near, other_order, high - low):
                    right = self._patches(other[columns], low, high - low, other_order)
                    block = left @ right.reshape(-1, count).T
                    block = block.reshape(len(rows), -1, *right.shape[:2]).swapaxes(1, 2)
                    out[rows[:, None], :, columns] = block

    def _shared_self_inner(self, x: Array, order: int) -> Array:
        """Return `self_inner` for atoms that are one patch, shifted and cut by the data's edges."""
        first = self._taps(x, 0)[0]
        patch = self._patches(x[:1], first[:1], self._reach, order)[0]
        masks, places = [], []
        for start, reach, limit in zip(first.T, self._reach, self._lattice, strict=True):
            cut = np.clip(-start, 0, reach) * (reach + 1) + np.clip(limit - start, 0, reach)
            _, chosen, place = np.unique(cut, return_index=True, return_inverse=True)
            reached = start[chosen, None] + np.arange(reach)
            masks.append(((reached >= 0) & (reached < limit)).astype(float))
            places.append(place)
        sums = patch[:, None] * patch
        for mask in masks:
            sums = np.tensordot(sums, mask, (2, 1))
        return np.moveaxis(sums[:, :, *places], -1, 0)

    def _patches_pay(self, x: Array, y: Array) -> bool:
        """Say whether patches serve better than one FFT of the data, which balls cannot take."""
        few = len(x) * math.prod(self._size) <= len(y)
        return few or arithmetic.is_ball(x) or arithmetic.is_ball(y)

    def _transform_pays(self, x: Array, other: Array) -> bool:
        """Say whether an FFT for each atom at x costs less than a patch for each of the others."""
        exact = arithmetic.is_ball(x) or arithmetic.is_ball(other)
        patches = len(other) * math.prod(self._size + spline.DEGREE)
        each = TRANSFORM_COST * math.prod(self._reach) + len(other) * spline.TAPS**self.dimension
        return not exact and patches > len(x) * each

    def _by_transform(self, boxes: Array, corner: ArrayLike, x: Array, order: int) -> Array:
        """Return the products (k, n, jet) of the atoms at x with boxes of samples at `corner`."""
        first, weights = self._taps(x, order)
        first = first - corner
        matched, least = spline.correlations(boxes, self.coefficients, first.min(0), first.max(0))
        shape = len(boxes), len(x), taylor.size(self.dimension, order)
        jets = np.zeros(shape, np.result_type(boxes, float))
        for out, table in zip(jets, matched, strict=True):
            for part in self._parts(np.arange(len(x)), order, [spline.TAPS] * self.dimension):
                values = spline.filtered(
                    table, first[part] - least, [1] * self.dimension, weights[part], order
                )
                out[part] = values.reshape(values.shape[:2])
        return jets

    def _parts(self, rows: Array, order: int, size: ArrayLike) -> list[Array]:
        """Split `rows` so that the patches of each part fit in memory."""
        patch = float(np.prod(np.add(size, spline.DEGREE)))
        return in_parts(rows, taylor.size(self.dimension, order) * patch)


def _classes(keys: Array, least: int) -> Iterator[Array]:
    """Yield the indices of each set of at least `least` equal rows."""
    order = np.lexsort(keys.T)
    edges = np.flatnonzero(np.r_[True, np.diff(keys[order], axis=0).any(1), True])
    for k in np.flatnonzero(np.diff(edges) >= least) if len(keys) else ():
        yield order[edges[k] : edges[k + 1]]
