"""From floats to balls, and back to floats and text, always rounding outward.

A float stands for the decimal that it prints as.
"""

import math
import sys
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any

from flint import arb

type Ball = Any
type Side = tuple[float, float]
type Box = tuple[Side, ...]

BITS = 128
SHOWN_DIGITS = 12
# Two floats rounded outward can't be asked to lie closer than this many spacings.
LEAST_SPACINGS = 8


def decimal(x: float) -> Ball:
    """Return the ball around the decimal that `x` prints as."""
    return arb(repr(float(x)))


def ball(side: Side) -> Ball:
    """Return a ball that holds the interval."""
    low, high = side
    return decimal(low) if low == high else decimal(low).union(decimal(high))


def meet(a: Ball, b: Ball) -> Ball:
    """Combine two enclosures of one quantity, either of which may be NaN."""
    if a.is_finite() and b.is_finite():
        return a.intersection(b)
    return a if a.is_finite() else b


def round_up(x: Ball) -> float:
    """Return a float above the whole ball, both as a binary number and as it prints."""
    if x.is_nan():
        return math.inf
    top = x.upper()
    nearest = float(top)
    if nearest == math.inf or top == arb.neg_inf():
        return nearest
    if nearest == -math.inf:
        return -sys.float_info.max
    exact = top == nearest and decimal(nearest) == top
    return nearest if exact else math.nextafter(nearest, math.inf)


def round_down(x: Ball) -> float:
    """Return a float below the whole ball."""
    return 0.0 - round_up(-x)


def is_narrow(lower: float, upper: float, tol: float) -> bool:
    """Say whether two bounds are within `tol`, or as close as floats of their size get."""
    width = upper - lower
    return math.isfinite(width) and (width < tol or width <= LEAST_SPACINGS * math.ulp(upper))


def floor_text(x: float, digits: int = SHOWN_DIGITS) -> str:
    """Return a lower bound as text, rounded down so that it stays one."""
    return _rounded(x, digits, ROUND_FLOOR)


def ceiling_text(x: float, digits: int = SHOWN_DIGITS) -> str:
    """Return an upper bound as text, rounded up so that it stays one."""
    return _rounded(x, digits, ROUND_CEILING)


def _rounded(x: float, digits: int, rounding: str) -> str:
    if math.isinf(x):
        return "∞" if x > 0 else "-∞"
    number = Context(digits, rounding).normalize(Decimal(repr(x)))
    return f"{number:f}" if -5 < number.adjusted() < digits else f"{number:e}"
