"""Section 5: what holds for every translation-invariant kernel."""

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
    functions,
    k,
    lone_spike,
    m,
    s_a,
    s_b,
    signs,
    tau,
    x,
)

section = Section(SOURCE, "Section 5: identities for any kernel")
K0, K1, K2 = functions(ANY_KERNEL)
G = lone_spike(ANY_KERNEL)[1]
# As these range over the positive numbers, τ² ranges over (k⁴/m, 1) and m over (k⁴, ∞).
u, v = sp.symbols("u v", positive=True)
INSIDE = {m: k**4 * (1 + u) * (1 + v), tau: 1 / sp.sqrt(1 + u)}


def any_function() -> list[sp.Expr]:
    """Return G, K0, K1 and K2 at any x, for an unknown function κ."""
    kappa = sp.Function("kappa")(x)
    return [lone_spike(kappa)[1], *functions(kappa)]


@section.claim("kappa~_2(0)=1", REFUTED, TYPO)
def normalised_curvature() -> Finding:
    """The normalised kernels have κ̃₂(0) = 1."""
    value = at_zero(ANY_KERNEL, 2) / k**2
    return by.identity(value, 1, f"For any kernel it is {value}.")


@normalised_curvature.corrected(PROVED)
def minus_one() -> Finding:
    """κ̃₂(0) = −1."""
    values = [at_zero(ANY_KERNEL, 2) / k**2, GAUSSIAN.normalized(2).subs(x, 0)]
    return by.identity(values, [-1, -1], "For any kernel.")


@section.claim("eq 23-25", SUPPORTED)
def eq_23() -> Finding:
    """η is the sum of uⱼκ(xⱼ − x) + τvⱼκ̃₁(xⱼ − x), where Υ(u, v) = (s_a, s_b), and
    f0 = η² + τ²η′²/k². Equations 24 and 25 are definitions."""
    cells, shifts, weight = np.array([0.0, 3, 7]), np.array([0.2, -0.1, 0.3]), 0.9
    spikes, points = ct.Spikes(cells + shifts, [1, -2, 0.5]), np.linspace(-3, 10, 131)
    report = ct.check(GAUSSIAN, spikes, ct.Grid(-3, 10, 14), tau=weight)

    def rows(at: np.ndarray) -> np.ndarray:
        d0, d1, d2 = (GAUSSIAN.derivative(cells - at[:, None], j) for j in range(3))
        return np.block([[d0, weight * d1], [-weight * d1, -(weight**2) * d2]])

    coefficients = np.linalg.solve(rows(cells), signs(spikes.amplitudes, shifts, weight).ravel())
    eta, slope = (rows(points) @ coefficients).reshape(2, -1)
    found = [report.eta(points), report.certificate(points)]
    return by.agree([eta, eta**2 + slope**2], found, 1e-12, "Three spikes, at 131 points")


@section.claim("eq 27-29", PROVED)
def eq_29() -> Finding:
    """A lone spike has η = g, and f0 = G = s_a²(K0 − 2γK1) + s_b²K2 with γ = s_b/(τ·s_a). In
    equation 27 the index of g is j."""
    whole, k0, k1, k2 = any_function()
    g = lone_spike(ANY_KERNEL)[0]
    return by.every(
        by.identity([at_zero(g), tau * at_zero(g, 1) / k], [s_a, s_b], "g interpolates the signs."),
        by.identity(
            whole,
            s_a**2 * (k0 - 2 * s_b / (s_a * tau) * k1) + s_b**2 * k2,
            "The rest is expanded for an unknown function κ.",
        ),
    )


@section.claim("eq 26", PROVED)
def eq_26() -> Finding:
    """Equation 26's range of τ is where K0″(0) < 0 and K2″(0) ≤ 0. At its lower end K2″(0) = 0, so
    strict curvature needs that end to be open."""
    return by.identity(
        [at_zero(K0, 2), at_zero(K2, 2)],
        [-2 * k**2 * (1 - tau**2), -2 * k**2 * (m / k**4 - 1 / tau**2)],
        "K0″(0) = −2k²(1 − τ²) and K2″(0) = −2k²(κ⁗(0)/k⁴ − 1/τ²).",
    )


