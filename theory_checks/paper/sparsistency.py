"""Section 3: support recovery by any group Lasso."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import block_diag, null_space

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import REFUTED, SUPPORTED, Finding
from theory_checks.ledger import SUBSTANCE, TYPO, Section
from theory_checks.paper import SOURCE

section = Section(SOURCE, "Section 3: sparsistency of the group Lasso")
norm = np.linalg.norm
SMALL_LAMS = (1e-2, 1e-3, 1e-4)
# Rounding leaves a relative gap of about 1e-16/λ, so the tolerance is this over λ.
GAP = 1e-13


def lengths(z: np.ndarray) -> np.ndarray:
    """Return the norm of each pair, once for each of its entries."""
    return np.repeat(norm(z.reshape(-1, 2), axis=1), 2)


def radial(z: np.ndarray) -> np.ndarray:
    """Return the matrix whose columns are the signs of the pairs. P_z is it times its transpose."""
    return block_diag(*(z / lengths(z)).reshape(-1, 2, 1))


def bending(z: np.ndarray) -> np.ndarray:
    """Return H = diag(Qᵢ/‖zᵢ‖), the derivative of sign(z)."""
    return (np.eye(len(z)) - radial(z) @ radial(z).T) / lengths(z)


@dataclass(frozen=True)
class Draw:
    """Figure 1's experiment: 4 rows and 20 pairs of columns, and unit pairs z with stable signs."""

    matrix: np.ndarray
    z: np.ndarray
    report: ct.GroupReport

    @property
    def active(self) -> np.ndarray:
        """Which columns are in the support."""
        return lengths(self.z) > 0

    @property
    def cone(self) -> float:
        """A slope c such that no noise below cλ lifts a score from ‖Γⱼ*p0‖ half-way to 1."""
        return self.report.ic.margin / 2 / norm(self.matrix, 2)

    def solve(self, lam: float, noise: np.ndarray | float = 0.0) -> ct.GroupLassoSolution:
        """Solve the whole problem on the data Γz + noise."""
        return ct.group_lasso(self.matrix, self.matrix @ self.z + noise, lam, 2, tol=GAP / lam)

    def inverse_slope(self, lam: float) -> np.ndarray:
        """Return (∂_z F)⁻¹ at the noiseless solution."""
        columns, z = self.matrix[:, self.active], self.solve(lam).coef[self.active]
        return np.linalg.inv(columns.T @ columns + lam * bending(z))


