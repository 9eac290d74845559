"""The functions of one argument that a program can apply: in floats, in balls, and differentiated.

Some come in families, with a parameter p: the exponent of a power, or the order of a Bessel
function.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from flint import acb, arb, fmpq

from certify.arithmetic import balls
from certify.inputs import Array

HALF = Fraction(1, 2)
# NumPy's elementary functions are good to a few roundings, SciPy's special ones to some hundreds.
ELEMENTARY_ROUNDINGS, SPECIAL_ROUNDINGS = 2.0, 256.0
_SERIES_TERMS = 12  # of Λ where q < ν + 1, so that term k is below 1/(4ᵏ·k!)


@dataclass(frozen=True)
class Function:
    """One function f(u; p).

    Attributes:
        floats: f on a NumPy array.
        ball: An enclosure of f on one ball.
        slope: f′ as `slope(F, u, p)`, where `F(name, argument, p)` applies another function.
        shifts: For a family closed under differentiation, the pairs (c, p′) of f′ = Σ c·f(u; p′).
    """

    floats: Callable[[Array, Any], Array]
    ball: Callable[[Any, Any], Any]
    slope: Callable[[Any, Any, Any], Any]
    shifts: Callable[[Any], list[tuple[Fraction, Any]]] | None = None
    roundings: float = ELEMENTARY_ROUNDINGS


def rational(value: Fraction | int) -> Any:
    """Return the ball of a rational number."""
    return arb(fmpq(value.numerator, value.denominator))


def between(low: Any, high: Any) -> Any:
    """Return a ball holding two others; one that stays ≥ 0 if they are."""
    hull = low.union(high)
    return hull.nonnegative_part() if low >= 0 and high >= 0 else hull


def narrower(a: Any, b: Any) -> Any:
    """Return the narrower of two enclosures of one quantity."""
    return a if a.is_finite() and not (b.is_finite() and b.rad() < a.rad()) else b


def _special() -> Any:
    return import_module("scipy.special")


def _float_power(u: Array, p: Fraction) -> Array:
    if p.denominator == 1 and 2 < abs(p) <= 4:  # products are many times faster than pow
        power = u * u * (u if abs(p) == 3 else u * u)
        return power if p > 0 else 1 / power
    return u ** float(p)


def _power(u: Any, p: Fraction) -> Any:
    if p.denominator > 1:
        return u ** rational(p) if isinstance(u, acb) or u > 0 or u == 0 else arb.nan()
    if p < 0:
        return _power(1 / u, -p)
    n = int(p)
    if isinstance(u, acb):
        return math.prod([u] * n) if u.contains(0) else u**n
    if u.rel_accuracy_bits() > 20:
        return u**n
    # A wide ball is better served by its ends.
    low, high = (u.lower(), u.upper()) if n % 2 else (u.abs_lower(), u.abs_upper())
    return between(low**n, high**n)


def _root(u: Any, p: Fraction) -> Any:
    """A fractional power of a quantity known to be ≥ 0, whose ball may still reach below 0."""
    if u > 0 or p < 0 or not u.is_finite():
        return _power(u, p)
    return between(arb(0), u.abs_upper() ** rational(p))


def _absolute(u: Any, _: None) -> Any:
    return between(arb(0), u.abs_upper()) if u.is_finite() and u.contains(0) else abs(u)


def _sign(u: Any, _: None) -> Any:
    """At 0 this spans both sides, as the slope of |u| must."""
    if not u.is_finite():
        return u
    return arb(1) if u > 0 else arb(-1) if u < 0 else arb(0, 1)


def _bessel(u: Any, kind: str, order: Fraction) -> Any:
    """FLINT's own enclosure. It is tight on points, and can be e^|u| times too wide on a ball."""
    with balls.precision(2 * balls.bits()):  # its series cancel
        value = getattr(u, f"bessel_{kind}")(rational(order))
    return +value


@lru_cache(maxsize=1024)
def _modulus(x: float, order: Fraction) -> Any:
    """Return a bound on |J_ν| and |Y_ν| from x > 0 on: √(J_ν² + Y_ν²) falls, by Nicholson."""
    with balls.precision(128):
        j, y = (_bessel(arb(x), kind, abs(order)).abs_upper() for kind in "jy")
        return (j * j + y * y).sqrt().upper()


