"""A mesh fine enough to see every peak of a correlation with the atoms."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from certify.designs import frames
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.kernel import TranslationInvariant
from certify.model.operator import Operator
from certify.model.product import Product
from certify.solvers.gridless.region import Region

# The step in widths 1/√𝔤, by dimension. For `Fourier` it oversamples four times.
STEP_IN_WIDTHS = {1: 0.46, 2: 0.5, 3: 0.6}
LEAST_STEPS = 16
MAX_SCAN_POINTS = 25_000_000
# An axis is halved, at most this often, while its width varies by more than `EVEN_RATIO`.
MAX_HALVINGS = 24
MAX_STRETCHES = 32
EVEN_RATIO = 2.0
# Irrational spacing keeps the probes from all falling on samples, or all between them.
PROBES = np.sort(np.append(np.arange(16) * (math.sqrt(5) - 1) / 2 % 1, 1.0))


@dataclass(frozen=True)
class _Stretch:
    """A part of an axis that is scanned at one step."""

    start: float
    stop: float
    steps: int


class Scan:
    """A tensor mesh of the region, whose step along each axis follows the kernel's width.

    Attributes:
        axes: The coordinates along each axis.
        visible: The least share of a peak's height that the mesh is expected to see.
    """

    def __init__(self, operator: Operator, region: Region) -> None:
        self.operator, self.region = operator, region
        step = STEP_IN_WIDTHS[operator.dimension]
        self._stretches = [self._divide(axis, step) for axis in range(operator.dimension)]
        self._closed = [
            bool(wraps) and len(parts) == 1
            for wraps, parts in zip(region.wraps, self._stretches, strict=True)
        ]
        self.shape = tuple(
            sum(part.steps for part in parts) + (not wraps)
            for wraps, parts in zip(region.wraps, self._stretches, strict=True)
        )
        if math.prod(self.shape) > MAX_SCAN_POINTS:
            raise InputError(
                f"the kernel is so narrow that the search needs over {MAX_SCAN_POINTS:,} points: "
                "give a grid of the region of interest"
            )
        # Half a step off, a wave at the band's edge (√3 times the mean rate) loses this much.
        self.visible = math.cos(math.sqrt(3) * step / 2) ** operator.dimension
        self._knots = [
            (
                np.cumsum([0] + [part.steps for part in parts]),
                np.array([part.start for part in parts] + [parts[-1].stop]),
            )
            for parts in self._stretches
        ]

    def metric(self, x: Array) -> Array:
        """Return 𝔤 (..., d, d) at the points `x`."""
        if not isinstance(self.operator, TranslationInvariant):
            return frames.geometry(self.operator, x).metric
        return np.broadcast_to(self._even_metric, (*x.shape, x.shape[-1]))

    @cached_property
    def _even_metric(self) -> Array:
        return frames.geometry(self.operator, self.region.start[None]).metric[0]

    @cached_property
    def axes(self) -> list[Array]:
        """The coordinates along each axis."""
        spans = zip(self.shape, self._knots, strict=True)
        return [np.interp(np.arange(count), *knots) for count, knots in spans]

    def at(self, index: Array) -> Array:
        """Return the points (n, d) at mesh indices (n, d), which may be fractions."""
        return np.array([np.interp(i, *k) for i, k in zip(index.T, self._knots, strict=True)]).T

    def index(self, x: Array) -> Array:
        """Return the fractional mesh indices of the points `x`: the inverse of `at`."""
        pairs = zip(x.T, self._knots, strict=True)
        return np.array([np.interp(coordinate, *knots[::-1]) for coordinate, knots in pairs]).T

    def step(self, x: Array) -> Array:
        """Return the mesh's step (n, d) at the points `x`."""
        steps = np.empty(x.shape)
        for axis, (index, ends) in enumerate(self._knots):
            part = np.searchsorted(ends[1:-1], x[:, axis])
            steps[:, axis] = (ends[part + 1] - ends[part]) / (index[part + 1] - index[part])
        return steps

    def heights(self, on_grid: Callable[[Grid], Array]) -> Array:
        """Return |⟨φ̂(x), r⟩| on the mesh, from a function giving ⟨φ(x), r⟩ on a regular grid."""
        heights = np.empty(self.shape)
        for grid, place, scale in self._patches:
            patch = np.abs(on_grid(grid)).reshape(grid.count)
            patch *= scale
            heights[place] = patch[tuple(map(slice, heights[place].shape))]
        return heights

    @cached_property
    def _patches(self) -> list[tuple[Grid, tuple[slice, ...], Array]]:
        """The regular grids that tile the mesh, their places in it, and 1/‖φ‖ on them."""
        patches = []
        for choice in itertools.product(*(range(len(parts)) for parts in self._stretches)):
            parts = [parts[i] for parts, i in zip(self._stretches, choice, strict=True)]
            counts = [p.steps + (not shut) for p, shut in zip(parts, self._closed, strict=True)]
            grid = Grid([p.start for p in parts], [p.stop for p in parts], counts, self._closed)
            firsts = [index[i] for (index, _), i in zip(self._knots, choice, strict=True)]
            place = tuple(slice(a, a + n) for a, n in zip(firsts, counts, strict=True))
            patches.append((grid, place, _inverse_norms(self.operator, grid.axes)))
        return patches

    def _divide(self, axis: int, step: float) -> list[_Stretch]:
        from scipy.fft import next_fast_len

        start, stop = self.region.start, self.region.stop
        others = [[0.0] if k == axis else [0.0, 0.382, 1.0] for k in range(len(start))]
        lines = start + np.array(list(itertools.product(*others))) * (stop - start)
        probes = np.repeat(lines[:, None], len(PROBES), axis=1)
        pending, done = [(start[axis], stop[axis], 0)], list[_Stretch]()
        while pending:
            low, high, depth = pending.pop(0)
            probes[..., axis] = low + PROBES * (high - low)
            metric = self.metric(probes)[..., axis, axis].max(0)
            needed = np.sqrt(np.maximum(metric, 0)) * (high - low) / step
            uneven = needed.max() > max(EVEN_RATIO * np.median(needed), LEAST_STEPS / 2)
            if uneven and depth < MAX_HALVINGS and len(pending) + len(done) < MAX_STRETCHES:
                middle = (low + high) / 2
                pending += [(low, middle, depth + 1), (middle, high, depth + 1)]
                continue
            steps = min(max(needed.max(), 1 if depth else LEAST_STEPS), 2 * MAX_SCAN_POINTS)
            done.append(_Stretch(low, high, next_fast_len(math.ceil(steps), real=True)))
        return sorted(done, key=lambda part: part.start)


def _inverse_norms(operator: Operator, axes: tuple[Array, ...]) -> Array:
    """Return 1/‖φ‖ on the tensor product of `axes`."""
    if isinstance(operator, Product):
        rest = iter(axes)
        own = [(f, tuple(itertools.islice(rest, f.dimension))) for f in operator.factors]
        return reduce(np.multiply.outer, itertools.starmap(_inverse_norms, own))
    points = np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1)
    return operator.normalizer(points)[..., 0, 0].real
