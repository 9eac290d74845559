"""Refuse a formula that cannot be a kernel, and say why.

These are tests, not proofs: a formula that passes is even, periodic and positive definite at
every point and on every lattice that was tried.
"""

from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from flint import arb

from certify.arithmetic import balls
from certify.errors import InputError
from certify.symbolic.limits import GREATEST_WIDTH, LEAST_WIDTH
from certify.symbolic.parser import exact, parse, symbol
from certify.symbolic.profile import Profile, profile
from certify.symbolic.program import Program, ball_constant

# Multiples of the width at which symmetries are tried. None is a round number.
_PROBES = np.geomspace(0.0137, 713.3, 48)
_BITS = 256
# A period given as a float is off by a rounding. Its relative effect on κ may be this large.
_PERIOD_SLACK = 1e-14
# Gram matrices are sampled on lattices of this size, with these steps in widths.
_LATTICE_POINTS = 96
_LATTICE_STEPS = (0.11, 0.37, 0.93, 2.9, 11.3)
_CLEARLY = 1e-11  # of κ(0): a hundred times what rounding can do to an eigenvalue
_LEAST_PEAK, _GREATEST_PEAK = 1e-100, 1e100


def admit(
    formula: object, parameters: Mapping[str, Any] | None, period: object
) -> tuple[sympy.Expr, sympy.Expr | None]:
    """Return the exact κ and period, or raise `InputError` with the reason why κ is no kernel."""
    kappa = parse(formula, ["x"], parameters)
    return kappa, _admitted(kappa, None if period is None else _periods(period, parameters))


def _periods(period: object, parameters: Mapping[str, Any] | None) -> tuple[sympy.Expr, ...]:
    """Return the exact numbers that `period` may stand for: 6.283185307179586 may be 2π."""
    if isinstance(period, str | sympy.Expr):
        readings = [parse(period, (), parameters)]
    else:
        readings = [exact(period, "period")]
        number = float(readings[0])
        for unit in (sympy.S.One, sympy.pi):
            ratio = Fraction(number / float(unit)).limit_denominator(10**6)
            if abs(float(ratio * unit) - number) < 4 * np.spacing(abs(number)):
                readings.append(ratio * unit)
    if not readings[0].is_positive:
        raise InputError(f"period must be positive, not {period}")
    return tuple(readings)


@lru_cache(maxsize=256)
def _admitted(kappa: sympy.Expr, periods: tuple[sympy.Expr, ...] | None) -> sympy.Expr | None:
    if not kappa.free_symbols:
        raise InputError("the kernel does not depend on x")
    whole = Program.of([kappa], [symbol("x")])
    if whole.is_complex:
        raise InputError("the kernel must be real: write it without I, or use Atoms")
    unfolded = profile(kappa, None, False)
    with balls.precision(_BITS):
        _check_even(whole, unfolded)
        _check_peak(unfolded)
        period = None if periods is None else _true_period(whole, unfolded, periods)
    _check_definite(profile(kappa, period, False))
    return period


def _check_even(whole: Program, kappa: Profile) -> None:
    known = len(kappa.at_zero) > 2 and not any(kappa.at_zero[j].contains(0) for j in (0, 2))
    for x in _PROBES * (kappa.width if known and 0 < kappa.width < np.inf else 1):
        right, left = whole.balls(arb(x))[0], whole.balls(arb(-x))[0]
        if right.is_finite() and not (left.is_finite() and left.overlaps(right)):
            there = f"is {float(left):.6g}" if left.is_finite() else "has no real value"
            raise InputError(
                f"the kernel is not even: κ({x:.4g}) is {float(right):.6g}, but κ({-x:.4g}) {there}"
            )


def _check_peak(kappa: Profile) -> None:
    if not kappa.at_zero:
        raise InputError("the kernel has no finite real value at x = 0, or no expansion there")
    peak = kappa.at_zero[0]
    if not peak > 0:
        raise _indefinite(f"κ(0) = {float(peak):.6g} is not positive")
    _check_smooth(kappa.smoothness_at_zero, " at x = 0")
    if not kappa.at_zero[2] < 0:
        raise _indefinite(f"κ″(0) = {float(kappa.at_zero[2]):.6g} is not negative")
    if not (LEAST_WIDTH <= kappa.width <= GREATEST_WIDTH and _LEAST_PEAK < peak < _GREATEST_PEAK):
        raise InputError(
            f"the kernel's width must be from {LEAST_WIDTH:g} to {GREATEST_WIDTH:g}, and κ(0) from "
            f"{_LEAST_PEAK:g} to {_GREATEST_PEAK:g}: change units"
        )
    if kappa.smoothness_at_zero >= 4 and kappa.at_zero[4] * peak < kappa.at_zero[2] ** 2:
        raise _indefinite("κ(0)·κ⁗(0) < κ″(0)²")
    _check_smooth(kappa.smoothness, " where abs, sign, min or max switches")


def _check_smooth(smoothness: float, where: str) -> None:
    if smoothness < 2:
        fault = ("it jumps", "it has no first derivative", "it has no second derivative")
        raise InputError(
            f"the kernel is not smooth enough: {fault[int(smoothness) + 1]}{where}, and two "
            "continuous derivatives are needed"
        )


def _true_period(whole: Program, kappa: Profile, periods: tuple[sympy.Expr, ...]) -> sympy.Expr:
    """Return the reading of the period that fits best."""
    length = float(periods[0])
    points = [arb(x) for x in (*_PROBES[:30] * kappa.width, *np.linspace(0.013, 0.97, 11) * length)]

    def misfit(period: sympy.Expr) -> float:
        shift = ball_constant(period)
        gaps = (whole.balls(x + shift)[0] - whole.balls(x)[0] for x in points)
        return max((float(gap.abs_lower()) for gap in gaps if gap.is_finite()), default=np.inf)

    best = min(periods, key=misfit)
    if not misfit(best) <= _PERIOD_SLACK * kappa.scales[0] * min(length / kappa.width, 1e6):
        raise InputError(
            f"the kernel does not have period {length:.10g}: κ(x + period) and κ(x) differ by "
            f"{misfit(best):.3g}"
        )
    return best


def _check_definite(kappa: Profile) -> None:
    places = np.arange(_LATTICE_POINTS)
    for step in np.multiply(_LATTICE_STEPS, kappa.width):
        values = kappa.floats(places * step, 0, once=True)[0] / kappa.scales[0]
        if abs(values[worst := abs(values).argmax()]) > 1 + _CLEARLY:
            raise _indefinite(f"|κ({worst * step:.4g})| > κ(0)")
        least = np.linalg.eigvalsh(values[abs(places[:, None] - places)])[0]
        if least < -_CLEARLY:
            raise _indefinite(
                f"the Gram matrix of {_LATTICE_POINTS} points {step:.4g} apart has the eigenvalue "
                f"{least:.3g}·κ(0)"
            )


def _indefinite(reason: str) -> InputError:
    return InputError(f"the kernel is not positive definite: {reason}")
