"""`check`: can these spikes be recovered?"""

from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.arithmetic import FLOAT_BITS, to_float
from certify.certificates import conditions, outcome
from certify.certificates.analysis import LARGEST_MISS, Analysis
from certify.certificates.batch import best_placement
from certify.certificates.case import Case, dual_vector
from certify.certificates.ladder import (
    DIGITS_BUDGET,
    EDGE_ACCURACY,
    MARGIN_ACCURACY,
    VALUE_ACCURACY,
)
from certify.certificates.outcome import Outcome
from certify.certificates.report import Condition, Report, position
from certify.certificates.windows import LARGEST_BLUR
from certify.designs.grid_design import GRID_METHODS, GridDesign, checked_taus
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array, Seed
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes

if TYPE_CHECKING:
    from certify.certificates.off_grid.report import OffGridReport

FRAGILE_SHARE = 0.05


@overload
def check(
    operator: Operator,
    spikes: Spikes,
    grid: Grid | None = ...,
    *,
    method: Literal["blasso"],
    **options: Any,
) -> "OffGridReport": ...


@overload
def check(
    operator: Operator, spikes: Spikes, grid: Grid | None = ..., **options: Any
) -> Report: ...


def check(  # type: ignore[misc]
    operator: Operator,
    spikes: Spikes,
    grid: Grid | None = None,
    *,
    method: str = "sr-lasso",
    tau: ArrayLike = 1.0,
    noise_norm: float | None = None,
    rigorous: bool = False,
    rng: Seed = 0,
) -> "Report | OffGridReport":
    """Say whether these spikes can be recovered, at which λ, and under how much noise.

    Args:
        operator: What is measured.
        spikes: The true positions and amplitudes.
        grid: Where the method looks. BLASSO needs none.
        method: `sr-lasso`, `lasso`, `cbp` or `blasso`.
        tau: SR-Lasso's weight of the shift: one number, or one an axis. 0 is the Lasso.
        noise_norm: Ask that one λ serve every noise up to this Euclidean norm.
        rigorous: Prove (IC) and (N) in ball arithmetic, and evaluate the paper's Theorem 2.
        rng: The seed of the noise under which the solver confirms a yes.
    """
    inputs.instance(operator, "operator", Operator)
    method = inputs.choice(method, "method", (*GRID_METHODS, "blasso"))
    points = operator.points_of(spikes)
    if noise_norm is not None:
        noise_norm = inputs.positive(noise_norm, "noise_norm", or_zero=True)
    checked_taus(tau, operator.dimension)
    rigorous = inputs.switch(rigorous, "rigorous")
    if method == "blasso":
        from certify.certificates.off_grid.check import check_off_grid

        return check_off_grid(operator, spikes, grid, noise_norm=noise_norm, rigorous=rigorous)
    if grid is None:
        raise InputError(f"method {method!r} needs a grid; only 'blasso' works without one")
    design = GridDesign(operator, grid, method, tau)
    case = Case(design, spikes, best_placement(design, points[None], spikes.amplitudes[None]))
    return _report(case, noise_norm, rigorous, inputs.generator(rng))


def _report(
    case: Case, noise_norm: float | None, rigorous: bool, rng: np.random.Generator
) -> Report:
    design, notes = case.design, []
    ic_name = "(IC_h)" if design.nonnegative else "(IC)"
    if case.placement.shares_a_cell[0]:
        ic, nullspace = (Condition(False, np.nan, np.nan, None, False, n) for n in (ic_name, "(N)"))
        found, p0, bits, certificate_bits = outcome.shared_cell(case), None, FLOAT_BITS, FLOAT_BITS
    else:
        certificate_bits = _certificate_precision(case, rigorous)
        with case.analysis(certificate_bits) as analysis:
            ic, nullspace, p0 = _ic(analysis, ic_name), _nullspace(analysis), _p0(analysis)
            if analysis.certificate.miss[0] > LARGEST_MISS:
                notes.append(
                    "Γ_I has a kernel and no p has Γ_I*p = sign(z*): that is why (IC) fails."
                )
        found, bits = _outcome(case, noise_norm, rng, notes)
        notes += _disagreement(ic, found)
    ties = np.flatnonzero(case.placement.ties[0].any(-1))
    notes += [
        f"The spike at x = {point(case.spikes.points[i])} is a tie between two cells. Either "
        f"is nearest; the figures are for the cell at x = {point(design.grid.at(case.cells[i]))}."
        for i in ties
    ]
    theorem = None
    if rigorous:
        from certify.certificates.theorem import stability_theorem

        notes.append("The windows and the noise figures are floating point, with rounding bounded.")
        if ic.holds:
            sampling_bits = _certificate_precision(case, rigorous=False)
            theorem = stability_theorem(case, certificate_bits, sampling_bits, found.windows)
    return Report(
        **vars(found),
        ic=ic,
        nullspace=nullspace,
        lam_max=case.lam_max,
        fragile=found.retained is not None and found.retained < FRAGILE_SHARE,
        p0=p0,
        method=design.method,
        tau=position(design.tau),
        noise_norm=noise_norm,
        support=case.cells,
        ties=tuple(ties.tolist()),
        notes=tuple(notes),
        bits=max(bits, certificate_bits),
        theorem=theorem,
        _case=case,
        _certificate_bits=certificate_bits,
    )


