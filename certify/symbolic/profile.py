"""An even function κ and its derivatives, accurate everywhere, in floats and in balls.

Arguments are folded onto 0 ≤ x ≤ period/2, where κ has no |x|. Near the peak, floats come from
Taylor polynomials. Farther out they come from the formula with a running error bound; an entry
whose bound is too large goes to a Taylor polynomial too, or failing that to ball arithmetic.
"""

import math
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from flint import arb

from certify.arithmetic import balls
from certify.errors import InputError
from certify.inputs import Array
from certify.symbolic import rounding, series
from certify.symbolic.cells import Cells
from certify.symbolic.functions import between, narrower
from certify.symbolic.kinks import smoothness_at_kinks
from certify.symbolic.limits import MAX_ORDER
from certify.symbolic.program import Program, ball_constant
from certify.symbolic.rewriting import right_branch

# The error bound of a float, relative to the natural size of its derivative.
TOLERANCE = 16 * rounding.ROUNDING
# Within this many widths of the peak, the quotients that make up most kernels cancel.
PEAK_WIDTHS = 6.0
_ORIGIN_TERMS = 32
_ORIGIN_BITS = 1024
_CHUNK_ENTRIES = 2**21  # of all a program's steps together
_BISECTIONS = 7


@lru_cache(maxsize=32)
def profile(kappa: sympy.Expr, period: sympy.Expr | None, stable: bool = False) -> Profile:
    """Return the one `Profile` of a formula."""
    return Profile(kappa, period, stable)


