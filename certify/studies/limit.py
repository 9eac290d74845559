"""`resolution_limit`: how close spikes may be, and how far from the grid.

A spike on the border of two cells survives no noise, however far the others are. So the limit is
stated for spikes within a given shift of a grid point. Recovery is not monotone in separation:
the whole range is scanned, and only the last failure is refined.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.designs.grid_design import GRID_METHODS, GridDesign
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.studies.layout import USUAL_SHIFT, Layout, checked_shift
from certify.studies.parallel import Runner, map_chunks
from certify.studies.scans import MAX_BANDS, Scan, Trains, off_grid_scan
from certify.studies.tables import METHOD_NAMES, UNDECIDED, UNGUARANTEED, YES, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCANS_IN_WIDTHS = (16, 32, 64)
LEAST_STEPS = 4
# The default shift keeps this share of the largest, where even distant spikes begin to fail.
SHIFT_SHARE = 0.8
# What becomes of a default noise that would leave no limit to state.
NOISE_RETREAT = 0.1


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ResolutionLimit(Table):
    """The separation from which on, and the shift up to which, recovery is guaranteed.

    BLASSO has no grid: its shifts, step and τ are None, and its noise is 0.

    Attributes:
        separation: In the operator's units. Every configuration tried from here to
            `max_separation`, with each spike within `shift` of a grid point, survives the noise.
            None if the widest do not.
        width: The kernel's width 1/√𝔤, which is σ for a Gaussian kernel.
        shift: The distance from a grid point that `separation` allows, in steps.
        largest_shift: The most that the widest configurations allow, in steps; None if they fail
            even on the grid.
        noise: The norm of the noise.
        noise_share: That over the norm of the weakest spike's data.
        worst: The widest configuration that is not guaranteed, to pass to `check` with `grid`.
        separations, shifts: The two scans.
    """

    separation: float | None
    width: float
    shift: float | None = None
    largest_shift: float | None = None
    noise: float = 0.0
    noise_share: float = 0.0
    max_separation: float
    method: str
    tau: Array | None = None
    grid: Grid | None
    step: float | None = None
    worst: Spikes | None
    separations: Scan
    shifts: Scan | None = None

    def headline(self) -> str:
        method, terms = METHOD_NAMES[self.method], "for vanishing noise"
        if self.shift is not None:
            terms = (
                f"under noise of norm {self.noise:.4g}, with each spike within {self.shift:.3g} "
                "steps of a grid point"
            )
        if self.separation is not None:
            limit = f"{self.separation:.5g} ({self.separation / self.width:.3g} widths)"
            return f"{method} recovers from a separation of {limit} on, {terms}."
        if self.separations.verdict[self.separations.last_failure] == UNDECIDED:
            return (
                f"The limit of {method} is undecided, and so is the verdict on the widest spikes."
            )
        return f"{method} has no limit: even at {self.max_separation:.5g} it is not sure {terms}."

    def rows(self) -> list[tuple[str, str]]:
        scan, last = self.separations, self.separations.last_failure
        rows = self._grid_rows()
        rows.append(("scanned", f"{len(scan.values)} separations up to {self.max_separation:.5g}"))
        if last < 0:
            return [*rows, ("last failure", "none: the limit is the least separation tried")]
        rows.append(("last failure", f"{scan.values[last]:.5g}: {scan.verdict[last]}"))
        islands = scan.values[:last][scan.verdict[:last] == YES]
        if len(islands):
            rows.append(("islands", f"some closer ones work, from {islands[0]:.5g}"))
        if hidden := np.count_nonzero(self.columns()["recoverable"] == UNDECIDED):
            rows.append((UNDECIDED, f"{hidden} values, so the true limits may be wider"))
        return rows

    def _grid_rows(self) -> list[tuple[str, str]]:
        if self.shifts is None or self.step is None or self.tau is None:
            return []
        if self.largest_shift is not None:
            distance = self.largest_shift * self.step
            shift = f"{self.largest_shift:.4g} steps ({distance:.4g}), for spikes far apart"
        elif self.shifts.verdict[0] == UNDECIDED:
            shift = UNDECIDED
        else:
            radius = self.shifts.noise_radius[0]
            shift = f"none: even on the grid the radius is {radius:.3g}. Try tune"
        tau = f", τ = {point(self.tau)}" * (self.method == "sr-lasso")
        return [
            ("largest shift", shift),
            ("noise", f"{100 * self.noise_share:.3g}% of the norm of the weakest spike's data"),
            ("grid", f"{self.grid!r}, step {self.step:.5g}{tau}"),
        ]

    def columns(self) -> dict[str, Any]:
        scans = {"separation": self.separations} | ({"shift": self.shifts} if self.shifts else {})
        which = np.repeat(list(scans), [len(scan.values) for scan in scans.values()])
        values, radius, verdict = (
            np.concatenate([getattr(scan, field) for scan in scans.values()])
            for field in ("values", "noise_radius", "verdict")
        )
        return {
            "scan": which,
            "separation": np.where(which == "separation", values, self.max_separation),
            "shift": np.where(which == "shift", values, np.array(self.shift, float)),
            "noise_radius": radius,
            "recoverable": verdict,
        }

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the worst noise radius against separation, with the noise and the limit."""
        from certify.plots.limit import plot_limit

        return plot_limit(self, ax)


