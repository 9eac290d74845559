"""BLASSO and CBLasso over the continuum, by inserting peaks and sliding them."""

import math
from dataclasses import dataclass

import numpy as np

from certify.inputs import Array
from certify.model.operator import Operator
from certify.solvers.gridless.descent import MAX_STEPS, slide
from certify.solvers.gridless.fit import Fit, Penalty
from certify.solvers.gridless.peaks import Peaks, find_peaks
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import Signal

MAX_ROUNDS = 200
# Rounds may gain nothing, or end with the spikes still sliding, this often.
MAX_STALLS, MAX_CRAWLS = 3, 4
# Below this share of λ_max, the peaks of the residual are rounding error.
LEAST_STAGE = 1e-11
STAGE_RATIO, STAGE_TOL = 10, 1e-2
MAX_SPIKES = 20_000
# Peaks below this share of the highest wait a round: they may be its side lobes.
# Those that stand alone are let in down to the second share.
INSERTED_SHARE, LONE_SHARE = 0.4, 0.02
# Until no peak is this far above the level, spikes are slid only roughly.
CLEAR_EXCESS = 1.05
# Peaks whose atoms are more coherent than this are not inserted together.
MAX_COHERENCE = 0.7
COHERENCE_BATCH = 256


@dataclass(frozen=True)
class Solution:
    """A fit, and the dual vector p = residual/bound, which has |⟨φ̂(x), p⟩| ≤ 1 in the region.

    Attributes:
        gap: The relative duality gap between `fit` and p.
        level: The weight of the penalty against ½‖r‖² at which p was found.
    """

    fit: Fit
    residual: Signal
    bound: float
    level: float
    gap: float


def peaks_of(scan: Scan, residual: Signal, **options: float | Array | None) -> Peaks:
    """Return `find_peaks` of the correlation with a signal."""
    return find_peaks(scan, residual.correlate, residual.correlate_grid, **options)  # type: ignore[arg-type]


def minimise(
    scan: Scan, fit: Fit, penalty: Penalty, tol: float, peaks: Peaks | None = None
) -> Solution:
    """Minimise ½‖r‖² + level·‖μ‖ over all measures on the scan's region, to a relative gap `tol`.

    Args:
        scan: The operator and the region.
        fit: Where to start.
        penalty: The level, which may follow ‖r‖.
        tol: The gap at which to stop. The result says what was reached.
        peaks: The peaks of the start's residual, if they are known.
    """
    best, stalls, crawls = math.inf, 0, 0
    if peaks is None:
        fit, _ = slide(fit, penalty, scan.region, tol / 100)
    for rounds_left in reversed(range(MAX_ROUNDS)):
        level = penalty.level(fit.residual.norm)
        peaks = peaks or peaks_of(
            scan,
            fit.residual,
            above=level,
            share=INSERTED_SHARE,
            lone_share=LONE_SHARE,
            known=fit.x,
            rough_above=CLEAR_EXCESS * level,
        )
        solution = _solution(fit, penalty, peaks.top)
        stalls, best = (0, solution.gap) if solution.gap < best / 2 else (stalls + 1, best)
        value = penalty.objective(fit)
        done = solution.gap <= tol and (len(fit) or peaks.top <= level * (1 + tol))
        if done or not rounds_left or crawls > MAX_CRAWLS or len(fit) >= MAX_SPIKES:
            break
        fit = _insert(scan, fit, peaks, level, tol)
        fit, steps = slide(fit, penalty, scan.region, tol / 100)
        peaks, crawls = None, crawls + (steps == MAX_STEPS)
        if penalty.objective(fit) < value * (1 - tol):
            stalls = 0
        if stalls >= MAX_STALLS:
            break
    return solution


def minimise_by_stages(scan: Scan, fit: Fit, lam: float, tol: float, data_peaks: Peaks) -> Solution:
    """Solve BLASSO. A small λ is approached from above, where spikes slide more freely."""
    level = data_peaks.top if not len(fit) else lam
    while True:
        level = lam if level < 3 * STAGE_RATIO * lam else level / STAGE_RATIO
        goal = tol if level == lam else max(tol, STAGE_TOL)
        solution = minimise(scan, fit, Penalty(level), goal, None if len(fit) else data_peaks)
        if level == lam:
            return solution
        fit = solution.fit
        if solution.gap > STAGE_TOL or level < LEAST_STAGE * data_peaks.top:
            return _solution(fit, Penalty(lam), solution.bound)


def _solution(fit: Fit, penalty: Penalty, top: float) -> Solution:
    """Return the fit with its gap, given the supremum `top` of its residual's correlation."""
    residual, norm = fit.residual, fit.residual.norm
    level = penalty.level(norm)
    bound = max(top, level)
    # Written as a sum of terms that are each ≥ 0, the gap loses no digits to cancellation.
    aligned = np.vdot(fit.amplitudes, residual.correlate(fit.x)[:, 0]).real if len(fit) else 0.0
    gap = fit.mass - aligned / bound
    if level > penalty.floor:
        gap += norm**2 * (1 / level - 1 / bound)
    else:
        gap += norm**2 * (1 - level / bound) ** 2 / (2 * level)
    primal = fit.mass + norm**2 / level / (1 if level > penalty.floor else 2)
    return Solution(fit, residual, bound, level, max(float(gap / primal), 0.0))


def _insert(scan: Scan, fit: Fit, peaks: Peaks, level: float, tol: float) -> Fit:
    """Add spikes at the peaks above the level, as large as lowers the objective most."""
    heights = np.abs(peaks.values)
    rising = np.flatnonzero(heights > max(level * (1 + tol / 10), LONE_SHARE * peaks.top))
    # No solution needs more spikes than the data have real numbers.
    room = 2 * math.prod(scan.operator.shape or (MAX_SPIKES,))
    rising = rising[: min(room, MAX_SPIKES - len(fit))]
    if not len(rising):
        return fit
    rising = rising[incoherent(scan.operator, peaks.points[rising])]
    x, excess = peaks.points[rising], heights[rising] - level
    c = excess * np.sign(peaks.values[rising])
    # Along c the objective is a parabola, whose second derivative is ‖Σ cᵢφ̂(xᵢ)‖².
    added = Fit(fit.data.zero(), x, c).residual.norm
    c = c * min(1.0, float(excess @ excess) / added**2)
    return Fit(fit.data, np.concatenate([fit.x, x]), np.concatenate([fit.c, c]))


def incoherent(operator: Operator, x: Array) -> Array:
    """Say which of the first points have no earlier one with nearly the same atom."""
    keep = np.ones(len(x), bool)
    if len(x) > 1:
        first = x[:COHERENCE_BATCH]
        gram = np.abs(operator.inner(first, first)[:, 0, :, 0])
        norms = np.sqrt(gram.diagonal())
        keep[: len(first)] = ~np.tril(gram > MAX_COHERENCE * np.outer(norms, norms), -1).any(1)
    return keep
