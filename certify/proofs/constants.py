"""`kernel_constants`: Theorem 3's hypotheses for one kernel, proved or refuted."""

from collections.abc import Iterator, Sequence

import sympy as sp

from certify import inputs
from certify.arithmetic import balls
from certify.errors import InputError
from certify.model.kernel import Kernel
from certify.proofs.enclosure import Enclosure, place
from certify.proofs.envelope import Envelope, delta_min
from certify.proofs.findings import Findings
from certify.proofs.hypotheses import BUDGET, TAU, Hypotheses
from certify.proofs.kernel_report import KernelConstants, Suggestion
from certify.proofs.outward import (
    BITS,
    Side,
    decimal,
    round_down,
    round_up,
)
from certify.proofs.shape import Shape
from certify.proofs.supremum import enclose_formula
from certify.proofs.theorem import Guarantee, Theorem
from certify.symbolic.parser import exact, parse

LEMMA_5_GAMMA = "min(0.1, abs(1 - tau^2)/2)"
# Beyond these, τ and lengths (in widths 1/k) say nothing more, and floats start to overflow.
LEAST_RATIO, GREATEST_RATIO = 1e-6, 1e6
# A suggestion shrinks Lemma 5's γ by these factors in turn.
GAMMA_DIVISORS = 1, 2, 10, 100


def kernel_constants(
    kernel: object,
    *,
    tau: float | Sequence[float] = (0.8, 1.0),
    radius: float | None = None,
    gamma: float | str | sp.Expr | None = None,
    separation: float | None = None,
) -> KernelConstants:
    """Prove or refute Theorem 3's hypotheses, and turn them into explicit conditions for (IC).

    The hypotheses are κ″(0)²/κ⁗(0) < τ² ≤ 1 and, for some δ < 1 and μ > 0,

        K0″ + 2γ|K1″| ≤ (1 − δ)·K0″(0) and K2″ ≤ (1 − δ)·K2″(0)  for |x| ≤ r,
        K0 + 2γ|K1| ≤ 1 − μ and K2 ≤ 1 − μ  for |x| ≥ r, up to half a period.

    Args:
        kernel: A kernel with four derivatives, or an operator with a `.kernel`, such as `Fourier`.
        tau: One τ, or the ends of an interval.
        radius: r, in the units of x. None searches for the one with the largest μ·(1 − δ).
        gamma: The bound on γ = kt/τ², where t is a spike's shift: a number or a formula in `tau`.
            None is Lemma 5's min(0.1, (1 − τ²)/2).
        separation: The least distance between the spikes' grid points, for δ_min and the theorem.
    """
    profile = getattr(kernel, "kernel", None)
    if not isinstance(profile, Kernel):
        raise InputError(
            "kernel must be a certify.Kernel or a translation-invariant operator such as Fourier, "
            f"not {type(kernel).__name__}"
        )
    taus = _taus(tau)
    gamma_text, bound = _gamma(gamma, taus)
    with balls.precision(BITS):
        shape = Shape(profile)
        width = 1 / float(shape.k)
        radius = None if radius is None else _length(radius, "radius", width)
        separation = None if separation is None else _length(separation, "separation", width)
        if radius is not None and radius >= shape.reach:
            raise InputError(f"radius must be at most half the period, {shape.reach:g}")

        hypotheses = Hypotheses(shape, taus, bound)
        proof = Findings(hypotheses, hypotheses.plan()[0] if radius is None else radius)
        holds, reason = proof.verdict(searched=radius is None)
        suggestion = None if holds else _suggest(shape, taus, gamma_text, bound)
        if suggestion is not None:
            reason += f" They are proved with {suggestion}."

        envelope = Envelope(shape) if holds or separation is not None else None
        theorem, remark = None, ""
        if holds and envelope is not None:
            theorem, remark = _finish(proof, envelope, separation)
        ratios = [ratio.lower for ratio in proof.near if ratio is not None]
        return KernelConstants(
            holds=holds,
            reason=reason + remark,
            failed=proof.failed,
            kernel=repr(kernel),
            tau=taus,
            gamma=gamma_text,
            radius=proof.radius,
            far_k0=proof.far[0],
            far_k2=proof.far[1],
            near_k0=proof.near[0],
            near_k2=proof.near[1],
            delta=round_up(1 - decimal(min(ratios))) if ratios else None,
            mu=round_down(1 - decimal(max(far.upper for far in proof.far))),
            shift=_largest_shift(hypotheses),
            separation=separation,
            delta_min=delta_min(envelope, separation) if envelope and separation else None,
            theorem=theorem,
            separated=True if theorem and separation and theorem.separation <= separation else None,
            suggestion=suggestion,
            _kernel=profile,
            _gamma=bound,
        )


