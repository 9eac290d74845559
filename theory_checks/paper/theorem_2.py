"""Section 4: Theorem 2 and its proof."""

from functools import cache
from typing import Any

import numpy as np
import sympy as sp

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, Finding
from theory_checks.ledger import SUBSTANCE, TYPO, Section
from theory_checks.paper import SOURCE
from theory_checks.paper.kernels import GAUSSIAN, lattice, sampled_atoms, signs, tau, x
from theory_checks.paper.sparsistency import Draw, lengths, noisy_cases

section = Section(SOURCE, "Section 4: Theorem 2")
norm = np.linalg.norm
DELTA_2 = 0.1


def gram_roots(weight: float) -> np.ndarray:
    """Return the norms of the orthogonal rows of γ, γ′ and γ″ for the Gaussian's SR-Lasso."""
    sizes = np.sqrt([abs(GAUSSIAN.derivative(0.0, 2 * j)) for j in range(4)])
    return np.stack([sizes[:3], weight * sizes[1:]], axis=1)


def terms(constants: list[float], mu: float, bend: float, slope: float, h: float) -> np.ndarray:
    """Return the three terms of equation 20, before the division by 1 + 2‖p0‖."""
    return np.array([mu, bend * (1 - DELTA_2) * h / 2 - slope, DELTA_2 * bend]) / constants


@section.claim("Theorem 2, set V, Prop 2", REFUTED, TYPO)
def theorem_2() -> Finding:
    """The support is kept whenever ‖w‖/λ + C̄λ is below the largest of equation 20's three terms,
    for some constant C̄."""
    weight, h, radius, bend, mu, slope, noise = 0.8, 20, 0.1, 0.7, 0.003, 0.01, 1.2
    f0 = GAUSSIAN.K0.subs(tau, sp.Rational(4, 5))
    hypotheses = by.every(
        by.bounded(f0.diff(x, 2), {"x": (-radius, radius)}, -bend),
        by.bounded(f0, {"x": (radius, np.inf)}, 1 - mu),
    )
    rows = gram_roots(weight)
    printed = [rows[0].max() ** 2, (rows[0] * rows[1]).max(), rows[1:].max(1) @ rows[1:].max(1)]
    limits = terms(printed, mu, bend, slope, h) / 3
    design, lams = ct.design(GAUSSIAN, ct.Grid(-h, h, 3), tau=weight), (1e-2, 1e-4, 1e-6)
    data = {lam: ct.Spikes([0, h], [1, noise * lam]) for lam in lams}
    stray = [norm(ct.group_lasso(design, y, lam).coef[4:]) / lam for lam, y in data.items()]
    applies = hypotheses.outcome is PROVED and noise < limits.max()
    return by.sampled(
        np.equal(stray, 0) if applies else [],
        "One spike on the grid, τ = 0.8, h = 20, r = 0.1, M = 0.7, μ = 0.003, ε₁ = 0.01, δ₂ = 0.1. "
        f"The hypotheses are {hypotheses.outcome}, and the terms are {by.listed(sorted(limits))}. "
        "So w = 1.2λ·φ(h) is in V for every small λ, yet at λ = 1e-2, 1e-4 and 1e-6 it adds a "
        f"spike of {by.listed(stray)} times λ.",
    )


@theorem_2.corrected(SUPPORTED)
def theorem_2_with_min() -> Finding:
    """The proof needs all three, so the least of them, with the corrected Bⱼ of Lemma 2."""
    rng, kept, radius, lam = by.seeded(2), [], 0.25, 1e-6
    samples, near = np.arange(-9, 15, 0.25), np.linspace(-radius, radius, 51)
    for _ in range(12):
        weight, h = rng.uniform(0.75, 0.9), rng.choice([0.5, 1, 2])
        cells, shifts = np.array([0.0, 6.0]), rng.uniform(-0.02, 0.02, 2)
        amplitudes, centres = rng.choice([-1, 1], 2), np.arange(-2, 8 + h / 2, h)
        report = ct.check(
            GAUSSIAN, ct.Spikes(cells + shifts, amplitudes), lattice(h, -2, 8), tau=weight
        )
        line = np.linspace(-4, 10, 561)
        far = line[np.abs(line[:, None] - cells).min(1) > radius - 1e-9]
        mu = 1 - report.certificate(far).max()
        bend = -report.certificate(cells[:, None] + near, 2).max()
        slope, rows = np.abs(report.certificate(cells, 1)).max(), gram_roots(weight)
        constants = [1, 2 * (rows[0] * rows[1]).max(), 2 * (rows[0] * rows[2]).max()]
        constants[2] += 2 * rows[1].max() ** 2
        matrix, support = (sampled_atoms(samples, at, weight) for at in (centres, cells))
        z = signs(amplitudes, shifts, weight).T.ravel()
        p0 = np.linalg.lstsq(support.T, z)[0]
        limit = terms(constants, mu, bend, slope, h).min() / (1 + 2 * norm(p0))
        # The noise that raises the highest score off the support fastest.
        worst = sampled_atoms(samples, np.array([report.ic.worst]), weight)
        push = worst @ (worst.T @ p0)
        push -= support @ np.linalg.lstsq(support, push)[0]
        if limit > 0:
            y = support @ z + 0.9 * limit * lam * push / norm(push)
            found = ct.group_lasso(matrix, y, lam, 2, tol=1e-10).support
            kept.append(np.array_equal(found, report.support))
    return by.sampled(
        kept,
        "Random pairs of spikes at λ = 1e-6, with sampled constants and a noise at 90% of the "
        f"bound, aimed at the weakest cell: kept in {sum(kept)} of {len(kept)}.",
    )


