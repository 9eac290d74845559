"""Slides 40, 63 to 65 and 71 to 75: the noise, and the estimate of its level."""

from collections.abc import Callable
from functools import cache

import numpy as np
import sympy as sp

from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, Finding
from theory_checks.ledger import SUBSTANCE, TYPO, Section
from theory_checks.talk import SOURCE
from theory_checks.talk.setting import (
    SAMPLING_RATE,
    UNIT_POWER,
    Fit,
    at_half_lam_max,
    noise,
    norm,
    observe,
    peak,
    theorem_lam,
)

section = Section(SOURCE, "The noise and its level")
TRIALS, BANDS, LEVELS = 4000, (2, 10, 40), np.array([2.5, 3, 3.5, 4, 4.5])
SETTING = "4,000 noises at each of fc = 2, 10 and 40, at v from 2.5 to 4.5"
# A frequency may exceed a probability by this many of its standard errors.
STANDARD_ERRORS = 3


@cache
def exceedances(fc: int) -> np.ndarray:
    """Return how often ‖F*ε‖∞ exceeds vσ0√n, for each v of `LEVELS`."""
    n = 2 * fc + 1
    heights = peak(noise(by.seeded(fc), (TRIALS, n), 1), oversampling=16) / np.sqrt(n)
    return (heights[:, None] > LEVELS).mean(axis=0)


@section.claim("Rice bound, Lemma 1", SUPPORTED)
def rice_lemma() -> Finding:
    """P(‖F*ε‖∞ > vσ0√n) ≤ n·exp(−v²/4). It is loose."""
    ratios = [exceedances(fc) / ((2 * fc + 1) * np.exp(-(LEVELS**2) / 4)) for fc in BANDS]
    return by.within(ratios, SETTING)


def rice_factor(fc: sp.Expr) -> sp.Expr:
    """Return the factor of exp(−v²/4) on slides 74 and 75: Rice's bound, doubled twice."""
    return 4 * (1 + sp.sqrt(fc * (fc + 1) / 3))


@section.claim("Rice bound, the steps", REFUTED, TYPO)
def rice_steps() -> Finding:
    """The steps of slides 74 and 75 give that factor n."""
    factor = rice_factor(sp.Integer(80))
    return by.instance(by.exact(factor <= 161, f"At fc = 80, n = 161, they give {factor.n(4)}."))


@rice_steps.corrected(PROVED)
def twice_n() -> Finding:
    """They give 2n, for fc ≥ 2."""
    fc = sp.Symbol("fc")
    return by.bounded(rice_factor(fc) / (2 * fc + 1), {"fc": (2, np.inf)}, 2, "Enclosed on [2, ∞).")


@section.claim("Rice bound, sharper", SUPPORTED)
def rice_sharper() -> Finding:
    """Rice's formula for the modulus itself gives (1 + v√(2π·fc(fc + 1)/3))·exp(−v²/2). This is
    ours, not the talk's. It implies Lemma 1."""
    below, ratios = [], []
    for fc in BANDS:
        bound = (1 + LEVELS * np.sqrt(2 * np.pi * fc * (fc + 1) / 3)) * np.exp(-(LEVELS**2) / 2)
        below.append(exceedances(fc) <= bound + STANDARD_ERRORS * np.sqrt(bound / TRIALS))
        ratios.append(exceedances(fc)[3] / bound[3])
    # 2π·fc(fc + 1)/3 < πn²/6, and n ≥ 3.
    over_lemma = "(1/3 + v*sqrt(pi/6))*exp(-v^2/4)"
    return by.every(
        by.sampled(
            below,
            f"{SETTING}, allowing three standard errors. At v = 4 the frequencies are "
            f"{by.listed(ratios, '.2f')} times the bound.",
        ),
        by.bounded(over_lemma, {"v": (0, np.inf)}, 1, "Its ratio to Lemma 1's bound is enclosed."),
    )


def level_ratios(fc: int, lam: float, snr: float, trials: int) -> np.ndarray:
    """Return √n·σ̂/‖ε‖ for the demonstration's spikes at this SNR, in noise of unit power."""
    rng = by.seeded(12)
    draws = [observe(fc, rng, size=snr / 3) for _ in range(trials)]
    return np.array([norm(Fit(y, lam).residual) / norm(errors) for y, errors in draws])


@section.claim("Noise-level proposition", REFUTED, SUBSTANCE)
def noise_level() -> Finding:
    """If λ·SNR ≤ 0.0616 and n > −8 log α, then √n·σ̂/‖ε‖ is within ½ of 1, except with a
    probability of about 2.2α."""
    ratios = level_ratios(20, 0.02, 3, trials=3)
    return by.sampled(
        np.any(np.abs(ratios - 1) <= 0.5),
        "fc = 20, λ = 0.02, SNR = 3 and α = 0.01 meet that. In three trials the ratio is "
        f"{by.listed(ratios, '.3f')}: since λ < 1/√n ≤ λ_min, σ̂ is 0 for every noise.",
    )


