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
from certify.symbolic.rewriting import regularized

# Independent parts are bounded to nearly float accuracy, each with this share of the budget.
PART_TOLERANCE, PART_SHARE = 1e-14, 1 / 32


class Formula:
    """A real formula on a box. At a removable singularity it stands for its limit."""

    def __init__(self, expression: sp.Expr, variables: Sequence[sp.Symbol], box: Box) -> None:
        self._given = expression, variables, box
        # Where x ≥ 0, |x| is x, and the power in x^ν·K_ν(x) cancels.
        self.variables = [
            sp.Symbol(v.name, nonnegative=True) if low >= 0 else v
            for v, (low, _) in zip(variables, box, strict=True)
        ]
        self.expression = _renamed(expression, dict(zip(variables, self.variables, strict=True)))
        self.box = box
        self._compiled = Compiled(regularized(self.expression, self.variables), self.variables)
        # Patches cost more than they give unless something turns out to be singular.
        self._is_singular = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, self._given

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
        if not (value.is_finite() and value.rel_accuracy_bits() >= BITS // 2):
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
                gradient = (
                    list(map(meet, gradient, slopes, strict=True)) if value.is_finite() else slopes
                )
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

    def _patches_for(self, value: Ball) -> list[removable.Patch]:
        self._is_singular |= not value.is_finite()
        return self._patches if self._is_singular else []

    @cached_property
    def _patches(self) -> list[removable.Patch]:
        found = (
            removable.Patch(self.expression, self.variables, axis, root)
            for axis, (variable, ends) in enumerate(zip(self.variables, self._ends, strict=True))
            for root in removable.roots(self.expression, variable, list(ends.values()))
        )
        return [patch for patch in found if patch.remainders]


def _renamed(node: sp.Expr, symbols: dict[sp.Symbol, sp.Symbol]) -> sp.Expr:
    """Change the symbols, but keep |N/D| whole, and min and max as they are."""
    if not node.args:
        return symbols.get(node, node)
    parts = [_renamed(part, symbols) for part in node.args]
    if isinstance(node, sp.Abs) and parts[0].is_nonnegative:
        return parts[0]
    options = {"evaluate": False} if isinstance(node, sp.Abs | sp.Min | sp.Max) else {}
    return node.func(*parts, **options)
