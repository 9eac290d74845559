"""A formula as the branch and bound needs it: enclosures of its values and of its gradient."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import sympy as sp

from certify.arithmetic import balls
from certify.proofs import removable
from certify.proofs.compiled import Compiled
from certify.proofs.intervals import Interval
from certify.proofs.outward import BITS, Ball, Box, decimal, meet, round_up
from certify.proofs.ranges import span, span_beside
from certify.proofs.search import Maximum, Point, centre, maximize
from certify.proofs.separable import independent_parts
from certify.symbolic.program import ball_constant
from certify.symbolic.rewriting import regularized

# Independent parts are bounded to nearly float accuracy, each with this share of the budget.
PART_TOLERANCE, PART_SHARE = 1e-14, 1 / 32


class _Patched:
    """A `removable.Patch` on balls."""

    def __init__(self, patch: removable.Patch, variables: Sequence[sp.Symbol]) -> None:
        self.axis, self.point = variables.index(patch.variable), patch.point
        self.model = Compiled(patch.model, [*variables, *patch.remainders])
        self.means = [Compiled(mean, [patch.variable]) for mean in patch.means]

    def enclose(self, point: Sequence[Ball]) -> tuple[Ball, list[Ball]]:
        between = [point[self.axis].union(ball_constant(self.point))]
        means = [mean.value(between) for mean in self.means]
        value, gradient = self.model.enclose([*point, *means[::2]])
        for through, slope in zip(gradient[len(point) :], means[1::2], strict=True):
            gradient[self.axis] += through * slope
        return value, gradient[: len(point)]


class Formula:
    """A real formula on a box. At a removable singularity it stands for its limit."""

    def __init__(self, expression: sp.Expr, variables: Sequence[sp.Symbol], box: Box) -> None:
        self.expression, self.variables, self.box = expression, list(variables), box
        self._compiled = Compiled(regularized(expression, variables), variables)
        # Patches cost more than they give unless something turns out to be singular.
        self._is_singular = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.expression, self.variables, self.box)

    def maximize(self, *, budget: int, **goal: Any) -> Maximum:
        """Run `search.maximize` over the box, to a `tol` or a `threshold`."""
        at_most, starts = self._by_parts(math.ceil(budget * PART_SHARE))
        known: dict[str, Any] = {
            "value": self.value,
            "ceiling": self.ceiling,
            "at_most": at_most,
            "starts": starts,
        }
        return maximize(self.enclose, self.box, budget=budget, **known, **goal)

    def _by_parts(self, budget: int) -> tuple[float, list[Point]]:
        """Return an upper bound and promising points, from the extremes of independent parts."""
        parts = independent_parts(self.expression)
        if len(parts) == 1:
            return math.inf, []
        signs, combine = ((1,), operator.add) if self.expression.is_Add else ((1, -1), operator.mul)
        sides = dict(zip(self.variables, self.box, strict=True))
        ranges, places = [], []
        for part in parts:
            names = [name for name in self.variables if name in part.free_symbols]
            box = tuple(sides[name] for name in names)
            found = [
                Formula(sign * part, names, box).maximize(tol=PART_TOLERANCE, budget=budget)
                for sign in signs
            ]
            ranges.append((-found[1].upper if len(found) > 1 else -math.inf, found[0].upper))
            places.append([dict(zip(names, f.where, strict=True)) for f in found if f.where])
            if math.isinf(found[0].upper) or math.isinf(found[-1].upper):
                return math.inf, []
        with balls.precision(BITS):
            at_most = round_up(reduce(combine, map(Interval.of, ranges)).high)
        unused = {name: centre(side) for name, side in sides.items()}
        points = (reduce(operator.or_, choice, unused) for choice in itertools.product(*places))
        return at_most, [tuple(point.values()) for point in points]

    def at(self, *point: float) -> float:
        """Return the value at a point, as a float; NaN if it has none."""
        with balls.precision(BITS):
            value = self.value([decimal(x) for x in point])
            return float(value) if value.is_finite() else math.nan

    def value(self, point: list[Ball]) -> Ball:
        """Enclose the formula."""
        value = self._compiled.value(point)
        for patch in self._patches_for(value):
            value = meet(value, patch.enclose(point)[0])
        return value

    def enclose(self, point: list[Ball]) -> tuple[Ball, list[Ball]]:
        """Enclose the formula and its gradient."""
        value, gradient = self._compiled.refine(point)
        for patch in self._patches_for(value):
            other, slopes = patch.enclose(point)
            if other.is_finite():
                # A gradient counts only beside a finite value of its own.
                gradient = list(map(meet, gradient, slopes)) if value.is_finite() else slopes
                value = meet(value, other)
        return value, gradient

    def ceiling(self, box: Box) -> Ball:
        """Bound the formula above on a box that may be unbounded or hold singular points."""
        ranges = dict(zip(self.variables, map(Interval.of, box), strict=True))
        values = span(self.expression, ranges)
        if not all(side.is_bounded for side in ranges.values()):
            return values.high
        for variable, (low, high), ends in zip(self.variables, box, self._ends, strict=True):
            for end in {low, high} & ends.keys():
                if not values.is_bounded and low < high:
                    values &= span_beside(self.expression, ranges, variable, ends[end])
        return values.high

    @cached_property
    def _ends(self) -> list[dict[float, sp.Expr]]:
        """The likely singular points along each axis: 0 and the ends of the box."""
        return [
            {x: sp.Rational(repr(x)) for x in (0.0, *side) if math.isfinite(x)} for side in self.box
        ]

    def _patches_for(self, value: Ball) -> list[_Patched]:
        self._is_singular |= not value.is_finite()
        return self._patches if self._is_singular else []

    @cached_property
    def _patches(self) -> list[_Patched]:
        found = (
            removable.patch(self.expression, variable, root)
            for variable, ends in zip(self.variables, self._ends, strict=True)
            for root in removable.roots(self.expression, variable, list(ends.values()))
        )
        return [_Patched(patch, self.variables) for patch in found if patch is not None]
