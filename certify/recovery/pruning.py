"""Least squares on a set of spikes, less those that the fit can do without."""

import math

import numpy as np

from certify.solvers.descent import Fit, Penalty, descend
from certify.solvers.quadratic import Quadratic
from certify.solvers.region import Region

# A refit ends when the gradient is this share of ‖r‖: far below the statistical error.
TOL = 1e-6
# Within this many widths, one spike may stand for two.
MERGE_REACH = 2.0
MAX_FAILED_MERGES = 12
# A refit looks at its progress after each stage. It is over once a stage gains less than this
# share of ‖r‖², unless Newton's method has ended it first.
STEPS_A_STAGE, MAX_STAGES, LEAST_GAIN = 6, 15, 1e-4


def refitted(fit: Fit, region: Region, target: float = math.inf) -> Fit:
    """Return the least-squares fit nearby, or give up once ‖r‖² will not come down to `target`."""
    for _ in range(MAX_STAGES):
        before = fit.residual.norm**2
        fit, arrived = descend(fit, Penalty(), region, TOL, STEPS_A_STAGE)
        energy = fit.residual.norm**2
        if arrived or before - energy < max(LEAST_GAIN * energy, (energy - target) / 3):
            break
    return fit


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
        for i in close[np.argsort(distance[close])][: MAX_FAILED_MERGES - failures]:
            j, x, c = other[i], fit.x.copy(), fit.c.copy()
            shift = offset[i] * size[i] / (size[i] + size[j])
            x[j] += shift
            c[j] += c[i] * np.exp(model.twist[j] @ offset[i])
            c[j] *= np.exp(-model.twist[j] @ shift)
            start = Fit(fit.data, region.place(x[own != i]), c[own != i])
            target = fit.residual.norm**2 + least**2
            trial = refitted(start, region, target)
            if trial.residual.norm**2 < target:
                fit = trial
                break
            failures += 1
        else:
            return fit
    return fit if fit.mass >= least else Fit.empty(fit.data)
