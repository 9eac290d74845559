"""Which cell each spike falls in, and how far from its centre."""

import math
from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.designs.grid_design import GridDesign
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array

# A change of units moves a position and the grid by a few roundings each.
SNAP_ULPS = 8
MAX_FREE_TIES = 8
# Squares of amplitudes, and of their ratios, must stay within the range of a float.
AMPLITUDE_RANGE = (1e-100, 1e100)
MAX_AMPLITUDE_RATIO = 1e50


@dataclass(frozen=True)
class Placement:
    """A batch of configurations on one grid. Arrays are (rows, spikes) or (rows, spikes, d).

    Attributes:
        positions, amplitudes: As given.
        cells: The number of the nearest grid point.
        turns: The whole periods between a position and its cell.
        snapped: The shift in steps where it is 0 or ±½ up to rounding, and NaN elsewhere.
    """

    positions: Array
    amplitudes: Array
    cells: Array
    turns: Array
    snapped: Array

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Array | slice) -> Placement:
        """Return the placement of some rows."""
        return Placement(*(field[rows] for field in vars(self).values()))

    def put(self, rows: Array, other: Placement) -> None:
        """Give these rows the cells of `other`, which has the same spikes."""
        self.cells[rows], self.turns[rows] = other.cells, other.turns
        self.snapped[rows] = other.snapped

    @property
    def ties(self) -> Array:
        """Where a coordinate lies on the border of two cells."""
        return np.abs(self.snapped) == 0.5

    @property
    def many_ties(self) -> Array:
        """The rows with more ties than are tried one by one, which therefore never get a no."""
        return np.asarray(self.ties.sum((1, 2)) > MAX_FREE_TIES)

    @property
    def on_grid(self) -> Array:
        """The rows in which every spike is a grid point."""
        return np.asarray((self.snapped == 0).all((1, 2)))

    @property
    def shares_a_cell(self) -> Array:
        """The rows in which two spikes have the same cell."""
        return np.asarray((np.diff(np.sort(self.cells)) == 0).any(-1))

    def shifts(self, design: GridDesign, centres: Array) -> Array:
        """Return t = position − centre, in the arithmetic of the cells' `centres`."""
        periods = [period or 0.0 for period in design.operator.periods]
        unwound = arithmetic.like(centres, self.positions)
        unwound = unwound - self.turns * arithmetic.like(centres, periods)
        exact = np.nan_to_num(self.snapped) * design.grid.lifted_step(centres)
        return np.where(np.isnan(self.snapped), unwound - centres, exact)


def place(
    design: GridDesign, positions: Array, amplitudes: Array, upward: Array | bool = False
) -> Placement:
    """Assign spikes (rows, s, d) to cells, refusing those that the method cannot hold.

    A coordinate on the border of two cells goes to the lower one, unless it is marked `upward`.
    """
    grid = design.grid
    amplitudes = checked_amplitudes(amplitudes, design.nonnegative)
    blur = SNAP_ULPS * np.finfo(float).eps * np.maximum(np.abs(positions), grid.magnitude)
    blur /= grid.step
    steps = (positions - grid.start) / grid.step
    nudge = np.where(upward, blur, -blur)
    turns = np.zeros(steps.shape)
    for axis, period in enumerate(design.operator.periods):
        if period is not None:
            lap, middle = period / grid.step[axis], (grid.count[axis] - 1) / 2
            turns[..., axis] = np.ceil((steps[..., axis] - middle + nudge[..., axis]) / lap - 0.5)
            steps[..., axis] -= turns[..., axis] * lap
    nearest = np.clip(np.ceil(steps - 0.5 + nudge), 0, np.array(grid.count) - 1)
    offsets = steps - nearest
    outside = ((np.abs(offsets) > 0.5 + 2 * blur) | (blur > 0.1)).any(-1)
    if outside.any():
        raise InputError(
            f"the spike at x = {point(positions[outside][0])} lies outside the cells of {grid!r}"
        )
    halves = np.round(2 * offsets) / 2
    snapped = np.where(np.abs(offsets - halves) <= blur, halves, np.nan)
    cells = np.ravel_multi_index(tuple(np.moveaxis(nearest.astype(int), -1, 0)), grid.count)
    return Placement(positions, amplitudes, np.asarray(cells), turns, snapped)


def tie_choices(design: GridDesign, placement: Placement) -> tuple[Array, Placement]:
    """Return every way to settle the ties, as the row that it comes from and its placement."""
    shape = placement.positions.shape[1:]
    ties = placement.ties.reshape(len(placement), math.prod(shape))
    # Bit k of a pattern sends the row's k-th tie upward. Past the limit, later ties move together.
    patterns = 2 ** np.minimum(ties.sum(-1), MAX_FREE_TIES)
    rows = np.arange(len(ties)).repeat(patterns)
    pattern = np.arange(len(rows)) - (patterns.cumsum() - patterns)[rows]
    bit = (ties.cumsum(-1) - 1).clip(0, MAX_FREE_TIES - 1)[rows]
    upward = ((pattern[:, None] >> bit) & ties[rows]).astype(bool).reshape(-1, *shape)
    return rows, place(design, placement.positions[rows], placement.amplitudes[rows], upward)


def checked_amplitudes(amplitudes: Array, nonnegative: bool) -> Array:
    """Refuse amplitudes that have no sign or are out of range."""
    if amplitudes.shape[-1] == 0:
        raise InputError("there are no spikes to check")
    sizes = np.abs(amplitudes)
    if not sizes.all():
        raise InputError("an amplitude is 0: leave that spike out")
    least, most = AMPLITUDE_RANGE
    if ((sizes < least) | (sizes > most)).any():
        raise InputError(f"amplitudes must have sizes from {least:g} to {most:g}: change the units")
    if (sizes.min(-1) < sizes.max(-1) / MAX_AMPLITUDE_RATIO).any():
        raise InputError(f"amplitudes may differ by a factor of {MAX_AMPLITUDE_RATIO:g} at most")
    if not nonnegative:
        return amplitudes
    if (amplitudes != sizes).any():
        raise InputError("C-BP needs positive amplitudes: use method 'sr-lasso' for signed ones")
    return sizes
