"""Slides 28 to 39: the assumptions, and the rates of prediction and localisation."""

from functools import cache

import numpy as np
import sympy as sp

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, Finding
from theory_checks.ledger import TYPO, Section
from theory_checks.talk import SOURCE
from theory_checks.talk.setting import (
    SAMPLING_RATE,
    UNIT_POWER,
    Fit,
    demonstration,
    norm,
    observe,
    theorem_lam,
)

section = Section(SOURCE, "Assumptions and rates")
BANDS, TRIALS, SPIKES = np.array([4000, 12000, 36000]), 4, 3
SIZES = 2 * BANDS + 1
# The largest amplitude that meets the sampling-rate condition in every band, at unit noise power.
AMPLITUDE = SAMPLING_RATE / theorem_lam(SIZES[0]) / SPIKES
# The near regions reach c₁/fc from the spikes, and the theorem allows any c₁ below 0.63.
NEAR = 0.5
# How far a measured exponent may exceed a theorem's, with so few trials.
EXPONENT_SLACK = 0.15


def close_pair(sign: int) -> sp.Expr:
    """Return the limit of any Fourier coefficient of δ₋ε ± δε as ε → 0."""
    k, eps = sp.symbols("k eps", real=True)
    phase = 2 * sp.pi * sp.I * k * eps
    return sp.limit(sp.exp(phase) + sign * sp.exp(-phase), eps, 0)


@section.claim("Slide 29, ν = δ₋ε + δε", REFUTED, TYPO)
def slide_29() -> Finding:
    """ν = δ₋ε + δε defeats the compatibility condition, since Fν → 0 while its mass stays 2."""
    return by.identity(close_pair(1), 0, f"Every coefficient tends to {close_pair(1)}.")


@slide_29.corrected(PROVED)
def difference_of_masses() -> Finding:
    """ν is the difference δ₋ε − δε."""
    return by.identity(close_pair(-1), 0, f"Every coefficient tends to {close_pair(-1)}.")


@section.claim("(√17 − 4)/2 ≈ 0.0616", PROVED)
def sampling_rate() -> Finding:
    """λ·SNR ≤ (√17 − 4)/2 ≈ 0.0616 and λ ≥ 2√(2 log n/n) ask for n/log n ≥ C·SNR²."""
    limit, (n, snr) = (sp.sqrt(17) - 4) / 2, sp.symbols("n snr", positive=True)
    constant = sp.cancel(
        (2 * sp.sqrt(2 * sp.log(n) / n) * snr / limit) ** 2 * n / sp.log(n) / snr**2
    )
    rounded = abs(limit - sp.Rational("0.0616")) < sp.Rational("0.00005")
    return by.exact(
        sp.And(rounded, constant.is_number),
        f"C = {constant.n(5)}. The demonstration has n/log n = {161 / np.log(161):.0f} at SNR = 3, "
        f"where this asks for {9 * float(constant):,.0f}.",
    )


@section.claim("Separation 1.26/fc", SUPPORTED)
def separation() -> Finding:
    """Spikes at least 1.26/fc apart have a dual certificate, whatever their phases."""
    rng, exists = by.seeded(14), []
    for fc, count in [(fc, count) for fc in (5, 10, 20, 40, 80) for count in (2, 3, 6)]:
        if count * 1.26 <= fc:
            spikes = ct.Spikes(1.26 / fc * np.arange(count), np.exp(2j * np.pi * rng.rand(count)))
            exists.append(ct.check(ct.Fourier(fc), spikes, method="blasso").recoverable is True)
    return by.sampled(
        exists,
        "Rows of 2 to 6 spikes exactly that far apart, with random phases and fc from 5 to 80: "
        f"η_V is one in {sum(exists)} of {len(exists)}.",
    )


def prediction_error(fit: Fit, errors: np.ndarray) -> float:
    """Return ‖F(μ̂ − μ0)‖²/n."""
    return norm(errors - fit.residual) ** 2 / fit.n


