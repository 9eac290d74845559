"""The envelopes Eⱼ(d) = sup of |κ̃ⱼ(x)| over distances |x| ≥ d, and their sums over spikes."""

import bisect
import itertools
import math

import numpy as np
import sympy as sp
from flint import arb

from certify.inputs import Array
from certify.proofs.enclosure import Enclosure
from certify.proofs.intervals import Interval
from certify.proofs.outward import Ball, Side, ball, decimal, is_narrow, round_down, round_up
from certify.proofs.search import centre
from certify.proofs.shape import USED_ORDER, Shape

ORDERS = range(USED_ORDER + 1)
# Cells are this many widths 1/k long, or this share of their distance from 0 if that is more.
CELL, CELL_SHARE = 0.125, 0.04
# On the line the table ends this many widths out. Beyond, |κ̃ⱼ| ≤ Cⱼ·x^(−3/2), which sums.
TABLE_REACH, DECAY = 2000, sp.Rational(3, 2)
# A cell on which the kernel has no finite enclosure is halved at most this often.
MAX_HALVINGS = 3
# Spikes are summed one by one up to this many a side, and the rest by an integral.
ROUGH_TERMS, SHARP_TERMS = 8, 48


class Envelope:
    """Upper bounds for j = 0 to 4 at once, as arrays of balls. On a circle Eⱼ ends at `reach`."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        width = 1 / float(shape.k)
        end = shape.reach if math.isfinite(shape.reach) else TABLE_REACH * width
        self.edges = [0.0]
        while (last := self.edges[-1]) < end:
            self.edges.append(min(end, last + max(CELL * width, CELL_SHARE * last)))
        cells = list(itertools.pairwise(self.edges))
        self._peaks = np.array([self._peak(cell) for cell in cells])
        self._decay = np.array([arb(0) for _ in ORDERS])
        if math.isinf(shape.reach):
            self._decay = np.array([abs(part).high for part in shape.tail(end, USED_ORDER, DECAY)])
        beyond = _tops(self._decay / decimal(end) ** 1.5)
        self._heights = np.maximum.accumulate(np.vstack([self._peaks, beyond])[::-1])[::-1]
        lengths = np.array([decimal(high) - decimal(low) for low, high in cells])
        areas = [*(self._heights[:-1] * lengths[:, None]), 2 * self._decay / decimal(end).sqrt()]
        self._areas = np.cumsum(areas[::-1], axis=0)[::-1]

    @property
    def is_summable(self) -> bool:
        """Whether the sums over any number of separated spikes were shown to be finite."""
        return all(area.is_finite() for area in self._areas[0])

    def within(self, radius: float) -> Array:
        """Bound sup |κ̃ⱼ(x)| over |x| ≤ radius."""
        return self._peaks[: self._cell(radius) + 1].max(0)

    def at(self, distance: Ball, sharp: bool = False) -> Array:
        """Bound Eⱼ(distance): by the table alone, or more sharply."""
        start = max(0.0, round_down(distance))
        cell = self._cell(start)
        if start > self.edges[-1]:
            return _tops(self._decay / decimal(start) ** 1.5)
        if not sharp or cell == len(self._peaks):
            return self._heights[min(cell, len(self._peaks) - 1)]
        return np.maximum(self._peak((start, self.edges[cell + 1])), self._heights[cell + 1])

    def total(self, first: Ball, gap: Ball, sharp: bool = False) -> Array:
        """Bound Σ Eⱼ(first + n·gap) over n ≥ 0: the pull of all the spikes on one side."""
        count = SHARP_TERMS if sharp else ROUGH_TERMS
        terms = sum(self.at(first + n * gap, sharp) for n in range(count))
        # Eⱼ falls, so each later term is at most its mean over the gap before it.
        start = max(0.0, round_down(first + (count - 1) * gap))
        if start > self.edges[-1]:
            return terms + 2 * self._decay / (decimal(start).sqrt() * gap)
        return terms + self._areas[self._cell(start)] / gap

    def _cell(self, distance: float) -> int:
        return bisect.bisect_right(self.edges, distance) - 1

    def _peak(self, cell: Side, halvings: int = MAX_HALVINGS) -> Array:
        """Bound |κ̃ⱼ| on a cell: by its ends where κ̃ⱼ is monotone."""
        jet = self.shape.jet(ball(cell))
        if halvings and not all(jet[j].is_finite() for j in ORDERS):
            halves = (cell[0], centre(cell)), (centre(cell), cell[1])
            return np.maximum(*(self._peak(half, halvings - 1) for half in halves))

        def candidates(j: int) -> list[Ball]:
            if jet[j + 1] > 0 or jet[j + 1] < 0:
                return [self.shape.jet(decimal(end))[j] for end in cell]
            return [jet[j]]

        return np.array([abs(Interval.hull(*candidates(j))).high for j in ORDERS])


def _tops(values: Array) -> Array:
    return np.array([Interval.hull(value).high for value in values])


def delta_min(envelope: Envelope, separation: float) -> Enclosure:
    """Enclose δ_min: the largest Σᵢ |κ̃ⱼ(z₀ − zᵢ)|, j ≤ 4, for points Δ/2 or more apart.

    The upper bound adds up the envelope. The lower bound is that of equally spaced points.
    """
    shape, gap = envelope.shape, decimal(separation) / 2
    upper = max(round_up(2 * total) for total in envelope.total(gap, gap, sharp=True))

    def offsets(spacing: float) -> list[int]:
        """The multiples of the spacing, right then left, that fit without crowding the circle."""
        room = min(2 * SHARP_TERMS + 1, 2 * shape.reach / spacing * (1 - 1e-15))
        return [1 + n // 2 for n in range(max(0, math.floor(room) - 1))]

    def sampled(spacing: float) -> float:
        return np.abs(shape.sampled(spacing * np.array(offsets(spacing)))).sum(1).max()

    least = round_up(gap)
    spacing = max([least, *(least + n * CELL / float(shape.k) for n in range(1, 33))], key=sampled)
    jets = [shape.jet(n * decimal(spacing)) for n in offsets(spacing)]
    sums = [max(0.0, round_down(sum((abs(jet[j]) for jet in jets), arb(0)))) for j in ORDERS]
    lower, where = max(sums), {"order": float(np.argmax(sums)), "spacing": spacing}
    converged = is_narrow(lower, upper, 1e-9)
    reason = "equally spaced points fall short of the envelope's sum"
    if not envelope.is_summable:
        reason = "the kernel was not shown to decay fast enough for the sum to be finite"
    box = {"order": (0.0, float(USED_ORDER)), "spacing": (separation / 2, math.inf)}
    return Enclosure(lower, upper, where, converged, "" if converged else reason, "Σ|κ̃ⱼ|", box)