def _oscillating(u: Any, kind: str, order: Fraction) -> Any:
    """J_ν(u) or Y_ν(u), from the value at the midpoint and a bound on the slope."""
    if isinstance(u, acb) or u.is_exact() or not u.is_finite():
        return _bessel(u, kind, order)
    if kind == "j" and order.denominator == 1:
        return _bessel(u.mid(), kind, order) + arb(0, u.rad())  # |Jₙ′| ≤ 1
    if not 1 < u < 1e300:
        return _bessel(u, kind, order)
    mantissa, exponent = math.frexp(float(u.lower()))
    below = math.ldexp(math.ceil(16 * mantissa) - 1, exponent - 4)  # few values, for the cache
    slope = (_modulus(below, order - 1) + _modulus(below, order + 1)) / 2
    value = _bessel(u.mid(), kind, order) + arb(0, (slope * u.rad()).abs_upper())
    # Before J starts to oscillate it is far below Y, and its series does not cancel.
    return narrower(value, _bessel(u, kind, order)) if below < abs(order) + 1 else value


def _growing(u: Any, kind: str, order: Fraction) -> Any:
    """I_ν(u), from its ends: it rises with u > 0 if ν ≥ 0, and I₋ᵥ = Iᵥ + (2/π)·sin(νπ)·Kᵥ."""
    whole = order.denominator == 1
    if isinstance(u, acb) or u.is_exact() or not u.is_finite() or not (whole or u > 0):
        return _bessel(u, kind, order)
    ends = (u.lower(), u.upper()) if order % 2 else (u.abs_lower(), u.abs_upper())
    value = between(*(_bessel(end, kind, abs(order)) for end in ends))
    if whole or order > 0:
        return value
    return value - 2 / arb.pi() * rational(order).sin_pi() * _damped_k(u, (Fraction(0), -order))


def _float_jinc(q: Array, order: Fraction) -> Array:
    nu, q = float(order), np.asarray(q)
    u = np.sqrt(q)
    if order.denominator == 2:
        bessel = _special().spherical_jn(int(order), u) * np.sqrt(2 * u / np.pi)
    else:
        bessel = _special().jv(nu, u)
    values = np.asarray(math.gamma(nu + 1) * bessel * (2 / u) ** nu)
    small = q < nu + 1
    near = q[small]
    series = np.ones_like(near)
    for k in range(_SERIES_TERMS, 0, -1):
        series = 1 - series * near / (4 * k * (nu + k))
    values[small] = series
    return values


def _jinc(q: Any, order: Fraction) -> Any:
    """Λ(q) = Γ(ν + 1)(2/√q)^ν J_ν(√q) for q ≥ 0, from its value at the midpoint and its slope."""
    if not q.is_finite():
        return q
    nu, centre = rational(order), abs(q.mid())
    with balls.precision(2 * balls.bits()):
        value = (-centre / 4).hypgeom_0f1(rational(order + 1))
    slope = 1 / (4 * (nu + 1))  # |Λ| ≤ 1 and |J| ≤ 1
    if q > 0:
        slope = slope.min((nu + 1).gamma() / 4 * (4 / q.lower()) ** ((nu + 1) / 2))
    return value + arb(0, (slope * q.rad()).abs_upper())


def _float_damped_k(z: Array, p: tuple[Fraction, Fraction]) -> Array:
    return z ** float(p[0]) * _special().kv(float(p[1]), z)


@lru_cache(maxsize=512)  # the derivatives of z^a·K_ν(z) share a few orders among many terms
def _exact_k(binary: tuple[Any, Any], order: Fraction, bits: int) -> Any:
    z = arb(binary)
    # FLINT's series loses 3z bits, and if that is half of them it integrates, 100 times slower.
    with balls.precision(bits + 64 + (6 * int(float(z)) if z < bits else 0)):
        return z.bessel_k(rational(order))


def _damped_k(z: Any, p: tuple[Fraction, Fraction]) -> Any:
    """z^a·K_ν(z). On the reals K falls, so its values at the ends enclose it."""
    if isinstance(z, acb):
        k = _bessel(z, "k", p[1])
    elif z > 0 and z.is_finite():
        ends = [z] if z.is_exact() else [z.lower(), z.upper()]
        values = [_exact_k(end.man_exp(), p[1], balls.bits()) for end in ends]
        k = between(values[-1], values[0])
    else:
        return arb.nan()
    return _power(z, p[0]) * k if p[0] else k


def _matern(z: Any, p: tuple[Fraction, Fraction]) -> Any:
    """z^a·K_ν(z) for z ≥ 0. For ν > 0, z^ν·K_ν(z) falls from 2^(ν−1)Γ(ν)."""
    a, order = p
    if z > 0:
        return _damped_k(z, p)
    if a < order or a <= 0 or not z.is_finite():
        return arb.nan()
    nu, top = order or a / 2, z.abs_upper()  # 0 ≤ K₀ ≤ K_ν
    peak = 2 ** rational(nu - 1) * rational(nu).gamma()
    if a > order:
        return between(arb(0), peak * _root(top, a - nu))
    return peak.union(_damped_k(top, p)) if top > 0 else peak


