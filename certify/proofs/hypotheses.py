"""The four bounds that Theorem 3 assumes, over an interval of τ and for all |γ| ≤ γ(τ).

κ is even, so only x ≥ 0 is searched, and the worse sign of γ turns −2γK1 into +2γ|K1|.
Derivatives in x are in units of 1/k. See `Squares` for p, q and w.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from certify.arithmetic import balls
from certify.inputs import Array
from certify.model.kernel import Kernel
from certify.proofs.compiled import Compiled
from certify.proofs.enclosure import Enclosure
from certify.proofs.intervals import UNIT, Interval
from certify.proofs.outward import BITS, Ball, Box, Side, ball, decimal
from certify.proofs.ranges import span
from certify.proofs.removable import value_at
from certify.proofs.search import maximize
from certify.proofs.shape import Shape, Squares
from certify.symbolic.parser import symbol

TAU = symbol("tau")
# Lemma 5 takes a few hundred boxes a bound; a kernel that needs more than this won't converge.
BUDGET = 6000
TOLERANCE = 1e-10
# The sampled plan tries radii finely, in widths 1/k, and looks further out for side lobes.
PLAN_WIDTHS = np.concatenate([np.arange(1, 750) / 500, np.arange(30, 600) / 20])
PLAN_TAUS = 33
CURVE_POINTS = 600


def far_k0(at: Squares, tau: Any, gamma: Any) -> Any:
    """Return K0 + 2γ|K1|."""
    return at.p[0] + tau * tau * at.q[0] + gamma * abs(at.p[1] + tau * tau * at.q[1])


def far_k2(at: Squares, tau: Any) -> Any:
    """Return K2."""
    return at.q[0] / (tau * tau) + at.w[0]


def bend_k0(at: Squares, tau: Any, gamma: Any) -> Any:
    """Return K0″ + 2γ|K1″|. At x = 0 it is −2(1 − τ²)."""
    return at.p[2] + tau * tau * at.q[2] + gamma * abs(at.p[3] + tau * tau * at.q[3])


def ratio_k2(at: Squares, tau: Any, fourth: Any) -> Any:
    """Return K2″(x)/K2″(0), given κ̃₄(0)."""
    return (at.q[2] + tau * tau * at.w[2]) / (2 - 2 * fourth * tau * tau)


class Hypotheses:
    """The provers for one kernel, one interval of τ and one bound γ(τ) ≥ 0."""

    def __init__(self, shape: Shape, tau: Side, gamma: sp.Expr) -> None:
        self.shape, self.tau = shape, tau
        self.gamma_formula, self.gamma = gamma, Compiled(gamma, [TAU])
        self.gamma_ends_at_zero = value_at(gamma, TAU, sp.S.One) == 0

    def far(self, radius: float) -> tuple[Enclosure, Enclosure]:
        """Enclose sup K0 + 2γ|K1| and sup K2 over |x| ≥ radius."""
        box = {"x": (radius, self.shape.reach), "tau": self.tau}

        def tail(box: Box) -> tuple[Squares, Ball]:
            jet = [values.ball() for values in self.shape.tail(box[0][0], 2)]
            return Squares.of(jet, 1), ball(box[1])

        def k0_tail(box: Box) -> Ball:
            if math.isfinite(box[0][1]):
                return arb.pos_inf()
            return far_k0(*tail(box), self._gamma_range(box[1]).ball())

        def k2_tail(box: Box) -> Ball:
            return arb.pos_inf() if math.isfinite(box[0][1]) else far_k2(*tail(box))

        return (
            _supremum("K0 + 2γ|K1|", box, self._far_k0, k0_tail),
            _supremum("K2", box, self._far_k2, k2_tail),
        )

    def near(self, radius: float) -> tuple[Enclosure, Enclosure]:
        """Enclose inf (K0″ + 2γ|K1″|)/K0″(0) and inf K2″/K2″(0) over |x| ≤ radius.

        Equation 26 must hold, so that K0″(0) ≤ 0 and K2″(0) < 0.
        """
        box = {"x": (0.0, radius), "tau": self.tau}
        name = "(K0″ + 2γ|K1″|)/K0″(0)"
        if self.tau[0] < 1:
            first = _negated(_supremum(name, box, self._near_k0, self._near_k0_ceiling))
        else:
            first = self._near_k0_at_one(name, box)
        return first, _negated(_supremum("K2″/K2″(0)", box, self._near_k2))

    def _far_k0(self, point: list[Ball]) -> tuple[Ball, list[Ball]]:
        (p, q, _), tau = (at := self.shape.squares(point[0])), point[1]
        gamma, (gamma_slope,) = self.gamma.enclose([tau])
        slope = p[1] + tau * tau * q[1]
        pull = gamma * slope.sgn()
        return far_k0(at, tau, gamma), [
            self.shape.k * (slope + pull * (p[2] + tau * tau * q[2])),
            2 * tau * (q[0] + pull * q[1]) + gamma_slope * abs(slope),
        ]

    def _far_k2(self, point: list[Ball]) -> tuple[Ball, list[Ball]]:
        (_, q, w), tau = (at := self.shape.squares(point[0])), point[1]
        return far_k2(at, tau), [self.shape.k * (q[1] / (tau * tau) + w[1]), -2 * q[0] / tau**3]

    def _near_k0(self, point: list[Ball]) -> tuple[Ball, list[Ball]]:
        """Enclose minus the ratio: (A/s − q″ + (γ/s)·|A′ − s·q‴|)/2, A = p″ + q″, s = 1 − τ²."""
        (p, q, _), tau = self.shape.squares(point[0]), point[1]
        gamma, (gamma_slope,) = self.gamma.enclose([tau])
        s = (1 - tau) * (1 + tau)
        a, a_slope, odd = p[2] + q[2], p[3] + q[3], p[3] + tau * tau * q[3]
        share = gamma / s
        pull = share * odd.sgn()
        return (a / s - q[2] + share * abs(odd)) / 2, [
            self.shape.k * (a_slope / s - q[3] + pull * (p[4] + tau * tau * q[4])) / 2,
            tau * (a / (s * s) + pull * q[3]) + (gamma_slope / 2 + tau * share) / s * abs(odd),
        ]

    def _near_k0_ceiling(self, box: Box) -> Ball:
        """Bound the same where τ reaches 1, with x² factored out of A and 1 − τ out of γ."""
        x, tau = box[0], Interval.of(box[1])
        p, q, _ = self.shape.squares(ball(x))
        inverse = (UNIT + -(tau**2)).reciprocal()
        share = self._gamma_range(box[1]) * inverse
        if self.gamma_ends_at_zero:  # then γ(τ) = −γ′(ξ)·(1 − τ) for some ξ in [τ, 1]
            (slope,) = self.gamma.enclose([ball((box[1][0], 1.0))])[1]
            share &= abs(Interval.hull(slope)) * (UNIT + tau).reciprocal()
        odd = abs(Interval.hull(p[3]) + tau**2 * Interval.hull(q[3]))
        return (self._flat_part(x) * inverse + Interval.hull(-q[2]) + share * odd).high / 2

    def _flat_part(self, x: Side) -> Interval:
        """Enclose A, which is K0″ at τ = 1. As A(0) = A′(0) = 0, it is (kx)²·A″(ξ)/2."""
        here, inside = self.shape.squares(ball(x)), self.shape.squares(ball((0.0, x[1])))
        curve = Interval.hull((inside.p[4] + inside.q[4]) * self.shape.k**2 / 2)
        return Interval.hull(here.p[2] + here.q[2]) & (Interval.of(x) ** 2 * curve)

    def _near_k0_at_one(self, name: str, box: dict[str, Side]) -> Enclosure:
        """At τ = 1 alone K0″(0) = 0, so every δ will do or none: the ratio counts as 1 or −∞."""
        gamma = self.gamma.value([arb(1)])
        found = maximize(
            lambda point: bend_k0(self.shape.squares(point[0]), 1, gamma),
            list(box.values()),
            threshold=0,
            ceiling=(lambda box: self._flat_part(box[0]).high) if self.gamma_ends_at_zero else None,
            budget=BUDGET,
        )
        lower, upper = 1.0 if found.below else -math.inf, -math.inf if found.below is False else 1.0
        result = Enclosure.of(found, name, box)
        return dataclasses.replace(result, lower=lower, upper=upper, extremum="inf")

    def _near_k2(self, point: list[Ball]) -> tuple[Ball, list[Ball]]:
        (_, q, w), tau = (at := self.shape.squares(point[0])), point[1]
        fourth = self.shape.fourth
        depth = 2 * fourth * tau * tau - 2
        return -ratio_k2(at, tau, fourth), [
            self.shape.k * (q[3] + tau * tau * w[3]) / depth,
            -4 * tau * (w[2] + fourth * q[2]) / (depth * depth),
        ]

    def _gamma_range(self, tau: Side) -> Interval:
        return span(self.gamma_formula, {TAU: Interval.of(tau)})

    def plan(self) -> tuple[float, float]:
        """Return the radius with the best sampled μ·(1 − δ), and that score. This proves nothing.

        If no radius scores above 0, return one at which a near and a far bound both seem to fail.
        """
        x = PLAN_WIDTHS / float(self.shape.k)
        x = x[x < self.shape.reach]
        at = Squares.of(self.shape.sampled(x), 3)
        tau, gamma = self.samples(PLAN_TAUS)
        far = np.maximum(far_k0(at, tau, gamma), far_k2(at, tau)).max(0)
        with np.errstate(all="ignore"):
            ratios = np.minimum(
                bend_k0(at, tau, gamma) / -np.maximum(2 - 2 * tau * tau, np.finfo(float).tiny),
                ratio_k2(at, tau, float(self.shape.fourth)),
            )
        mu = 1 - np.maximum.accumulate(far[::-1])[::-1]
        kept = np.minimum.accumulate(np.clip(ratios.min(0), -1, 1))
        scores = np.where((mu > 0) & (kept > 0), mu * kept, 0)
        best = scores.argmax() if scores.max() > 0 else (kept <= 0).argmax()
        return float(f"{x[best]:.6g}"), float(scores[best])

    def samples(self, count: int) -> tuple[Array, Array]:
        """Return columns of τ across the interval, and of γ(τ), in floats."""
        tau = np.unique(np.linspace(*self.tau, count))
        gamma = np.array([self.gamma.value([decimal(at)]) for at in tau], float)
        return tau[:, None], gamma[:, None]


def far_curves(kernel: Kernel, tau: Side, gamma: sp.Expr, end: float) -> tuple[Array, Array, Array]:
    """Return points x from 0 to `end`, and there the sampled largest K0 + 2γ|K1| and K2 over τ."""
    with balls.precision(BITS):
        shape = Shape(kernel)
        taus, gammas = Hypotheses(shape, tau, gamma).samples(PLAN_TAUS)
        x = np.linspace(0, min(end, shape.reach), CURVE_POINTS)
        at = Squares.of(shape.sampled(x), 1)
    return x, far_k0(at, taus, gammas).max(0), far_k2(at, taus).max(0)


def _supremum(
    name: str,
    box: dict[str, Side],
    enclose: Callable[[list[Ball]], Any],
    ceiling: Callable[[Box], Ball] | None = None,
) -> Enclosure:
    found = maximize(enclose, list(box.values()), tol=TOLERANCE, ceiling=ceiling, budget=BUDGET)
    return Enclosure.of(found, name, box)


def _negated(found: Enclosure) -> Enclosure:
    return dataclasses.replace(found, lower=-found.upper, upper=-found.lower, extremum="inf")
