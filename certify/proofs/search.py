"""Branch and bound: a proved enclosure of the supremum of a function over a box.

The function is any Python callable on FLINT balls. Every float here, in a box, a witness or a
threshold, stands for the decimal that it prints as.
"""

import heapq
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from flint import arb

from certify.arithmetic import balls
from certify.display import point
from certify.proofs.outward import (
    BITS,
    Ball,
    Box,
    Side,
    ball,
    decimal,
    is_narrow,
    round_down,
    round_up,
)

type Point = tuple[float, ...]
type Function = Callable[[list[Ball]], Any]

BUDGET = 150_000
# A supremum may be a limit at infinity, so an unbounded side is also sampled this far out.
FAR_PROBE = 1e12
# A `ceiling` is slow: where it did not help, it is tried again only after this many splits.
CEILING_STRIDE = 4
CEILING_COST = 2
# A box with neither a bound nor a value at its centre is given up after this many cuts a side.
MOST_UNDEFINED_SPLITS = 40


@dataclass(frozen=True)
class Maximum:
    """Proved bounds lower ≤ sup f ≤ upper, with f(where) ≥ lower.

    Attributes:
        where: None if f could be evaluated nowhere.
        converged: Whether the tolerance was reached, or the threshold decided.
        reason: Why not, or "".
        boxes: How many boxes were examined.
        below: With a threshold, whether f stays below it (True), passes it at `where` (False),
            or neither could be shown (None).
    """

    lower: float
    upper: float
    where: Point | None
    converged: bool
    reason: str
    boxes: int
    below: bool | None = None


def maximize(
    enclose: Function,
    box: Sequence[Side],
    *,
    tol: float = 1e-9,
    threshold: float | None = None,
    strict: bool = False,
    value: Function | None = None,
    ceiling: Callable[[Box], Ball] | None = None,
    at_most: float = math.inf,
    starts: Sequence[Point] = (),
    inner: Box | None = None,
    budget: int = BUDGET,
    bits: int = BITS,
) -> Maximum:
    """Enclose sup f over the box to within `tol`, or decide whether f ≤ `threshold` on it.

    Args:
        enclose: Maps a list of balls, one a variable, to a ball that holds f on them, or to a
            tuple (ball, gradient balls). At a kink the gradient must hold the slopes of both
            sides; where f may jump it must not be finite. NaN means "not known".
        box: One (low, high) a variable. Infinite ends need a `ceiling`.
        tol: The width to reach. It is ignored when there is a threshold.
        threshold: Stop as soon as this bound is proved or refuted.
        strict: Decide f < threshold instead.
        value: Like `enclose`, without the gradient: a cheaper way to evaluate a point.
        ceiling: Maps a box of floats to a further upper bound of f on it, as a ball.
        at_most: An upper bound that is already proved.
        starts: Points of the box at which f may be large.
        inner: Where the true ends are no floats, `box` lies just outside them and this just
            inside. `lower` and `where` come from here.
        budget: The most boxes to examine. A call of `ceiling` counts as several.
        bits: The working precision, in force during every call of the functions above.
    """
    whole = tuple((float(low), float(high)) for low, high in box)
    with balls.precision(bits):
        search = _Search(enclose, value or (lambda x: _parts(enclose(x))[0]), ceiling, inner)
        for start in starts:
            search.sample(start)
        search.add(whole, decimal(at_most).upper(), (0,) * len(whole), True)
        while True:
            top = search.heap[0][-1] if search.heap else None
            upper = search.lower if top is None or top.upper < search.lower else top.upper
            bounds = round_down(search.lower), round_up(upper)
            if threshold is None:
                below, done = None, is_narrow(*bounds, tol)
            else:
                below = _compare(search.lower, upper, decimal(threshold), strict)
                done = below is not None
            reason = "" if done else _obstacle(top, search.work >= budget, budget)
            if done or reason or top is None:
                return Maximum(*bounds, search.where, done, reason, search.boxes, below)
            search.split()


def centre(side: Side) -> float:
    """Return where to cut a side: a short decimal, as kinks and singular points tend to be."""
    low, high = side
    if low == high:
        return low
    if math.isinf(low) or math.isinf(high):
        if low < 0 < high:
            return 0.0
        end = min(max(1.0, 2 * min(abs(low), abs(high))), sys.float_info.max)
        return end if high > 0 else -end
    middle, half = low / 2 + high / 2, high / 2 - low / 2
    short = round(middle, -math.floor(math.log10(half / 2))) if half / 2 > 0 else middle
    return (short if low < short < high else _clipped(middle, side)) + 0.0


class _Cell(NamedTuple):
    box: Box
    upper: Ball
    splits: tuple[int, ...]
    axis: int | None
    ceiling_helped: bool


