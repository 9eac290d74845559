"""The verdict on BLASSO, at the first precision that decides it."""

import math
from dataclasses import replace

import numpy as np

from certify import inputs
from certify.arithmetic import FLOAT_BITS, to_float
from certify.certificates.analysis import DECISIVE_SHARE
from certify.certificates.conditions import PRECISIONS
from certify.certificates.ladder import (
    DIGITS_BUDGET,
    MARGIN_ACCURACY,
    MAX_COEFFICIENTS,
    VALUE_ACCURACY,
    VERDICT_BUDGET,
)
from certify.certificates.off_grid.confirmation import confirm
from certify.certificates.off_grid.region import region_of
from certify.certificates.off_grid.report import OffGridReport
from certify.certificates.off_grid.summit import PEAK_ACCURACY, Summit, has_aliases, summit
from certify.certificates.off_grid.vanishing import LARGEST_ERROR, Vanishing, vanishing
from certify.certificates.placement import SNAP_ULPS, checked_amplitudes
from certify.certificates.report import Condition, position
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import signal
from certify.solvers.gridless.sliding import peaks_of
from certify.threads import one_thread

# In several dimensions the search climbs in float64, and cannot see a ridge flatter than this.
LEAST_CURVATURE = 1e-7
# With more unknowns than measurements, |η_V| may be constant. A curvature that is 0 this accurately
# is then taken to be 0, as the eigenvalues were that showed the dependence.
ZERO_CURVATURE = 1e-50


@one_thread
def check_off_grid(
    operator: Operator,
    spikes: Spikes,
    grid: Grid | None,
    *,
    noise_norm: float | None,
    rigorous: bool,
) -> OffGridReport:
    """Return `check` for BLASSO. A grid only says where spikes may lie."""
    if noise_norm:
        raise InputError(
            "BLASSO's verdict is for vanishing noise, so it cannot answer for a noise_norm: "
            "leave that out, or use a method on a grid"
        )
    if rigorous and operator.dimension > 1:
        raise InputError("BLASSO's certificate can be proved in one dimension only")
    _check_spikes(operator, spikes)
    if grid is not None:
        inputs.instance(grid, "grid", Grid)
        spikes = _unwound(operator, spikes, Region.of(operator, grid))
    precisions, accuracy = _effort(operator, len(spikes), rigorous)
    for bits in precisions:
        is_last = bits == precisions[-1]
        with vanishing(operator, spikes, bits) as certificate:
            if certificate.error > accuracy and not is_last:
                continue
            region, closed = region_of(certificate, grid)
            scan = Scan(operator, region)
            top, curvature = summit(certificate, scan), _curvature(certificate)
            if not is_last and not (top.sure and (curvature.holds is not None or top.margin <= 0)):
                continue
            top = _sharpened(top, certificate, spikes)
            is_flat = operator.dimension > 1 and 0 < curvature.margin < LEAST_CURVATURE
            complete = closed and not is_flat and not has_aliases(certificate, region)
            ic, notes = _ic(top, curvature, complete), tuple[str, ...]()
            if rigorous and not certificate.singular:
                ic, notes = _proved(ic, certificate, region, whole_line=grid is None)
            return _report(certificate, spikes, scan, ic, curvature, notes)
    raise AssertionError("the last precision always answers")


def _check_spikes(operator: Operator, spikes: Spikes) -> None:
    checked_amplitudes(spikes.amplitudes, nonnegative=False)
    x = operator.points_of(spikes)
    if x.size + 2 * len(x) > MAX_COEFFICIENTS:
        raise InputError(
            f"{len(x):,} spikes are too many: the limit is {MAX_COEFFICIENTS:,} coefficients"
        )
    sizes = np.maximum(np.abs(x), [period or 0.0 for period in operator.periods])
    blur = SNAP_ULPS * np.spacing(np.maximum(sizes[:, None], sizes))
    if (np.abs(Region.of(operator, None).offset(x[:, None], x)) <= blur).all(-1).sum() > len(x):
        raise InputError("two spikes have the same position: add their amplitudes")


def _unwound(operator: Operator, spikes: Spikes, region: Region) -> Spikes:
    """Move spikes by whole periods towards a region that is only a part of the circle."""
    x, middle = spikes.points, (region.start + region.stop) / 2
    nearest = middle + Region.of(operator, None).offset(x, middle)
    outside = (x < region.low) | (x > region.high)
    return Spikes(np.where(outside, nearest, x), spikes.amplitudes) if outside.any() else spikes


def _effort(operator: Operator, spikes: int, rigorous: bool) -> tuple[tuple[int, ...], float]:
    """Return the precisions that can be afforded, and the accuracy of η_V to seek with them."""
    samples, points = sum(operator.shape or ()), 100 * spikes * 10**operator.dimension
    # The search in balls costs about a product a sample, or twenty a spike, at each of its points.
    work = (samples + 20 * spikes) * points + spikes**3
    if rigorous and work + 500 * samples**2 > 10 * VERDICT_BUDGET:
        raise InputError("this problem is too large to prove in ball arithmetic")
    precisions = PRECISIONS[rigorous:] if rigorous or work < VERDICT_BUDGET else PRECISIONS[:1]
    return precisions, VALUE_ACCURACY if work < DIGITS_BUDGET else LARGEST_ERROR


def _sharpened(top: Summit, certificate: Vanishing, spikes: Spikes) -> Summit:
    """Return the summit with its height in balls: one point is cheap even where a search is not."""
    operator, unknowns = certificate.p.operator, spikes.points.size + 2 * len(spikes)
    work = unknowns**2 * (unknowns + math.prod(operator.shape or ()))
    wanted, error = MARGIN_ACCURACY * abs(top.margin), certificate.error
    if top.where is None or not top.sure or error <= wanted or work > DIGITS_BUDGET:
        return top
    for bits in PRECISIONS[PRECISIONS.index(certificate.bits) + 1 :]:
        with vanishing(operator, spikes, bits) as precise:
            (margin,), (error,) = precise.margins(top.where[None])
        if error <= wanted:
            return replace(top, margin=float(margin))
    return top


