"""A regular grid in one to three dimensions."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array

MAX_DIMENSION = 3
MAX_POINTS = 50_000_000
# Below this many ulps a step, rounding a position moves it visibly within its cell.
LEAST_STEP_IN_ULPS = 1024


def coordinates(values: object, name: str) -> Array:
    """Return checked reals whose differences and products cannot overflow."""
    array = inputs.reals(values, name)
    if max(array.max(initial=0), -array.min(initial=0)) > inputs.GREATEST_SIZE:
        raise InputError(f"{name} must be within ±{inputs.GREATEST_SIZE:g}: change the units")
    return array


@dataclass(frozen=True, init=False, repr=False)
class Grid:
    """The points of `np.linspace(start, stop, count)`; a periodic grid leaves its stop out.

    Tuples give several dimensions, and a single value serves every axis. Points are numbered in
    C order. The fields hold one entry an axis.
    """

    start: tuple[float, ...]
    stop: tuple[float, ...]
    count: tuple[int, ...]
    periodic: tuple[bool, ...]

    def __init__(
        self, start: ArrayLike, stop: ArrayLike, count: ArrayLike, periodic: ArrayLike = False
    ) -> None:
        given = {"start": start, "stop": stop, "count": count, "periodic": periodic}
        arrays = [np.atleast_1d(coordinates(v, f"the grid's {k}")) for k, v in given.items()]
        lengths = {len(array) for array in arrays} - {1}
        if len(lengths) > 1 or any(array.ndim > 1 for array in arrays):
            raise InputError("the grid's start, stop, count and periodic need one entry an axis")
        if not lengths <= set(range(2, MAX_DIMENSION + 1)):
            raise InputError(f"a grid has 1 to {MAX_DIMENSION} axes, not {lengths.pop()}")
        starts, stops, counts, wraps = np.broadcast_arrays(*arrays)
        if (wraps * (1 - wraps)).any():
            raise InputError("the grid's periodic must be True or False")
        sizes = [inputs.whole(n, "the grid's count", least=2, most=MAX_POINTS) for n in counts]
        if math.prod(sizes) > MAX_POINTS:
            raise InputError(f"a grid has at most {MAX_POINTS:,} points, not {math.prod(sizes):,}")
        if (starts >= stops).any():
            raise InputError("the grid's start must be below its stop")
        object.__setattr__(self, "start", tuple(starts.tolist()))
        object.__setattr__(self, "stop", tuple(stops.tolist()))
        object.__setattr__(self, "count", tuple(sizes))
        object.__setattr__(self, "periodic", tuple(wraps.astype(bool).tolist()))
        if (self.step < LEAST_STEP_IN_ULPS * np.spacing(self.magnitude)).any():
            raise InputError("the grid's step is lost in rounding: move the origin near the grid")

    @property
    def dimension(self) -> int:
        """The number of axes."""
        return len(self.count)

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(self.count)

    @cached_property
    def intervals(self) -> Array:
        """The number of steps from start to stop, by axis."""
        return np.array(self.count) - 1 + np.array(self.periodic)

    @cached_property
    def step(self) -> Array:
        """The spacing h, by axis."""
        return np.subtract(self.stop, self.start) / self.intervals

    @cached_property
    def magnitude(self) -> Array:
        """The largest coordinate, by axis: the scale at which positions are rounded."""
        return np.maximum(np.abs(self.start), np.abs(self.stop))

    @cached_property
    def axes(self) -> tuple[Array, ...]:
        """The coordinates along each axis."""
        spans = zip(self.start, self.stop, self.count, self.periodic, strict=True)
        return tuple(np.linspace(a, b, n, endpoint=not wraps) for a, b, n, wraps in spans)

    @property
    def points(self) -> Array:
        """All points, with shape (n,) in 1-D and (n, d) otherwise."""
        return self.axes[0] if self.dimension == 1 else self.at(np.arange(self.size))

    def at(self, cells: Array) -> Array:
        """Return the points numbered `cells`, with their coordinates on a new last axis."""
        indices = np.unravel_index(cells, self.count)
        return np.stack([axis[i] for axis, i in zip(self.axes, indices, strict=True)], axis=-1)

    def lifted(self, cells: Array, like: Array) -> Array:
        """Return `at(cells)` in the arithmetic of `like`; balls enclose the exact points."""
        if not arithmetic.is_ball(like):
            return self.at(cells)
        indices = np.stack(np.unravel_index(cells, self.count), axis=-1)
        return arithmetic.like(like, self.start) + indices * self.lifted_step(like)

    def lifted_step(self, like: Array) -> Array:
        """Return `step` in the arithmetic of `like`."""
        start, stop = arithmetic.like(like, [self.start, self.stop])
        return (stop - start) / self.intervals

    def __repr__(self) -> str:
        fields = [self.start, self.stop, self.count, self.periodic]
        start, stop, count, periodic = (f[0] if self.dimension == 1 else f for f in fields)
        return f"Grid({start}, {stop}, {count}{f', {periodic=}' if any(self.periodic) else ''})"
