"""Section 5: Theorems 3 and 4, which promise recovery."""

from functools import cache
from itertools import product

import numpy as np
import sympy as sp
from scipy.optimize import brentq

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, UNDECIDED, Finding
from theory_checks.ledger import SUBSTANCE, TYPO, Section
from theory_checks.paper import SOURCE
from theory_checks.paper.kernels import GAUSSIAN, lattice, tail_sum, x

section = Section(SOURCE, "Section 5: Theorems 3 and 4")
SHIFTS = (1e-1, 1e-2, 1e-3)


@cache
def one_spike(shift: float, amplitude: float = 1.0) -> ct.Report:
    """Return the report on one Gaussian spike, with τ = 0.9 and h = 1."""
    return ct.check(GAUSSIAN, ct.Spikes([shift], [amplitude]), ct.Grid(-5, 5, 11), tau=0.9)


def is_right(report: ct.Report, lam: float) -> bool:
    """Return whether the full solver finds exactly the nearest cells at this λ."""
    return np.array_equal(report.solve(lam).support, report.support)


@section.claim("Definition 1, and Theorems 3 and 4 read through it", REFUTED, SUBSTANCE)
def definition_1() -> Finding:
    """A spike that is off the grid by little enough is recovered at every small enough λ."""
    edges = [one_spike(shift).windows[0][0] for shift in SHIFTS]
    right = [is_right(one_spike(t), edge / 2) for t, edge in zip(SHIFTS, edges, strict=True)]
    return by.sampled(
        any(right),
        f"One spike, τ = 0.9, h = 1. For t = {by.listed(SHIFTS)} the support is wrong below "
        f"λ = {by.listed(edges)}: the Taylor remainder acts as noise of order t².",
    )


@definition_1.corrected(SUPPORTED)
def window_of_lam() -> Finding:
    """It is recovered in a window of λ, whose lower edge is of order t²."""
    reports = [one_spike(shift) for shift in SHIFTS]
    right = [is_right(r, lam) for r in reports for lam in np.geomspace(*r.windows[0], 6)[1:-1]]
    order = np.polyfit(np.log(SHIFTS), np.log([r.windows[0][0] for r in reports]), 1)[0]
    evidence = f"Right at {sum(right)} of {len(right)} λ inside. The edge grows as t^{order:.1f}."
    return by.sampled([*right, abs(order - 2) < 0.1], evidence)


@section.claim("delta_min, as defined", UNDECIDED)
def delta_min_definition() -> Finding:
    """δ_min vanishes as the separation Δ grows. The definition says neither how many points there
    are, nor whether z₀ is separated from them."""
    coinciding = GAUSSIAN.normalized(4).subs(x, 0)
    single = max(abs(GAUSSIAN.derivative(2.0, j)) for j in range(5))
    sums = [tail_sum(separation) for separation in (4, 8, 16)]
    return by.readings(
        by.exact(coinciding < 1, f"If z₀ is free, δ_min ≥ {coinciding} at every Δ."),
        by.sampled(
            np.diff(sums) < 0,
            f"If it is separated, equal spacing gives {by.listed(sums)} at Δ = 4, 8 and 16. "
            f"A single neighbour gives {single:.3g} at Δ = 4.",
        ),
    )


@section.claim("delta_min, below one half", PROVED)
def delta_min_half() -> Finding:
    """With z₀ separated and any number of points, the Gaussian's δ_min falls below the ½ that the
    appendix needs between Δ = 6.55 and 6.57."""
    low, high = (
        ct.kernel_constants(GAUSSIAN, tau=0.8, radius=0.3, separation=separation).delta_min
        for separation in (6.55, 6.57)
    )
    assert low is not None
    assert high is not None
    holds = low.lower > 0.5 > high.upper or (low.upper > 0.5 > high.lower and None)
    crossing = brentq(lambda separation: tail_sum(separation) - 0.5, 6, 7)
    return by.decided(holds, f"Enclosed at both ends. Equal spacing crosses at Δ = {crossing:.4f}.")


