"""`resolution_limit`: how close spikes may be, and how far from the grid.

A spike on the border of two cells survives no noise, however far the others are. So the limit is
stated for spikes within a given shift of a grid point. Recovery is not monotone in separation:
the whole range is scanned, and only the last failure is refined.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.certificates.report import METHOD_NAMES
from certify.designs.grid_design import GridDesign
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.studies.batch import batch_verdicts
from certify.studies.layout import USUAL_SHIFT, Layout, checked_shift, nearest_node
from certify.studies.tables import NO, UNDECIDED, UNGUARANTEED, YES, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCAN_IN_WIDTHS = 16
MAX_BANDS = 2000
# Separations tried about each whole number of steps, and places within the cell for each.
BAND_POINTS, PLACES = 5, 3
SHIFT_POINTS = 11
# Each round narrows the last failure's bracket sixteen times.
ROUNDS, ROUND_POINTS = 3, 15
# The default shift keeps this share of the largest, where even distant spikes begin to fail.
SHIFT_SHARE = 0.8


@dataclass(frozen=True)
class Scan:
    """The worst configuration at each value of one parameter, in increasing order.

    Attributes:
        values: Separations, or shifts.
        noise_radius: The least radius among the configurations that were decided.
        verdict: yes, no, unguaranteed or undecided.
        positions: (values, s, d) the worst configuration.
    """

    values: Array
    noise_radius: Array
    verdict: Array
    positions: Array

    def merged(self, other: "Scan") -> "Scan":
        """Return the entries of both."""
        order = np.unique(np.r_[self.values, other.values], return_index=True)[1]
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Scan(*(np.concatenate(pair)[order] for pair in pairs))


@dataclass(frozen=True, repr=False, eq=False)
class ResolutionLimit(Table):
    """The separation from which on, and the shift up to which, recovery is guaranteed.

    Attributes:
        separation: In the operator's units. Every configuration tried from here to
            `max_separation`, with each spike within `shift` of a grid point, survives the noise.
            None if the widest do not.
        width: The kernel's width 1/√𝔤, which is σ for a Gaussian kernel.
        shift: The distance from a grid point that `separation` allows, in steps.
        largest_shift: The most that the widest configurations allow, in steps; None if they fail
            even on the grid.
        noise: The norm of the noise.
        worst: The widest configuration that is not guaranteed, to pass to `check` with `grid`.
        undecided: How many of the separations and shifts tried were left undecided by rounding.
        separations, shifts: The two scans.
    """

    separation: float | None
    width: float
    shift: float
    largest_shift: float | None
    noise: float
    max_separation: float
    method: str
    tau: Array
    grid: Grid
    step: float
    worst: Spikes | None
    undecided: int
    separations: Scan
    shifts: Scan

    def headline(self) -> str:
        method, noise = METHOD_NAMES[self.method], f"under noise of norm {self.noise:.4g}"
        if self.separation is None:
            return (
                f"{method} has no limit up to a separation of {self.max_separation:.5g}: even there "
                f"recovery is not guaranteed {noise} and shifts of {self.shift:.3g} steps."
            )
        return (
            f"{method} recovers the spikes from a separation of {self.separation:.5g} "
            f"({self.separation / self.width:.3g} widths) on, {noise}, if each lies within "
            f"{self.shift:.3g} steps of a grid point."
        )

    def rows(self) -> list[tuple[str, str]]:
        shift = "none: recovery is not guaranteed even on the grid"
        if self.largest_shift is not None:
            distance = self.largest_shift * self.step
            shift = f"{self.largest_shift:.4g} steps ({distance:.4g}), for spikes far apart"
        tau = f", τ = {', '.join(f'{t:g}' for t in self.tau)}" * (self.method == "sr-lasso")
        scan = self.separations
        rows = [
            ("largest shift", shift),
            ("grid", f"{self.grid!r}, step {self.step:.5g}{tau}"),
            ("scanned", f"{len(scan.values)} separations up to {self.max_separation:.5g}"),
        ]
        failures = np.flatnonzero(scan.verdict != YES)
        if len(failures):
            last, below = failures[-1], scan.verdict[: failures[-1]] == YES
            rows.append(("last failure", f"{scan.values[last]:.5g}: {scan.verdict[last]}"))
            if below.any():
                rows.append(
                    ("islands", f"some closer ones work, from {scan.values[below.argmax()]:.5g}")
                )
        if self.largest_shift is None and self.shifts.noise_radius[0] > 0:
            radius = f"{self.shifts.noise_radius[0]:.3g}"
            advice = f"on the grid the radius is {radius}: lower the noise, or let tune choose the setting"
            rows.append(("advice", advice))
        if self.undecided:
            rows.append((UNDECIDED, f"{self.undecided} values, which are not taken as guaranteed"))
        return rows

    def columns(self) -> dict[str, Any]:
        apart, moved = self.separations, self.shifts
        return {
            "scan": ["separation"] * len(apart.values) + ["shift"] * len(moved.values),
            "separation": np.r_[apart.values, np.full(len(moved.values), self.max_separation)],
            "shift": np.r_[np.full(len(apart.values), self.shift), moved.values],
            "noise_radius": np.r_[apart.noise_radius, moved.noise_radius],
            "recoverable": np.r_[apart.verdict, moved.verdict],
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
        method: `sr-lasso`, `lasso` or `cbp`.
        tau: SR-Lasso's weight of the shift: one number, or one an axis.
        amplitudes: Of evenly spaced spikes: the sign pattern. By default (1, 1).
        noise: The Euclidean norm of the noise. By default 1% of that of the weakest spike's data.
        shift: How far each spike may be from a grid point, in steps. By default 0.25, or 0.8 of
            the largest shift if that is less.
        step: Replaces the grid's step, over the same region.
        max_separation: Where the scan ends. By default at 16 widths, or where the grid does.
        origin: About where the first spike lies. By default the spikes are centred on the grid.
        axis: In several dimensions, the axis along which the spikes lie.
        executor: Where to run. By default, long jobs use every core.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.
    """
    layout = Layout(operator, grid, amplitudes=amplitudes, origin=origin, axis=axis)
    if len(layout.pattern.amplitudes) < 2:
        raise InputError("a separation needs at least two amplitudes")
    shift = None if shift is None else checked_shift(shift)
    whole = layout.with_step(layout.step if step is None else inputs.positive(step, "step"))
    h = float(whole.step[layout.axis])
    if max_separation is None:
        max_separation = min(max(SCAN_IN_WIDTHS * layout.width, 4 * h), layout.room(h))
    else:
        max_separation = inputs.positive(max_separation, "max_separation")
    bands = math.floor(min(max_separation / h + 1e-6, MAX_BANDS + 1))
    if not 1 <= bands <= MAX_BANDS:
        raise InputError(
            f"the scan must cover 1 to {MAX_BANDS:,} steps: change max_separation or the grid"
        )
    trains = _Trains(layout, whole, bands, method, tau, layout.noise(noise), executor, progress)

    shifts = _refined(
        trains.by_shift, np.linspace(0, 0.5, SHIFT_POINTS), lambda scan: _first_failure(scan) - 1
    )
    good = _first_failure(shifts)
    largest = float(shifts.values[good - 1]) if good else None
    if shift is None:
        shift = min(USUAL_SHIFT, math.floor(100 * SHIFT_SHARE * (largest or 0)) / 100)
    scan = trains.by_separation(shift)
    last = _last_failure(scan)
    amplitudes = layout.pattern.amplitudes
    return ResolutionLimit(
        separation=float(scan.values[last + 1]) if last + 1 < len(scan.values) else None,
        width=layout.width,
        shift=shift,
        largest_shift=largest,
        noise=trains.noise,
        max_separation=bands * h,
        method=trains.design.method,
        tau=trains.design.tau,
        grid=trains.design.grid,
        step=h,
        worst=Spikes(scan.positions[last], amplitudes) if last >= 0 else None,
        undecided=int(np.count_nonzero(np.r_[scan.verdict, shifts.verdict] == UNDECIDED)),
        separations=scan,
        shifts=shifts,
    )


