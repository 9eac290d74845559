"""Distances in kernel widths, so that "near" means the same for every operator and unit."""

import numpy as np
from numpy.typing import ArrayLike

from certify.designs import frames
from certify.inputs import Array
from certify.model.operator import Operator
from certify.recovery import neighbours

# The width 1/√𝔤 is taken as constant on each of this many pieces of an axis.
PIECES = 37
# Where the atoms hardly change, the ruler still advances by this share of its mean rate.
LEAST_RATE_SHARE = 1e-3


class Ruler:
    """The arc length ∫√𝔤 dx along each axis, measured through the centre of a box.

    Attributes:
        lengths: The box's size in widths, by axis.
    """

    def __init__(self, operator: Operator, start: ArrayLike, stop: ArrayLike) -> None:
        self._start, self._piece = np.array(start), np.subtract(stop, start) / PIECES
        along = np.eye(operator.dimension)[:, None, :] * (np.arange(PIECES) - PIECES // 2)[:, None]
        metric = frames.geometry(operator, self._start + self._piece * (PIECES / 2 + along)).metric
        steps = np.sqrt(np.maximum(np.einsum("inii->ni", metric), 0)) * self._piece
        self._steps = np.maximum(steps, LEAST_RATE_SHARE * steps.mean(0).clip(LEAST_RATE_SHARE))
        self._marks = np.cumsum(self._steps, axis=0) - self._steps
        self.lengths = self._steps.sum(0)
        periods = neighbours.period_array(operator.periods)
        self._turns = periods * self._steps.mean(0) / self._piece

    def widths(self, x: Array) -> Array:
        """Return the kernel's width at the points (s, d), by axis."""
        return self._piece / np.take_along_axis(self._steps, self._place(x)[0], 0)

    def nearest(self, x: Array, among: Array, count: int) -> tuple[Array, Array]:
        """Return the distances and indices (s, count) of the points `among` nearest each x."""
        tree = neighbours.tree(self._read(among), self._turns)
        return tree.query(self._read(x), np.arange(1, min(count, len(among)) + 1))

    def leaders(self, x: Array, radius: float) -> Array:
        """Return for each point the index of its leader: the first within `radius` to have none.

        Leaders are their own leaders, and lie more than `radius` apart.
        """
        pairs = neighbours.tree(self._read(x), self._turns).query_pairs(radius)
        leaders = list(range(len(x)))
        for i, j in sorted(pairs):
            if leaders[i] == i and leaders[j] == j:
                leaders[j] = i
        return np.array(leaders, int)

    def _read(self, x: Array) -> Array:
        pieces, rest = self._place(x)
        marks, steps = (np.take_along_axis(a, pieces, 0) for a in (self._marks, self._steps))
        return marks + rest * steps

    def _place(self, x: Array) -> tuple[Array, Array]:
        place = (x - self._start) / self._piece
        pieces = np.clip(place, 0, PIECES - 1).astype(int)
        return pieces, place - pieces