def _curvature(certificate: Vanishing) -> Condition:
    x = certificate.x
    bends, error = certificate.curvatures() if certificate.exists else (np.full(1, np.nan), 0.0)
    bend = float(bends.min())
    holds = bend > 0 if error < DECISIVE_SHARE * abs(bend) else None
    proved = holds is not None and certificate.bits > FLOAT_BITS and x.shape[1] == 1
    if certificate.singular and abs(bend) <= error < ZERO_CURVATURE:
        holds, bend, proved = False, 0.0, False
    return Condition(holds, bend, bend, position(x[bends.argmin()]), proved, "curvature")


def _nullspace(certificate: Vanishing) -> Condition:
    found, weakest = certificate.injectivity()
    proved, worst = bool(found.holds) and certificate.bits > FLOAT_BITS, certificate.x[weakest]
    return Condition(
        found.holds, found.margin, found.margin, position(worst), proved, "injectivity"
    )


def _ic(top: Summit, curvature: Condition, complete: bool) -> Condition:
    """Return whether |η_V| < 1 off the spikes, from a search that may not be `complete`."""
    holds = top.margin > 0 if top.sure else None
    if holds and not complete:
        holds = None
    if holds and not curvature.holds:  # |η_V| then passes 1, or may do, right beside a spike
        return _below_one(curvature.holds, 0.0, np.atleast_1d(curvature.worst))
    return _below_one(holds, top.margin, top.where)


def _below_one(
    holds: bool | None, margin: float, where: Array | None, proved: bool = False
) -> Condition:
    worst = None if where is None else position(where)
    return Condition(holds, 1 - margin, margin, worst, proved, "|η_V| < 1")


def _proved(
    ic: Condition, certificate: Vanishing, region: Region, whole_line: bool
) -> tuple[Condition, tuple[str, ...]]:
    """Return the search's verdict as the proof leaves it, and a note if the proof fails."""
    from certify.certificates.off_grid.proof import prove

    if not ic.holds:  # a no already rests on a point at which balls show |η_V| > 1
        return replace(ic, proved=ic.holds is False), ()
    obstacle, witness = prove(certificate, region, whole_line)
    if obstacle is None:
        return replace(ic, proved=True), ()
    if witness is None:
        return ic, (f"The search finds |η_V| < 1, but the proof fails: {obstacle}.",)
    (margin,), (error,) = certificate.margins(np.array([witness]))
    refuted = bool(margin < -error)
    return _below_one(False if refuted else None, float(margin), np.array(witness), refuted), ()


def _report(
    certificate: Vanishing,
    spikes: Spikes,
    scan: Scan,
    ic: Condition,
    curvature: Condition,
    notes: tuple[str, ...],
) -> OffGridReport:
    nullspace, confirmed = _nullspace(certificate), None
    lam_max = peaks_of(scan, signal(scan.operator, spikes), share=1.0).top
    recoverable: bool | None = (ic.holds and curvature.holds and nullspace.holds) or None
    if False in (ic.holds, curvature.holds):
        recoverable = False
    reason = _reason(recoverable, certificate.exists, ic, curvature)
    if recoverable is not None:
        confirmed = confirm(
            scan,
            spikes,
            recoverable,
            margin=min(ic.margin, curvature.margin) if recoverable else abs(ic.margin),
            least_singular_value=nullspace.margin,
            lam_max=lam_max,
        )
    # Only a yes rests on the search, which may have missed a peak.
    if recoverable and confirmed is False and not ic.proved:
        recoverable, reason = None, "The search finds |η_V| < 1, but the solver disagrees."
    return OffGridReport(
        recoverable=recoverable,
        reason=reason,
        ic=ic,
        curvature=curvature,
        nullspace=nullspace,
        lam_max=lam_max,
        confirmed=confirmed,
        p0=_p0(certificate) if certificate.exists else None,
        region=tuple(zip(scan.region.start.tolist(), scan.region.stop.tolist(), strict=True)),
        notes=notes,
        bits=certificate.bits,
        _operator=scan.operator,
        _spikes=spikes,
    )


def _reason(recoverable: bool | None, exists: bool, ic: Condition, curvature: Condition) -> str:
    if recoverable:
        return (
            "For vanishing noise and λ, BLASSO returns one spike near each true one and no other."
        )
    if recoverable is None and curvature.holds and abs(ic.margin) < PEAK_ACCURACY:
        return f"|η_V| is 1 up to rounding at x = {point(ic.worst)}, as at an alias of a spike."
    if recoverable is None:
        return "Whether |η_V| stays below 1 off the spikes, and bends down at them, is not settled."
    if not exists:
        return "There are too few measurements: no η_V takes the spikes' signs and is flat at them."
    if curvature.margin == 0:
        return "There are too few measurements: |η_V| is flat, and does not single the spikes out."
    if curvature.holds is False:
        where = point(curvature.worst)
        return f"|η_V| bends upward at x = {where}, so BLASSO splits or moves that spike."
    return (
        f"|η_V| reaches {ic.value:.6g} at x = {point(ic.worst)}, so even for vanishing "
        "noise BLASSO returns other spikes than these."
    )


def _p0(certificate: Vanishing) -> Array:
    p, shape = certificate.p, certificate.p.operator.shape
    if shape is None:
        return to_float(p.weights).T
    return to_float(p.samples).reshape(shape)
