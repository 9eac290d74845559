"""Section 5.4: Lemma 5, the Gaussian's constants. Lengths are in units of σ."""

from functools import cache

import numpy as np
import sympy as sp

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, Finding
from theory_checks.ledger import CONTROL, SUBSTANCE, TYPO, Section
from theory_checks.paper import SOURCE
from theory_checks.paper.invariant import negative_inside
from theory_checks.paper.kernels import GAUSSIAN, at_zero, functions, s_a, s_b, tau, x

section = Section(SOURCE, "Section 5.4: Lemma 5")
K0, K1, K2 = functions(GAUSSIAN.kappa, 1)
BEND_0, BEND_1, BEND_2 = (sp.factor(f.diff(x, 2)) for f in (K0, K1, K2))
TAUS = {"tau": (0.8, 1)}
R = sp.Rational


@cache
def constants(gamma: float | None = None) -> ct.KernelConstants:
    """Return the enclosures for 0.8 ≤ τ ≤ 1 and r = 0.3, by default with Lemma 5's bound on γ."""
    return ct.kernel_constants(GAUSSIAN, tau=(0.8, 1.0), radius=0.3, gamma=gamma)


def far(supremum: ct.Enclosure, bound: float) -> Finding:
    """Judge a bound on a supremum over the far region, which includes its whole tail."""
    assert supremum.where is not None
    where = f"x = {supremum.where['x']:.2g}, τ = {supremum.where['tau']:.2g}"
    evidence = f"The supremum is {supremum.upper:.7f}, at {where}."
    return by.decided(supremum.decide(bound).holds, evidence)


def at_least(radius: sp.Expr, bound: float) -> Finding:
    """Judge a lower bound on a radius that depends on τ."""
    evidence = f"At τ = 0.8 the radius is {radius.subs(tau, R(4, 5)).n(6)}."
    return by.bounded(-radius, TAUS, -bound, evidence)


@section.claim("Lemma 5, six closed forms", PROVED)
def lemma_5_closed_forms() -> Finding:
    """The printed K0, K1 and K2 of the Gaussian, and their second derivatives, are right."""
    t = tau**2
    printed = [
        t * x**2 + 1,
        -x * (t * x**2 + 1 - t),
        (t * (x**2 - 1) ** 2 + x**2) / t,
        4 * t * x**4 + (4 - 10 * t) * x**2 - 2 + 2 * t,
        -2 * x * (2 * t * x**4 + (2 - 9 * t) * x**2 + 6 * t - 3),
        (4 * t * x**6 + (4 - 26 * t) * x**4 + (36 * t - 10) * x**2 - 6 * t + 2) / t,
    ]
    return by.identity(
        [factor * sp.exp(-(x**2)) for factor in printed + printed[:3]],
        [K0, K1, K2, BEND_0, BEND_1, BEND_2, GAUSSIAN.K0, GAUSSIAN.K1, GAUSSIAN.K2],
        "Derived again from equation 25.",
    )


@section.claim("Lemma 5, 0.9962", PROVED)
def lemma_5_far_k0() -> Finding:
    """K0 + 2|γK1| ≤ 0.9962 for all |x| ≥ 0.3, 0.8 ≤ τ ≤ 1 and |γ| ≤ min(0.1, (1 − τ²)/2)."""
    return far(constants().far_k0, 0.9962)


@section.claim("Lemma 5, 0.8854", PROVED)
def lemma_5_far_k2() -> Finding:
    """K2 ≤ 0.8854 for all |x| ≥ 0.3 and 0.8 ≤ τ ≤ 1."""
    return far(constants().far_k2, 0.8854)


@section.claim("Control: Lemma 5 with 0.9961", REFUTED, CONTROL)
def control_last_digit() -> Finding:
    """The first of those bounds can be lowered to 0.9961."""
    return far(constants().far_k0, 0.9961)