@cache
def draw(seed: int) -> Draw:
    """Return one draw of Figure 1's experiment, with the lengths of the pairs set to 1, 2, …"""
    rng = by.seeded(seed)
    matrix = rng.normal(size=(4, 40))
    z = ct.group_lasso(matrix, rng.normal(size=4), 1e-5, 2, tol=GAP / 1e-5).coef
    active = lengths(z) > 0
    z[active] *= np.repeat(1 + np.arange(active.sum() // 2), 2) / lengths(z[active])
    return Draw(matrix, z, ct.check_group_lasso(matrix, z, 2))


def noisy_cases() -> list[tuple[Draw, float, np.ndarray]]:
    """Return 8 draws at three small λ, each with a noise on the edge of its cone."""
    directions = by.seeded(1).normal(size=(8, 4))
    return [
        (draw(seed), lam, draw(seed).cone * lam * direction / norm(direction))
        for seed, direction in enumerate(directions)
        for lam in SMALL_LAMS
    ]


@section.claim("(IC), (N), Prop 1", SUPPORTED)
def proposition_1() -> Finding:
    """Under (IC) and (N), a small λ and a small ‖w‖/λ keep the support, even where Γ_I has a
    kernel. (IC) must then include Γ_I*p0 = sign(z*)."""
    kept = [
        np.array_equal(case.solve(lam, noise).support, case.report.support)
        for case, lam, noise in noisy_cases()
        if case.report.ic.holds and case.report.nullspace.holds
    ]
    evidence = f"Random 4×40 matrices, λ from 1e-2 to 1e-4: kept in {sum(kept)} of {len(kept)}."
    return by.sampled(kept, evidence)


@section.claim("Remark 1", SUPPORTED)
def remark_1() -> Finding:
    """Under (IC), the dual solution for noiseless data tends to p0 as λ → 0."""
    cases = [draw(seed) for seed in range(8)]
    duals, limits = [case.solve(1e-5).dual for case in cases], [case.report.p0 for case in cases]
    return by.agree(duals, limits, 1e-4, "8 random matrices at λ = 1e-5")


def group_lengths() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pairs' lengths under noise: as solved, by equation 15, and by its correction."""
    case, lam, noise = noisy_cases()[0]
    z = case.solve(lam, noise).coef[case.active]
    u, clean = case.matrix[:, case.active] @ radial(z), case.matrix @ case.z
    printed = np.linalg.solve(u.T @ u, u.T @ clean) + u.T @ noise - lam
    return lengths(z)[::2], printed, np.linalg.solve(u.T @ u, u.T @ (clean + noise) - lam)


@section.claim("eq 15", REFUTED, TYPO)
def eq_15() -> Finding:
    """The groups' lengths are t = (U*U)⁻¹U*U₀t₀ + U*w − λv, with the lost adjoint restored."""
    solved, printed, _ = group_lengths()
    return by.agree(solved, printed, 1e-8, "The solver and the formula at λ = 0.01")


@eq_15.corrected(SUPPORTED)
def lengths_with_brackets() -> Finding:
    """The inverse applies to all three terms: t = (U*U)⁻¹(U*U₀t₀ + U*w − λ·1)."""
    solved, _, corrected = group_lengths()
    return by.agree(solved, corrected, 1e-8, "The same case")


@section.claim("Theorem 1, neighbourhood", REFUTED, SUBSTANCE)
def theorem_1_neighbourhood() -> Finding:
    """Under (IC) and (N), the support is kept for all (λ, w) in a neighbourhood of (0, 0)."""
    lams = np.array([1e-2, 1e-4, 1e-6])
    stray = np.array([ct.group_lasso(np.eye(2), [1, 2 * lam], lam).coef[1] for lam in lams])
    evidence = (
        "Γ = Id, z* = (1, 0), w = (0, 2λ), at λ = 1e-2, 1e-4 and 1e-6: "
        f"the second coefficient is {by.listed(stray / lams)} times λ."
    )
    return by.sampled(stray == 0, evidence)


@theorem_1_neighbourhood.corrected(SUPPORTED)
def theorem_1_cone() -> Finding:
    """It is kept on a cone ‖w‖ ≤ cλ, as in the paper's own proof, and the error there is O(λ)."""
    errors = [norm(case.solve(lam, w).coef - case.z) / lam for case, lam, w in noisy_cases()]
    by_draw = np.reshape(errors, (-1, len(SMALL_LAMS)))
    steady = by.agree(by_draw[:, -1] / by_draw[:, -2], 1, 0.01, "Error/λ at 1e-3 and at 1e-4")
    return by.every(proposition_1.check(), steady)


def slopes_in_lam() -> tuple[np.ndarray, np.ndarray]:
    """Return ∂_λ g from differences of solutions, and (∂_z F)⁻¹sign(g)."""
    case, lam, step = draw(0), 0.05, 1e-3
    low, z, high = (case.solve(lam + j * step).coef[case.active] for j in (-1, 0, 1))
    return (high - low) / (2 * step), case.inverse_slope(lam) @ (z / lengths(z))


@section.claim("Theorem 1, derivative", REFUTED, TYPO)
def theorem_1_derivative() -> Finding:
    """The solution's derivative in λ is (∂_z F)⁻¹sign(g)."""
    return by.agree(*slopes_in_lam(), 1e-4, "The formula and differences of solutions")


@theorem_1_derivative.corrected(SUPPORTED)
def derivative_with_sign() -> Finding:
    """It is −(∂_z F)⁻¹sign(g)."""
    measured, printed = slopes_in_lam()
    return by.agree(measured, -printed, 1e-4, "The same case")


def noise_slope(case: Draw, lam: float) -> np.ndarray:
    """Return ∂_w g at (λ, 0)."""
    return case.inverse_slope(lam) @ case.matrix[:, case.active].T


def lam_slope(case: Draw, lam: float) -> np.ndarray:
    """Return ∂_λ g at (λ, 0), in which sign(g) = Γ_I*p."""
    return -noise_slope(case, lam) @ case.solve(lam).dual


@section.claim("Lemma 1, the limits exist", SUPPORTED)
def lemma_1() -> Finding:
    """Both derivatives of the solution have limits as λ and w tend to 0."""
    coarse, fine = (
        np.concatenate(
            [np.c_[noise_slope(draw(i), lam), lam_slope(draw(i), lam)] for i in range(8)]
        )
        for lam in (1e-4, 1e-5)
    )
    return by.agree(coarse, fine, 1e-3, "8 random matrices, at λ = 1e-4 and 1e-5")


@section.claim("Lemma 1, the printed limit", REFUTED, SUBSTANCE)
def lemma_1_limit() -> Finding:
    """The limit of ∂_w g is D(Id + P(Id − P_z·P·P_z)⁻¹)D⁻¹Γ_I*, where D holds the groups' lengths
    and P projects on the kernel of Γ_I·D. Only the limit's existence is used later."""
    case = draw(0)
    columns, z = case.matrix[:, case.active], case.z[case.active]
    kernel, along, one = null_space(columns * lengths(z)), radial(z) @ radial(z).T, np.eye(len(z))
    project = kernel @ kernel.T
    middle = one + project @ np.linalg.inv(one - along @ project @ along)
    front = lengths(z)[:, None] * middle / lengths(z)
    limits = noise_slope(case, 1e-5), front @ columns.T, front @ np.linalg.pinv(columns)
    true, printed, daggered = (norm(limit, 2) for limit in limits)
    return by.sampled(
        min(norm(limit - limits[0]) for limit in limits[1:]) < 1e-3,
        f"On a random matrix the limit has the norm {true:.3g}. The printed one has "
        f"{printed:.3g}, and {daggered:.3g} with Γ_I† for Γ_I*.",
    )


@lemma_1_limit.corrected(SUPPORTED)
def true_limit() -> Finding:
    """∂_w g → L = (Id − K(K*HK)⁻¹K*H)Γ_I† and ∂_λ g → −L·p0, where K spans the kernel of Γ_I and
    H is the derivative of sign at z*."""
    errors = []
    for case in map(draw, range(8)):
        columns, bend = case.matrix[:, case.active], bending(case.z[case.active])
        kernel, inverse = null_space(columns), np.linalg.pinv(columns)
        slide = kernel @ np.linalg.solve(kernel.T @ bend @ kernel, kernel.T @ bend)
        limit = inverse - slide @ inverse
        errors += [norm(noise_slope(case, 1e-5) - limit)]
        errors += [norm(lam_slope(case, 1e-5) + limit @ case.report.p0)]
    return by.agree(errors, 0, 1e-3, "8 random matrices at λ = 1e-5")


@section.claim("Fig 1", SUPPORTED)
def figure_1() -> Finding:
    """With 4 rows and 20 pairs of columns, the solution at λ = 1e-5 can have 4 groups, so that Γ_I
    has a kernel, and still meet (IC) and (N). The text's m counts rows, and its norm is (∞, 2)."""
    reports = [draw(seed).report for seed in range(40)]
    sizes = Counter(len(report.support) for report in reports)
    stable = [report.ic.holds is True and report.nullspace.holds is True for report in reports]
    counts = ", ".join(f"{size} groups in {sizes[size]}" for size in sorted(sizes, reverse=True))
    shown = any(len(report.support) == 4 and report.injective is False for report in reports)
    evidence = f"40 draws: {counts}. Both conditions hold in {sum(stable)}."
    return by.sampled([shown, *stable], evidence)