def _finish(
    proof: Findings, envelope: Envelope, separation: float | None
) -> tuple[Guarantee | None, str]:
    """Return the explicit theorem at the least τ, and any remark on it."""
    given = proof.hypotheses
    if given.tau[0] == 1:
        return None, " At τ = 1 a peak has no curvature, so they give no condition for (IC)."
    if not envelope.is_summable:
        return None, " The kernel was not shown to decay fast enough for any separation to do."
    single = Hypotheses(given.shape, (given.tau[0],) * 2, given.gamma_formula)
    theorem = Theorem(single, envelope, proof.radius)
    if separation is not None and (guarantee := theorem.at(separation)):
        return guarantee, ""
    guarantee = theorem.least()
    if guarantee is None:
        return None, " No separation was found that gives (IC)."
    if guarantee.separation > given.shape.reach:
        return guarantee, " The separation for (IC) passes half a period: it covers one spike only."
    if separation is not None:
        return guarantee, f" A separation of {separation:g} was not shown to be enough for (IC)."
    return guarantee, ""


def _suggest(shape: Shape, taus: Side, gamma_text: str, gamma: sp.Expr) -> Suggestion | None:
    """Change the radius, then γ, then τ, until the hypotheses can be proved."""

    def candidates() -> Iterator[tuple[Side, str, sp.Expr]]:
        gammas = [(gamma_text, gamma)]
        for divisor in GAMMA_DIVISORS:
            text = LEMMA_5_GAMMA + f"/{divisor}" * (divisor > 1)
            gammas.append((text, parse(text, ["tau"])))
        least = float(shape.fourth.rsqrt())
        inside = [round(least + share * (1 - least), 3) for share in (0.5, 0.8, 0.2)]
        for choice in (taus, *((tau, tau) for tau in inside)):
            if least < choice[0] and choice[1] <= 1:
                yield from ((choice, *pair) for pair in gammas)

    for choice, text, bound in candidates():
        hypotheses = Hypotheses(shape, choice, bound)
        planned, score = hypotheses.plan()
        if score > 0 and Findings(hypotheses, planned).verdict()[0]:
            return Suggestion(choice, text, planned)
    return None


def _largest_shift(hypotheses: Hypotheses) -> Enclosure:
    box = {"tau": hypotheses.tau}
    found = enclose_formula(TAU**2 * hypotheses.gamma_formula, box, tol=1e-12, budget=BUDGET)
    lower, upper = (decimal(end) / hypotheses.shape.k for end in (found.lower, found.upper))
    state = round_down(lower), round_up(upper), found.where, found.converged, found.reason
    return Enclosure(*state, "τ²γ/k", box, boxes=found.boxes)


def _taus(tau: object) -> Side:
    ends = inputs.reals(tau, "tau")
    if ends.shape not in ((), (2,)) or ends.flat[0] > ends.flat[-1]:
        raise InputError("tau must be one number, or a pair (low, high) with low ≤ high")
    if not LEAST_RATIO <= ends.min() <= ends.max() <= GREATEST_RATIO:
        raise InputError(f"tau must be positive, from {LEAST_RATIO:g} to {GREATEST_RATIO:g}")
    return float(ends.flat[0]), float(ends.flat[-1])


def _gamma(gamma: object, taus: Side) -> tuple[str, sp.Expr]:
    """Return the bound on |γ| as text and as a formula that is never negative."""
    given = LEMMA_5_GAMMA if gamma is None else gamma
    bound = parse(given, ["tau"]) if isinstance(given, str | sp.Expr) else exact(given, "gamma")
    top, bottom = (
        enclose_formula(sign * bound, {"tau": taus}, tol=1e-3, budget=BUDGET) for sign in (1, -1)
    )
    if bottom.lower > 0:
        raise InputError(f"gamma bounds |γ|, but it is negative at {place(bottom.where)}")
    if max(top.upper, bottom.upper) > GREATEST_RATIO:
        raise InputError(f"gamma must be defined, and at most {GREATEST_RATIO:g}, at every tau")
    return str(given), bound if bottom.upper <= 0 else sp.Abs(bound)


def _length(value: object, name: str, width: float) -> float:
    length = inputs.positive(value, name)
    if not LEAST_RATIO <= length / width <= GREATEST_RATIO:
        raise InputError(
            f"{name} is in the units of x, and must be within a factor {GREATEST_RATIO:g} of the "
            f"kernel's width, {width:g}"
        )
    return length
