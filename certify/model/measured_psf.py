"""A measured point-spread function."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model import bead, spline, taylor
from certify.model.grid import MAX_DIMENSION, Grid
from certify.model.operator import CHUNK_ENTRIES, MAX_SAMPLES, Operator

STACKS = ("volume", "plane", "depth")
LEAST_LENGTH = 3
# Slices invented at each end of a depth stack, so that the spline does not bend towards 0 there.
DEPTH_MARGIN = 8
# Sub-pixel offsets that agree to this many binary places differ only by rounding.
OFFSET_BITS = 38
# From this many atoms with one sub-pixel offset, it pays to form their common patch once.
LEAST_SHARED = 8
# Correlating an atom by FFT costs about as much as forming this many.
TRANSFORM_COST = 6


class MeasuredPSF(Operator):
    """Atoms h(t − x), where h is a measured PSF: smooth, centred on its peak, of unit sum.

    The background is taken off, the wings are faded out where they sink into the noise, and a
    quintic spline passes through the rest. Amplitudes are then photons. Sample i of the data
    lies at t = i·spacing.

    Args:
        values: The picture of one bead, with 1 to 3 axes. The bead may lie anywhere in it.
        spacing: The distance between its samples, and the data's: one number, or one an axis.
        stack: What a picture with 3 axes (z, row, column) stands for. It has no default.
            `"volume"`: the data are stacks too, and positions are (z, row, column).
            `"plane"`: the data are one plane with sources in focus, at (row, column).
            `"depth"`: the data are one plane, and a source at (z, row, column) looks like the
            slice z beyond the brightest. The sum is 1 at z = 0.
        shape: The shape of the data. It defaults to that of the picture, or of one slice.
        background: The level to take off. It defaults to the median far from the bead.

    Attributes:
        peak: Where the peak lies in `values`, in samples.
        noise: The standard deviation of `values` far from the bead.
        coefficients: The spline's coefficients.
        centre: Where the peak lies among the coefficients.
    """

    shape: tuple[int, ...]

    accuracy = 1e-3  # the spline's, at about two samples a width

    def __init__(
        self,
        values: ArrayLike,
        spacing: ArrayLike = 1.0,
        *,
        stack: str | None = None,
        shape: int | Sequence[int] | None = None,
        background: float | None = None,
    ) -> None:
        picture, self.spacing = _picture(values, spacing, stack)
        self.stack = stack if picture.ndim == MAX_DIMENSION else None
        self.dimension = picture.ndim
        depth = self.stack == "depth"
        self.shape = _data_shape(shape, picture.shape[depth:])
        # One plane is a volume with one slice, so every case shares one code path.
        self._lattice = (1,) * depth + self.shape
        level = None if background is None else inputs.real(background, "background")
        found = bead.clean(picture, level)
        self.background, self.noise = found.background, found.noise
        margin = np.array([DEPTH_MARGIN * depth] + [0] * (self.dimension - 1))
        padded = np.pad(found.values, np.c_[margin, margin], "reflect", reflect_type="odd")
        coefficients = spline.coefficients(padded / padded.max())
        self.centre = spline.summit(coefficients, found.brightest + margin)
        self.peak = self.centre - margin + found.corner
        self._slices = len(picture)
        if depth:
            total = spline.jet_at(coefficients.sum((1, 2)), self.centre[:1], 0)[0]
            coefficients = coefficients[::-1]
            self.centre[0] = len(coefficients) - 1 - self.centre[0]
        else:
            total = coefficients.sum()
        if not total > 0:
            raise InputError("the PSF less its background has no positive sum: give background=")
        self.coefficients = inputs.frozen(np.ascontiguousarray(coefficients / total))
        self._reach = np.add(coefficients.shape, spline.DEGREE)
        self._size = np.minimum(self._reach, self._lattice)

    @property
    def extent(self) -> tuple[tuple[float, float], ...]:
        spans = [(0.0, n - 1.0) for n in self._lattice]
        if self.stack == "depth":
            spans[0] = (-self.peak[0], self._slices - 1 - self.peak[0])
        return tuple(
            (float(a * h), float(b * h)) for (a, b), h in zip(spans, self.spacing, strict=True)
        )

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

    def _parts(self, rows: Array, order: int, size: ArrayLike) -> Iterator[Array]:
        """Split `rows` so that the patches of each part fit `CHUNK_ENTRIES`."""
        entries = taylor.size(self.dimension, order) * np.prod(np.add(size, spline.DEGREE))
        yield from np.array_split(
            rows, max(1, min(len(rows), math.ceil(len(rows) * entries / CHUNK_ENTRIES)))
        )

    def __repr__(self) -> str:
        stack = f", stack={self.stack!r}" if self.stack else ""
        support = "×".join(map(str, self.coefficients.shape))
        return (
            f"MeasuredPSF({support} values, spacing={self.spacing.tolist()}{stack}, "
            f"shape={self.shape})"
        )


def _picture(values: ArrayLike, spacing: ArrayLike, stack: str | None) -> tuple[Array, Array]:
    """Return the checked picture and its spacing by axis; for `plane`, those of its best slice."""
    picture = inputs.reals(values, "the PSF")
    if stack is not None:
        inputs.choice(stack, "stack", STACKS)
    if not 1 <= picture.ndim <= MAX_DIMENSION or not 1 <= picture.size <= MAX_SAMPLES:
        raise InputError(
            f"the PSF must have 1 to {MAX_DIMENSION} axes and at most {MAX_SAMPLES:,} values, "
            f"not shape {picture.shape}"
        )
    if picture.ndim == MAX_DIMENSION and stack is None:
        raise InputError(
            "the PSF is a stack, so say what the data are: stack='volume' (stacks too), 'plane' "
            "(one plane, with sources in focus) or 'depth' (one plane, with sources at any z)"
        )
    if picture.ndim < MAX_DIMENSION and stack in ("volume", "depth"):
        raise InputError(f"stack={stack!r} needs a PSF with 3 axes, not shape {picture.shape}")
    steps = inputs.reals(spacing, "spacing")
    allowed = {1, picture.ndim}
    if picture.ndim == MAX_DIMENSION and stack == "plane":
        picture = picture[bead.brightest_pixel(picture)[0]]
        allowed.add(picture.ndim)
    if steps.ndim > 1 or steps.size not in allowed or (steps <= 0).any():
        raise InputError(f"spacing must be positive: one number, or one an axis; got {spacing!r}")
    if min(picture.shape) < LEAST_LENGTH:
        raise InputError(
            f"the PSF needs {LEAST_LENGTH} values or more along each axis, not {picture.shape}"
        )
    return picture, inputs.frozen(np.broadcast_to(steps.ravel()[-picture.ndim :], picture.ndim))


def _data_shape(shape: object, default: tuple[int, ...]) -> tuple[int, ...]:
    lengths = np.atleast_1d(inputs.reals(default if shape is None else shape, "shape"))
    if lengths.shape not in ((1,), (len(default),)):
        raise InputError(f"shape must have one entry for each of the data's {len(default)} axes")
    lengths = np.broadcast_to(lengths, len(default))
    checked = tuple(inputs.whole(n, "shape", least=1, most=MAX_SAMPLES) for n in lengths)
    if math.prod(checked) > MAX_SAMPLES:
        raise InputError(f"an operator has at most {MAX_SAMPLES:,} samples")
    return checked


def _classes(keys: Array, least: int) -> Iterator[Array]:
    """Yield the indices of each set of at least `least` equal rows."""
    order = np.lexsort(keys.T)
    edges = np.flatnonzero(np.r_[True, np.diff(keys[order], axis=0).any(1), True])
    for k in np.flatnonzero(np.diff(edges) >= least) if len(keys) else ():
        yield order[edges[k] : edges[k + 1]]
