"""Scans of the separation and of the shift, refined only at the failure that sets a limit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from certify.certificates.check import check
from certify.designs.grid_design import GridDesign
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.studies.batch import batch_verdicts
from certify.studies.layout import Layout, nearest_node
from certify.studies.parallel import Runner
from certify.studies.tables import NO, UNDECIDED, UNGUARANTEED, WORDS, YES

MAX_BANDS = 2000
# Separations tried about each whole number of steps, and places within the cell for each.
BAND_POINTS, PLACES = 9, 5
SHIFT_POINTS = 11
# In steps: far above the rounding of a separation, far below what the scan resolves.
BAND_ROUNDING = 1e-9
# Each round narrows the last failure's bracket sixteen times.
ROUNDS, ROUND_POINTS = 3, 15
# Off the grid each separation is a search of its own, so fewer are tried, and halved at the end.
OFF_GRID_POINTS, OFF_GRID_ROUNDS = 64, 10


@dataclass(frozen=True)
class Scan:
    """The worst configuration at each value of one parameter, in increasing order.

    Attributes:
        values: Separations, or shifts.
        noise_radius: The least radius; NaN where that is undecided, and for BLASSO.
        verdict: yes, no, unguaranteed or undecided.
        positions: (values, s, d) the worst configuration.
    """

    values: Array
    noise_radius: Array
    verdict: Array
    positions: Array

    def merged(self, other: Scan) -> Scan:
        """Return the entries of both."""
        order = np.unique(np.r_[self.values, other.values], return_index=True)[1]
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Scan(*(np.concatenate(pair)[order] for pair in pairs))

    def up_to(self, last: float) -> Scan:
        """Return the entries up to this value."""
        return Scan(*(field[self.values <= last] for field in vars(self).values()))

    @property
    def first_failure(self) -> int:
        """The number of the first entry that is not a yes; the length if there is none."""
        return int(np.r_[self.verdict != YES, True].argmax())

    @property
    def last_failure(self) -> int:
        """The number of the last entry that is not a yes; −1 if there is none."""
        return int(np.flatnonzero(np.r_[True, self.verdict != YES])[-1]) - 1


class Trains:
    """Evenly spaced spikes, a whole number of cells apart, each shifted within its cell."""

    def __init__(
        self,
        layout: Layout,
        whole: Grid,
        method: str,
        tau: ArrayLike,
        noise: float,
        run: Runner,
        widest: float,
    ) -> None:
        bands = int(min(widest / whole.step[layout.axis] + 1e-6, MAX_BANDS + 1))
        if not 1 <= bands <= MAX_BANDS:
            raise InputError(
                f"the scan must cover 1 to {MAX_BANDS:,} steps: change max_separation or the grid"
            )
        self.layout, self.bands, self.noise, self.step = layout, bands, noise, whole.step
        self.run = run
        self.h, self.gaps = whole.step[layout.axis], len(layout.pattern.amplitudes) - 1
        self.node = nearest_node(whole, layout.first_spike(bands * self.h))
        ends = layout.pattern.at(self.node[None], np.array([bands * self.h]))
        self.design = GridDesign(layout.operator, layout.near(whole, ends), method, tau)

    def by_shift(self) -> Scan:
        """Try every shift, for the widest separations."""
        shifts = np.linspace(0, 0.5, SHIFT_POINTS)
        return _refined(self.at_shifts, shifts, lambda scan: scan.first_failure - 1)

    def at_shifts(self, shifts: Array) -> Scan:
        """Try the widest band with its ends moved together, apart, and both the same way."""
        first, last = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])[:, None] * shifts[:, None]
        return self._worst(shifts, self.bands + (last - first) / self.gaps, first, shifts)

    def by_separation(self, shift: float) -> Scan:
        """Try every band of separations that this shift allows."""
        slack = 2 * shift / self.gaps

        def evaluate(separations: Array) -> Scan:
            # A separation may be reached from the band below it, from the one above, or both.
            steps = separations[:, None] / self.h
            bands = np.minimum(np.floor(steps) + np.arange(2), self.bands)
            drift = (steps - bands) * self.gaps
            allowed = np.abs(drift) <= 2 * shift + BAND_ROUNDING
            some = allowed.any(-1)
            drift = np.where(allowed, drift, drift[:, ::-1])[some, :, None]
            play = np.maximum(shift - np.abs(drift) / 2, 0)
            first = (play * np.linspace(-1, 1, PLACES) - drift / 2).reshape(-1, 2 * PLACES)
            return self._worst(separations[some], steps[some], first, np.full(len(first), shift))

        steps = np.arange(self.bands + 1)[:, None] + slack * np.linspace(-1, 1, BAND_POINTS)
        return _refined(
            evaluate, np.unique(steps[steps > 0]) * self.h, lambda scan: scan.last_failure
        )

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
        _, once, back = np.unique(
            np.c_[moves.reshape(-1, dimension), separations], True, True, axis=0
        )
        found = batch_verdicts(self.design, positions[once], amplitudes[once], True, self.run)
        decided, radius = (
            a[back.reshape(len(values), -1)] for a in (found.decided, found.noise_radius)
        )
        radius = np.where(decided, radius, np.inf)
        least = radius.min(-1)
        verdict = np.select(
            [least == 0, least <= self.noise, ~decided.all(-1)], [NO, UNGUARANTEED, UNDECIDED], YES
        )
        hidden = verdict == UNDECIDED
        worst = np.where(hidden, decided.argmin(-1), radius.argmin(-1))
        chosen = positions.reshape(*radius.shape, -1, dimension)[np.arange(len(values)), worst]
        return Scan(values, np.where(hidden, np.nan, least), verdict.astype(object), chosen)


def off_grid_scan(layout: Layout, region: Grid | None, widest: float, run: Runner) -> Scan:
    """Try BLASSO, for vanishing noise, at separations up to the widest."""
    judge = partial(_blasso, layout.operator, layout.pattern.amplitudes, region)

    def evaluate(separations: Array) -> Scan:
        positions = layout.pattern.at(layout.first_spike(widest)[None], separations)
        found = run(judge, list(positions))
        return Scan(separations, np.full(len(found), np.nan), np.array(found, object), positions)

    separations = np.linspace(0, widest, OFF_GRID_POINTS + 1)[1:]
    return _refined(evaluate, separations, lambda scan: scan.last_failure, OFF_GRID_ROUNDS, 1)


def _blasso(operator: Operator, amplitudes: Array, region: Grid | None, positions: Array) -> str:
    report = check(operator, Spikes(positions, amplitudes), region, method="blasso")
    return WORDS[report.recoverable]


def _refined(
    evaluate: Callable[[Array], Scan],
    values: Array,
    edge: Callable[[Scan], int],
    rounds: int = ROUNDS,
    points: int = ROUND_POINTS,
) -> Scan:
    """Scan the values, and then again and again between number `edge(scan)` and the next."""
    scan = evaluate(values)
    for _ in range(rounds):
        i = edge(scan)
        if not 0 <= i < len(scan.values) - 1:
            break
        scan = scan.merged(
            evaluate(np.linspace(scan.values[i], scan.values[i + 1], points + 2)[1:-1])
        )
    return scan
