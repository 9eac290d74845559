"""Appendix A: how far f0 can be from that of a lone spike. The kernel is Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import sympy as sp

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, Finding
from theory_checks.ledger import SUBSTANCE, TYPO, Section
from theory_checks.paper import SOURCE
from theory_checks.paper.kernels import (
    ANY_KERNEL,
    GAUSSIAN,
    at_zero,
    k,
    lone_spike,
    s_a,
    s_b,
    signs,
    tail_sum,
    tau,
    x,
)

section = Section(SOURCE, "Appendix A")
# The largest of |κ̃₁|, |κ̃₂| and |κ̃₃|, which κ̃₃ takes at x² = 3 − √6.
B = float(GAUSSIAN.derivative(np.sqrt(3 - np.sqrt(6)), 3))
CASES = "12 random rows of three spikes with Δ from 7 to 9"


@dataclass(frozen=True)
class Row:
    """Three spikes whose grid points are Δ apart. The lemmas look at the middle one, at 0."""

    separation: float
    weight: float
    signs: np.ndarray
    report: ct.Report

    @property
    def size(self) -> float:
        """C_s = ‖s_a‖∞ + ‖s_b‖∞/τ."""
        return np.abs(self.signs).max(axis=1) @ [1, 1 / self.weight]

    @property
    def error(self) -> float:
        """C_s·δ_min/(1 − 2δ_min), the unit of all the appendix's bounds."""
        return self.size * tail_sum(self.separation) / (1 - 2 * tail_sum(self.separation))

    def distance(self, which: int, order: int) -> float:
        """Return how far a derivative of η is from g's (0), or of f0 from G's (1), within Δ/2."""
        points = np.linspace(-0.5, 0.5, 101) * self.separation
        true = (self.report.eta, self.report.certificate)[which](points, order)
        lone = compiled(which, order)(points, self.weight, *self.signs[:, 1])
        return np.abs(true - lone).max()


@cache
def compiled(which: int, order: int) -> Callable[..., np.ndarray]:
    """Return a derivative of the Gaussian's g (0) or G (1), as a function of x, τ, s_a and s_b."""
    return sp.lambdify((x, tau, s_a, s_b), lone_spike(GAUSSIAN.kappa, 1)[which].diff(x, order))


@cache
def rows() -> list[Row]:
    """Return random rows that are separated enough for δ_min < ½."""
    rng, found = by.seeded(5), []
    for separation, weight in rng.uniform((7, 0.6), (9, 1), (12, 2)):
        shifts, amplitudes = rng.uniform(-0.3, 0.3, 3), rng.normal(size=3)
        spikes = ct.Spikes(separation * np.array([-1, 0, 1]) + shifts, amplitudes)
        grid = ct.Grid(-2 * separation, 2 * separation, 5)
        report = ct.check(GAUSSIAN, spikes, grid, tau=weight)
        found.append(Row(separation, weight, signs(amplitudes, shifts, weight), report))
    return found


def drift_and_bound(
    separation: float, weight: float, pattern: np.ndarray, delta: float
) -> tuple[float, float]:
    """Return the larger of ‖u − s_a‖∞ and τ‖v − s_b/τ²‖∞ for three spikes, and Lemma 6's bound."""
    design = ct.design(GAUSSIAN, ct.Grid(0, 3 * separation, 4), tau=weight)
    u, v = ct.check_group_lasso(design, np.r_[pattern.T.ravel(), 0, 0]).p0.reshape(-1, 2).T
    drift = np.abs([u - pattern[0], weight * v - pattern[1] / weight]).max()
    return drift, np.abs(pattern).max(axis=1) @ [1, 1 / weight] * delta / (1 - 2 * delta)


@section.claim("Lemma 6", REFUTED, SUBSTANCE)
def lemma_6() -> Finding:
    """‖u − s_a‖∞ and τ‖v − s_b/τ²‖∞ are at most C_s·δ_min/(1 − 2δ_min), at any separation."""
    drift, bound = drift_and_bound(4, 0.8, signs(np.ones(3), np.full(3, 0.25), 0.8), tail_sum(4))
    evidence = f"At Figure 5's Δ = 4, δ_min = {tail_sum(4):.3g} and the bound is {bound:.3g}."
    return by.sampled(drift <= bound, evidence)


@lemma_6.corrected(SUPPORTED)
def lemma_6_below_half() -> Finding:
    """It is so if δ_min < ½, which Theorem 3 does ensure. The spikes' own sums of |κ̃ⱼ|, j ≤ 2, are
    smaller than δ_min and serve as well."""
    rng, ratios = by.seeded(7), []
    for separation, weight in rng.uniform((3, 0.6), (6, 1), (100, 2)):
        own = 2 * np.abs([GAUSSIAN.derivative(separation, j) for j in range(3)]).max()
        pattern = signs(rng.normal(size=3), rng.uniform(-0.5, 0.5, 3), weight)
        ratios.append(np.divide(*drift_and_bound(separation, weight, pattern, own)))
    return by.within(ratios, "100 random rows of three spikes with Δ from 3 to 6, with their sums")


@section.claim("Lemma 6, corollary", PROVED)
def lemma_6_corollary() -> Finding:
    """Those two bounds add up to ‖u‖∞ + τ‖v‖∞ ≤ C_s/(1 − 2δ_min)."""
    delta, size = sp.Symbol("delta"), s_a + s_b / tau
    u = s_a + delta / (1 - 2 * delta) * (s_a + s_b / tau)
    v = s_b / tau**2 + delta / (1 - 2 * delta) * (s_b / tau**2 + s_a / tau)
    return by.identity(u + tau * v, size / (1 - 2 * delta), "By the triangle inequality.")