class _Trains:
    """Evenly spaced spikes, a whole number of cells apart, each shifted within its cell."""

    def __init__(
        self,
        layout: Layout,
        whole: Grid,
        bands: int,
        method: str,
        tau: ArrayLike,
        noise: float,
        executor: Executor | None,
        progress: bool | None,
    ) -> None:
        self.layout, self.bands, self.noise, self.step = layout, bands, noise, whole.step
        self.executor, self.progress = executor, progress
        self.h, self.gaps = whole.step[layout.axis], len(layout.pattern.amplitudes) - 1
        self.node = nearest_node(whole, layout.first_spike(bands * self.h))
        widest = layout.pattern.at(self.node[None], np.array([bands * self.h]))
        self.design = GridDesign(layout.operator, layout.near(whole, widest), method, tau)

    def by_shift(self, shifts: Array) -> Scan:
        """Try the widest band with its ends moved together, apart, and both the same way."""
        first, last = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])[:, None] * shifts[:, None]
        return self._worst(shifts, self.bands + (last - first) / self.gaps, first, shifts)

    def by_separation(self, shift: float) -> Scan:
        """Try every band of separations that this shift allows."""
        slack = 2 * shift / self.gaps

        def evaluate(separations: Array) -> Scan:
            steps = separations / self.h
            drift = (steps - np.round(steps)) * self.gaps
            possible = np.abs(drift) <= 2 * shift + 1e-9
            steps, drift = steps[possible, None], drift[possible, None]
            play = np.maximum(shift - np.abs(drift) / 2, 0)
            first = play * np.linspace(-1, 1, PLACES) - drift / 2
            return self._worst(separations[possible], steps, first, np.full(len(steps), shift))

        steps = np.arange(1, self.bands + 1)[:, None] + slack * np.linspace(-1, 1, BAND_POINTS)
        return _refined(evaluate, np.unique(steps[steps > 0]) * self.h, _last_failure)

    def _worst(self, values: Array, steps: Array, first: Array, across: Array) -> Scan:
        """Judge each value by its configurations (values, ·), given in steps."""
        layout, dimension = self.layout, len(self.step)
        if not len(values):
            return Scan(
                values, values, values.astype(object), np.zeros((0, self.gaps + 1, dimension))
            )
        along = np.eye(dimension)[layout.axis]
        sides = np.array([-1, 0, 1] if dimension > 1 else [0])[:, None] * (1 - along)
        moves = first[..., None, None] * along + across[:, None, None, None] * sides
        separations = np.broadcast_to(steps[..., None] * self.h, moves.shape[:-1]).ravel()
        positions = layout.pattern.at(
            self.node + moves.reshape(-1, dimension) * self.step, separations
        )
        amplitudes = np.tile(layout.pattern.amplitudes, (len(positions), 1))
        found = batch_verdicts(
            self.design, positions, amplitudes, True, self.executor, self.progress
        )
        decided, radius = (a.reshape(len(values), -1) for a in (found.decided, found.noise_radius))
        radius = np.where(decided, radius, np.inf)
        least = radius.min(-1)
        verdict = np.select(
            [least == 0, least <= self.noise, ~decided.all(-1)], [NO, UNGUARANTEED, UNDECIDED], YES
        )
        hidden = verdict == UNDECIDED
        worst = np.where(hidden, decided.argmin(-1), radius.argmin(-1))
        chosen = positions.reshape(*radius.shape, -1, dimension)[np.arange(len(values)), worst]
        return Scan(values, np.where(hidden, np.nan, least), verdict.astype(object), chosen)


def _refined(evaluate: Callable[[Array], Scan], values: Array, edge: Callable[[Scan], int]) -> Scan:
    """Scan the values, and then again and again between number `edge(scan)` and the next."""
    scan = evaluate(values)
    for _ in range(ROUNDS):
        i = edge(scan)
        if not 0 <= i < len(scan.values) - 1:
            break
        between = np.linspace(scan.values[i], scan.values[i + 1], ROUND_POINTS + 2)[1:-1]
        scan = scan.merged(evaluate(between))
    return scan


def _first_failure(scan: Scan) -> int:
    return int(np.r_[scan.verdict != YES, True].argmax())


def _last_failure(scan: Scan) -> int:
    return int(np.flatnonzero(np.r_[True, scan.verdict != YES])[-1]) - 1