@section.claim("Lemma 2, first bound", SUPPORTED)
def lemma_2_dual() -> Finding:
    """‖p − p0‖ ≤ ‖w‖/λ + 2‖Γ_I†‖·‖z − z*‖/min‖z*ᵢ‖."""
    # Tall matrices too: only there can noise lie outside the range of Γ_I.
    rng, ratios, cases = by.seeded(6), [], noisy_cases()
    for matrix in rng.normal(size=(8, 60, 8)):
        z, direction = np.r_[rng.normal(size=2) + 5, np.zeros(6)], rng.normal(size=60)
        case = Draw(matrix, z, ct.check_group_lasso(matrix, z, 2))
        cases.append((case, 1e-3, case.cone * 1e-3 * direction / norm(direction)))
    for case, lam, noise in cases:
        solution, inverse = case.solve(lam, noise), np.linalg.pinv(case.matrix[:, case.active])
        drift = norm(solution.coef - case.z) / lengths(case.z[case.active]).min()
        bound = norm(noise) / lam + 2 * norm(inverse, 2) * drift
        ratios.append(norm(solution.dual - case.report.p0) / bound)
    return by.within(ratios, f"{len(ratios)} random problems")


# The rows of γ(x), and how far x runs. Both have f0 < 1 except at their one spike, x = 0.
_wobble = sp.sin(x / 100) * sp.sin(x) / 10
WITNESSES = {
    1: ([[sp.cos(x / 500), _wobble, 0], [_wobble, sp.sin(x / 100), sp.cos(x / 100)]], 160),
    2: ([[sp.cos(x / 10), sp.sin(x / 10), 0]], 15),
}


@cache
def drift_and_bounds(order: int) -> tuple[Any, Any, Any]:
    """Return how far a witness's f⁽ʲ⁾ moves, with Lemma 2's printed and corrected bounds."""
    rows, end = WITNESSES[order]
    gamma, points = sp.Matrix(rows), np.linspace(0, end, 3201)
    # z* is the first unit vector, and the noise is 0.1λ·e₂. At this λ, C̄λ is negligible.
    columns, lam = np.array(gamma.subs(x, 0).T, float), 1e-6
    z, noise = np.eye(gamma.rows)[0], np.array([0, 0.1 * lam, 0])
    p0 = sp.Matrix(np.linalg.lstsq(columns.T, z)[0])
    p = sp.Matrix(ct.group_lasso(columns, columns @ z + noise, lam, gamma.rows).dual)

    def values(matrix: sp.Matrix) -> np.ndarray:
        entries = np.broadcast_arrays(*sp.lambdify(x, list(matrix))(points), points)[:-1]
        return np.stack(entries, axis=-1).reshape(-1, *matrix.shape)

    def size(matrices: np.ndarray) -> np.ndarray:
        return norm(matrices, 2, axis=(1, 2))

    drift = values((p.T * gamma.T * gamma * p - p0.T * gamma.T * gamma * p0).diff(x, order))
    own, first, second = (values(gamma.diff(x, j)) for j in range(3))
    if order == 1:
        printed = size(own.mT @ first)
        corrected = 2 * printed
    else:
        printed = size(second) ** 2 + size(first) ** 2
        corrected = 2 * (size(own.mT @ second) + size(first) ** 2)
    factor = (1 + 2 * float(p0.norm())) * norm(noise) / lam
    return np.abs(drift).max(), factor * printed.max(), factor * corrected.max()


def moves_within(order: int, which: int, witness: str) -> Finding:
    """Judge the printed (0) or the corrected (1) bound on its witness."""
    drift, *bounds = drift_and_bounds(order)
    evidence = f"{witness}: it moves by {drift:.3g}, and the bound is {bounds[which]:.3g}."
    return by.sampled(drift <= bounds[which], evidence)


@section.claim("Lemma 2, j = 1", REFUTED, TYPO)
def lemma_2_slope() -> Finding:
    """As λ → 0, noise moves f′ by at most B₁(1 + 2‖p0‖)‖w‖/λ, with B₁ = sup‖γ*γ′‖."""
    witness = (
        "γ has the rows (cos(x/500), c, 0) and (c, sin(x/100), cos(x/100)), with "
        "c = sin(x/100)·sin(x)/10 on [0, 160]; z* = (1, 0) and w = 0.1λ·e₂"
    )
    return moves_within(1, 0, witness)


@lemma_2_slope.corrected(SUPPORTED)
def doubled_slope() -> Finding:
    """The derivative of a square brings a factor 2: B₁ = 2·sup‖γ*γ′‖."""
    return moves_within(1, 1, "The same case")


@section.claim("Lemma 2, j = 2", REFUTED, SUBSTANCE)
def lemma_2_curvature() -> Finding:
    """As λ → 0, noise moves f″ by at most B₂(1 + 2‖p0‖)‖w‖/λ, with B₂ = sup(‖γ″‖² + ‖γ′‖²)."""
    return moves_within(2, 0, "γ = (cos(x/10), sin(x/10)), z* = 1 and w = 0.1λ·e₂")


@lemma_2_curvature.corrected(SUPPORTED)
def doubled_curvature() -> Finding:
    """B₂ = 2·sup(‖γ*γ″‖ + ‖γ′‖²), and each Bⱼ(1 + 2‖p0‖) multiplies all of ‖w‖/λ + C̄λ."""
    return moves_within(2, 1, "The same case")
