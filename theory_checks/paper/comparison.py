"""Section 6: the comparison with continuous basis pursuit and with the Lasso."""

from functools import cache

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

import certify as ct
from theory_checks import evidence as by
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, UNDECIDED, Finding
from theory_checks.ledger import SUBSTANCE, TYPO, Section
from theory_checks.paper import SOURCE
from theory_checks.paper.kernels import GAUSSIAN, at_zero, pair_certificate, x
from theory_checks.paper.model import eq_9

section = Section(SOURCE, "Section 6: comparisons")
h, second, third, fourth = sp.symbols("h second third fourth")
# Any η_V around a spike, to the order that matters.
ETA = 1 + second * x**2 / 2 + third * x**3 / 6 + fourth * x**4 / 24


def neighbour(side: int, slope_side: int) -> sp.Expr:
    """Return η(±h) ∓ (h/2)η′, with the derivative taken on `slope_side`."""
    return sp.expand(ETA.subs(x, side * h) - side * h / 2 * ETA.diff(x).subs(x, slope_side * h))


def off_grid(count: int, step: float, shift: ArrayLike) -> ct.Spikes:
    """Return spikes of 2 and 3, a share of a step after cells ⌊0.4N⌋ and ⌊0.7N⌋."""
    return ct.Spikes((np.array([4 * count // 10, 7 * count // 10]) + shift) * step, [2, 3])


@section.claim("(IC_h) Taylor lines", REFUTED, TYPO)
def ic_h_taylor() -> Finding:
    """At the two neighbours of a spike, (IC_h)'s left side is 1 ± h³η‴/12 + O(h⁴)."""
    found = [neighbour(1, 1).coeff(h, 3), neighbour(-1, 1).coeff(h, 2)]
    evidence = (
        f"In the first line h³η‴ has the factor {found[0] / third}. The second takes η′ at x + h "
        f"for x − h, which gives h²η″ the factor {found[1] / second}."
    )
    return by.identity(found, [third / 12, 0], evidence)


@ic_h_taylor.corrected(PROVED)
def opposite_signs() -> Finding:
    """η(x ± h) ∓ (h/2)η′(x ± h) = 1 ∓ h³η‴/12 − h⁴η⁗/24 + O(h⁵). The conclusion is unchanged."""
    expected = [1 - side * h**3 * third / 12 - h**4 * fourth / 24 for side in (1, -1)]
    return by.identity([neighbour(1, 1), neighbour(-1, -1)], expected, "For any η_V.")


@section.claim("(IC_h) fails for small h", SUPPORTED)
def ic_h_fails() -> Finding:
    """If η‴ ≠ 0 at a spike, (IC_h) fails on fine grids: for h below about 2|η‴|/η⁗."""
    spikes = ct.Spikes([0, 4], [1, 1])

    def report(steps: int) -> ct.Report:
        return ct.check(GAUSSIAN, spikes, ct.Grid(-4, 8, 3 * steps + 1), method="cbp")

    eta = report(4).eta
    limit = float(2 * abs(eta(0.0, 3)) / eta(0.0, 4))
    coarse, fine = (report(round(4 / (share * limit))).ic for share in (1.05, 0.95))
    return by.sampled(
        coarse.holds is True and fine.holds is False,
        f"For spikes 4 apart that is {limit:.3g}. The margin of (IC_h) is {coarse.margin:.1g} at a "
        f"step 5% above it, and {fine.margin:.1g} at 5% below.",
    )


@section.claim('(IC_h), "whenever separated"', REFUTED, SUBSTANCE)
def ic_h_separated() -> Finding:
    """η‴ ≠ 0 at every spike that is far enough from the others."""
    spikes = ct.Spikes([-4, 0, 4], [1, 1, 1])
    outer, middle = ct.check(GAUSSIAN, spikes, ct.Grid(-8, 8, 17), method="cbp").eta([-4, 0], 3)
    alone = at_zero(GAUSSIAN.kappa, 3)
    return by.every(
        by.instance(by.exact(sp.Ne(alone, 0), f"For one spike it is {alone}.")),
        by.sampled(
            abs(middle) > 1e-12,
            "By symmetry it also vanishes at the middle of three equally spaced ones: with 4 "
            f"between them it is {abs(middle):.6f} there, and {outer:.6f} at the first.",
        ),
    )


@ic_h_separated.corrected(PROVED)
def two_spikes() -> Finding:
    """For two Gaussian spikes it is so, at every separation from 4 up."""
    eta, denominator, decay = pair_certificate(1)
    gaussian = {decay: sp.exp(-(sp.Symbol("d") ** 2) / 2)}
    factors = sp.expand(eta[3] / decay), denominator
    return by.every(
        by.bounded(-factors[0].subs(gaussian), {"d": (4, np.inf)}, -0.1, "η‴ has a closed form,"),
        by.bounded(
            -factors[1].subs(gaussian), {"d": (4, np.inf)}, -0.1, "and its sign is enclosed."
        ),
    )


WEIGHTS = (0, 0.25, 0.5, 0.75, 0.9, 1)
CIRCLE = ct.Grid(0, 1, 20, periodic=True)


@cache
def errors(shift: float, lam: float) -> np.ndarray:
    """Return Figure 7's error at each τ of `WEIGHTS`."""
    truth = off_grid(20, 1 / 20, shift)
    found = (ct.recover(ct.Fourier(4), truth, CIRCLE, lam=lam, tau=tau).raw for tau in WEIGHTS)
    return np.array([ct.mmd(raw, truth) for raw in found])


@section.claim("Fig 7", SUPPORTED)
def figure_7() -> Finding:
    """With fc = 4 and 20 grid points, τ = 0 is best for spikes on the grid, and the best τ grows
    with their shift. We take amplitudes 2 and 3, and λ = 0.1."""
    best = [WEIGHTS[errors(shift, 0.1).argmin()] for shift in (0, 0.1, 0.2, 0.3)]
    costs = [errors(0, lam)[-1] / errors(0, lam)[0] for lam in (0.1, 0.01)]
    value = ct.check(ct.Fourier(4), off_grid(20, 1 / 20, 0.3), CIRCLE).ic.value
    return by.sampled(
        [best[0] == 0 < best[-1], *(np.diff(best) >= 0)],
        f"Among τ = {by.listed(WEIGHTS)}, the best is {by.listed(best)} for shifts of 0, 0.1h, "
        f"0.2h and 0.3h. On the grid, τ = 1 multiplies the error by {costs[0]:.2g}, and at "
        f"λ = 0.01 by {costs[1]:.2g}. At 0.3h and τ = 1, the largest f0 off the support is "
        f"{value**2:.3f}.",
    )


def figure_8_case(count: int) -> tuple[ct.Spikes, ct.Grid]:
    """Return Figure 8's spikes and its grid of `count` points."""
    return off_grid(count, 1 / (count - 1), 0.2), ct.Grid(0, 1, count)


def degenerates(blur: ct.GaussianBlur, name: str) -> Finding:
    """Judge Figure 8's trend for this blur."""
    counts = (10, 16, 20, 30, 40, 60)
    sr_lasso, cbp = (
        [n for n in counts if ct.check(blur, *figure_8_case(n), method=method).ic.holds]
        for method in ("sr-lasso", "cbp")
    )
    return by.sampled(
        [len(sr_lasso) == len(counts), counts[0] in cbp, counts[-1] not in cbp],
        f"{name}: of N = {by.listed(counts)}, SR-Lasso's condition holds at {len(sr_lasso)}, and "
        f"C-BP's at {by.listed(cbp)}.",
    )


@section.claim("Fig 8, as described", UNDECIDED)
def figure_8() -> Finding:
    """As the grid is refined from N = 10, C-BP's certificate degenerates and SR-Lasso's does not.
    The text gives 50 samples of exp(−(x − t)²/σ²), but no σ."""
    samples = np.linspace(0, 1, 50)
    return by.readings(
        *(degenerates(ct.GaussianBlur(samples, s / np.sqrt(2)), f"σ = {s}") for s in (0.1, 0.15))
    )


@section.claim("Fig 8, with the published settings", SUPPORTED)
def figure_8_published() -> Finding:
    """The same, with the settings reported for the authors' experiment: 20 samples of
    exp(−(x − t)²/2σ²), σ = 0.1, and spikes of 2 and 3 shifted by 0.2h."""
    blur = ct.GaussianBlur(np.linspace(0, 1, 20), 0.1)
    sr_lasso, cbp = (
        [len(ct.recover(blur, *figure_8_case(n), method=method, lam=0.5).raw) for n in (20, 30, 40)]
        for method in ("sr-lasso", "cbp")
    )
    evidence = (
        f"At N = 20, 30, 40 and λ = 0.5, SR-Lasso uses {by.listed(sr_lasso)} grid points and C-BP "
        f"{by.listed(cbp)}."
    )
    sparser = [ours == 2 < theirs for ours, theirs in zip(sr_lasso, cbp, strict=True)]
    return by.every(degenerates(blur, "20 samples"), by.sampled(sparser, evidence))


@section.claim("Notebook sign of b", REFUTED, TYPO)
def sign_of_b() -> Finding:
    """(IC) may be tested with b = −a·t·k/τ. The authors' notebook is reported to do so; it is not
    run here, and the paper's text has the right sign."""
    right, flipped = (
        ct.check(ct.Fourier(4), off_grid(20, 1 / 20, side * np.array([0.3, -0.3])), CIRCLE).ic
        for side in (1, -1)
    )
    return by.sampled(
        right.holds == flipped.holds,
        "In Figure 7's setting with shifts of 0.3h and −0.3h, the largest f0 off the support is "
        f"{right.value**2:.4f}, and {flipped.value**2:.4f} with b reversed.",
    )


@sign_of_b.corrected(PROVED)
def positive_b() -> Finding:
    """b = +a·t·k/τ, as in equation 9."""
    return eq_9.check()
