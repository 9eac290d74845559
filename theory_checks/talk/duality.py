"""Slides 41 to 59: duality, and the algorithm that rests on it."""

from functools import cache

import numpy as np

from theory_checks import evidence as by
from theory_checks.evidence import REFUTED, SUPPORTED, Finding
from theory_checks.ledger import TYPO, Section
from theory_checks.talk import SOURCE
from theory_checks.talk.setting import Fit, at_half_lam_max, design, norm, observe, peak

section = Section(SOURCE, "Duality and the algorithm")
CASES = "6 noisy signals with fc from 10 to 80, at λ_max/2"
ACCURACY = 1e-7


@cache
def fits(method: str = "cblasso") -> list[Fit]:
    """Return fits of the demonstration's spikes in light noise."""
    rng = by.seeded(10)
    return [at_half_lam_max(observe(fc, rng, 0.3)[0], method) for fc in (10, 12, 20, 30, 50, 80)]


def infeasibility(c: np.ndarray, fit: Fit) -> float:
    """Return how far F*c is from a subgradient: at most 1 in modulus, and the phase at a spike."""
    at_spikes = design(fit.n, fit.mu.positions).conj().T @ c
    return max(peak(c) - 1, np.abs(at_spikes - np.sign(fit.mu.amplitudes)).max())


@section.claim("Link equation, KKT", SUPPORTED)
def link_equation() -> Finding:
    """The c with y = nλσ̂·c + Fμ̂ gives a polynomial F*c that is a subgradient of ‖·‖_TV at μ̂."""
    what = f"{CASES}; its phases at the spikes, and its modulus at 64n points"
    return by.agree([infeasibility(fit.c, fit) for fit in fits()], 0, ACCURACY, what)


@section.claim("CBLasso dual", SUPPORTED)
def cblasso_dual() -> Finding:
    """CBLasso's dual maximises λ·Re⟨y, c⟩ under ‖F*c‖∞ ≤ 1 and nλ²‖c‖² ≤ 1."""
    primal = [fit.sigma + fit.lam * fit.mass for fit in fits()]
    dual = [fit.lam * np.vdot(fit.y, fit.c).real for fit in fits()]
    return by.agree(primal, dual, ACCURACY, f"{CASES}; the primal value and the dual's at that c")


@section.claim("λ_max", SUPPORTED)
def lam_max() -> Finding:
    """CBLasso's minimiser is 0 exactly from λ_max = ‖F*y‖∞/(√n‖y‖) up."""
    sharp = []
    for fit in fits():
        top = peak(fit.y) / (np.sqrt(fit.n) * norm(fit.y))
        sharp.append(Fit(fit.y, 1.01 * top).mass == 0 < Fit(fit.y, 0.99 * top).mass)
    evidence = f"It is 0 at 101% of that and not at 99%, for {sum(sharp)} of {len(sharp)} signals."
    return by.sampled(sharp, evidence)


def blasso_dual(fit: Fit) -> np.ndarray:
    """Return BLASSO's dual vector. Slide 8's λ is √n times ours, since its atoms have norm √n."""
    return fit.residual / (np.sqrt(fit.n) * fit.lam)


@section.claim("Slide 49, the BLASSO dual", REFUTED, TYPO)
def slide_49() -> Finding:
    """BLASSO's dual vector maximises Re⟨y, c⟩ under ‖F*c‖∞ ≤ 1."""
    fit = fits("blasso")[0]
    rival = blasso_dual(Fit(fit.y, fit.lam / 10, "blasso"))
    own, other = (np.vdot(fit.y, c).real for c in (blasso_dual(fit), rival / (1.01 * peak(rival))))
    evidence = f"At fc = 10 and λ_max/2 it reaches {own:.3g}, and another feasible c {other:.3g}."
    return by.sampled(own >= other, evidence)


@slide_49.corrected(SUPPORTED)
def with_quadratic_term() -> Finding:
    """That is the dual at λ = 0. The objective is Re⟨y, c⟩ − λ‖c‖²/2."""
    errors = []
    for fit in fits("blasso"):
        c, lam = blasso_dual(fit), np.sqrt(fit.n) * fit.lam
        primal = norm(fit.residual) ** 2 / (2 * lam) + fit.mass
        errors += [primal - np.vdot(fit.y, c).real + lam * norm(c) ** 2 / 2, infeasibility(c, fit)]
    return by.agree(errors, 0, ACCURACY, f"{CASES}; the primal and dual values")


@section.claim("Slides 53-54, the SDP", SUPPORTED, needs_cvxpy=True)
def slide_54() -> Finding:
    """The dual is a semidefinite programme, if slide 54's second block is added to slide 53's."""
    from theory_checks import sdp

    fit = fits()[0]
    c, first_block_only = sdp.solve_dual(fit.y, fit.lam)[0], sdp.solve_dual(fit.y, method="bme")[0]
    excess = fit.n * (fit.lam * norm(first_block_only)) ** 2
    return by.every(
        by.agree(c, fit.c, 1e-6, "Its solution at fc = 10, and the c of `recover`"),
        by.sampled(excess > 1, f"Without the second block, nλ²‖c‖² = {excess:.2g}."),
    )


@section.claim("Slides 55-59, the algorithm", SUPPORTED, needs_cvxpy=True)
def slide_59_algorithm() -> Finding:
    """The SDP, the roots of 1 − |p|² and the corrected amplitude update give the minimiser."""
    from theory_checks import sdp

    fit = fits()[1]
    answer = sdp.solve(fit.y, fit.lam)
    theirs = [*answer.positions, *answer.amplitudes, answer.sigma]
    ours = [*fit.mu.positions, *fit.mu.amplitudes, fit.sigma]
    if len(theirs) != len(ours):
        return by.agree(len(answer.positions), len(fit.mu), 0, "The numbers of spikes")
    return by.agree(theirs, ours, 1e-5, "Its spikes and σ̂ at fc = 12, and those of `recover`")


def update(fit: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, X⁺y and (X*X)⁻¹ζ, where ζ holds the phases of X*c."""
    columns = design(fit.n, fit.mu.positions)
    shrinkage = np.linalg.solve(columns.conj().T @ columns, np.sign(columns.conj().T @ fit.c))
    return columns, np.linalg.pinv(columns) @ fit.y, shrinkage


@section.claim("Slide 59, amplitude update", REFUTED, TYPO)
def slide_59_update() -> Finding:
    """On the support, a = X⁺y − λσ̂(X*X)⁻¹ζ, where ζ holds the phases of X*c."""
    fit = fits()[-1]
    _, fitted, shrinkage = update(fit)
    printed = fitted - fit.lam * fit.sigma * shrinkage
    return by.agree(printed, fit.mu.amplitudes, ACCURACY, "That and the minimiser, at fc = 80")


@slide_59_update.corrected(SUPPORTED)
def with_factor_n() -> Finding:
    """a = X⁺y − nλσ̂(X*X)⁻¹ζ. Then σ̂² = ‖y − XX⁺y‖²/(n − n²λ²ζ*(X*X)⁻¹ζ), with no iteration."""
    errors = []
    for fit in fits():
        columns, fitted, shrinkage = update(fit)
        room = fit.n - (fit.n * fit.lam * norm(columns @ shrinkage)) ** 2
        sigma = norm(fit.y - columns @ fitted) / np.sqrt(room)
        amplitudes = fitted - fit.n * fit.lam * sigma * shrinkage
        errors += [sigma - fit.sigma, *(amplitudes - fit.mu.amplitudes)]
    return by.agree(errors, 0, ACCURACY, CASES)
