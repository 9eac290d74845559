"""Damped Newton descent on the amplitudes and positions of a fixed set of spikes."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from certify.solvers.gridless.fit import Fit, Penalty
from certify.solvers.gridless.quadratic import Quadratic
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.signal import ROUNDING
from certify.solvers.gridless.step import Step

MAX_STEPS = 100
# After this many steps in which neither the objective nor the gradient falls, it is all rounding.
MAX_IDLE_STEPS = 6
# The Hessian has a unit diagonal. Damping runs between these, and jumps to the middle one.
LEAST_DAMPING, FIRST_DAMPING, MAX_DAMPING = 1e-14, 1e-11, 1e6
# Least squares counts the residual's curvature only after a step that leaves this share of ‖r‖².
# A residual that is about to vanish bends the model of close spikes the wrong way.
SLOW_SHARE = 0.95
# In widths: spikes this close are merged if that gains, and this close if it costs nothing.
TOUCHING, COINCIDENT = 0.05, 1e-3
# A least-squares fit ends when a step gains this share of the noise's variance. The gradient cannot
# tell: among close spikes it is small long before the minimum.
REFIT_GAIN = 1e-2
# Data with no samples have no noise, and are fitted as closely as this many samples would be.
MANY_SAMPLES = 1e6
# A target is out of reach if the last few steps, repeated this often, would not get there.
RECENT_STEPS, PATIENCE = 3, 20


def slide(
    fit: Fit, penalty: Penalty, region: Region, tol: float, max_steps: int = MAX_STEPS
) -> tuple[Fit, int]:
    """Return a local minimiser in the spikes' amplitudes and positions, and the steps taken.

    It stops when the gradient is below `tol` times the level (or times ‖r‖, with no penalty), or
    is lost in rounding. Under a penalty, spikes may vanish or merge.
    """
    last, steps = fit, 0
    for reached in islice(_descent(fit, penalty, region, tol), max_steps):
        last, steps = reached, steps + 1
    return last, steps


def refit(
    fit: Fit, region: Region, target: float = math.inf, max_steps: int = MAX_STEPS
) -> tuple[Fit, int]:
    """Return the least-squares fit nearby, as closely as noise warrants, and the steps taken.

    It gives up once ‖r‖² will not come down to `target`.
    """
    samples = min(math.prod(fit.data.operator.shape or (MANY_SAMPLES,)), MANY_SAMPLES)
    energy, gains = fit.residual.norm**2, [math.inf]
    for reached in islice(_descent(fit, Penalty(), region, 0.0), max_steps):
        gains.append(energy - reached.residual.norm**2)
        fit, energy = reached, reached.residual.norm**2
        # Gains that still rise come from damped steps.
        settled = gains[-1] < min(gains[-2], REFIT_GAIN * energy / samples)
        if settled or energy - PATIENCE * sum(gains[-RECENT_STEPS:]) > target:
            break
    return fit, len(gains) - 1


def _descent(fit: Fit, penalty: Penalty, region: Region, tol: float) -> Iterator[Fit]:
    """Yield the fit after each step."""
    damping, previous, least, idle = LEAST_DAMPING, math.inf, math.inf, 0
    margin = 1.0 if penalty else 1e-2  # under a penalty, the duality gap checks the result
    curved = bool(penalty)
    while len(fit):
        level = penalty.level(fit.residual.norm)
        model = Quadratic(fit.residual, fit.x, fit.c, region, level, curved)
        if penalty and (merged := _merge(fit, model, penalty)):
            fit, previous, least = merged, math.inf, math.inf
            yield fit
            continue
        step = Step(fit, model, penalty)
        steepest, rounding = step.steepest, ROUNDING * fit.scale / 8
        if steepest < least / 2:
            least, idle = steepest, 0
        most_idle = 1 if steepest < 1e3 * rounding else MAX_IDLE_STEPS
        if steepest <= _goal(fit, penalty, tol) + rounding or idle >= most_idle:
            return
        value, slack = penalty.objective(fit), _slack(fit, penalty)
        growth = 5.0
        while (trial := step.attempt(damping, value + slack)) is None:
            damping = max(max(damping, FIRST_DAMPING) * growth, step.stiffness)
            growth *= 3
            if damping > MAX_DAMPING:
                return
        yield trial
        # Once the gradient squares at each step, the next need not be looked at.
        ratio, goal = steepest / previous, _goal(trial, penalty, tol) + rounding
        if damping == LEAST_DAMPING and 0 < ratio < 1e-2 and steepest * ratio**2 < goal * margin:
            return
        idle = idle + 1 if penalty.objective(trial) > value - slack else 0
        curved = bool(penalty) or penalty.objective(trial) > SLOW_SHARE * value
        fit, previous, damping = trial, steepest, max(damping / 10, LEAST_DAMPING)


def _goal(fit: Fit, penalty: Penalty, tol: float) -> float:
    """Return the gradient that is small enough."""
    return tol * (penalty.level(fit.residual.norm) or fit.residual.norm)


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
