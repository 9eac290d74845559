"""Where a study's spikes lie, and the grids on which it checks them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.designs.grid_design import GridDesign
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import MAX_POINTS, Grid, coordinates
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.recovery import neighbours
from certify.recovery.default_grid import default_grid, sharpness
from certify.recovery.shifts import atom_norms
from certify.studies.pattern import pattern_of

# The default noise, as a share of the norm of the weakest spike's own data.
NOISE_SHARE = 0.01
USUAL_SHIFT = 0.25
USUAL_SEPARATION_IN_WIDTHS = 4
# A default grid with more points is cut to the cells that can compete with the spikes' own: those
# within a few widths, and any whose atom has this coherence with a spike's.
WHOLE_GRID_POINTS = 64
RIVAL_COHERENCE = 0.05
LEAST_REACH_IN_WIDTHS = 5
# Rivals are sought this far along an axis on which the operator has no extent.
SEARCH_IN_WIDTHS = 32


class Layout:
    """Where a pattern lies, and the grid around it at any step.

    Attributes:
        grid: The user's grid, or else `recover`'s default one.
        axis: The axis to which steps, shifts and widths refer.
        origin: Where the first spike is to be, or None to centre the pattern.
        centre: The origin, or else the middle of the grid.
        widths: The kernel's width 1/√𝔤 at the centre, by axis.
        bounded: By axis, whether the grid has ends. A kernel's default grid has none.
    """

    def __init__(
        self,
        operator: Operator,
        grid: Grid | None,
        *,
        spikes: Spikes | None = None,
        amplitudes: ArrayLike | None = None,
        origin: ArrayLike | None = None,
        axis: int = 0,
    ) -> None:
        inputs.instance(operator, "operator", Operator)
        self.operator, dimension = operator, operator.dimension
        self.axis = inputs.whole(axis, "axis", most=dimension - 1)
        self.pattern = pattern_of(operator, spikes, amplitudes, self.axis)
        self.origin = self.pattern.first
        if origin is not None:
            self.origin = np.atleast_1d(coordinates(origin, "origin"))
            if self.origin.shape != (dimension,):
                raise InputError(f"origin must be one position, with {dimension} coordinate(s)")
        self.bounded = np.array([grid is not None or s is not None for s in operator.extent])
        around = np.zeros(dimension) if self.origin is None else self.origin
        self.grid = default_grid(operator, Spikes(around[None])) if grid is None else grid
        GridDesign(operator, self.grid, "lasso", 0)  # refuses a grid that does not fit
        if origin is not None and self._is_outside(around):
            raise InputError(f"the origin {point(around)} lies outside {self.grid!r}")
        middle = np.add(self.grid.start, self.grid.stop) / 2
        self.centre = middle if self.origin is None else self.origin
        rates = sharpness(operator, [(x, x) for x in self.centre])[0]
        if not rates.all():
            raise InputError("the atoms do not change with position here, so they have no width")
        self.widths = 1 / rates
        cut = grid is None and (self.grid.size > WHOLE_GRID_POINTS or not self.bounded.all())
        self._reach = self._rivals_reach() if cut else None

    @property
    def is_whole(self) -> bool:
        """Whether every cell of the grid is checked, and not just those near the spikes."""
        return self._reach is None

    @property
    def width(self) -> float:
        """The kernel's width along the axis."""
        return float(self.widths[self.axis])

    @property
    def step(self) -> float:
        """The grid's step along the axis."""
        return float(self.grid.step[self.axis])

    def room(self, step: float) -> float:
        """Return the largest separation that fits along the axis, with a step to spare."""
        gaps = max(len(self.pattern.offsets) - 1, 1)
        start, stop = self.grid.start[self.axis], self.grid.stop[self.axis]
        if self.grid.periodic[self.axis]:
            return (stop - start) / (gaps + 1)
        if not self.bounded[self.axis]:
            return math.inf
        return (stop - (start if self.origin is None else self.origin[self.axis]) - step) / gaps

    @property
    def usual_separation(self) -> float:
        """The given spikes' separation; or else whole steps that come to about four widths."""
        wanted = min(USUAL_SEPARATION_IN_WIDTHS * self.width, 0.75 * self.room(self.step))
        return self.pattern.separation or max(1, round(wanted / self.step)) * self.step

    @property
    def weakest(self) -> float:
        """‖aφ‖ for the weakest spike, placed at the centre."""
        return float(
            np.abs(self.pattern.amplitudes).min() * atom_norms(self.operator, self.centre[None])[0]
        )

    def noise(self, given: float | None) -> float:
        """Return the noise's norm: as given, or else 1% of the weakest spike's data."""
        if given is None:
            return NOISE_SHARE * self.weakest
        return inputs.positive(given, "noise", or_zero=True)

    def first_spike(self, widest: float) -> Array:
        """Return the origin; or else the place that centres the pattern at this separation."""
        offsets = widest * self.pattern.offsets
        first = self.centre - offsets[-1] / 2 if self.origin is None else self.origin
        if self._is_outside(first + offsets):
            raise InputError(
                f"at a separation of {widest:g} the spikes reach outside {self.grid!r}: "
                "lower the separation, or widen the grid"
            )
        return first

    def _is_outside(self, points: Array) -> bool:
        """Say whether a point is over a step past the grid. `place` judges nearer ones."""
        grid = self.grid
        ends = self.bounded & [period is None for period in self.operator.periods]
        beyond = np.maximum(grid.start - points, points - grid.stop)
        return bool((ends & (beyond > grid.step)).any())

    def with_step(self, step: float) -> Grid:
        """Return a grid over the same region with this step. Other axes keep their proportion.

        On a circle the step is rounded to divide the period.
        """
        grid, wraps = self.grid, np.array(self.grid.periodic)
        if step == self.step:
            return grid
        if not 1 / MAX_POINTS < step / self.step < MAX_POINTS:
            raise InputError(f"a step of {step:g} does not suit {grid!r}")
        steps = grid.step * (step / self.step)
        intervals = np.maximum(np.round(np.subtract(grid.stop, grid.start) / steps), 1 + wraps)
        stop = np.where(wraps, grid.stop, grid.start + intervals * steps)
        return Grid(grid.start, stop, intervals + ~wraps, wraps)

    def rounded_step(self, step: float) -> float:
        """Return the step that `with_step` gives."""
        wraps = self.grid.periodic[self.axis]
        return float(self.with_step(step).step[self.axis]) if wraps else step

    def near(self, grid: Grid, positions: Array) -> Grid:
        """Return the part of a default grid that matters to these positions (..., d)."""
        if self._reach is None:
            return grid
        return self._cut(grid, positions.reshape(-1, grid.dimension), self._reach)

    def _cut(self, grid: Grid, points: Array, reach: Array) -> Grid:
        wraps, last = np.array(grid.periodic), np.array(grid.count) - 1
        low = np.floor((points.min(0) - reach - grid.start) / grid.step + 1e-6) - 1
        high = np.ceil((points.max(0) + reach - grid.start) / grid.step - 1e-6) + 1
        ends = self.bounded & ~wraps
        low = np.where(ends, low.clip(0, last - 1), low)
        high = np.where(ends, high.clip(low + 1, last), high)
        whole = wraps & (high - low >= last)
        return Grid(
            np.where(whole, grid.start, grid.start + low * grid.step),
            np.where(whole, grid.stop, grid.start + high * grid.step),
            np.where(whole, grid.count, high - low + 1),
            whole,
        )

    def _rivals_reach(self) -> Array:
        """Return by axis how far from a spike an atom can still resemble its own."""
        spans = np.subtract(self.grid.stop, self.grid.start)
        search = np.where(self.bounded, spans, SEARCH_IN_WIDTHS * self.widths)
        grid = self._cut(self.grid, self.centre[None], search)
        design = GridDesign(self.operator, grid, "lasso", 0)
        coherence = np.abs(design.observe(Spikes(self.centre[None])).correlations)
        rivals = grid.at(np.flatnonzero(coherence >= RIVAL_COHERENCE * coherence.max()))
        periods = neighbours.period_array(self.operator.periods)
        reach = np.abs(neighbours.shortest(rivals - self.centre, periods)).max(0)
        return np.maximum(reach, LEAST_REACH_IN_WIDTHS * self.widths)


def nearest_node(grid: Grid, x: Array) -> Array:
    """Return the point nearest each x (..., d) on the grid's lattice, continued past its ends."""
    # The nudge sends a midpoint the same way in every unit.
    return grid.start + np.floor((x - grid.start) / grid.step + 0.5 + 1e-6) * grid.step


def checked_shift(shift: object) -> float:
    """Return a largest distance from a grid point, in steps."""
    value = inputs.positive(shift, "shift", or_zero=True)
    if value > 0.5:
        raise InputError(f"shift is a share of the grid's step, from 0 to 0.5; got {value:g}")
    return value