@section.claim("Control: Lemma 5 with gamma = 0.1", REFUTED, CONTROL)
def control_gamma() -> Finding:
    """The bound 0.9962 holds with |γ| ≤ 0.1 at every τ."""
    return far(constants(0.1).far_k0, 0.9962)


@section.claim("Lemma 5, last display", REFUTED, TYPO)
def lemma_5_last_display() -> Finding:
    """To bound K0 − 2γK1, it is enough to bound K0 − 2|γK1|."""
    at = {x: R(3, 10), tau: R(4, 5)}
    needed, shown = (K0 - K1 / 5).subs(at), (K0 - abs(K1) / 5).subs(at)
    evidence = f"At x = 0.3, τ = 0.8 and γ = 0.1 they are {needed.n(4)} and {shown.n(4)}."
    return by.instance(by.exact(needed <= shown, evidence))


@lemma_5_last_display.corrected(PROVED)
def plus_sign() -> Finding:
    """It is K0 + 2|γK1| that is at most 0.9962."""
    return lemma_5_far_k0.check()


@section.claim("Lemma 5, the hypothesis on t", REFUTED, TYPO)
def lemma_5_hypothesis() -> Finding:
    """It is enough that t, with its sign, is at most τ²·min(0.1, (1 − τ²)/2)."""
    value = (K0 + 2 * R(-1, 2) * K1).subs({x: R(3, 10), tau: R(4, 5)})
    evidence = f"t = −0.32 at τ = 0.8 has γ = −0.5, and K0 + 2γK1 = {value.n(4)} at x = 0.3."
    return by.instance(by.exact(value <= R("0.9962"), evidence))


@lemma_5_hypothesis.corrected(PROVED)
def absolute_shift() -> Finding:
    """The bound is on |t|."""
    return lemma_5_far_k0.check()


@section.claim("Lemma 5, near region", PROVED)
def lemma_5_near() -> Finding:
    """For |x| ≤ 0.3, K0″ ± 2γK1″ ≤ K0″(0)/10 and K2″ ≤ K2″(0)/10."""
    ratios = [ratio for ratio in (constants().near_k0, constants().near_k2) if ratio is not None]
    holds = min(r.lower for r in ratios) > 0.1 or (min(r.upper for r in ratios) >= 0.1 and None)
    first, second = (np.floor(1e4 * ratio.lower) / 1e4 for ratio in ratios)
    return by.decided(holds, f"The two factors 1/10 can be {first} and {second}.")


@section.claim("Lemma 5, near region, strict form", REFUTED, SUBSTANCE)
def lemma_5_strict() -> Finding:
    """G″ < G″(0)/10 < 0 for |x| ≤ 0.3 and 0.8 ≤ τ ≤ 1."""
    value = at_zero(GAUSSIAN.G, 2).subs({tau: 1, s_a: 1, s_b: 0})
    return by.instance(by.exact(value < 0, f"τ = 1 forces t = 0, and then G″(0) = {value}."))


@lemma_5_strict.corrected(PROVED)
def strict_below_one() -> Finding:
    """It is so for τ < 1, which is what Theorem 4 assumes."""
    inside = by.exact(R(4, 5) ** 2 * at_zero(GAUSSIAN.kappa, 4) > 1, "")
    return by.every(inside, negative_inside(), lemma_5_near.check())


def k2_radius(delta: sp.Expr) -> sp.Expr:
    """Return the radius within which the proof says that K2″ < (1 − δ)K2″(0)."""
    t = tau**2
    return sp.sqrt(sp.Min(delta * (6 * t - 2) / (36 * t - 10), (26 * t - 4) / (4 * t)))


@section.claim("0.356", PROVED)
def radius_356() -> Finding:
    """At δ = 0.9 the proof's radius for K2″ is at least 0.356, and K2″ ≤ K2″(0)/10 out to 0.356."""
    excess = BEND_2 - at_zero(BEND_2) / 10
    return by.every(
        at_least(k2_radius(R(9, 10)), 0.356), by.bounded(excess, {"x": (0, 0.356), **TAUS}, 0)
    )


