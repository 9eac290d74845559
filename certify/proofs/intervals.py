"""Intervals with exact, possibly infinite ends.

A ball can't say "at least 0" or "from 3 on": its radius is symmetric, finite and rounded up. These
intervals can, so they serve on tails, at poles, and at the edge of a function's domain.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

from flint import arb

from certify.proofs.outward import Ball, Side, decimal

ZERO, ONE, INFINITY = arb(0), arb(1), arb.pos_inf()
# An interval that leaves a function's domain by this share of its width, or less, is taken to
# have done so by rounding, and is cut back. The result still holds wherever f is defined.
ROUNDING_SHARE = 2.0**-40


class UndefinedError(ArithmeticError):
    """A function may be undefined on part of an interval."""


@dataclass(frozen=True, slots=True)
class Interval:
    """The real numbers from `low` to `high`."""

    low: Ball
    high: Ball

    @staticmethod
    def hull(*points: Ball) -> Interval:
        """Return an interval that holds all the balls. A NaN may be anything."""
        if any(x.is_nan() for x in points):
            return LINE
        return Interval(min(x.lower() for x in points), max(x.upper() for x in points))

    @staticmethod
    def of(side: Side) -> Interval:
        """Return the interval between two floats."""
        return Interval.hull(*map(decimal, side))

    @property
    def is_bounded(self) -> bool:
        """Whether both ends are finite."""
        return bool(self.low.is_finite() and self.high.is_finite())

    def ball(self) -> Ball:
        """Return a ball around the interval; NaN if it is unbounded."""
        return self.low.union(self.high) if self.is_bounded else arb.nan()

    def __add__(self, other: Interval) -> Interval:
        return Interval.hull(self.low + other.low, self.high + other.high)

    def __neg__(self) -> Interval:
        return Interval.hull(-self.high, -self.low)

    def __mul__(self, other: Interval) -> Interval:
        # An infinite end is never attained, so 0·∞ is 0.
        return Interval.hull(
            *(
                ZERO if a.is_zero() or b.is_zero() else a * b
                for a in (self.low, self.high)
                for b in (other.low, other.high)
            )
        )

    def __abs__(self) -> Interval:
        if self.low >= 0:
            return self
        return -self if self.high <= 0 else Interval(ZERO, max(self.high, (-self).high))

    def __and__(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __or__(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def reciprocal(self) -> Interval:
        """Return the range of 1/x, leaving out x = 0."""
        if self.low < 0 < self.high:
            return LINE
        if self.low < 0:
            return -(-self).reciprocal()
        if self.high.is_zero():
            raise UndefinedError
        return self.monotone(lambda x: 1 / x, {0: INFINITY}, limits=(ZERO, ZERO))

    def __pow__(self, exponent: Fraction | int) -> Interval:
        if exponent < 0:
            return (self**-exponent).reciprocal()
        if exponent == 0:
            return UNIT
        whole, root = exponent.numerator, exponent.denominator
        if root == 1:
            base = self if whole % 2 else abs(self)
            return base.monotone(lambda x: x**whole)
        power = arb(whole) / root
        return self.within(ZERO, INFINITY).monotone(lambda x: x**power, {0: ZERO})

    def within(self, low: Ball, high: Ball) -> Interval:
        """Return the interval as an argument of a function with the domain [low, high]."""
        if low <= self.low and self.high <= high:
            return self
        slack = (self.high - self.low) * ROUNDING_SHARE
        if self.is_bounded and low - slack <= self.low and self.high <= high + slack:
            return self & Interval(low, high)
        raise UndefinedError

    def monotone(
        self,
        function: Callable[[Ball], Ball],
        special: dict[int, Ball] | None = None,
        limits: tuple[Ball, Ball] = (-INFINITY, INFINITY),
    ) -> Interval:
        """Return the range of a monotone function with these `special` values and limits at ∓∞."""

        def at(x: Ball) -> Ball:
            if not x.is_finite():
                return limits[x > 0]
            known = [value for place, value in (special or {}).items() if x == place]
            return known[0] if known else function(x)

        return Interval.hull(at(self.low), at(self.high))

    def exp(self) -> Interval:
        """Return the range of the exponential."""
        return self.monotone(arb.exp, limits=(ZERO, INFINITY)) & Interval(ZERO, INFINITY)

    def log(self) -> Interval:
        """Return the range of the logarithm, leaving out x = 0."""
        if not self.high > 0:
            raise UndefinedError
        return self.within(ZERO, INFINITY).monotone(arb.log, {0: -INFINITY})


LINE, UNIT, SIGNED_UNIT = Interval(-INFINITY, INFINITY), Interval(ONE, ONE), Interval(-ONE, ONE)


def _wave(x: Interval, function: Callable[[Ball], Ball], crest: float) -> Interval:
    """Return the range of sin or cos, which is 1 at `crest`·π and turns every π."""
    if not x.is_bounded:
        return SIGNED_UNIT
    turns = (x.ball() / arb.pi() - crest) / 2
    values = [function(x.low), function(x.high)]
    values += [ONE] * turns.contains_integer() + [-ONE] * (turns + 0.5).contains_integer()
    return Interval.hull(*values) & SIGNED_UNIT


def _saturating(function: Callable[[Ball], Ball]) -> Callable[[Interval], Interval]:
    return lambda x: x.monotone(function, limits=(-ONE, ONE)) & SIGNED_UNIT


def _sin(x: Interval) -> Interval:
    return _wave(x, arb.sin, 0.5)


def _cos(x: Interval) -> Interval:
    return _wave(x, arb.cos, 0)


def _sinc(x: Interval) -> Interval:
    near = Interval.hull(x.ball().sinc()) & SIGNED_UNIT
    return near if x.low <= 0 <= x.high else near & (_sin(x) * x.reciprocal())


def _bessely(order: Interval, x: Interval) -> Interval:
    """Jᵥ(x)² + Yᵥ(x)² ≤ 2/(π√(x² − ν²)), which is below 1/x beyond 2|ν|."""
    if not x.low > 2 * abs(order).high + 1:
        raise UndefinedError
    return Interval.hull(x.low.rsqrt(), -x.low.rsqrt())


def _besselj(order: Interval, x: Interval) -> Interval:
    """|Jᵥ(x)| is at most 1, (x/2)ᵛ/Γ(ν + 1), and Yᵥ's bound far out. Balls do better between."""
    whole = order.ball().is_integer()
    with suppress(UndefinedError):
        return _bessely(order, abs(x) if whole else x)
    if order.low > 0 and x.low >= 0 and x.is_bounded and x.high > 0:
        most = (x.high / 2) ** order.ball() / (order.ball() + 1).gamma()
        return SIGNED_UNIT & Interval.hull(most, -most)
    if whole or (order.low >= 0 and x.low >= 0):
        return SIGNED_UNIT
    raise UndefinedError