@cache
def losses(fc: int) -> dict[str, float]:
    """Return the left sides of the theorems, averaged over trials."""
    rng, truth, rows = by.seeded(fc), demonstration(fc, AMPLITUDE), []
    for _ in range(TRIALS):
        y, errors = observe(fc, rng, size=AMPLITUDE)
        fit = Fit(y, theorem_lam(len(y)))
        distances = np.abs((fit.mu.positions - truth.positions[:, None] + 0.5) % 1 - 0.5)
        near, sizes = distances <= NEAR / fc, np.abs(fit.mu.amplitudes)
        rows.append(
            {
                "prediction": prediction_error(fit, errors),
                "amplitude": np.abs(truth.amplitudes - near @ fit.mu.amplitudes).mean(),
                "spread": (near * distances**2 @ sizes).mean(),
                "far": sizes[~near.any(axis=0)].sum(),
                "distance": distances.min(axis=1, initial=0.5).mean(),
            }
        )
    return {name: np.mean([row[name] for row in rows]) for name in rows[0]}


def rate(name: str, promised: np.ndarray) -> Finding:
    """Judge a loss against the rate promised at each of `SIZES`: it must fall at least as fast."""
    measured = np.array([losses(fc)[name] for fc in BANDS.tolist()])
    found, claimed = (np.polyfit(np.log(SIZES), np.log(v), 1)[0] for v in (measured, promised))
    return by.sampled(
        found <= claimed + EXPONENT_SLACK,
        f"It goes as n^{found:.2f}, against n^{claimed:.2f} for the bound. Without the hidden "
        f"constant, its ratio to the bound is {by.listed(measured / promised, '.2g')}.",
    )


NOISE_SCALE = UNIT_POWER * SPIKES * np.sqrt(np.log(SIZES) / SIZES)


@section.claim("Prediction theorem", SUPPORTED)
def prediction_rate() -> Finding:
    """‖F(μ̂ − μ0)‖²/n = O(s·σ0²·log n/n). This and the next rates are measured within the theorems'
    assumptions: three spikes, λ = 3√(log n/n), and four trials at fc = 4,000, 12,000 and 36,000."""
    return rate("prediction", SPIKES * UNIT_POWER**2 * np.log(SIZES) / SIZES)


@section.claim("Localisation theorem, amplitudes", SUPPORTED)
def localisation_amplitudes() -> Finding:
    """The mass found near a spike errs by O(σ0·s·√(log n/n))."""
    return rate("amplitude", NOISE_SCALE)


@section.claim("Localisation theorem, positions", SUPPORTED)
def localisation_positions() -> Finding:
    """Near a spike, Σ|â|·d² = O(σ0·s·√(log n/n)/n²), where d is the distance from it."""
    return rate("spread", NOISE_SCALE / SIZES**2.0)


@section.claim("Localisation theorem, far region", SUPPORTED)
def localisation_far() -> Finding:
    """The mass found away from all the spikes is O(σ0·s·√(log n/n))."""
    masses = np.array([losses(fc)["far"] for fc in BANDS.tolist()])
    evidence = f"Its ratio to the bound is {by.listed(masses / NOISE_SCALE, '.2g')}"
    if not masses.any():
        evidence += ": no trial put any mass there, so there is no rate to measure"
    return by.sampled(masses <= NOISE_SCALE, evidence + ".")


@section.claim("Localisation corollary", SUPPORTED)
def localisation_corollary() -> Finding:
    """A spike well above σ0·s·λ has an estimate within O(√(σ0·s·λ/|a|)/n)."""
    return rate("distance", np.sqrt(3 * NOISE_SCALE / AMPLITUDE) / SIZES)


@cache
def power_of_sigma() -> float:
    """Return the exponent of σ0 in the prediction error, at a fixed SNR."""
    sigmas, found = np.array([0.01, 1, 100]), []
    for sigma in sigmas:
        y, errors = observe(4000, by.seeded(15), UNIT_POWER * sigma, AMPLITUDE * sigma)
        found.append(prediction_error(Fit(y, theorem_lam(len(y))), errors))
    return np.polyfit(np.log(sigmas), np.log(found), 1)[0]


@section.claim("Slide 33, the power of σ0", REFUTED, TYPO)
def slide_33() -> Finding:
    """The prediction error is at most C·s·λ²·σ0."""
    evidence = f"At a fixed SNR, over four decades, it grows as σ0^{power_of_sigma():.2f}."
    return by.sampled(power_of_sigma() <= 1 + EXPONENT_SLACK, evidence)


@slide_33.corrected(SUPPORTED)
def sigma_squared() -> Finding:
    """It has σ0², as on slide 34."""
    return by.agree(power_of_sigma(), 2, 1e-6, "That exponent and 2")
