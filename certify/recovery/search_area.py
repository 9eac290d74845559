"""Where spikes are looked for."""

from functools import cached_property

import numpy as np

from certify.designs import frames
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.recovery.ruler import Ruler
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan

# In kernel widths: sources this far beyond the samples still show in them, and the search goes at
# most the second distance beyond the grid.
BEYOND_SAMPLES, BEYOND_GRID = 1.5, 200
# A spike within this share of a period's end is a spike at its start, moved by rounding.
SEAM = 1e-11
# Spikes this many widths apart all over the scene are a background.
CARPET = 2.0
# A swarm has this many spikes, and this share of them within so many widths of another.
SWARM_COUNT, SWARM_SHARE, SWARM_REACH = 8, 0.75, 2.0


class Scene:
    """A region that is searched, with distances in kernel widths.

    Attributes:
        positive: Whether amplitudes must be positive.
    """

    def __init__(self, scan: Scan, positive: bool = False) -> None:
        self.scan, self.positive = scan, positive
        self.operator, self.region = scan.operator, scan.region

    @cached_property
    def ruler(self) -> Ruler:
        return Ruler(self.operator, self.region.start, self.region.stop)

    def is_carpet(self, count: float) -> bool:
        """Say whether `count` spikes, spread evenly, would be too dense to tell apart."""
        lengths = self.ruler.lengths[self.ruler.lengths > 1]
        return bool(lengths.prod() < max(count, 1) * CARPET ** max(len(lengths), 1))

    def is_swarm(
        self, x: Array, least: int = SWARM_COUNT, reach: Array | float = SWARM_REACH
    ) -> bool:
        """Say whether there are `least` points or more, and most of them crowd against another."""
        if len(x) < least:
            return False
        return bool(np.mean(self.ruler.nearest(x, x, 2)[0][:, 1] < reach) >= SWARM_SHARE)


class GridScene(Scene):
    """The grid's cells, and whatever else the samples cover.

    A source outside the grid is fitted like any other, although it is not reported. Otherwise it
    would count as noise, or be imitated by false spikes at the grid's border.

    Attributes:
        grid_lengths: The grid's size in kernel widths, by axis.
        cell: The diagonal of a cell, in kernel widths.
    """

    def __init__(self, operator: Operator, grid: Grid, positive: bool = False) -> None:
        ends = np.array([grid.start, grid.stop])
        ruler = Ruler(operator, *ends)
        self.grid_lengths = ruler.lengths
        self.cell = float(np.linalg.norm(ruler.lengths / grid.intervals))
        outward = np.array([[-1], [1]])
        widths = ruler.widths(ends) * outward
        cells = ends + outward * grid.step / 2

        seen = np.array([span or (np.nan, np.nan) for span in operator.extent]).T
        beyond = np.minimum(
            (seen + BEYOND_SAMPLES * widths - ends) * outward, BEYOND_GRID * widths * outward
        )
        box = ends + outward * np.fmax(beyond, grid.step / 2)
        if not _has_atoms(operator, box):
            box = ends
        for axis, period in enumerate(operator.periods):
            if period is not None:
                box[:, axis] = grid.start[axis], grid.start[axis] + period
                if not grid.periodic[axis]:  # cut the circle opposite the grid
                    box[:, axis] -= (period - grid.intervals[axis] * grid.step[axis]) / 2
        super().__init__(Scan(operator, Region.of(operator, box.T)), positive)

        # A grid that covers the samples reports everything. Noise may push a spike a little way
        # out of any other.
        covers = np.where(self.region.wraps, grid.periodic, (cells - seen) * outward >= 0)
        reach = np.maximum(grid.step, np.abs(widths) / 2)
        low, high = np.where(covers, box, ends + outward * reach)
        self._low, self._high = np.maximum(low, box[0]), np.minimum(high, box[1])

    def reports(self, x: Array) -> Array:
        """Say which of the points (s, d) belong to the grid."""
        x = np.where(self.region.wraps, self.region.place(x), x)
        inside = (x >= self._low) & (x <= self._high)
        return np.asarray(inside.all(axis=1))

    def spikes_of(self, fit: Fit) -> Spikes:
        """Return the fit's spikes, sorted by position."""
        start, stop = self.region.start, self.region.stop
        x = np.where(self.region.wraps & (fit.x > stop - SEAM * (stop - start)), start, fit.x)
        order = np.lexsort(x.T[::-1])
        return Spikes(x[order], (fit.amplitudes.real if self.positive else fit.amplitudes)[order])


def _has_atoms(operator: Operator, corners: Array) -> bool:
    """Say whether the atoms are defined at both corners: a formula may end with the user's grid."""
    try:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(frames.geometry(operator, corners).metric).all())
    except InputError:
        return False