@section.claim("0.356, general delta", REFUTED, SUBSTANCE)
def radius_356_general() -> Finding:
    """At any δ, K2″ < (1 − δ)K2″(0) within that radius, since exp(−x²) can be dropped."""
    delta, at = R(1, 10), {x: R("0.118"), tau: R(4, 5)}
    inside = (x < k2_radius(delta)).subs(at)
    value, bound = BEND_2.subs(at), ((1 - delta) * at_zero(BEND_2)).subs(at)
    evidence = f"At δ = 0.1, τ = 0.8 and x = 0.118, K2″ = {value.n(5)} against {bound.n(5)}."
    return by.instance(by.exact(sp.Implies(inside, value < bound), evidence))


@radius_356_general.corrected(PROVED)
def keep_the_exponential() -> Finding:
    """It cannot be dropped from a negative term. The radius √(δ(6τ² − 2)/(42τ² − 12)) serves every
    δ, and is still above 0.3 at δ = 0.9."""
    growth = (42 * tau**2 - 12) / tau**2
    excess = BEND_2 - at_zero(BEND_2) - growth * x**2
    return by.every(
        by.touches_zero(excess, x, 4, 0.3, 1, TAUS, "K2″ lies below that parabola on [0, 1]."),
        by.bounded(-at_zero(BEND_2) / growth, TAUS, 1),
        at_least(sp.sqrt(-R(9, 10) * at_zero(BEND_2) / growth), 0.3),
    )


@section.claim("0.968, the number", PROVED)
def radius_968() -> Finding:
    """√((10τ² − 4)/4τ²) ≥ 0.968 for 0.8 ≤ τ ≤ 1."""
    return at_least(sp.sqrt((10 * tau**2 - 4) / (4 * tau**2)), 0.968)


@section.claim("0.968, its claim", REFUTED, SUBSTANCE)
def radius_968_claim() -> Finding:
    """K0″ ≤ K0″(0) within that radius."""
    value, bound = (BEND_0.subs({x: at, tau: R(4, 5)}) for at in (R("0.968"), 0))
    evidence = f"At τ = 0.8, K0″(0.968) = {value.n(4)} and K0″(0) = {bound.n(4)}."
    return by.instance(by.exact(value <= bound, evidence))


@radius_968_claim.corrected(PROVED)
def radius_748() -> Finding:
    """It is so out to 0.748, which is more than the 0.3 that the lemma needs."""
    excess = BEND_0 - at_zero(BEND_0)
    return by.touches_zero(excess, x, 2, 0.2, 0.748, TAUS, "Taylor to x = 0.2, enclosed beyond.")


@section.claim("1.713", PROVED)
def radius_1713() -> Finding:
    """|K1″| ≤ 2|x|(6τ² − 3) out to √((9τ² − 2)/2τ²), which is at least 1.713."""
    ratio, bound = BEND_1 / (-2 * x), 6 * tau**2 - 3
    return by.every(
        at_least(sp.sqrt((9 * tau**2 - 2) / (2 * tau**2)), 1.713),
        by.touches_zero(ratio - bound, x, 2, 0.2, np.inf, TAUS, ""),
        by.bounded(-ratio - bound, {"x": (0, np.inf), **TAUS}, 0, "The bound holds at every x."),
    )


@section.claim("0.3", PROVED)
def radius_3() -> Finding:
    """0.9(2 − 2τ²)/(4|γ|(6τ² − 3)) > 0.3 for 0.8 ≤ τ < 1 and |γ| ≤ (1 − τ²)/2.
    At τ = 1 it is 0/0."""
    radius = R(9, 10) * (2 - 2 * tau**2) / (2 * (1 - tau**2) * (6 * tau**2 - 3))
    factor = sp.cancel((radius - R(3, 10)) / (1 - tau**2))
    evidence = "At the largest γ it exceeds 0.3 by 1 − τ² times a factor of at least ½."
    return by.bounded(-factor, TAUS, -0.5, evidence)
