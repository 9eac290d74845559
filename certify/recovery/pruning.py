"""Least squares on a set of spikes, less those that the fit can do without."""

import math

import numpy as np

from certify.inputs import Array
from certify.solvers.fit import Fit, Penalty
from certify.solvers.gridless.descent import descend
from certify.solvers.gridless.quadratic import Quadratic
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.signal import Samples

# A refit ends when the gradient is this share of ‖r‖: far below the statistical error.
TOL = 1e-6
# Within this many widths, one spike may stand for two.
MERGE_REACH = 2.0
# A pass ends after this many merges in a row have failed.
MAX_FAILED_MERGES = 10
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
    while len(fit) > 1:
        model = Quadratic(fit.residual, fit.x, fit.c, region)
        size, other, own = model.size, model.nearest, np.arange(len(fit))
        offset = region.offset(fit.x, fit.x[other])
        distance = np.abs(offset * np.maximum(model.sharpness, model.sharpness[other])).max(1)
        weaker = (size < size[other]) | ((size == size[other]) & (own < other))
        # Of two faint neighbours the stronger stays for now: together they may be one real spike.
        faint = (size < least) & (weaker | (distance > MERGE_REACH))
        close = np.flatnonzero(weaker & (distance < MERGE_REACH))
        if faint.any():
            fewer = fit.only(~faint)
        else:
            fewer = _merged(fit, model, close[np.argsort(distance[close])], least)
        if fewer is fit:
            return fit
        fit = refitted(fewer, region)
    return fit if fit.mass >= least else Fit.empty(fit.data)


def _merged(fit: Fit, model: Quadratic, candidates: Array, least: float) -> Fit:
    """Merge each candidate into its nearest spike, if the spikes around can make up for it."""
    x, c, residual, region = fit.x.copy(), fit.c.copy(), fit.residual, model.region
    kept, failures = np.ones(len(fit), bool), 0
    for i, j in zip(candidates, model.nearest[candidates], strict=True):
        if failures == MAX_FAILED_MERGES:
            break
        if not kept[j]:
            continue
        near = np.r_[j, np.setdiff1d(model.neighbours[i], [i, j])]
        near = near[kept[near]]
        own_data = Fit(residual, x[np.r_[i, near]], -c[np.r_[i, near]]).residual
        new_x, new_c = x[near], c[near]
        new_x[0], new_c[0] = model.joined(j, x[[j, i]], c[[j, i]])
        target = residual.norm**2 + least**2
        trial = refitted(Fit(own_data, new_x, new_c), region, target)
        if trial.residual.norm**2 >= target:
            failures += 1
            continue
        x[near], c[near], kept[i], failures = trial.x, trial.c, False, 0
        if not isinstance(trial.residual, Samples):  # its terms would pile up
            break
        residual = trial.residual
    return fit if kept.all() else Fit(fit.data, x[kept], c[kept])
