"""The off-grid solver's opinion of a verdict on BLASSO."""

import numpy as np

from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.solvers.gridless.fit import Fit, Penalty
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import signal
from certify.solvers.gridless.sliding import minimise

SOLVER_GAP = 1e-10
# Below this share of ‖y‖, a residual of the size of λ has too few digits for that gap.
LEAST_LAM = 1e-7
# Above this share of λ_max or of the weakest spike, the penalty alone could remove a spike.
SMALL_SHARE = 0.01
# Below it, the penalty moves a recoverable spike by less than this many widths.
NEAR = 0.5


def minimiser(scan: Scan, spikes: Spikes, lam: float) -> tuple[Spikes, float]:
    """Return BLASSO's minimiser and its gap. The problem is convex, so the start cannot bias it."""
    x = scan.region.place(spikes.points)
    start = Fit(signal(scan.operator, spikes), x, _coefficients(scan, spikes))
    solution = minimise(scan, start, Penalty(floor=lam), SOLVER_GAP)
    return solution.fit.spikes(), solution.gap


def confirm(
    scan: Scan,
    spikes: Spikes,
    recoverable: bool,
    *,
    margin: float,
    least_singular_value: float,
    lam_max: float,
) -> bool | None:
    """Ask the solver at a λ that should be small enough, and at a smaller one if it disagrees."""
    if not margin > np.finfo(float).eps:
        return None
    sizes, margin = np.abs(_coefficients(scan, spikes)), min(margin, 1)
    lam = 0.05 * sizes.min() * margin * least_singular_value**3
    least, most, solved = LEAST_LAM * sizes.max(), SMALL_SHARE * min(sizes.min(), lam_max), []
    for trial in sorted({max(lam, 100 * least), max(lam / 30, least)}, reverse=True):
        if trial >= most:
            continue
        found, gap = minimiser(scan, spikes, trial)
        solved.append(gap <= 1e-3 * margin)
        same = len(found) == len(spikes) and (recoverable or _is_near(scan, found, spikes))
        if solved[-1] and same == recoverable:
            return True
    return False if solved and all(solved) and lam / 30 >= least else None


def _is_near(scan: Scan, found: Spikes, spikes: Spikes) -> bool:
    """Say whether every spike was found in place: as many others may fit few samples as well."""
    offsets = scan.region.offset(found.points, spikes.points[:, None])
    squares = np.vecdot(offsets @ scan.metric(spikes.points), offsets)
    return bool((squares.min(1) < NEAR**2).all())


def _coefficients(scan: Scan, spikes: Spikes) -> Array:
    """Return the coefficients of the unit-norm atoms."""
    return spikes.amplitudes / scan.operator.normalizer(spikes.points)[:, 0, 0]