def _besseli(order: Interval, x: Interval) -> Interval:
    """Iᵥ rises with x ≥ 0, for ν ≥ 0."""
    if not (order.low >= 0 and x.low >= 0):
        raise UndefinedError
    top = x.high.bessel_i(order.ball()) if x.is_bounded else INFINITY
    return Interval.hull(x.low.bessel_i(order.ball()), top)


def _besselk(order: Interval, x: Interval) -> Interval:
    """Kᵥ falls with x > 0. Only tails and the pole need this: balls do as well elsewhere."""
    if x.low.is_zero() and x.high > 0:
        return Interval.hull(x.high.bessel_k(order.ball()) if x.is_bounded else ZERO, INFINITY)
    if x.is_bounded or not x.low > 0:
        raise UndefinedError
    return Interval.hull(ZERO, x.low.bessel_k(order.ball()))


def _cosh(x: Interval) -> Interval:
    return abs(x).monotone(arb.cosh)


# The range of each function, by SymPy's name for it.
RANGES: dict[str, Callable[..., Interval]] = {
    "Abs": Interval.__abs__,
    "Max": lambda *xs: Interval(max(x.low for x in xs), max(x.high for x in xs)),
    "Min": lambda *xs: Interval(min(x.low for x in xs), min(x.high for x in xs)),
    "acos": lambda x: x.within(-ONE, ONE).monotone(arb.acos),
    "acosh": lambda x: x.within(ONE, INFINITY).monotone(arb.acosh),
    "asin": lambda x: x.within(-ONE, ONE).monotone(arb.asin),
    "asinh": lambda x: x.monotone(arb.asinh),
    "atan": lambda x: x.monotone(arb.atan, limits=(-arb.pi() / 2, arb.pi() / 2)),
    "atanh": lambda x: x.within(-ONE, ONE).monotone(arb.atanh, {-1: -INFINITY, 1: INFINITY}),
    "besseli": _besseli,
    "besselj": _besselj,
    "besselk": _besselk,
    "bessely": _bessely,
    "cos": _cos,
    "cosh": _cosh,
    "cot": lambda x: _cos(x) * _sin(x).reciprocal(),
    "coth": lambda x: _saturating(arb.tanh)(x).reciprocal(),
    "erf": _saturating(arb.erf),
    "erfc": lambda x: x.monotone(arb.erfc, limits=(arb(2), ZERO)),
    "exp": Interval.exp,
    "log": Interval.log,
    "sech": lambda x: _cosh(x).reciprocal(),
    "sign": _saturating(arb.sgn),
    "sin": _sin,
    "sinc": _sinc,
    "sinh": lambda x: x.monotone(arb.sinh),
    "tan": lambda x: _sin(x) * _cos(x).reciprocal(),
    "tanh": _saturating(arb.tanh),
}
