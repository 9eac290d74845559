"""Where spikes may lie: a box whose sides may wrap around."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator


@dataclass(frozen=True)
class Region:
    """A box from `start` to `stop`. Along an axis that `wraps`, it is one period long."""

    start: Array
    stop: Array
    wraps: Array

    @classmethod
    def of(cls, operator: Operator, bounds: Grid | ArrayLike | None) -> Region:
        """Return the region of a grid, of one (low, high) an axis, or of all positions (None)."""
        periods = np.array([period or math.nan for period in operator.periods])
        if bounds is None:
            wraps = np.isfinite(periods)
            start = np.where(wraps, [span[0] if span else 0 for span in operator.extent], -np.inf)
            return cls(start, np.where(wraps, start + periods, np.inf), wraps)
        start, stop = _ends(bounds, operator.dimension)
        wraps = stop - start >= periods * (1 - 1e-12)
        if isinstance(bounds, Grid) and (np.array(bounds.periodic) & ~wraps).any():
            raise InputError(f"{bounds!r} is periodic, but does not span a period of {operator!r}")
        return cls(start, np.where(wraps, start + periods, stop), wraps)

    @cached_property
    def low(self) -> Array:
        """The walls below, −∞ where there is none."""
        return np.where(self.wraps, -np.inf, self.start)

    @cached_property
    def high(self) -> Array:
        """The walls above, +∞ where there is none."""
        return np.where(self.wraps, np.inf, self.stop)

    def place(self, x: Array) -> Array:
        """Return the points `x` wrapped and clipped into the box."""
        if ((x >= self.start) & (x < self.stop)).all():
            return x
        x = x.clip(self.low, self.high)
        for axis in np.flatnonzero(self.wraps):
            start, stop = self.start[axis], self.stop[axis]
            turned = x[..., axis] - (stop - start) * ((x[..., axis] - start) // (stop - start))
            x[..., axis] = np.where((turned < stop) & (turned > start), turned, start)
        return x

    def offset(self, x: Array, origin: Array) -> Array:
        """Return x − origin, the short way round."""
        difference = x - origin
        if not self.wraps.any():
            return difference
        period = np.where(self.wraps, self.stop - self.start, 1.0)
        return difference - period * np.rint(difference / period) * self.wraps


def _ends(bounds: Grid | ArrayLike, dimension: int) -> tuple[Array, Array]:
    if isinstance(bounds, Grid):
        if bounds.dimension != dimension:
            raise InputError(f"the grid has {bounds.dimension} axes, the operator {dimension}")
        return np.array(bounds.start), np.array(bounds.stop)
    ends = np.atleast_2d(np.asarray(bounds, dtype=float))
    inputs.reals(ends[~np.isinf(ends)], "bounds")
    if ends.shape != (dimension, 2) or (ends[:, 0] >= ends[:, 1]).any():
        raise InputError(f"bounds must be {dimension} pairs (low, high) with low < high")
    return ends[:, 0], ends[:, 1]