class _Search:
    """The boxes that may still hold the supremum, highest bound first, and the best point."""

    def __init__(
        self,
        enclose: Function,
        value: Function,
        ceiling: Callable[[Box], Ball] | None,
        inner: Box | None,
    ) -> None:
        self.enclose, self.value, self.ceiling, self.inner = enclose, value, ceiling, inner
        self.heap: list[tuple[float, Ball, int, float, int, _Cell]] = []
        self.lower = arb.neg_inf()
        self.where: Point | None = None
        self.boxes = self.work = 0
        self.tickets = itertools.count()

    def split(self) -> None:
        """Halve the box with the highest bound."""
        box, upper, splits, axis, helped = heapq.heappop(self.heap)[-1]
        assert axis is not None
        (low, high), cut = box[axis], centre(box[axis])
        splits = (*splits[:axis], splits[axis] + 1, *splits[axis + 1 :])
        retry = helped or sum(splits) % CEILING_STRIDE == 0
        for side in (low, cut), (cut, high):
            self.add((*box[:axis], side, *box[axis + 1 :]), upper, splits, retry)

    def add(self, box: Box, upper: Ball, splits: tuple[int, ...], use_ceiling: bool) -> None:
        """Bound f on a box, on which it is known to be at most `upper`, and keep it if need be."""
        self.boxes += 1
        self.work += 1
        middle = tuple(map(centre, box))
        own, swings = arb.pos_inf(), None
        if all(math.isfinite(end) for side in box for end in side):
            sides = [ball(side) for side in box]
            natural, gradient = _parts(self.enclose(sides))
            own = _top(natural)
            if own < self.lower:
                return
            if natural.is_finite() and gradient is not None:
                face = tuple(map(_rising_end, box, gradient, strict=True))
                if face != box:
                    self.add(face, min(upper, own), splits, use_ceiling)
                    return
                swings = [
                    slope * (side - decimal(at)) if low < high else arb(0)
                    for slope, side, at, (low, high) in zip(
                        gradient, sides, middle, box, strict=True
                    )
                ]
        else:
            self.sample(tuple(map(_far_point, box)))
        sampled = self.sample(middle)
        if swings is not None:
            own = min(own, _top(sum(swings, sampled)))  # the mean-value form
        helped = False
        if self.ceiling and not own < self.lower and (use_ceiling or not own.is_finite()):
            other = _top(self.ceiling(box))
            self.work += CEILING_COST
            helped, own = other < own, min(own, other)
        upper = min(upper, own)
        if upper > self.lower:
            axis = _axis(box, middle, splits, swings)
            lost = not (upper.is_finite() or sampled.is_finite())
            if lost and axis is not None and splits[axis] >= MOST_UNDEFINED_SPLITS:
                axis = None
            cell = _Cell(box, upper, splits, axis, helped)
            height = float(sampled) if sampled.is_finite() else -math.inf
            # Among equal bounds the smallest box goes first, so a pole is reached at once.
            rank = -float(upper), -upper, -sum(splits), -height, next(self.tickets)
            heapq.heappush(self.heap, (*rank, cell))

    def sample(self, at: Point) -> Ball:
        """Evaluate f at a point, and remember the best."""
        value = self.value([decimal(x) for x in at])
        if value.is_finite() and value.lower() > self.lower:
            inside = at if self.inner is None else tuple(map(_clipped, at, self.inner, strict=True))
            if inside == at:
                self.lower, self.where = value.lower(), at
            else:
                self.sample(inside)
        return value


def _clipped(x: float, side: Side) -> float:
    return min(max(x, side[0]), side[1])


def _parts(result: Any) -> tuple[Ball, Sequence[Ball] | None]:
    return result if isinstance(result, tuple) else (result, None)


def _top(x: Ball) -> Ball:
    return x.upper() if x.is_finite() else arb.pos_inf()


def _rising_end(side: Side, slope: Ball) -> Side:
    """Where f is monotone along an axis, its supremum lies on one face."""
    low, high = side
    if not slope.is_finite():
        return side
    return (high, high) if slope >= 0 else (low, low) if slope <= 0 else side


def _far_point(side: Side) -> float:
    far = centre(side) * FAR_PROBE
    return far if math.isinf(side[1] - side[0]) and side[0] < far < side[1] else centre(side)


def _axis(box: Box, middle: Point, splits: Sequence[int], swings: list[Ball] | None) -> int | None:
    """Choose the side along which f varies most, or else the one that was cut least often."""
    axes = [axis for axis, (low, high) in enumerate(box) if low < middle[axis] < high]
    if swings is None or not all(swing.is_finite() for swing in swings):
        return min(axes, key=splits.__getitem__, default=None)
    return max(axes, key=lambda axis: swings[axis].abs_upper(), default=None)


def _compare(lower: Ball, upper: Ball, threshold: Ball, strict: bool) -> bool | None:
    if upper < threshold if strict else upper <= threshold:
        return True
    return False if (lower >= threshold if strict else lower > threshold) else None


def _obstacle(top: _Cell | None, spent: bool, budget: int) -> str:
    """Say why the search can't go on, if it can't."""
    if top is None:
        return "the supremum is within rounding of the bound"
    if top.axis is not None and not spent:
        return ""
    ends = [
        max(side, key=abs) if math.isinf(side[1] - side[0]) else centre(side) for side in top.box
    ]
    if top.axis is not None:
        return f"the budget of {budget:,} boxes ran out near {point(ends)}"
    if math.isfinite(float(top.upper)):
        return f"floats are too coarse to narrow the bound near {point(ends)}"
    return f"no bound was found near {point(ends)}: f may be unbounded, huge or undefined there"