class Profile:
    """κ for an even, real formula in one variable.

    Args:
        kappa: The formula.
        period: Its exact period, or None.
        stable: Whether it is known to round well beyond `PEAK_WIDTHS`, so needs no error bound.

    Attributes:
        at_zero: Enclosures of the derivatives at 0 from the right, as far as they exist.
    """

    def __init__(self, kappa: sympy.Expr, period: sympy.Expr | None, stable: bool) -> None:
        self.period, self.stable = period, stable
        self.branch, self.x = right_branch(kappa)
        self.program = Program.of([self.branch], [self.x])
        with balls.precision(_ORIGIN_BITS):
            (terms,) = series.taylor(self.program, arb(0), _ORIGIN_TERMS, one_sided=True)
            self.at_zero = [term * math.factorial(j) for j, term in enumerate(terms)]
        self.jet = cache(lambda order: self.program.derivatives((j,) for j in range(order + 1)))
        self._estimator = cache(lambda order: rounding.with_errors(self.jet(order)))
        self._expansion = lru_cache(maxsize=64)(self._expand)

    @cached_property
    def smoothness_at_zero(self) -> float:
        """The number of derivatives that exist at 0, where the odd ones must vanish."""
        odd = (j for j, value in enumerate(self.at_zero) if j % 2 and not value.contains(0))
        count = next(odd, len(self.at_zero))
        return math.inf if count == _ORIGIN_TERMS else count - 1

    @cached_property
    def smoothness(self) -> float:
        """The number of continuous derivatives."""
        return smoothness_at_kinks(self.program, self.width, self.smoothness_at_zero, MAX_ORDER)

    @cached_property
    def width(self) -> float:
        """√|κ(0)/κ″(0)|."""
        return float(abs(self.at_zero[0] / self.at_zero[2]).sqrt())

    @cached_property
    def scales(self) -> Array:
        """The natural size of each derivative: for a positive definite κ, a bound on it."""
        count = int(min(self.smoothness_at_zero, MAX_ORDER)) + 1
        even = [abs(value) for value in self.at_zero[:count:2]]
        even.append(even[-1] / arb(self.width) ** 2)
        return np.array([float((even[j // 2] * even[(j + 1) // 2]).sqrt()) for j in range(count)])

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self.program, self.width, self.scales)

    @cached_property
    def _period_parts(self) -> tuple[float, float]:
        with balls.precision(256):
            period = ball_constant(self.period)
            return float(period), float(period - float(period))

    def floats(self, x: Array, order: int, once: bool = False) -> Array:
        """Return κ, κ′, … up to `order` on a new first axis, to within `TOLERANCE` × `scales`.

        `once` says that no later call will come near the far points, so cells would not pay there.
        """
        flat = np.asarray(x, float).ravel()
        values = np.empty((order + 1, flat.size))
        length = max(64, min(8192, _CHUNK_ENTRIES // len(self.jet(order).nodes)))
        with np.errstate(all="ignore"):
            for start in range(0, flat.size, length):
                folded, part = self._folded(flat[start : start + length]), values[:, start:]
                self._fill(part[:, :length], abs(folded), order, once)
                part[1::2, :length] *= np.sign(folded)
        return values.reshape(order + 1, *x.shape)

    def _folded(self, x: Array) -> Array:
        if self.period is None:
            return x
        period, rest = self._period_parts
        if period == 1 and not rest:
            return x - np.rint(x)
        remainder = np.fmod(x, period)  # exact, as is the next step
        remainder -= period * np.rint(remainder / period)
        return remainder - np.fmod(rest * np.rint((x - remainder) / period), period)

    def _fill(self, values: Array, x: Array, order: int, once: bool) -> None:
        near = x < PEAK_WIDTHS * self.width
        pending = self._from_cells(values, x, np.flatnonzero(near))
        far = np.flatnonzero(~near)
        # The formula's own bound is needed for what the cells left, even if it is stable far out.
        doubtful = self._from_formula(values, x, far, self.stable)
        pending = self._from_formula(values, x, pending, False)
        for entry in (*pending, *(doubtful if once else self._from_cells(values, x, doubtful))):
            values[:, entry] = self._settled(x[entry], order)

    def _from_cells(self, values: Array, x: Array, entries: Array) -> Array:
        """Fill in the `entries` that this method serves, and return the others."""
        if not entries.size:
            return entries
        covered, found = self._cells.evaluate(x[entries], len(values) - 1)
        values[:, entries[covered]] = found
        return entries[~covered]

    def _from_formula(self, values: Array, x: Array, entries: Array, stable: bool) -> Array:
        """Fill in the `entries`, and return those that are in doubt."""
        if not entries.size:
            return entries
        order, points = len(values) - 1, x[entries]
        found, sound = np.empty((order + 1, entries.size)), np.ones(entries.size, bool)
        if stable:
            for j, value in enumerate(self.jet(order).floats(points)):
                found[j] = value
        else:
            error = 0.0 if self.period is None else rounding.ROUNDING * points
            for j, (value, bound) in enumerate(self._estimator(order)((points, error))):
                found[j] = value
                sound &= bound <= TOLERANCE * self.scales[j]
        values[:, entries] = found
        return entries[~(sound & np.isfinite(found).all(0))]

    def _settled(self, x: float, order: int) -> Array:
        if not math.isfinite(x):
            return np.full(order + 1, np.nan)
        if x == 0:
            return np.array([float(value) for value in self.at_zero[: order + 1]])
        allowed = rounding.ROUNDING * self.scales[: order + 1]
        values = rounding.settle(self.jet(order).balls, [x], 1, allowed)
        if values is None:
            raise InputError(f"the kernel or a derivative has no finite value at x = ±{x:.8g}")
        return values.real

    def balls(self, x: Array, order: int) -> Array:
        """Return enclosures of κ, κ′, … up to `order` on a new first axis."""
        values = np.empty((order + 1, x.size), object)
        period = None if self.period is None else ball_constant(self.period)
        for entry, ball in enumerate(map(arb, x.flat)):
            if period is not None and ball.is_finite():
                ball = ball - period * (ball / period + 0.5).mid().floor()
            if not ball.is_finite():
                values[:, entry] = arb.nan()
                continue
            positive, negative = ball > 0, ball < 0
            size = abs(ball) if positive or negative else between(arb(0), ball.abs_upper())
            jet = self._enclose(size, order, _BISECTIONS)
            if not positive:
                jet[1::2] = [-v if negative else arb(0, v.abs_upper()) for v in jet[1::2]]
            values[:, entry] = jet
        return values.reshape(order + 1, *x.shape)

    def _enclose(self, x: Any, order: int, bisections: int) -> list[Any]:
        """Enclose the derivatives on a ball x ≥ 0."""
        jet = self.jet(order).balls(x)
        if x < self.width:
            reach = math.frexp(max(float(x.abs_upper()), self.width / 1024) * (1 + 1e-9))[1]
            forms = self._expansion(reach, balls.bits())
            jet = [narrower(value, series.enclose(forms[j], x)) for j, value in enumerate(jet)]
        if x > self.width / 1024:
            jet = series.across_singularity(self.program, x, jet)
        if all(value.is_finite() for value in jet) or not bisections:
            return jet
        halves = between(x.lower(), x.mid()), between(x.mid(), x.upper())
        left = self._enclose(halves[0], order, bisections - 1)
        if not all(value.is_finite() for value in left):
            return left
        return list(
            map(arb.union, left, self._enclose(halves[1], order, bisections - 1), strict=True)
        )

    def _expand(self, reach: int, bits: int) -> list[series.Form]:
        """Return each derivative's series at 0, with remainders that hold on [0, 2^reach]."""
        interval = between(arb(0), arb(2) ** reach)
        with balls.precision(max(2 * bits, _ORIGIN_BITS)):
            (at,) = series.taylor(self.program, arb(0), _ORIGIN_TERMS, one_sided=True)
            _, over = series.taylor(
                self.program, arb(0), _ORIGIN_TERMS, interval=interval, one_sided=True
            )
        return series.remainder_forms(at, over, MAX_ORDER)