def _k_shifts(p: tuple[Fraction, Fraction]) -> list[tuple[Fraction, Any]]:
    a, order = p
    terms = [(a - order, (a - 1, order)), (Fraction(-1), (a, abs(order - 1)))]
    return [term for term in terms if term[0]]


def _elementary(name: str, numpy_name: str, slope: Callable[[Any, Any], Any]) -> Function:
    universal = getattr(np, numpy_name)
    return Function(
        lambda u, _: universal(u), lambda u, _: getattr(u, name)(), lambda F, u, _: slope(F, u)
    )


def _family(name: str, floats: Any, ball: Any, shifts: Any) -> Function:
    def slope(F: Any, u: Any, p: Any) -> Any:
        return sum(F(name, u, other) * c.numerator / c.denominator for c, other in shifts(p))

    return Function(floats, ball, slope, shifts, SPECIAL_ROUNDINGS)


def _cylinder(name: str, ball: Any, sign: int) -> Function:
    return _family(
        name,
        lambda u, p: getattr(_special(), f"{name[-1]}v")(float(p), u),
        lambda u, p: ball(u, name[-1], p),
        lambda p: [(HALF, p - 1), (sign * HALF, p + 1)] if p else [(Fraction(sign), p + 1)],
    )


def _error_function(name: str, sign: int) -> Function:
    return Function(
        lambda u, _: getattr(_special(), name)(u),
        lambda u, _: getattr(u, name)(),
        lambda F, u, _: F("exp", -1 * F("power", u, 2)) * F("power", F("pi"), -HALF) * (2 * sign),
        roundings=SPECIAL_ROUNDINGS,
    )


def _power_rule(name: str) -> Any:
    return lambda F, u, p: F(name, u, p - 1) * p.numerator / p.denominator


FUNCTIONS: dict[str, Function] = {
    "power": Function(_float_power, _power, _power_rule("power")),
    "root": Function(_float_power, _root, _power_rule("root")),
    "abs": Function(lambda u, _: np.abs(u), _absolute, lambda F, u, _: F("sign", u)),
    "sign": Function(lambda u, _: np.sign(u), _sign, lambda F, u, _: u * 0),
    "exp": _elementary("exp", "exp", lambda F, u: F("exp", u)),
    "log": _elementary("log", "log", lambda F, u: F("power", u, -1)),
    "sin": _elementary("sin", "sin", lambda F, u: F("cos", u)),
    "cos": _elementary("cos", "cos", lambda F, u: -1 * F("sin", u)),
    "tan": _elementary("tan", "tan", lambda F, u: F("power", F("cos", u), -2)),
    "sinh": _elementary("sinh", "sinh", lambda F, u: F("cosh", u)),
    "cosh": _elementary("cosh", "cosh", lambda F, u: F("sinh", u)),
    "tanh": _elementary("tanh", "tanh", lambda F, u: F("power", F("sech", u), 2)),
    "sech": Function(
        lambda u, _: 1 / np.cosh(u),
        lambda u, _: u.sech(),
        lambda F, u, _: -1 * F("sech", u) * F("tanh", u),
    ),
    "asin": _elementary("asin", "arcsin", lambda F, u: F("power", -1 * u * u + 1, -HALF)),
    "acos": _elementary("acos", "arccos", lambda F, u: -1 * F("power", -1 * u * u + 1, -HALF)),
    "atan": _elementary("atan", "arctan", lambda F, u: F("power", F("power", u, 2) + 1, -1)),
    "asinh": _elementary("asinh", "arcsinh", lambda F, u: F("power", F("power", u, 2) + 1, -HALF)),
    "acosh": _elementary(
        "acosh", "arccosh", lambda F, u: F("power", u + -1, -HALF) * F("power", u + 1, -HALF)
    ),
    "atanh": _elementary("atanh", "arctanh", lambda F, u: F("power", -1 * u * u + 1, -1)),
    "erf": _error_function("erf", 1),
    "erfc": _error_function("erfc", -1),
    "besselj": _cylinder("besselj", _oscillating, -1),
    "bessely": _cylinder("bessely", _oscillating, -1),
    "besseli": _cylinder("besseli", _growing, 1),
    "besselk": _family("besselk", _float_damped_k, _damped_k, _k_shifts),
    "matern": _family("matern", _float_damped_k, _matern, _k_shifts),
    "jinc": _family("jinc", _float_jinc, _jinc, lambda p: [(-1 / (4 * (p + 1)), p + 1)]),
}


def apply_to_floats(name: str, u: Any = None, p: Any = None) -> Any:
    """Return f(u; p) in floats. This is the `F` that `Function.slope` takes."""
    return np.float64(np.pi) if name == "pi" else FUNCTIONS[name].floats(u, p)
