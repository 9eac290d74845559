"""Theorem 3 with its constants: a separation, shift and grid step that imply (IC).

docs/proofs.md derives each step. Lengths are in units of 1/k until the last one.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from flint import arb

from certify.display import Result
from certify.inputs import Array
from certify.proofs.envelope import TABLE_REACH, Envelope
from certify.proofs.hypotheses import Hypotheses
from certify.proofs.outward import Ball, ceiling_text, decimal, floor_text, round_down, round_up

# The far region is bounded in this many shells around the nearest spike.
SHELLS = 8
# The least separation is the one at which the other spikes take this share of a peak's curvature.
CURVATURE_SPENT = 0.5
SEPARATION_DIGITS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Guarantee(Result):
    """Conditions under which (IC) and (N) are proved, for any spikes and any amplitudes.

    With this `tau`, on a grid of any step h, it is enough that the spikes' nearest grid points be
    `separation` or more apart, and that no spike be further from its own than
    min(`shift`, `shift_per_step`·h). Lengths are in the units of x.

    Attributes:
        step: The least grid step at which the whole `shift` is allowed.
        radius: The radius r of the near region.
        curvature: M: within r of a spike's grid point, f0″ ≤ −M.
        slope: ε₁: at a spike's grid point, |f0′| ≤ ε₁.
        margin: Elsewhere f0 ≤ 1 − margin.
    """

    tau: float
    separation: float
    shift: float
    step: float
    shift_per_step: float
    radius: float
    curvature: float
    slope: float
    margin: float

    def conditions(self) -> str:
        """Return the sufficient conditions, rounded to the safe side."""
        return (
            f"at τ = {self.tau:.12g}, (IC) holds for spikes whose grid points are "
            f"{ceiling_text(self.separation, 6)} or more apart, with shifts up to "
            f"{floor_text(self.shift, 4)} on any grid of step h ≥ {ceiling_text(self.step, 4)}, "
            f"and up to {floor_text(self.shift_per_step, 4)}·h on finer grids"
        )

    def headline(self) -> str:
        return f"Proved: {self.conditions()}."

    def rows(self) -> list[tuple[str, str]]:
        near = f"f0″ ≤ -{floor_text(self.curvature, 4)} within {self.radius:g} of a support point"
        return [
            ("near", f"{near}, where |f0′| ≤ {ceiling_text(self.slope, 4)}"),
            ("far", f"f0 ≤ 1 - {floor_text(self.margin, 4)}"),
        ]


class Theorem:
    """Lemmas 6 to 10 in ball arithmetic, for hypotheses at one τ < 1."""

    def __init__(self, hypotheses: Hypotheses, envelope: Envelope, radius: float) -> None:
        self.envelope, self.radius, self.k = envelope, radius, envelope.shape.k
        self.given_tau = hypotheses.tau[0]
        self.tau = decimal(self.given_tau)
        self.gamma = abs(hypotheses.gamma.value([self.tau]))
        self.far = decimal(max(bound.upper for bound in hypotheses.far(radius)))
        first, second = (decimal(bound.lower) for bound in hypotheses.near(radius))
        # −G″ ≥ s_a²·(first ratio)·|K0″(0)| + s_b²·(something ≥ 0), and s_a² ≥ 1/(1 + τ²γ²).
        self.lone_curvature = (
            2 * first * (1 - self.tau**2) / (1 + (self.tau * self.gamma.upper()) ** 2)
        )
        self.applies = second >= 0 and self.lone_curvature > 0

    def least(self) -> Guarantee | None:
        """Return the guarantee at nearly the least separation that spares enough curvature."""
        width = 1 / float(self.k)

        def attempt(widths: float) -> Guarantee | None:
            rounded = float(f"{widths:.{SEPARATION_DIGITS}g}")  # in widths: units don't matter
            return self.at(float(f"{rounded * width:.6g}"), CURVATURE_SPENT)

        low, high = 1.0, 2.0
        while (best := attempt(high)) is None:
            if high > TABLE_REACH**2:
                return None
            low, high = high, 2 * high
        while high - low > high * 10**-SEPARATION_DIGITS:
            middle = (low + high) / 2
            found = attempt(middle)
            low, high, best = (middle, high, best) if found is None else (low, middle, found)
        return best

    def at(self, separation: float, spent: float = 1.0) -> Guarantee | None:
        """Return the guarantee for this separation, if the other spikes leave enough room."""
        if not self.applies or separation < 2 * self.radius:
            return None
        tau, gamma, gap = self.tau, self.gamma, decimal(separation)
        one_side = self.envelope.total(gap, gap)

        # Lemma 6: η = Σ uⱼκ(x − xⱼ) − wⱼκ̃₁(x − xⱼ), with |u| ≤ U and |w| ≤ W.
        s0, s1, s2, s3, _ = 2 * one_side
        determinant = (1 - s0) * (1 - s2) - s1 * s1
        if not (s0 < 1 and determinant > 0):
            return None
        u = (1 - s2 + gamma * s1) / determinant
        w = (gamma * (1 - s0) + s1) / determinant

        def error(own: Array, distance: Ball) -> Array:
            """Lemma 7: bound η − g and three derivatives, up to `distance` from a spike."""
            others = one_side + self.envelope.total(gap - distance, gap)
            return _mix(own, u - 1, w - gamma) + _mix(others, u, w)

        # Lemma 9: f0″/2 = η′² + ηη″ + τ²(η″² + η′η‴) moves by no more than this form grows.
        def form(g: Array) -> Ball:
            return g[1] * g[1] + g[0] * g[2] + tau * tau * (g[2] * g[2] + g[1] * g[3])

        inside = self.envelope.within(self.radius)
        lone = _mix(inside, arb(1), gamma)
        loss = 2 * (form(lone + error(inside, decimal(self.radius))) - form(lone))
        if not loss < spent * self.lone_curvature:
            return None
        curvature = self.lone_curvature - loss

        # Lemma 10: √f0 is a norm of (η, η′). The last shell holds all that lies beyond Δ/2.
        def norm(g: Array) -> Ball:
            return (g[0] * g[0] + tau * tau * g[1] * g[1]).abs_upper().sqrt()

        radius = decimal(self.radius)
        edges = [radius + (gap / 2 - radius) * n / SHELLS for n in range(SHELLS + 1)]
        highest = arb(0)
        for inner, outer in itertools.pairwise(edges):
            own = self.envelope.at(inner)
            alone = self.far.sqrt().min(norm(_mix(own, arb(1), gamma)))
            highest = highest.max(alone + norm(error(own, outer)))
        if not highest < 1:
            return None

        # Lemma 8: |f0′| ≤ 2γ·tilt, so f0 < 1 from 4γ·tilt/M to r; and γ = kt/τ².
        tilt = 1 - tau * tau + tau * tau * (u - 1 + u * s2 + w * s3)
        shift, per_step = tau * tau * gamma / self.k, round_down(tau * tau * curvature / (4 * tilt))
        return Guarantee(
            tau=self.given_tau,
            separation=separation,
            shift=max(0.0, round_down(shift)),
            step=round_up(shift / decimal(per_step)),
            shift_per_step=per_step,
            radius=self.radius,
            curvature=round_down(curvature * self.k**2),
            slope=round_up(2 * gamma * tilt * self.k),
            margin=round_down(1 - highest * highest),
        )


def _mix(bounds: Array, first: Ball, second: Ball) -> Array:
    """Bound the derivatives of aκ − bκ̃₁, from bounds on each |κ̃ⱼ|, on |a| and on |b|."""
    return np.asarray(bounds[:-1] * first + bounds[1:] * second)
