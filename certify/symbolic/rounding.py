"""Float evaluation that knows its own error, and ball arithmetic for the entries it doubts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import arb

from certify.arithmetic import balls
from certify.inputs import Array
from certify.symbolic.functions import FUNCTIONS, SPECIAL_ROUNDINGS, apply_to_floats
from certify.symbolic.program import Program, float_constant

ROUNDING = 2.0**-53
UNDERFLOW = 1e-300
_TINY = UNDERFLOW / ROUNDING
_PRECISIONS = (128, 512, 2048, 16384)
# A limit is approached to 2^(−bits/16), which leaves room for a zero of order 15 to cancel.
_APPROACH = 16

type Estimate = tuple[Any, Any]  # a value, and a bound on its error


def with_errors(program: Program) -> Callable[..., list[Estimate]]:
    """Return the function that runs `program` on (value, error) pairs: a running error analysis."""
    binary = {"add": _add, "multiply": _multiply, "max": _max}
    return np.errstate(all="ignore")(program.runner(_constant, binary, _function))


def _constant(value: Any) -> Estimate:
    number = float_constant(value)
    is_exact = value.is_Rational and (value.p, value.q) == _ratio(number)
    return number, 0.0 if is_exact else ROUNDING * abs(number) + UNDERFLOW


def _ratio(number: float) -> tuple[int, int] | None:
    return number.as_integer_ratio() if np.isfinite(number) else None


def _add(a: Estimate, b: Estimate) -> Estimate:
    value = a[0] + b[0]
    return value, a[1] + b[1] + ROUNDING * abs(value)


def _multiply(a: Estimate, b: Estimate) -> Estimate:
    value = a[0] * b[0]
    return value, (abs(a[0]) + a[1]) * b[1] + abs(b[0]) * a[1] + ROUNDING * (abs(value) + _TINY)


def _max(a: Estimate, b: Estimate) -> Estimate:
    clear = abs(a[0] - b[0]) > a[1] + b[1]
    return np.maximum(a[0], b[0]), np.where(clear, np.where(a[0] > b[0], a[1], b[1]), a[1] + b[1])


def _function(name: str, p: Any) -> Callable[[Estimate], Estimate]:
    function = FUNCTIONS[name]

    def step(argument: Estimate) -> Estimate:
        u, error = argument
        value = function.floats(u, p)
        size = abs(value)
        if name in ("abs", "sign"):
            return value, error if name == "abs" else 2.0 * ~(abs(u) > error)
        if name in ("power", "root"):  # the slope is taken where it is steepest
            worst = abs(u) + error if p > 1 else np.maximum(abs(u) - error, 0)
            carried = error * abs(function.slope(apply_to_floats, worst, p))
        else:
            slope = _steepness(name, u, p)
            if function.roundings == SPECIAL_ROUNDINGS:  # near a zero, as bad as around it
                error = error + ROUNDING * (2 * abs(u) + SPECIAL_ROUNDINGS * np.minimum(abs(u), 1))
            curved = 0 if name == "jinc" else error * (slope + size)
            carried = error * (slope + curved)
        return value, carried + function.roundings * ROUNDING * size + UNDERFLOW

    return step


def _steepness(name: str, u: Any, p: Any) -> Any:
    """Return a bound on |f′(u)|."""
    if name == "besselj" and p >= 1 and not np.iscomplexobj(u):  # spares two Bessel functions
        return np.minimum((abs(u) / 2) ** float(p - 1), 1 / np.cbrt(np.maximum(abs(u), 1)))
    return abs(FUNCTIONS[name].slope(apply_to_floats, u, p))


def settle(
    evaluate: Callable[..., list[Any]], point: Sequence[float], moving: int, allowed: Array
) -> Array | None:
    """Return some functions at one point, each to within `allowed` or a rounding, by balls.

    Where they have no value, this is their limit, if it is the same from two directions.

    Args:
        evaluate: The functions, on one ball a coordinate.
        point: The coordinates, taken as exact.
        moving: How many of the leading coordinates a limit may move.
        allowed: The error that is tolerable in each result.

    Returns:
        Complex numbers, or None where there is no finite value or limit.
    """
    for bits in _PRECISIONS:
        with balls.precision(bits):
            centre = [arb(float(coordinate)) for coordinate in point]
            values = evaluate(*centre)
            if not _accurate(values, allowed) and bits > _PRECISIONS[0]:
                sides = [evaluate(*_nudged(centre, moving, side, bits)) for side in (1, -3)]
                values = [a.union(b) for a, b in zip(*sides, strict=True)]
            if _accurate(values, allowed):
                result = np.array([complex(value) for value in values])
                return result if np.isfinite(result).all() else None
    return None


def _nudged(centre: list[Any], moving: int, side: int, bits: int) -> list[Any]:
    """Step off a point, in a direction that no formula is likely to single out."""
    step = arb(2) ** (-bits // _APPROACH) * side
    moved = [
        (x + step * (abs(x).min(1) if x != 0 else 1) * arb(axis + 2 + side * side).log()).mid()
        for axis, x in enumerate(centre[:moving])
    ]
    return [*moved, *centre[moving:]]


def _accurate(values: list[Any], allowed: Array) -> bool:
    return all(
        value.is_finite() and (value.rad() <= float(most) or value.rel_accuracy_bits() >= 53)
        for value, most in zip(values, allowed, strict=True)
    )