def _certificate_precision(case: Case, rigorous: bool) -> int:
    """Return the first precision that decides (IC), with all its digits if they come cheap."""
    precisions = case.ladder.precisions(windows=False)[rigorous:]
    if not precisions:
        raise InputError("this problem is too large to prove in ball arithmetic: use fewer cells")
    cheap = case.ladder.affords(DIGITS_BUDGET, windows=False)
    for bits in precisions:
        with case.analysis(bits) as analysis:
            ic = analysis.ic
        wanted = min(VALUE_ACCURACY * max(ic.value[0], 1), MARGIN_ACCURACY * abs(ic.margin[0]))
        if ic.decided[0] and (ic.error[0] < wanted or not cheap):
            break
    return bits


def _outcome(
    case: Case, noise_norm: float | None, rng: np.random.Generator, notes: list[str]
) -> tuple[Outcome, int]:
    """Return the windows' verdict at the first precision that decides it, and that precision."""
    cheap = case.ladder.affords(DIGITS_BUDGET, windows=True)
    precisions = case.ladder.precisions(windows=True)
    for bits in precisions:
        with case.analysis(bits) as analysis:
            found = analysis.recovery
            blur = found.windows.blur[0]
            if case.placement.many_ties[0] and not len(found.windows.row):
                reason = "Too many spikes lie on the borders of cells to try every choice of cells."
                return Outcome(None, reason, breaking_noise=None), bits
            polish = blur > (EDGE_ACCURACY if cheap else LARGEST_BLUR)
            polish |= case.ladder.redoes_radius(found.radius_blur)[0]
            if not found.decided[0] or (polish and bits < precisions[-1]):
                continue
            if not found.recoverable[0]:
                return outcome.without_window(case, analysis), bits
            if blur > LARGEST_BLUR:
                notes.append(
                    "Rounding blurs the windows' edges: only a part that is sure is given."
                )
            return outcome.with_window(case, analysis, noise_norm, rng), bits
    with case.analysis(bits) as analysis:
        return outcome.undecided(case, analysis), bits


def _ic(analysis: Analysis, name: str) -> Condition:
    ic, grid = analysis.ic, analysis.columns.design.grid
    if not analysis.inverse.known[0]:
        return Condition(None, np.nan, np.nan, None, False, name)
    holds = bool(ic.holds[0]) if ic.decided[0] else None
    alone = analysis.supports.cells.shape[1] == grid.size
    proved = holds is not None and analysis.bits > FLOAT_BITS and not analysis.inverse.singular[0]
    worst = None if alone else position(grid.at(ic.worst[0]))
    return Condition(holds, float(ic.value[0]), float(ic.margin[0]), worst, proved, name)


def _nullspace(analysis: Analysis) -> Condition:
    supports, columns = analysis.supports, analysis.columns
    gram = (
        supports.gram
        if supports.nonnegative
        else conditions.sign_gram(supports.gram, supports.signs)
    )
    kernel = conditions.kernel_projector(gram) if analysis.decides_rank else None
    found = conditions.injectivity(gram, columns.rounding, kernel)
    cell = supports.cells[0, found.weakest // (2 if supports.nonnegative else 1)]
    proved = found.holds is True and analysis.bits > FLOAT_BITS
    worst = position(columns.design.grid.at(cell))
    return Condition(found.holds, found.margin, found.margin, worst, proved, "(N)")


def _p0(analysis: Analysis) -> Array | None:
    """Return p0's samples, or else its coefficients (u, v) on (φ̂, τψ); for C-BP, on (φ̂, φ̂′)."""
    design, spikes = analysis.columns.design, analysis.supports.cells.shape[1]
    if not analysis.inverse.known[0]:
        return None
    if design.operator.shape is not None:
        return to_float(dual_vector(analysis).samples).reshape(design.operator.shape)
    u = analysis.columns.native_vectors(analysis.certificate.coefficients.reshape(spikes, -1)).T
    if design.nonnegative:
        u = np.stack([u[0] + u[1], (u[0] - u[1]) * design.grid.lifted_step(u) / 2])
    return arithmetic.to_float(u)


def _disagreement(ic: Condition, found: Outcome) -> list[str]:
    """Say so where (IC), which speaks of the Taylor model as λ → 0, and the windows differ."""
    if ic.holds and found.recoverable is False and not found.windows:
        return [
            f"{ic.name} and the windows disagree: it holds, yet no λ works. It ignores the Taylor "
            "remainder of off-grid data, which needs a λ so large that a spike is lost."
        ]
    if ic.holds is False and found.windows:
        return [
            f"{ic.name} and the windows disagree: it fails, yet there is a window. It speaks only "
            "of λ → 0, and the window lies above that."
        ]
    return []
