"""Slides 51 and 70: overfitting, and dual polynomials of constant modulus."""

from typing import Any

import numpy as np
import sympy as sp

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import REFUTED, SUPPORTED, Finding
from theory_checks.ledger import SUBSTANCE, TYPO, Section
from theory_checks.talk import SOURCE
from theory_checks.talk.setting import Fit, norm, observe

section = Section(SOURCE, "Small and large λ")
# σ̂ counts as 0 below this share of the data's root mean square.
NO_RESIDUAL = 1e-7


def signals() -> list[tuple[np.ndarray, float]]:
    """Return noisy signals, each with its λ_min."""
    rng = by.seeded(11)
    data = [observe(fc, rng)[0] for fc in (5, 7, 10)]
    return [(y, ct.lam_min(ct.Fourier(len(y) // 2), y)) for y in data]


@section.claim("σ̂ = 0 exactly when λ ≤ λ_min", SUPPORTED)
def overfitting() -> Finding:
    """CBLasso fits the data exactly if and only if λ ≤ λ_min = 1/(√n‖c‖), where c is the dual
    vector of the Beurling minimal extrapolation."""
    right = [
        (norm(Fit(y, share * lam_min).residual) < NO_RESIDUAL * norm(y)) == (share < 1)
        for y, lam_min in signals()
        for share in (0.5, 0.99, 1.01)
    ]
    evidence = (
        f"Three signals at 0.5, 0.99 and 1.01 times λ_min: so in {sum(right)} of {len(right)}."
    )
    return by.sampled(right, evidence)


@section.claim("λ_min > 1/√n", REFUTED, TYPO)
def lam_min_strict() -> Finding:
    """λ_min > 1/√n, whatever the data."""
    n, y = 3, sp.Matrix([0, 1, 0])
    # n equal spikes of total mass 1 have these data, and c = e₀ has F*c = 1 and the same value.
    comb = [sum(sp.exp(-2 * sp.pi * sp.I * k * j / n) for j in range(n)) / n for k in (-1, 0, 1)]
    optimal = sp.Matrix(comb).expand(complex=True) == y and y.dot(y) == 1
    lam_min = 1 / (sp.sqrt(n) * y.norm())
    evidence = (
        "For y = e₀, the dual vector c = e₀ and n equally spaced spikes of mass 1/n have the same "
        f"value. So √n·λ_min = {sp.sqrt(n) * lam_min}, checked at n = 3."
    )
    return by.instance(by.exact(sp.Implies(optimal, lam_min > 1 / sp.sqrt(n)), evidence))


@lam_min_strict.corrected(SUPPORTED)
def lam_min_weak() -> Finding:
    """λ_min ≥ 1/√n, since ‖c‖ ≤ ‖F*c‖∞ ≤ 1 by Parseval's identity."""
    ratios = np.array([lam_min * np.sqrt(len(y)) for y, lam_min in signals()])
    return by.sampled(
        ratios >= 1, f"On three noisy signals, √n·λ_min = {by.listed(ratios, '.2f')}."
    )


@section.claim("No dual polynomial of constant modulus", REFUTED, SUBSTANCE)
def constant_modulus() -> Finding:
    """CBLasso's dual polynomial never has a constant modulus."""
    fit = Fit(np.eye(21)[10], 0.8)
    modulus = np.abs(np.fft.fft(fit.c, 64 * fit.n))
    return by.sampled(
        np.ptp(modulus) > 1e-9,
        f"For y = e₀, fc = 10 and λ = 0.8, which meets the slide's λ > 2√(log n/n), it runs from "
        f"{modulus.min():.4f} to {modulus.max():.4f}. The minimiser has {len(fit.mu)} spikes.",
    )


@constant_modulus.corrected(SUPPORTED)
def modulus_one() -> Finding:
    """Modulus 1 means ‖c‖ = 1, which λ > 1/√n excludes. A lower constant modulus occurs only with
    μ̂ = 0. That is what the slide shows, and is all that root finding needs."""
    lams, points = np.array([0.1, 0.2, 0.25, 0.5]), np.linspace(0, 1, 101)
    y = np.eye(21)[10]
    fits: list[Any] = [ct.recover(ct.Fourier(10), y, method="cblasso", lam=lam) for lam in lams]
    moduli = np.abs([fit.dual_polynomial(points) for fit in fits])
    expected = np.minimum(1, 1 / (np.sqrt(21) * lams))
    empty = np.equal([len(fit.raw) for fit in fits], 0)
    return by.every(
        by.agree(moduli.T, expected, 1e-6, f"|p| and min(1, 1/(λ√n)) at λ = {by.listed(lams)}"),
        by.sampled(empty == (expected < 1), f"μ̂ = 0 at λ = {by.listed(lams[empty])}."),
    )
