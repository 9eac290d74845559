"""Taylor series of a real program in ball arithmetic, with removable singularities divided out.

If g(x₀) = 0, then the Taylor coefficients of g(x)/(x − x₀) anywhere in an interval around x₀ lie
among those of g in that interval, moved down by one. So the program is run on pairs of series: one
at x₀, which shows the zeros, and one over the interval, which gives enclosures.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

from flint import arb, arb_series, ctx, fmpq

from certify.arithmetic import balls
from certify.symbolic.functions import FUNCTIONS, narrower, rational
from certify.symbolic.program import Program, ball_constant

# Pairs of a coefficient at x₀ and its range over an interval, the highest first.
type Form = list[tuple[Any, Any]]

_SPARE_TERMS = (8, 64)  # each zero that is divided out uses one up
_NEWTON_STEPS = 40
_LOST_BITS = 20  # a divisor that loses more is very near one of its zeros
_COMPOSITES = {
    "sinh": lambda u: (u.exp() - (-u).exp()) / 2,
    "cosh": lambda u: (u.exp() + (-u).exp()) / 2,
    "sech": lambda u: 2 / (u.exp() + (-u).exp()),
    "tanh": lambda u: 1 - 2 / ((2 * u).exp() + 1),
    "asinh": lambda u: (u + (u * u + 1).sqrt()).log(),
    "acosh": lambda u: (u + (u * u - 1).sqrt()).log(),
    "atanh": lambda u: ((1 + u) / (1 - u)).log() / 2,
}


class _Singular(ArithmeticError):
    """The function has a pole, a kink or no value here."""


@dataclass(frozen=True)
class _Germ:
    """(x − x₀)^shift times a function, given by its series at x₀ and perhaps over the interval."""

    shift: int
    series: tuple[Any, ...]

    def divided(self) -> _Germ | None:
        """Move one factor x − x₀ out of the series, if it has one."""
        at = self.series[0]
        if at.prec < 2 or not (at[0].is_finite() and at[0].contains(0)):
            return None
        lowered = (arb_series(s.coeffs()[1:], prec=s.prec - 1) for s in self.series)
        return _Germ(self.shift + 1, tuple(lowered))

    def reduced(self) -> _Germ:
        """Move every factor x − x₀ out of the series."""
        germ = self
        while lower := germ.divided():
            germ = lower
        return germ


class _Arithmetic:
    """The operations on germs at one centre."""

    def __init__(self, centre: Any, interval: Any, length: int, one_sided: bool) -> None:
        places = (centre,) if interval is None else (centre, interval)
        self.length, self.one_sided = length, one_sided
        self.ran_out = False  # of derivatives, so that more terms would not help
        self.x = _Germ(0, tuple(arb_series([x, 1], prec=length) for x in places))
        distances = (0, *(x - centre for x in places[1:]))
        self.offsets = [arb_series([distance, 1], prec=length) for distance in distances]

    def constant(self, value: Any) -> _Germ:
        return _Germ(0, (arb_series([value], prec=self.length),) * len(self.offsets))

    def at_shift(self, germ: _Germ, shift: int = 0) -> tuple[Any, ...]:
        while germ.shift < shift:
            if not (lower := germ.divided()):
                raise _Singular
            germ = lower
        pairs = zip(germ.series, self.offsets, strict=True)
        return tuple(s * _whole_power(h, germ.shift - shift) for s, h in pairs)

    def add(self, a: _Germ, b: _Germ) -> _Germ:
        shift = min(a.shift, b.shift)
        pairs = zip(self.at_shift(a, shift), self.at_shift(b, shift), strict=True)
        return _Germ(shift, tuple(u + v for u, v in pairs))

    def multiply(self, a: _Germ, b: _Germ) -> _Germ:
        pairs = zip(a.series, b.series, strict=True)
        return _Germ(a.shift + b.shift, tuple(u * v for u, v in pairs))

    def max(self, a: _Germ, b: _Germ) -> _Germ:
        return a if self.sign(self.add(a, self.multiply(self.constant(-1), b))) > 0 else b

    def sign(self, germ: _Germ) -> int:
        germ = germ.reduced()
        value = germ.series[-1][0]
        if (germ.shift % 2 and not self.one_sided) or not (value > 0 or value < 0):
            raise _Singular
        return 1 if value > 0 else -1

    def function(self, name: str, p: Any, germ: _Germ) -> _Germ:
        if name in ("power", "root"):
            return self.power(germ, Fraction(p))
        if name in ("abs", "sign"):
            sign = self.constant(self.sign(germ))
            return sign if name == "sign" else self.multiply(sign, germ)
        arguments = self.at_shift(germ)
        results = tuple(_composed(name, p, u) for u in arguments)
        self.ran_out |= results[0].prec < arguments[0].prec
        return _Germ(0, results)

    def power(self, germ: _Germ, p: Fraction) -> _Germ:
        if p.denominator == 1 and p > 0:
            return _Germ(germ.shift * int(p), tuple(_whole_power(s, int(p)) for s in germ.series))
        if not any(s.length() for s in germ.series) and p > 0:
            return germ
        germ = germ.reduced()
        shift = germ.shift * p
        if p.denominator == 1:
            return _Germ(int(shift), tuple(_whole_power(1 / s, -int(p)) for s in germ.series))
        if germ.shift and not self.one_sided:
            raise _Singular
        rest = _Germ(math.floor(shift), tuple((s.log() * rational(p)).exp() for s in germ.series))
        if shift.denominator == 1:
            return rest
        if shift < 0:
            raise _Singular
        # (x − x₀)^shift has only its first ⌈shift⌉ coefficients.
        factors = []
        for h in self.offsets:
            binomial, terms = Fraction(1), []
            for j in range(min(math.ceil(shift), self.length)):
                terms.append(rational(binomial) * FUNCTIONS["root"].ball(h[0], shift - j))
                binomial *= (shift - j) / (j + 1)
            factors.append(arb_series(terms, prec=len(terms)))
        return self.multiply(_Germ(0, rest.series), _Germ(0, tuple(factors)))


def _whole_power(series: Any, n: int) -> Any:
    if n < 2:
        return series if n else 1
    half = _whole_power(series, n // 2)
    return half * half * _whole_power(series, n % 2)


@lru_cache(maxsize=256)
def _family_terms(name: str, p: Any, length: int) -> tuple[list[Any], list[list[tuple[Any, int]]]]:
    """Return members p′, and the pairs (c, i) of f⁽ʲ⁾/j! = Σ c·f(u; p′ᵢ) for j below `length`."""
    shifts, rows = FUNCTIONS[name].shifts, [[(Fraction(1), p)]]
    assert shifts is not None
    for j in range(1, length):
        row: dict[Any, Fraction] = defaultdict(Fraction)
        for weight, member in rows[-1]:
            for factor, other in shifts(member):
                row[other] += weight * factor / j
        rows.append([(weight, member) for member, weight in row.items() if weight])
    members = list({member for row in rows for _, member in row})
    return members, [[(fmpq(*c.as_integer_ratio()), members.index(m)) for c, m in r] for r in rows]


def _composed(name: str, p: Any, u: Any) -> Any:
    if FUNCTIONS[name].shifts is None:
        return _COMPOSITES[name](u) if name in _COMPOSITES else getattr(u, name)()
    members, rows = _family_terms(name, p, u.prec)
    values = [FUNCTIONS[name].ball(u[0], member) for member in members]
    terms = _finite([sum(values[i] * c for c, i in row) for row in rows])
    if not terms:
        raise _Singular
    return arb_series(terms, prec=len(terms))(arb_series([0, *u.coeffs()[1:]], prec=u.prec))


def _finite(terms: list[Any]) -> list[Any]:
    return terms[: next((j for j, term in enumerate(terms) if not term.is_finite()), len(terms))]


@contextmanager
def _series_length(length: int) -> Iterator[None]:
    with balls.precision(balls.bits()):  # for its lock: the length is a global too
        previous, ctx.cap = ctx.cap, length
        try:
            yield
        finally:
            ctx.cap = previous


def taylor(
    program: Program,
    centre: Any,
    length: int,
    *,
    interval: Any = None,
    one_sided: bool = False,
    fixed: Sequence[Any] = (),
) -> list[list[Any]]:
    """Enclose f⁽ʲ⁾/j! for j < `length`, where f is a program's first result in its first variable.

    Args:
        program: A real program.
        centre: The point x₀, as an exact or very narrow ball. A coefficient there that the working
            precision cannot tell from 0 counts as 0 when it has to cancel a pole.
        length: The number of coefficients wanted.
        interval: A ball that contains x₀.
        one_sided: Whether only x ≥ x₀ matters.
        fixed: The values of the other variables.

    Returns:
        The coefficients at x₀, and then those over `interval` if it is given. A list stops short
        where no finite enclosure was found.
    """
    found: list[list[Any]] = [[]] * (1 if interval is None else 2)
    for spare in _SPARE_TERMS:
        with _series_length(length + spare):
            germs = _Arithmetic(centre, interval, length + spare, one_sided)
            try:
                series = germs.at_shift(_run(program, germs, fixed))
            except ArithmeticError, ValueError:  # FLINT's, on dividing by a ball around 0
                continue
            found = [_finite([s[j] for j in range(min(s.prec, length))]) for s in series]
            if series[0].prec >= length or germs.ran_out:
                break
    return found


def _run(program: Program, germs: _Arithmetic, fixed: Sequence[Any]) -> _Germ:
    run = program.runner(
        lambda value: germs.constant(ball_constant(value)),
        {"add": germs.add, "multiply": germs.multiply, "max": germs.max},
        lambda name, p: lambda germ: germs.function(name, p, germ),
    )
    return run(germs.x, *map(germs.constant, fixed))[0]


def remainder_forms(at: list[Any], over: list[Any], order: int) -> list[Form]:
    """Return the series of f, f′, … up to `order`, from the two lists that `taylor` gives for f."""
    over = over + [arb.nan()] * (len(at) - len(over))
    return [
        [(at[i] * math.perm(i, j), over[i] * math.perm(i, j)) for i in range(j, len(at))][::-1]
        for j in range(order + 1)
    ]


def enclose(form: Form, offset: Any) -> Any:
    """Return Taylor's formula at x₀ + `offset`, cut off wherever the remainder is narrowest."""
    if form and offset == 0:
        return form[-1][0]
    value = arb.nan()
    for at, over in form:
        value = narrower(over, at + offset * value)
    return value


