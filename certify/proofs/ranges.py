"""The range of a formula over a box that may be unbounded.

Interval arithmetic alone gives ∞·0 for x²·exp(−x²) on a tail. So there each subexpression is also
written as C·ρᵖ·exp(E), where ρ ≥ R is the size of the largest unbounded variable, C is an
interval, and p and the expression E are exact. Growth and decay then cancel exactly.
"""

import operator
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp
from flint import arb

from certify.proofs.intervals import (
    INFINITY,
    LINE,
    ONE,
    RANGES,
    SIGNED_UNIT,
    UNIT,
    ZERO,
    Interval,
    UndefinedError,
)
from certify.symbolic.program import ball_constant

type Ranges = Mapping[sp.Symbol, Interval]

# For ρ ≥ 1, 0 ≤ log ρ ≤ LOG_FACTOR·ρ^LOG_POWER: the least factor is 8/e.
LOG_POWER, LOG_FACTOR = Fraction(1, 8), 3
# With two unbounded variables their ratio is taken in this many pieces, for xy − x² − y².
SECTORS = 8
_RHO = sp.Dummy("rho", real=True)


def span(formula: sp.Expr, ranges: Ranges) -> Interval:
    """Return an interval that holds the formula wherever it is defined on the box.

    It is the whole line if the formula may be undefined on more than isolated points.
    """
    try:
        return _span(formula, ranges)
    except UndefinedError:
        return LINE


def span_beside(formula: sp.Expr, ranges: Ranges, variable: sp.Symbol, end: sp.Expr) -> Interval:
    """Return `span` where the formula is singular at `end`, an end of the variable's range.

    With x = end ± 1/ρ that point becomes a tail, which settles x·log(x) at 0.
    """
    offset = ranges[variable] + -span(end, {})
    side = 1 if offset.high + offset.low > 0 else -1
    others = {name: values for name, values in ranges.items() if name != variable}
    tail = Interval(abs(offset).reciprocal().low, INFINITY)
    return span(_substituted(formula, variable, end + side / _RHO), {**others, _RHO: tail})


@lru_cache(maxsize=256)
def _substituted(formula: sp.Expr, variable: sp.Symbol, value: sp.Expr) -> sp.Expr:
    return formula.xreplace({variable: value})


def _span(formula: sp.Expr, ranges: Ranges) -> Interval:
    tails = {
        name
        for name in formula.free_symbols
        if not ranges[name].is_bounded and abs(ranges[name]).low > 0
    }
    if not tails:
        return _Evaluation(ranges).range(formula)
    # At each point one of the unbounded variables is the largest.
    count = SECTORS if len(tails) == 2 else 1
    shares = [Interval.of((n / count, (n + 1) / count)) for n in range(count)]
    cases = (
        _TailEvaluation(ranges, tails, leader, share).range(formula)
        for leader in tails
        for share in shares
    )
    return reduce(operator.or_, cases)


def _fraction(number: sp.Rational) -> Fraction:
    return Fraction(int(number.p), int(number.q))


@lru_cache(maxsize=256)
def _polynomial_slope(node: sp.Expr) -> sp.Expr | None:
    """Return the derivative of a polynomial in one variable, unless it is constant."""
    if len(node.free_symbols) != 1 or not node.is_polynomial():
        return None
    slope = node.diff(*node.free_symbols)
    return None if slope.is_number else slope


def _apply(node: sp.Expr, parts: list[Interval]) -> Interval:
    """Return the range of one operation, given those of its arguments."""
    if node.is_Add or node.is_Mul:
        return reduce(operator.add if node.is_Add else operator.mul, parts)
    if node.is_Pow:
        return parts[0] ** _fraction(node.exp)
    if type(node).__name__ not in RANGES:
        raise UndefinedError
    return RANGES[type(node).__name__](*parts)