@noise_level.corrected(SUPPORTED)
def with_least_lam() -> Finding:
    """It also needs the lower bound λ ≥ 2√(2 log n/n) of slide 30."""
    lams = {fc: 2 * np.sqrt(2 * np.log(2 * fc + 1) / (2 * fc + 1)) for fc in (80, 1000, 4000)}
    ratios = np.array([level_ratios(fc, lam, SAMPLING_RATE / lam, 4) for fc, lam in lams.items()])
    return by.sampled(
        np.abs(ratios - 1) <= 0.5,
        "Four trials at each of fc = 80, 1,000 and 4,000, at the least λ and the largest SNR: the "
        f"ratio runs from {ratios.min():.2f} to {ratios.max():.2f}.",
    )


@section.claim("Bias formula, for the noise's norm", PROVED)
def bias_of_norm() -> Finding:
    """‖ε‖/√n has the mean √2·σ0·Γ(n + ½)/(√n·Γ(n)), which tends to √2·σ0."""
    n, u = sp.Symbol("n", positive=True), sp.Symbol("u", positive=True)
    # u = ‖ε‖²/2σ0² has the gamma density u^(n − 1)·exp(−u)/Γ(n).
    mean = sp.integrate(u ** (n - sp.S.Half) * sp.exp(-u), (u, 0, sp.oo)) / sp.gamma(n)
    printed = sp.gamma(n + sp.S.Half) / sp.gamma(n)
    # Γ is log-convex, so printed ≤ √n, and the same at n + ½ gives printed ≥ n/√(n + ½).
    product = sp.gammasimp(printed * printed.subs(n, n + sp.S.Half))
    least = sp.limit(product / sp.sqrt(n + sp.S.Half) / sp.sqrt(n), n, sp.oo)
    return by.identity([sp.gammasimp(mean / printed), least], [1, 1], "From the χ² density.")


BIAS_BANDS = (1000, 4000, 16000)


def excess_sigma(fit_of: Callable[[np.ndarray], Fit]) -> np.ndarray:
    """Return √n·σ̂/‖ε‖ for one draw at each of `BIAS_BANDS`."""
    draws = [observe(fc, by.seeded(fc)) for fc in BIAS_BANDS]
    return np.array([norm(fit_of(y).residual) / norm(errors) for y, errors in draws])


@section.claim("Bias formula, for σ̂", REFUTED, SUBSTANCE)
def bias_of_sigma() -> Finding:
    """σ̂ follows that formula, so σ̂/√2 is consistent for σ0. The slide sets no condition on λ."""
    ratios = excess_sigma(at_half_lam_max)
    return by.sampled(
        abs(ratios[-1] - 1) < 0.01,
        f"For three spikes at λ_max/2, √n·σ̂/‖ε‖ = {by.listed(ratios, '.2f')} at fc = 1,000, "
        "4,000 and 16,000.",
    )


@bias_of_sigma.corrected(SUPPORTED)
def shrinkage_bias() -> Finding:
    """Shrinkage inflates σ̂ by about 1/√(1 − sλ²) for s spikes, so consistency needs λ → 0."""
    ratios = excess_sigma(lambda y: Fit(y, theorem_lam(len(y))))
    predicted = 1 / np.sqrt(1 - 3 * theorem_lam(2 * np.array(BIAS_BANDS) + 1) ** 2)
    return by.every(
        by.sampled(
            abs(ratios[-1] - 1) < 0.01,
            f"At λ = 3√(log n/n) the same ratios are {by.listed(ratios, '.3f')}.",
        ),
        by.agree(ratios, predicted, 0.005, "These and that factor"),
    )


@section.claim("Box plot", SUPPORTED)
def box_plot() -> Finding:
    """CBLasso's σ̂ is closer to √2·σ0 than BLASSO's ‖r‖/√(n − ŝ). We take fc = 80 and λ_max/2."""
    rng, findings = by.seeded(13), []
    for name, sigma in (("1/√2", UNIT_POWER), ("1", 1.0)):
        data = [observe(80, rng, sigma)[0] for _ in range(40)]
        blasso = [at_half_lam_max(y, "blasso") for y in data]
        estimates = [
            [at_half_lam_max(y).sigma for y in data],
            [norm(fit.residual) / np.sqrt(fit.n - len(fit.mu)) for fit in blasso],
        ]
        ours, theirs = np.median(estimates, axis=1) / (np.sqrt(2) * sigma)
        evidence = f"At σ0 = {name}, 40 trials: medians {ours:.2f} and {theirs:.2f} of the truth."
        findings.append(by.sampled(abs(ours - 1) < abs(theirs - 1), evidence))
    return by.every(*findings)
