"""Section 4: the group Lasso on a grid, through the certificate f0."""

from functools import cache

import numpy as np
import sympy as sp

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, Finding
from theory_checks.ledger import SUBSTANCE, Section
from theory_checks.paper import SOURCE
from theory_checks.paper.kernels import (
    ANY_KERNEL,
    GAUSSIAN,
    at_zero,
    k,
    lone_spike,
    pair_certificate,
    s_a,
    s_b,
    tau,
    x,
)

section = Section(SOURCE, "Section 4: remarks on the certificate")


@cache
def on_grid_pair(weight: float) -> ct.Report:
    """Return the report on opposite spikes 4 apart, on a grid of step 0.1."""
    spikes = ct.Spikes([0, 4], [1, -1])
    return ct.check(GAUSSIAN, spikes, ct.Grid(-3, 7, 101), tau=weight, rigorous=True)


@section.claim('Remark 2, "square of the BLASSO certificate"', REFUTED, SUBSTANCE)
def remark_2_square() -> Finding:
    """For spikes on the grid and τ = 1, f0 is the square of BLASSO's certificate η."""
    f0, square = GAUSSIAN.K0.subs({tau: 1, x: 1}), GAUSSIAN.kappa.subs(x, 1) ** 2
    evidence = f"One spike: f0(1) = {f0.n(6)} and η(1)² = {square.n(6)}."
    return by.instance(by.identity(f0, square, evidence))


@remark_2_square.corrected(SUPPORTED)
def square_and_slope() -> Finding:
    """f0 = η² + τ²η′²/k², where η is BLASSO's certificate."""
    points, report = np.linspace(-3, 7, 201), on_grid_pair(0.9)
    blasso = ct.check(GAUSSIAN, report.spikes, method="blasso")
    both = blasso.eta(points) ** 2 + (0.9 * blasso.eta(points, 1)) ** 2
    return by.agree(report.certificate(points), both, 1e-10, "Two spikes, at 201 points")


@section.claim('Remark 2, "b ≠ 0 gives f0′ ≠ 0, f0 > 1"', REFUTED, SUBSTANCE)
def remark_2_slope() -> Finding:
    """At the remark's τ = 1, a spike off the grid gives f0 a slope there, so f0 exceeds 1."""
    slope = at_zero(lone_spike(ANY_KERNEL)[1], 1).subs(tau, 1)
    evidence = f"For one spike of any kernel, at any shift, f0′(0) = {slope}."
    return by.instance(by.exact(sp.Ne(slope, 0), evidence))


@remark_2_slope.corrected(PROVED)
def slope_below_one() -> Finding:
    """For one spike and τ < 1 it is so."""
    a, b, u = sp.symbols("a b u", nonzero=True)
    slope = at_zero(lone_spike(ANY_KERNEL)[1], 1)
    below_one = sp.factor(slope.subs({s_a: a, s_b: b, tau: 1 / (1 + u**2)}))
    return by.every(
        by.identity(slope, 2 * s_a * s_b * k * (1 - tau**2) / tau),
        by.exact(sp.Ne(below_one, 0), "f0′(0) = 2·s_a·s_b·k(1 − τ²)/τ, and f0(0) = 1."),
    )


@section.claim('Remark 2, "separation gives f0 < 1"', REFUTED, SUBSTANCE)
def remark_2_separation() -> Finding:
    """At τ = 1, spikes on the grid that are far enough apart have f0 < 1 everywhere else."""
    eta, denominator, decay = pair_certificate(-1)
    # At a spike f0″ = 2η″(η + η″). The second factor is of the order of the decay.
    factors = [eta[2], sp.expand((eta[0] + eta[2]) / decay), -denominator]
    far = {"d": (4, np.inf)}
    negative = by.every(
        *(by.bounded(f.subs(decay, sp.exp(-(sp.Symbol("d") ** 2) / 2)), far, -0.1) for f in factors)
    )
    report = on_grid_pair(1.0)
    return by.decided(
        False if negative.outcome is PROVED else None,
        "For two Gaussian spikes of opposite signs, f0″ > 0 at the spikes, at every separation "
        f"from 4 up. At 4 it is {report.certificate(0.0, 2):.4g}, and on a grid of step 0.1 the "
        f"largest other f0 is {report.ic.value**2:.8f}.",
    )


@remark_2_separation.corrected(SUPPORTED)
def separation_below_one() -> Finding:
    """For τ < 1, enough separation does give (IC)."""
    report = on_grid_pair(0.9)
    evidence = f"The same spikes at τ = 0.9: the largest other f0 is {report.ic.value**2:.8f}."
    return by.instance(by.decided(report.ic.holds if report.ic.proved else None, evidence))


@section.claim("Remark 3", SUPPORTED)
def remark_3() -> Finding:
    """The argument extends to several dimensions. The paper states no result, so we take its core:
    if ‖∇f0‖ ≤ ε₁ at a spike and ∇²f0 ⪯ −M within r, then f0 < 1 from 2ε₁/M out to r."""
    blur = ct.GaussianBlur(np.arange(-5, 5.1, 0.5), np.sqrt(0.5))
    spike, grid = ct.Spikes([[0.03, 0.02]], [1]), ct.Grid((-2, -2), (2, 2), (5, 5))
    report = ct.check(ct.Product(blur, blur), spike, grid, tau=0.8)
    radii, angles = np.linspace(0.005, 0.3, 60), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    points = radii[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    curvature = -np.linalg.eigvalsh(report.certificate(points[5::6], 2)).max()
    safe = 2 * np.linalg.norm(report.certificate([0.0, 0.0], 1)) / curvature
    last = radii[(report.certificate(points) >= 1).any(axis=1)].max()
    return by.sampled(
        last <= safe < radii[-1],
        f"A 2-D Gaussian spike, τ = 0.8, r = 0.3, at 1,440 points: 2ε₁/M = {safe:.3f}, and f0 ≥ 1 "
        f"out to {last:.3f}.",
    )