class _Evaluation:
    """Interval arithmetic on an expression, each shared subexpression once."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.known: dict[sp.Expr, Interval] = dict(ranges)

    def range(self, node: sp.Expr) -> Interval:
        if node not in self.known:
            self.known[node] = self.derive(node)
        return self.known[node]

    def derive(self, node: sp.Expr) -> Interval:
        if node.is_number:
            if not isinstance(value := ball_constant(node), arb) or value.is_nan():
                raise UndefinedError
            return Interval.hull(value)
        if node.is_Pow and not node.exp.is_Rational:
            return self.range(node.exp * sp.log(node.base)).exp()
        first, *rest = (self.range(part) for part in node.args)
        if not (node.is_Add or node.is_Mul) and node.args[0].is_Add and first.low < 0 < first.high:
            first &= self.by_ends(node.args[0])
        return _apply(node, [first, *rest])

    def by_ends(self, node: sp.Expr) -> Interval:
        """Return the range of a monotone polynomial from its ends, to keep it clear of 0."""
        if (derivative := _polynomial_slope(node)) is None:
            return LINE
        (variable,) = node.free_symbols
        side, slope = self.ranges[variable], self.range(derivative)
        if not side.is_bounded or slope.low < 0 < slope.high:
            return LINE
        ends = (_Evaluation({variable: Interval(x, x)}).range(node) for x in (side.low, side.high))
        return reduce(operator.or_, ends)


class _Growth(NamedTuple):
    """The values factor·ρ^power·exp(exponent)."""

    factor: Interval
    power: Fraction = Fraction(0)
    exponent: sp.Expr = sp.S.Zero


class _TailEvaluation(_Evaluation):
    """The same where ρ = |leader|, and the others in `tails` are a `share` of ρ in size."""

    def __init__(
        self, ranges: Ranges, tails: set[sp.Symbol], leader: sp.Symbol, share: Interval
    ) -> None:
        super().__init__(ranges)
        self.tails, self.leader, self.share = tails, leader, share
        self.rho = Interval(max(abs(ranges[name]).low for name in tails), INFINITY)
        self.growths: dict[sp.Expr, _Growth] = {}

    def derive(self, node: sp.Expr) -> Interval:
        plain = super().derive(node)
        if not (node.is_Add or node.is_Mul) or not node.free_symbols & self.tails:
            return plain
        try:
            factor, power, exponent = self.growth(node)
            return plain & (factor * self.gauge(power, exponent))
        except UndefinedError:
            return plain

    def growth(self, node: sp.Expr) -> _Growth:
        if node not in self.growths:
            self.growths[node] = self.derive_growth(node)
        return self.growths[node]

    def derive_growth(self, node: sp.Expr) -> _Growth:
        if not node.free_symbols & self.tails:
            return _Growth(self.range(node))
        if node.is_Symbol:
            share = UNIT if node == self.leader else self.share
            return _Growth(share if self.ranges[node].low > 0 else -share, Fraction(1))
        if self.leader not in node.free_symbols and (own := _span(node, self.ranges)).is_bounded:
            return _Growth(own)
        if node.is_Add:
            return self.sum(map(self.growth, node.args))
        if node.is_Mul:
            free, led = node.as_independent(self.leader, as_Add=False)
            factors = node.args if led == 1 else (free, *sp.Mul.make_args(led))
            factor, power, exponent = zip(*map(self.growth, factors), strict=True)
            return _Growth(reduce(operator.mul, factor), sum(power, Fraction(0)), sp.Add(*exponent))
        if node.is_Pow and node.exp.is_Rational:
            base, n = self.growth(node.base), _fraction(node.exp)
            return _Growth(base.factor**n, base.power * n, base.exponent * node.exp)
        if node.is_Pow:
            return self.exponential(node.exp * sp.log(node.base))
        return self.growth_of_function(node)

    def growth_of_function(self, node: sp.Expr) -> _Growth:
        argument = node.args[0]
        if isinstance(node, sp.exp):
            return self.exponential(argument)
        if isinstance(node, sp.cosh | sp.sinh | sp.sech):
            return self.growth(node.rewrite(sp.exp, deep=False))
        if isinstance(node, sp.Abs):
            inner = self.growth(argument)
            return inner._replace(factor=abs(inner.factor))
        if isinstance(node, sp.sinc) and abs(self.range(argument)).low > 0:
            return self.growth(sp.sin(argument) / argument)
        is_pole = isinstance(node, sp.besselk) and self.range(node.argument).low.is_zero()
        if is_pole and argument.is_Rational:
            # K_ν ≤ K_μ for |ν| ≤ μ, and u^μ·K_μ(u) falls from 2^(μ−1)·Γ(μ) for μ > 0.
            mu = abs(argument) or sp.Rational(LOG_POWER)
            order, size = self.range(mu).ball(), self.growth(node.argument**-mu)
            most = Interval.hull(ZERO, 2 ** (order - 1) * order.gamma())
            return size._replace(factor=most * size.factor)
        if isinstance(node, sp.besselk):  # exp(u)·K_ν(u) falls
            start = Interval.hull(self.range(node.argument).low)
            return _Growth(self.range(node) * start.exp(), exponent=-node.argument)
        oscillates = isinstance(node, sp.besselj | sp.bessely)
        if oscillates and self.range(node.argument - 2 * abs(argument)).low > 0:
            # J_ν(u)² + Y_ν(u)² ≤ 2/(π√(u² − ν²)), which is below 1/u once u > 2|ν|.
            size = self.growth(1 / sp.sqrt(node.argument))
            return size._replace(factor=SIGNED_UNIT * size.factor)
        if isinstance(node, sp.erfc) and self.range(argument).low >= 0:
            return _Growth(Interval(ZERO, ONE), exponent=-(argument**2))
        if isinstance(node, sp.log) and self.rho.low >= 1 and not self.range(node).is_bounded:
            factor, power, exponent = self.growth(argument)
            most = Interval.hull(ZERO, LOG_FACTOR * arb(power.numerator) / power.denominator)
            logs = [_Growth(factor.log()), _Growth(most, LOG_POWER), self.growth(exponent)]
            return self.sum(logs)
        return _Growth(self.range(node))

    def exponential(self, exponent: sp.Expr) -> _Growth:
        values = self.range(exponent)
        return _Growth(values.exp()) if values.is_bounded else _Growth(UNIT, exponent=exponent)

    def sum(self, terms: Iterable[_Growth]) -> _Growth:
        """Factor out the term that grows fastest."""
        like: dict[tuple[Fraction, sp.Expr], Interval] = {}
        for factor, power, exponent in terms:
            earlier = like.get((power, exponent))
            like[power, exponent] = factor if earlier is None else earlier + factor
        for power, exponent in sorted(like, key=lambda rate: -rate[0]):
            ratios = [self.gauge(p - power, e - exponent) for p, e in like]
            if all(ratio.is_bounded for ratio in ratios):
                break
        shares = map(operator.mul, like.values(), ratios, strict=True)
        return _Growth(reduce(operator.add, shares), power, exponent)

    def gauge(self, power: Fraction, exponent: sp.Expr) -> Interval:
        """Return the range of ρ^power·exp(exponent)."""
        plain = self.rho**power * self.range(exponent).exp()
        rate, degree, inner = self.growth(exponent)
        if power == 0 or degree <= 0 or inner != 0:
            return plain
        if power < 0:
            return plain & self.gauge(-power, -exponent).reciprocal()
        if not rate.high < 0:
            return plain
        # ρᵖ·exp(−c·ρ^q) falls once ρ^q ≥ p/(cq).
        decay, ratio = Interval.hull(rate.high), power / degree
        peak = Interval.hull(arb(ratio.numerator) / ratio.denominator / -rate.high)
        start = RANGES["Max"](peak, Interval.hull(self.rho.low) ** degree)
        return plain & Interval(ZERO, (start**ratio * (decay * start).exp()).high)