@section.claim("eq 30-31", PROVED)
def eq_30_31() -> Finding:
    """Bounds on K0 − 2γK1 and on K2, near a spike and far from it, pass to G."""
    whole, k0, k1, k2 = any_function()
    first, (mu, delta) = k0 - 2 * s_b / (s_a * tau) * k1, sp.symbols("mu delta")
    slacks = [
        (1 - delta) * at_zero(G, 2) - whole.diff(x, 2),
        (1 - mu) * (s_a**2 + s_b**2) - whole,
    ]
    near = [(1 - delta) * at_zero(peak, 2) - f.diff(x, 2) for peak, f in [(K0, first), (K2, k2)]]
    means = [s_a**2 * a + s_b**2 * b for a, b in [near, (1 - mu - first, 1 - mu - k2)]]
    return by.identity(slacks, means, "G's slack is the mean of theirs, weighted by s_a² and s_b².")


@section.claim("Theorem 3, the far condition", REFUTED, TYPO)
def theorem_3_far_condition() -> Finding:
    """The part of G that the far condition must bound is K0 − 2γ²K1."""
    printed = s_a**2 * (K0 - 2 * (s_b / (s_a * tau)) ** 2 * K1) + s_b**2 * K2
    evidence = "Then s_a² times it, plus s_b²K2, would be G. Their slopes at 0 differ."
    return by.instance(by.identity(at_zero(printed, 1), at_zero(G, 1), evidence))


@theorem_3_far_condition.corrected(PROVED)
def one_gamma() -> Finding:
    """It is K0 − 2γK1: γ is printed twice."""
    return eq_29.check()


@section.claim("Remark 4, bullets 1-2", PROVED)
def remark_4_values() -> Finding:
    """K0(0) = K2(0) = 1, K1(0) = 0 and K0′(0) = K2′(0) = 0."""
    values = [at_zero(K0), at_zero(K2), at_zero(K1), at_zero(K0, 1), at_zero(K2, 1)]
    return by.identity(values, [1, 1, 0, 0, 0], "For any kernel and τ.")


@section.claim("Remark 4, bullet 3", REFUTED, TYPO)
def remark_4_curvature() -> Finding:
    """K1″(0) < 0, K2″(0) < 0 and K1″(0) = 0."""
    return by.exact(at_zero(K1, 2) < 0, f"For any kernel, K1″(0) = {at_zero(K1, 2)}.")


@remark_4_curvature.corrected(PROVED)
def first_entry_is_k0() -> Finding:
    """The first entry is K0″(0) < 0. The inequalities need k⁴/κ⁗(0) < τ² < 1."""
    negative = [sp.factor(at_zero(f, 2).subs(INSIDE)) < 0 for f in (K0, K2)]
    return by.exact(sp.And(*negative, sp.Eq(at_zero(K1, 2), 0)), "For any kernel.")


@section.claim("Lemma 3 i, ii", PROVED)
def lemma_3_slope() -> Finding:
    """G(0) = 1 and G′(0) = 2·s_a·s_b·k(1 − τ²)/τ."""
    printed = [s_a**2 + s_b**2, 2 * s_a * s_b * k * (1 - tau**2) / tau]
    return by.identity([at_zero(G), at_zero(G, 1)], printed, "For any kernel and τ.")


@section.claim("Lemma 3 iii, formula", PROVED)
def lemma_3_curvature() -> Finding:
    """G″(0) = −2k²(s_a²(1 − τ²) + s_b²(κ⁗(0)/k⁴ − 1/τ²))."""
    printed = -2 * k**2 * (s_a**2 * (1 - tau**2) + s_b**2 * (m / k**4 - 1 / tau**2))
    return by.identity(at_zero(G, 2), printed, "For any kernel and τ.")


@section.claim('Lemma 3 iii, "negative"', REFUTED, SUBSTANCE)
def lemma_3_negative() -> Finding:
    """G″(0) < 0 whenever k⁴/κ⁗(0) ≤ τ² ≤ 1."""
    ends = [{tau: 1, s_a: 1, s_b: 0}, {tau: k**2 / sp.sqrt(m), s_a: 0, s_b: 1}]
    top, bottom = (at_zero(G, 2).subs(end) for end in ends)
    evidence = f"It is {top} at τ = 1 with s_b = 0, and {bottom} at the lower end with s_a = 0."
    return by.instance(by.exact(sp.And(top < 0, bottom < 0), evidence))


@lemma_3_negative.corrected(PROVED)
def negative_inside() -> Finding:
    """It is so on the open interval."""
    weights = sp.Poly(at_zero(G, 2), s_a, s_b).as_dict()
    negative = [sp.factor(weight.subs(INSIDE)) < 0 for weight in weights.values()]
    squares = set(weights) == {(2, 0), (0, 2)}
    return by.exact(sp.And(squares, *negative), "s_a² and s_b² both have negative factors there.")
