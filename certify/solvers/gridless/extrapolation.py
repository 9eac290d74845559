"""Problems whose residual may vanish: CBLasso, and the Beurling minimal extrapolation."""

import dataclasses
import math

from certify.solvers.gridless.descent import slide
from certify.solvers.gridless.fit import Fit, Penalty
from certify.solvers.gridless.peaks import Peaks
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.sliding import Solution, minimise

# The floors under the level, as shares of the data's highest correlation. The dual vector is
# r/level: its gap falls as the floor squared, and its rounding error grows as the inverse.
FLOORS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
FIRST_ACCURATE_FLOOR = 1e-4
# From this λ up the level falls gradually by itself, along with ‖r‖.
SELF_STAGING = 2e-3
# A residual below this share of the data is rounding error: data often come in single precision.
EXACT_SHARE = 1e-7
# Lower floors are hopeless after a stage with this gap, or whose spikes cancel to this degree.
LOST_GAP, LOST_MASS = 1e-4, 30
# Near an exact fit, Newton needs only a few steps.
INTERPOLATION_STEPS = 12


def is_exact(fit: Fit) -> bool:
    """Say whether the fit matches the data to rounding."""
    rounding = fit.residual.energy_rounding(fit.scale)
    return fit.residual.norm**2 <= max((EXACT_SHARE * fit.data.norm) ** 2, rounding)


def minimise_concomitant(
    scan: Scan, fit: Fit, lam: float, tol: float, data_peaks: Peaks
) -> Solution:
    """Minimise ‖r‖ + λ‖μ‖; with λ = 0, minimise ‖μ‖ subject to r = 0.

    Where the minimiser leaves a residual, the first floor below its level is the last stage.
    Otherwise BLASSO's solutions tend to the minimal extrapolation as the floor falls. Their dual
    vectors stay feasible, and least squares moves their spikes onto the data.
    """
    best: Solution | None = None
    for share in FLOORS[1:] if lam > SELF_STAGING else FLOORS:
        penalty = Penalty(share * data_peaks.top, lam)
        stage = minimise(scan, fit, penalty, tol, None if len(fit) else data_peaks)
        fit = stage.fit
        if stage.level > penalty.floor and stage.gap <= tol:
            return stage
        on_floor = stage.level == penalty.floor
        lost = stage.gap > LOST_GAP or fit.mass > LOST_MASS * math.sqrt(len(fit)) * fit.data.norm
        if on_floor and share > FIRST_ACCURATE_FLOOR and not lost:
            continue
        stage = _interpolating(scan, stage, lam) if on_floor else stage
        best = stage if best is None or stage.gap <= best.gap else best
        if best.gap <= tol or lost or not on_floor:
            break
    assert best is not None
    return best


def _interpolating(scan: Scan, stage: Solution, lam: float) -> Solution:
    """Return the stage with its spikes moved onto the data, and the gap of the true problem."""
    fit, _ = slide(stage.fit, Penalty(), scan.region, 0.0, INTERPOLATION_STEPS)
    if not is_exact(fit):
        return dataclasses.replace(stage, gap=math.inf)
    bound = max(stage.bound, lam * stage.residual.norm)
    # The gap is that of the data without their rounding.
    dual = (fit.data.dot(stage.residual) - fit.residual.dot(stage.residual)) / bound
    gap = abs(1 - dual / fit.mass)
    return Solution(fit, stage.residual, bound, stage.level, gap)