def distance_from_lone(case: Row) -> float:
    """Return the largest |η⁽ⁱ⁾ − g⁽ⁱ⁾|, i ≤ 2, around the middle spike."""
    return max(case.distance(0, i) for i in range(3))


@section.claim("Lemma 7", REFUTED, TYPO)
def lemma_7() -> Finding:
    """Near a spike, |η⁽ⁱ⁾ − g⁽ⁱ⁾| ≤ (2B + 1)C_s·δ_min/(1 − 2Δ)."""
    case = rows()[0]
    bound = (2 * B + 1) * case.size * tail_sum(case.separation) / (1 - 2 * case.separation)
    evidence = f"At Δ = {case.separation:.2f} the bound is {bound:.2g}."
    return by.sampled(distance_from_lone(case) <= bound, evidence)


@lemma_7.corrected(SUPPORTED)
def lemma_7_with_delta() -> Finding:
    """The denominator is 1 − 2δ_min, as in the lemma's bound on η″(x₁) + s_a. Its bound on
    η(x₁) − s_a is not needed, since that is 0."""
    near = [distance_from_lone(case) / ((2 * B + 1) * case.error) for case in rows()]
    bends = [abs(case.report.eta(0.0, 2) + case.signs[0, 1]) / (2 * case.error) for case in rows()]
    values = [case.report.eta(0.0) - case.signs[0, 1] for case in rows()]
    return by.every(by.within(near + bends, CASES), by.agree(values, 0, 1e-12, "η(x₁) and s_a"))


# σ = ½, τ = 0.8 and t = 0.05, so that s_b/s_a = tk/τ = 1/8.
NARROW = {k: 2, tau: sp.Rational(4, 5), s_a: 8 / sp.sqrt(65), s_b: 1 / sp.sqrt(65)}
NARROW_CASE = "One spike with σ = 0.5, τ = 0.8 and t = 0.05"
g, G = lone_spike(ANY_KERNEL)


@section.claim("Appendix G", REFUTED, TYPO)
def appendix_g() -> Finding:
    """A lone spike's f0 is G = g² + τ²g′²."""
    value = at_zero(g**2 + tau**2 * g.diff(x) ** 2).subs(NARROW)
    return by.instance(by.identity(value, 1, f"{NARROW_CASE} would have G(0) = {value.n(6)}."))


@appendix_g.corrected(PROVED)
def with_curvature() -> Finding:
    """It is g² + τ²g′²/k², as in equation 28. The two agree for k = 1."""
    return by.identity(at_zero(G), s_a**2 + s_b**2, "Then G(0) = 1 for any kernel.")


@section.claim("Lemma 8", REFUTED, TYPO)
def lemma_8() -> Finding:
    """f0′(x₁) = 2(s_b/τ)(s_a + τ²η″), so |f0′(x₁)| ≤ 2|s_a·s_b|(1 − τ²)/τ for a lone spike."""
    true = at_zero(G, 1).subs(NARROW)
    printed = (2 * s_b / tau * (s_a + tau**2 * at_zero(g, 2))).subs(NARROW)
    bound = (2 * s_a * s_b * (1 - tau**2) / tau).subs(NARROW)
    evidence = (
        f"{NARROW_CASE} has f0′ = {true.n(4)}. The identity gives {printed.n(4)}, and the bound "
        f"{bound.n(4)}."
    )
    return by.instance(by.exact(sp.And(sp.Eq(true, printed), true <= bound), evidence))


@lemma_8.corrected(PROVED)
def lemma_8_with_k() -> Finding:
    """f0′(x₁) = 2k(s_b/τ)(s_a + τ²η″/k²), as in its own proof. The bound gains a factor k."""
    bend = sp.Symbol("bend")
    eta = s_a + s_b * k / tau * x + bend * x**2 / 2
    slope = at_zero(eta**2 + (tau * eta.diff(x) / k) ** 2, 1)
    corrected = 2 * k * s_b / tau * (s_a + tau**2 * bend / k**2)
    return by.identity(slope, corrected, "For any η that interpolates the signs.")


@section.claim("Lemma 9", SUPPORTED)
def lemma_9() -> Finding:
    """Near a spike, f0″ ≤ G″ + 2k²W·δ_min. We take equation 28's G at x − x₁, and C = C_s."""
    ratios = []
    for case in rows():
        step = (1 + 2 * B) * case.error
        bound = 4 * (1 + case.weight**2) * step * (step + 2 * B * case.size)
        ratios.append(case.distance(1, 2) / bound)
    return by.within(ratios, CASES)


@section.claim("Lemma 10, with explicit constants", SUPPORTED)
def lemma_10() -> Finding:
    """Away from the other spikes, f0 ≤ G + O(δ_min). We make the last term (1 + τ²)(e² + 2C_s·e),
    with e = (2B + 1)C_s·δ_min/(1 − 2δ_min)."""
    ratios = []
    for case in rows():
        step = (2 * B + 1) * case.error
        bound = (1 + case.weight**2) * step * (step + 2 * case.size)
        ratios.append(case.distance(1, 0) / bound)
    return by.within(ratios, CASES)