def resolution_limit(
    operator: Operator,
    grid: Grid | None = None,
    *,
    method: str = "sr-lasso",
    tau: ArrayLike = 1.0,
    amplitudes: ArrayLike | None = None,
    noise: float | None = None,
    shift: float | None = None,
    step: float | None = None,
    max_separation: float | None = None,
    origin: ArrayLike | None = None,
    axis: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> ResolutionLimit:
    """Find the smallest separation from which on recovery is guaranteed, and the largest shift.

    Args:
        operator: What is measured.
        grid: Where the method looks. By default, `recover`'s grid, near the spikes.
        method: `sr-lasso`, `lasso` or `cbp`; or `blasso`, whose limit is for vanishing noise.
        tau: SR-Lasso's weight of the shift: one number, or one an axis.
        amplitudes: Of evenly spaced spikes: the sign pattern. By default (1, 1).
        noise: The Euclidean norm of the noise. By default 1% of that of the weakest spike's data,
            or a tenth of it if even distant spikes on the grid do not survive 1%.
        shift: How far each spike may be from a grid point, in steps. By default 0.25, or 0.8 of
            the largest shift if that is less.
        step: Replaces the grid's step, over the same region.
        max_separation: Where the scan ends. By default at 16 widths, or up to 64 if the limit
            lies in the outer half; sooner if the grid ends.
        origin: About where the first spike lies. By default the spikes are centred on the grid.
        axis: In several dimensions, the axis along which the spikes lie.
        executor: Where to run. By default, long jobs use every core.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.
    """
    method = inputs.choice(method, "method", (*GRID_METHODS, "blasso"))
    layout = Layout(operator, grid, amplitudes=amplitudes, origin=origin, axis=axis)
    if len(layout.pattern.amplitudes) < 2:
        raise InputError("a separation needs at least two amplitudes")
    shift = None if shift is None else checked_shift(shift)
    whole = layout.with_step(layout.step if step is None else inputs.positive(step, "step"))
    h = float(whole.step[layout.axis])
    run = partial(map_chunks, executor=executor, progress=progress, label="Checking")
    if method == "blasso":
        GridDesign(operator, whole, "sr-lasso", tau)  # refuses a bad τ, although none is used
        if (noise is not None and layout.noise(noise)) or shift is not None or step is not None:
            raise InputError(
                "BLASSO's limit is for vanishing noise and no grid: leave out noise, shift and step"
            )
        scan_to = partial(_off_grid, layout, grid, run)
    else:
        trains = partial(Trains, layout, whole, method, tau, layout.noise(noise), run)
        scan_to = partial(_on_grid, trains, shift, noise is None)
    if max_separation is not None:
        return scan_to(inputs.positive(max_separation, "max_separation"))

    # A kernel with long tails can fail far out, so the scan goes on to twice the last failure.
    ranges = np.maximum(np.multiply(SCANS_IN_WIDTHS, layout.width), LEAST_STEPS * h)
    for widest in np.unique(np.minimum(ranges, layout.room(h))).tolist():
        found = scan_to(widest)
        settled = found.separation is not None and found.separation <= widest / 2
        hopeless = YES not in found.separations.verdict
        if settled or hopeless or 2 * widest > MAX_BANDS * h:
            break
    return found


def _off_grid(layout: Layout, region: Grid | None, run: Runner, widest: float) -> ResolutionLimit:
    scan = off_grid_scan(layout, region, inputs.positive(widest, "the room on the grid"), run)
    return _limit(layout, scan, widest, method="blasso", grid=region)


def _on_grid(
    trains_to: Callable[[float], Trains], shift: float | None, default_noise: bool, widest: float
) -> ResolutionLimit:
    trains = trains_to(widest)
    layout, bands, h = trains.layout, trains.bands, float(trains.h)
    if default_noise and trains.at_shifts(np.zeros(1)).verdict[0] == UNGUARANTEED:
        trains.noise *= NOISE_RETREAT
    shifts = trains.by_shift()
    largest = float(shifts.values[shifts.first_failure - 1]) if shifts.first_failure else None
    if shift is None:
        shift = min(USUAL_SHIFT, math.floor(100 * SHIFT_SHARE * (largest or 0)) / 100)
    return _limit(
        layout,
        trains.by_separation(shift),
        bands * h,
        shift=shift,
        largest_shift=largest,
        noise=trains.noise,
        noise_share=trains.noise / layout.weakest,
        method=trains.design.method,
        tau=trains.design.tau,
        grid=trains.design.grid,
        step=h,
        shifts=shifts,
    )


def _limit(layout: Layout, scan: Scan, widest: float, **fields: Any) -> ResolutionLimit:
    last = scan.last_failure
    beyond = scan.values[last + 1 :]
    found = len(beyond) and beyond[0] <= widest
    return ResolutionLimit(
        separation=float(beyond[0]) if found else None,
        width=layout.width,
        max_separation=widest,
        worst=Spikes(scan.positions[last], layout.pattern.amplitudes) if last >= 0 else None,
        # The widest band reaches past the end. That part is kept only to show a failure there.
        separations=scan.up_to(widest) if found else scan,
        **fields,
    )
