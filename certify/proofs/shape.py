"""A kernel's normalised derivatives κ̃ⱼ = κ⁽ʲ⁾/(κ(0)·kʲ), enclosed on intervals and on tails."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from certify.inputs import Array
from certify.model.kernel import Kernel
from certify.proofs.intervals import Interval
from certify.proofs.outward import Ball, meet
from certify.proofs.ranges import span

# Theorem 3 uses κ̃₀ to κ̃₄. One more gives slopes, and two more tighten those by Taylor's theorem.
USED_ORDER, TOP_ORDER = 4, 7


class Squares(NamedTuple):
    """Derivatives 0, 1, … of p = κ², q = κ̃₁² and w = κ̃₂², in kx.

    Equation 25 then reads K0 = p + τ²q, K1 = K0′/2 and K2 = q/τ² + w.
    """

    p: list[Any]
    q: list[Any]
    w: list[Any]

    @staticmethod
    def of(jet: Sequence[Any] | Array, order: int = 4) -> Squares:
        """Apply Leibniz's rule to κ̃₀, κ̃₁, …, as balls or as float arrays, as far as they go."""

        def square(f: Sequence[Any] | Array) -> list[Any]:
            return [
                sum(math.comb(n, i) * f[i] * f[n - i] for i in range(n + 1))
                for n in range(min(order + 1, len(f)))
            ]

        return Squares(square(jet), square(jet[1:]), square(jet[2:]))


class Shape:
    """The enclosures of one kernel. Make and use it at one working precision.

    Attributes:
        k: √|κ″(0)/κ(0)|, as a ball.
        fourth: κ̃₄(0), as a ball.
        reach: The greatest distance between two points: half a period, or ∞.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.order = int(max(USED_ORDER, min(TOP_ORDER, kernel.smoothness)))
        origin = kernel.derivatives(np.array([arb(0)]), USED_ORDER)[:, 0]
        self.k = (-origin[2] / origin[0]).sqrt()
        self._scales = [1 / (origin[0] * self.k**j) for j in range(self.order + 1)]
        self.fourth = origin[4] * self._scales[4]
        # The period may be irrational, and a little more than half of it does no harm.
        self.reach = math.nextafter(kernel.period / 2, math.inf) if kernel.period else math.inf
        self._jets: dict[Any, list[Ball]] = {}
        self._squares: dict[Any, Squares] = {}

    def sampled(self, x: Array) -> Array:
        """Return κ̃₀ to κ̃₄ in floats, on a new first axis. These prove nothing."""
        scales = np.array(self._scales[: USED_ORDER + 1], float)
        return self.kernel.derivatives(x, USED_ORDER) * scales[:, None]

    def jet(self, x: Ball) -> list[Ball]:
        """Enclose κ̃₀ to κ̃₇ on a ball. Those that the kernel lacks are NaN."""
        key = _key(x)
        if key not in self._jets:
            values = self.kernel.derivatives(np.array([x]), self.order)[:, 0]
            jet = [value * scale for value, scale in zip(values, self._scales, strict=True)]
            jet += [arb.nan()] * (TOP_ORDER - self.order)
            if x.rel_accuracy_bits() < 64 and not x.is_exact():
                self._tighten(jet, self.jet(x.mid()), self.k * (x - x.mid()))
            self._jets[key] = jet
        return self._jets[key]

    def _tighten(self, jet: list[Ball], middle: list[Ball], step: Ball) -> None:
        """Narrow each derivative by Taylor's theorem, from the highest down."""
        half_square = arb(0).union(step.abs_upper() ** 2 / 2)
        for j in reversed(range(self.order)):
            jet[j] = meet(jet[j], middle[j] + jet[j + 1] * step)
            if j + 2 <= self.order:
                jet[j] = meet(jet[j], middle[j] + middle[j + 1] * step + jet[j + 2] * half_square)

    def squares(self, x: Ball) -> Squares:
        """Enclose the squares and their derivatives on a ball."""
        key = _key(x)
        if key not in self._squares:
            self._squares[key] = Squares.of(self.jet(x))
        return self._squares[key]

    def tail(self, start: float, order: int, weight: sp.Expr = sp.S.Zero) -> list[Interval]:
        """Enclose x^weight·κ̃ⱼ(x) for all x ≥ start and each j ≤ order."""
        x = self.kernel.x
        ranges = {x: Interval.of((start, math.inf))}
        return [span(x**weight * self.kernel.normalized(j), ranges) for j in range(order + 1)]


def _key(x: Ball) -> Any:
    return x.mid().man_exp(), x.rad().man_exp()