@section.claim("Theorem 3, with explicit constants", SUPPORTED)
def theorem_3() -> Finding:
    """Enough separation, and shifts below a fixed share of h, give (IC). The paper hides
    its constants, so we take those that `kernel_constants` derives for the Gaussian at τ = 0.8."""
    theorem = ct.kernel_constants(GAUSSIAN, tau=0.8, radius=0.3).theorem
    assert theorem is not None
    rng, holds = by.seeded(3), []
    for h in (0.05, 0.2, 1.0):
        cells = np.ceil(theorem.separation / h) * h * np.arange(3)
        sides, amplitudes = rng.choice([-1, 1], (2, 20, 3))
        positions = cells + min(theorem.shift, theorem.shift_per_step * h) * sides
        grid = lattice(h, -2, cells[-1] + 2)
        found = ct.check_many(GAUSSIAN, positions, amplitudes, grid, tau=theorem.tau, windows=False)
        holds += list(np.equal(found.ic_holds, True))
    return by.sampled(
        holds,
        "Three spikes of random signs, at the least separation and the largest shift, with h from "
        f"0.05 to 1: it holds in {sum(holds)} of {len(holds)}.",
    )


@section.claim("Theorem 3, the largest shift", SUPPORTED)
def theorem_3_shift() -> Finding:
    """Shifts of order h(1 − τ²) are allowed. That is far from sharp: for one spike on a fine grid,
    (IC) holds up to t = τ²h/2."""
    h, weights = 0.02, (0.6, 0.8, 0.9, 0.99)

    sharp = []
    for weight in weights:
        shifts = np.array([[0.99], [1.01]]) * weight**2 * h / 2
        grid, ones = lattice(h, -1, 1), np.ones((2, 1))
        found = ct.check_many(GAUSSIAN, shifts, ones, grid, tau=weight, windows=False)
        sharp.append(list(found.ic_holds) == [True, False])
    return by.sampled(
        sharp,
        f"At h = 0.02 and τ = {by.listed(weights)}, (IC) holds at 99% of that shift and fails at "
        f"101% in {sum(sharp)} of {len(sharp)}.",
    )


@section.claim("Theorem 3, the scale of lambda", REFUTED, SUBSTANCE)
def theorem_3_lam() -> Finding:
    """A λ of order (1 − τ²)hk serves, whatever the amplitudes: the theorem does not list them
    among what its constants hide."""
    (low, _), (_, high) = one_spike(0.01, 1e3).windows[0], one_spike(0.01, 1e-3).windows[0]
    return by.sampled(
        low < high,
        f"A spike at t = 0.01 needs λ > {low:.3g} at amplitude 1000, and λ < {high:.3g} at 0.001.",
    )


@theorem_3_lam.corrected(SUPPORTED)
def lam_scales() -> Finding:
    """λ must also be in proportion to the amplitudes."""
    right = [is_right(one_spike(0.01, size), (1 - 0.9**2) * size) for size in (1e-3, 1.0, 1e3)]
    evidence = f"λ = (1 − τ²)hk·a is right at {sum(right)} of the amplitudes 0.001, 1 and 1000."
    return by.sampled(right, evidence)


@section.claim("Theorem 4, with explicit constants", SUPPORTED)
def theorem_4() -> Finding:
    """Unit Gaussian spikes are recovered for 0.8 < τ < 1. We set the hidden constants to
    t = h(1 − τ²)/2, λ = h(1 − τ²) and Δ ≥ 8√max(1, log(1/(1 − τ²)))."""
    right = []
    for h, weight, sign, side in product((0.1, 0.4, 1), (0.801, 0.9, 0.99, 0.999), *[(1, -1)] * 2):
        slack = 1 - weight**2
        cells = np.array([0, np.ceil(8 * np.sqrt(max(1, -np.log(slack))) / h)])
        spikes = ct.Spikes(h * (cells + slack / 2 * np.array([1, side])), [1, sign])
        grid = ct.Grid(-10 * h, (cells[1] + 10) * h, int(cells[1]) + 21)
        design = ct.design(GAUSSIAN, grid, tau=weight)
        solution = ct.group_lasso(design, spikes, h * slack, tol=1e-10)
        right.append(np.array_equal(solution.support, cells + 10))
    return by.sampled(
        right,
        "Two spikes, with each choice of sign and side, h from 0.1 to 1 and τ from 0.801 to 0.999: "
        f"the support is right in {sum(right)} of {len(right)}.",
    )


