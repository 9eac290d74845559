"""Section 2: from a Taylor expansion to the SR-Lasso."""

from typing import Any

import numpy as np
import sympy as sp
from scipy.linalg import sqrtm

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
    m,
    sampled_atoms,
    tau,
    x,
)

section = Section(SOURCE, "Section 2: the SR-Lasso")


def squared_remainder(kappa: sp.Expr) -> sp.Expr:
    """Return ‖φ(x) − φ(0) − xφ′(0)‖²."""
    return 2 - 2 * kappa - at_zero(kappa, 2) * x**2 + 2 * x * kappa.diff(x)


@section.claim("eq 5-6, order", PROVED)
def eq_6_order() -> Finding:
    """A spike at distance t from its grid point leaves a Taylor remainder of order t²."""
    series = [at_zero(squared_remainder(ANY_KERNEL), j) / sp.factorial(j) for j in range(5)]
    return by.identity(series, [0, 0, 0, 0, m / 4], "For any kernel, ‖w‖² = κ⁗(0)·t⁴/4 + O(t⁶).")


@section.claim("eq 5-6, mean-value form", REFUTED, SUBSTANCE)
def eq_6_mean_value() -> Finding:
    """The remainder of a unit spike is ½t²φ″(ξ) for some ξ between it and its grid point."""
    t = sp.Rational(1, 2)
    true = sp.sqrt(squared_remainder(GAUSSIAN.kappa).subs(x, t))
    forced = t**2 / 2 * sp.sqrt(at_zero(GAUSSIAN.kappa, 4))
    evidence = f"At t = 0.5, ‖w‖ = {true.n(6)}; that form has the norm {forced.n(6)} for every ξ."
    return by.instance(by.identity(true, forced, evidence))


@eq_6_mean_value.corrected(PROVED)
def remainder_bound() -> Finding:
    """Vector functions have no such ξ, but the bound that the paper uses is right: for the
    Gaussian, ‖w‖ ≤ ½t²√κ⁗(0) at every t."""
    excess = squared_remainder(GAUSSIAN.kappa) - at_zero(GAUSSIAN.kappa, 4) * x**4 / 4
    return by.touches_zero(excess, x, 6, 0.4, np.inf, {}, "Taylor to t = 0.4, enclosed beyond.")


@section.claim("eq 7-8", SUPPORTED)
def eq_7_8() -> Finding:
    """The SR-Lasso is the group Lasso on the pairs of columns φ and τφ′/‖φ′‖."""
    samples, weight = np.arange(-8, 16, 0.25), 0.8
    spikes = ct.Spikes([2.2, 5.7], [1, -2])
    y = sampled_atoms(samples, spikes.positions)[:, ::2] @ spikes.amplitudes
    matrix = sampled_atoms(samples, np.arange(9.0), weight)
    design = ct.design(GAUSSIAN, ct.Grid(0, 8, 9), tau=weight)
    written, implicit = (
        [ct.group_lasso(*problem, lam, 2, tol=1e-13).coef for lam in (0.01, 0.1, 0.5)]
        for problem in [(matrix, y), (design, spikes)]
    )
    what = "Two spikes at three λ, solved on written-out columns and from the kernel alone"
    return by.agree(written, implicit, 1e-6, what)


@section.claim("eq 9", PROVED)
def eq_9() -> Finding:
    """With b = +a·t·k/τ, the columns reproduce a shifted spike to first order, so t = τb/(ak).
    The guard on b lets the shift reach h, which is twice what stays in the cell."""
    a, h = sp.symbols("a h", positive=True)
    # The projections of a·φ(t) on φ(0) and on τψ(0), to first order in t = x.
    fitted_a, fitted_b = a * ANY_KERNEL, -a * ANY_KERNEL.diff(x) / (k * tau)
    shift = tau * fitted_b / (fitted_a * k)
    at_guard = tau * (a * h * k / tau) / (a * k)
    found = [at_zero(shift, 0), at_zero(shift, 1), at_zero(shift, 2), at_guard]
    return by.identity(found, [0, 1, 0, h], "For any kernel, τb/(ak) = t + O(t³).")


@section.claim("eq 10-11", SUPPORTED)
def eq_10_11() -> Finding:
    """For unit atoms in several dimensions, −∂₁²K = ∂₁∂₂K = 𝔤 on the diagonal, and a group (a, b)
    stands for the shift 𝔤^(−½)(τ ⊙ b)/a."""
    rates, weights = by.seeded(0).uniform(0, 3, (12, 2)), np.array([0.7, 0.9])
    step, centre = 1e-4, np.array([1.0, 1.0])

    def atom(at: np.ndarray) -> np.ndarray:
        return np.exp(-rates @ at) / np.linalg.norm(np.exp(-rates @ at))

    def slopes(at: np.ndarray) -> np.ndarray:
        return np.array([atom(at + e) - atom(at - e) for e in step * np.eye(2)]) / (2 * step)

    metric = slopes(centre) @ slopes(centre).T
    hessian = np.array([slopes(centre + e) - slopes(centre - e) for e in step * np.eye(2)])
    operator = ct.Atoms("exp(-t1*x - t2*y)", rates, variables=("x", "y"))
    design: Any = ct.design(operator, ct.Grid((1, 1), (2, 2), (2, 2)), tau=weights)
    direction = np.array([0.6, -0.8])
    a, *b = np.linalg.lstsq(design.toarray()[:, :3], atom(centre + step * direction))[0]
    shift = np.linalg.solve(sqrtm(metric), weights * b) / a
    return by.every(
        by.agree(-hessian @ atom(centre) / (2 * step), metric, 1e-6, "A 2-D Laplace atom's metric"),
        by.agree(shift / step, direction, 1e-3, "A shift of 1e-4 and its reading, relatively"),
    )
