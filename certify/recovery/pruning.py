"""Least squares on a set of spikes, less those that the fit can do without."""

import numpy as np

from certify.solvers.descent import Fit, Penalty, slide
from certify.solvers.quadratic import Quadratic
from certify.solvers.region import Region

# A refit ends when the gradient is this share of ‖r‖: far below the statistical error.
TOL = 1e-7
# Within this many widths, one spike may stand for two.
MERGE_REACH = 2.0
# A trial merge is a refit of this many steps, and this many may fail.
TRIAL_STEPS, MAX_FAILURES = 15, 12


def refitted(fit: Fit, region: Region, max_steps: int = 60) -> Fit:
    """Return the least-squares fit nearby."""
    return slide(fit, Penalty(), region, TOL, max_steps)


def pruned(fit: Fit, region: Region, least: float) -> Fit:
    """Return a least-squares `fit` without the spikes whose loss adds under `least`² to ‖r‖²."""
    failures = 0
    while len(fit) > 1:
        model = Quadratic(fit.residual, fit.x, fit.c, region)
        size, other, own = model.size, model.nearest, np.arange(len(fit))
        offset = region.offset(fit.x, fit.x[other])
        distance = np.abs(offset * np.maximum(model.sharpness, model.sharpness[other])).max(1)
        weaker = (size < size[other]) | ((size == size[other]) & (own < other))
        # Of two faint neighbours the stronger stays for now: together they may be one real spike.
        faint = (size < least) & (weaker | (distance > MERGE_REACH))
        if faint.any():
            fit = refitted(fit.only(~faint), region)
            continue
        close = np.flatnonzero(weaker & (distance < MERGE_REACH))
        for i in close[np.argsort(distance[close])][: MAX_FAILURES - failures]:
            j, x, c = other[i], fit.x.copy(), fit.c.copy()
            shift = offset[i] * size[i] / (size[i] + size[j])
            x[j] += shift
            c[j] += c[i] * np.exp(model.twist[j] @ offset[i])
            c[j] *= np.exp(-model.twist[j] @ shift)
            start = Fit(fit.data, region.place(x[own != i]), c[own != i])
            trial = refitted(start, region, TRIAL_STEPS)
            if trial.residual.norm**2 < fit.residual.norm**2 + least**2:
                fit = refitted(trial, region)
                break
            failures += 1
        else:
            return fit
    return fit if fit.mass >= least else Fit.empty(fit.data)
