"""Damped Newton descent on the amplitudes and positions of a fixed set of spikes."""

import math

import numpy as np

from certify.solvers.fit import Fit, Penalty
from certify.solvers.gridless.quadratic import Quadratic
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.signal import ROUNDING
from certify.solvers.gridless.step import Step

MAX_STEPS = 100
# After this many steps in which neither the objective nor the gradient falls, it is all rounding.
MAX_IDLE_STEPS = 6
# The Hessian has a unit diagonal. Damping runs between these, and jumps to the middle one.
LEAST_DAMPING, FIRST_DAMPING, MAX_DAMPING = 1e-14, 1e-11, 1e6
# In widths: spikes this close are merged if that gains, and this close if it costs nothing.
TOUCHING, COINCIDENT = 0.05, 1e-3


def slide(
    fit: Fit, penalty: Penalty, region: Region, tol: float, max_steps: int = MAX_STEPS
) -> Fit:
    """Return a local minimiser of the objective in the spikes' amplitudes and positions.

    It stops when the gradient is below `tol` times the level (or times ‖r‖, with no penalty), or
    is lost in rounding. Under a penalty, spikes may vanish or merge.
    """
    return descend(fit, penalty, region, tol, max_steps)[0]


def descend(
    fit: Fit, penalty: Penalty, region: Region, tol: float, max_steps: int
) -> tuple[Fit, bool]:
    """Return the result of `slide`, and whether it stopped before it ran out of steps."""
    damping, previous, least, idle = LEAST_DAMPING, math.inf, math.inf, 0
    for _ in range(max_steps):
        if not len(fit):
            break
        model = Quadratic(fit.residual, fit.x, fit.c, region)
        if penalty and (merged := _merge(fit, model, penalty)):
            fit, previous, least = merged, math.inf, math.inf
            continue
        step = Step(fit, model, penalty)
        steepest, rounding = step.steepest, ROUNDING * fit.scale / 8
        goal = tol * (penalty.level(fit.residual.norm) or fit.residual.norm) + rounding
        if steepest < least / 2:
            least, idle = steepest, 0
        if steepest <= goal or idle >= (1 if steepest < 1e3 * rounding else MAX_IDLE_STEPS):
            break
        value, slack = penalty.objective(fit), _slack(fit, penalty)
        growth = 5.0
        while (trial := step.attempt(damping, value + slack)) is None:
            damping = max(damping, FIRST_DAMPING) * growth
            growth *= 3
            if damping > MAX_DAMPING:
                return fit, True
        # Once the gradient squares at each step, the next need not be looked at.
        ratio = steepest / previous
        if damping == LEAST_DAMPING and 0 < ratio < 1e-2 and steepest * ratio**2 < goal / 100:
            return trial, True
        idle = idle + 1 if penalty.objective(trial) > value - slack else 0
        fit, previous, damping = trial, steepest, max(damping / 10, LEAST_DAMPING)
    else:
        return fit, False
    return fit, True


def _slack(fit: Fit, penalty: Penalty) -> float:
    """Return the rounding error of the objective."""
    level = penalty.level(fit.residual.norm) or 1.0
    return fit.residual.energy_rounding(fit.scale) / level + ROUNDING * penalty.objective(fit)


def _merge(fit: Fit, model: Quadratic, penalty: Penalty) -> Fit | None:
    """Return the fit with touching spikes merged, or None if there are none or it is worse."""
    if len(fit) < 2:
        return None
    own, other = np.arange(len(fit)), model.nearest
    offset = model.region.offset(fit.x[other], fit.x)
    distance = np.abs(offset * model.sharpness).max(1)
    pairs = np.flatnonzero((distance < TOUCHING) & (other[other] == own) & (own < other))
    if not len(pairs):
        return None
    value, slack = penalty.objective(fit), _slack(fit, penalty)
    merged = None
    x, c, kept = fit.x, fit.c, np.ones(len(fit), bool)
    for i, j in zip(pairs, other[pairs], strict=True):
        new_x, new_c, new_kept = x.copy(), c.copy(), kept & (own != j)
        new_x[i], new_c[i] = model.joined(int(i), x[[i, j]], c[[i, j]])
        trial = Fit(fit.data, new_x[new_kept], new_c[new_kept])
        if penalty.objective(trial) <= value + (slack if distance[i] < COINCIDENT else -slack):
            merged, x, c, kept = trial, new_x, new_c, new_kept
    return merged