def across_singularity(
    program: Program, x: Any, jet: list[Any], fixed: Sequence[float] = ()
) -> list[Any]:
    """Narrow the enclosures `jet` of f, f′, … on a ball x at or very near a zero of a divisor.

    The floats `fixed` are the other variables, read as decimals. Unless there is such a zero and
    the singularity is removable, `jet` comes back as it is.
    """
    bits, order = balls.bits(), len(jet) - 1
    sound = max(0, min(x.rel_accuracy_bits(), bits) - _LOST_BITS)
    if program.is_complex or not x.is_finite() or all(_keeps(value, sound) for value in jet):
        return jet
    for divisor in program.divisors:
        if _keeps(divisor.balls(x, *balls.from_decimal(list(fixed)))[0], sound):
            continue
        with balls.precision(16 * bits):
            others = list(balls.from_decimal(list(fixed)))
            zero = _zero(divisor.derivatives([(0,), (1,), (2,)]), x, others)
            centre = zero + arb(0, zero.abs_upper() * arb(2) ** (-2 * bits))
            length, interval = order + 1 + bits // _LOST_BITS, x.union(centre)
            at, over = taylor(program, centre, min(length, 32), interval=interval, fixed=others)
            found = [enclose(form, x - centre) for form in remainder_forms(at, over, order)]
        if all(value.is_finite() for value in found):
            return list(map(narrower, jet, found, strict=True))
    return jet


def _keeps(value: Any, bits: int) -> bool:
    return bool(value.is_finite() and value != 0 and value.rel_accuracy_bits() >= bits)


def _zero(jet: Program, x: Any, fixed: Sequence[Any]) -> Any:
    """Return the zero of D near x, by Newton's method on D/D′, whose zeros are all simple."""
    point = arb(0) if x.contains(0) else x.mid()
    for _ in range(_NEWTON_STEPS):
        value, slope, bend = jet.balls(point, *fixed)
        step = value * slope / (slope * slope - value * bend)
        if not step.is_finite() or step.contains(0):
            break
        point = (point - step).mid()
    return point