@section.claim("Theorem 4, the normalisation", PROVED)
def theorem_4_normalisation() -> Finding:
    """The atoms (2/πσ²)^¼·exp(−(x − t)²/σ²) have the kernel exp(−x²/2σ²)."""
    sigma, t = sp.Symbol("sigma", positive=True), sp.Symbol("t", real=True)
    # t is measured from the middle of two atoms that are x apart.
    exponent = sp.expand(-((t - x / 2) ** 2 + (t + x / 2) ** 2) / sigma**2)
    constant, varying = exponent.as_independent(t)
    integral = sp.exp(constant) * sp.integrate(sp.exp(varying), (t, -sp.oo, sp.oo))
    kernel = sp.sqrt(2 / (sp.pi * sigma**2)) * integral
    return by.identity(kernel, sp.exp(-(x**2) / (2 * sigma**2)), "The integral, in closed form.")


@section.claim("Lemma 4", REFUTED, SUBSTANCE)
def lemma_4() -> Finding:
    """For some constant C and every c > 0, Δ ≥ C√log(1/c) gives δ_min ≤ c."""
    constant, fourth = sp.Symbol("C", positive=True), GAUSSIAN.normalized(4).subs(x, 1)
    allowed, total = constant * sp.sqrt(sp.log(1)) <= 2, 2 * abs(fourth)
    evidence = f"c = 1 allows every Δ, whatever C is. At Δ = 2, δ_min ≥ {total.n(4)}."
    return by.instance(by.exact(sp.Implies(allowed, total <= 1), evidence))


@lemma_4.corrected(SUPPORTED)
def small_c() -> Finding:
    """For c ≤ ½, which is all that Theorem 4 needs, C = 8 will do."""
    levels = np.geomspace(0.5, 1e-12, 200)
    return by.within([tail_sum(8 * np.sqrt(-np.log(c))) / c for c in levels], "200 c down to 1e-12")


@section.claim("Lemma 4, first proof inequality", REFUTED, TYPO)
def lemma_4_sum() -> Finding:
    """Among spikes Δ apart, the others' κ add up to at most Σⱼ exp(−j²Δ²/2), over j ≥ 1."""
    # At Δ = 2 the terms from j = 3 on fall faster than by halves, so twice the first bounds them.
    first, second, third = (GAUSSIAN.kappa.subs(x, 2 * j) for j in (1, 2, 3))
    true, bound = 2 * first, first + second + 2 * third
    evidence = f"At Δ = 2, the middle of three spikes has {true.n(4)} against {bound.n(4)}."
    return by.instance(by.exact(true <= bound, evidence))


@lemma_4_sum.corrected(SUPPORTED)
def both_sides() -> Finding:
    """There are neighbours on both sides, so twice that. δ_min also needs Δ/2 for Δ, and the
    derivatives up to the fourth."""
    gaps = 2 + by.seeded(4).exponential(0.2, (200, 2, 5))
    sums = GAUSSIAN.derivative(gaps.cumsum(axis=2)).sum(axis=(1, 2))
    bound = 2 * GAUSSIAN.derivative(2.0 * np.arange(1, 6)).sum()
    return by.within(sums / bound, "200 random rows of 11 spikes, with Δ = 2")


@section.claim("Fig 5", SUPPORTED)
def figure_5() -> Finding:
    """With σ = h = 0.07 and spikes 4σ apart, shifted by h/4, (IC) holds for τ around 1, and
    λ = 3σ·λ_max gives the right support at τ = 0.8 and 1. We take equal spikes and equal shifts."""
    spikes, grid = ct.Spikes([0.8575, 1.1375], [1, 1]), ct.Grid(0, 1.96, 29)
    weights = (0.6, 0.8, 1.0, 1.2)
    reports = [ct.check(ct.GaussianKernel(0.07), spikes, grid, tau=weight) for weight in weights]
    return by.sampled(
        [r.ic.holds is True and is_right(r, 0.21 * r.lam_max) for r in reports[1:]],
        f"At τ = {by.listed(weights)} the largest f0 off the support is "
        f"{by.listed((r.ic.value**2 for r in reports), '.4f')}. The solver was run at the last "
        "three. With γ ≥ 0.25 for τ ≤ 1, the setting is outside Lemma 5.",
    )
