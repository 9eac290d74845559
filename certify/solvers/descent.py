"""Damped Newton descent on the amplitudes and positions of a fixed set of spikes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.errors import InputError
from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.solvers.quadratic import Quadratic, factor
from certify.solvers.region import Region
from certify.solvers.signal import ROUNDING, Signal

MAX_STEPS = 100
# No spike moves by more than this many widths in one step.
REACH = 1.0
# The Hessian has a unit diagonal. Damping runs between these, and jumps to the middle one.
LEAST_DAMPING, FIRST_DAMPING, MAX_DAMPING = 1e-13, 1e-6, 1e6
MAX_BOX_ROUNDS = 8
# Spikes closer than this many widths are merged, if that costs nothing.
TOUCHING = 0.05


@dataclass(frozen=True)
class Penalty:
    """The weight of Σ|cᵢ| against ½‖r‖²: the level max(floor, slope·‖r‖).

    BLASSO has slope 0. CBLasso has slope λ, and a floor that keeps it smooth near r = 0.
    """

    floor: float = 0.0
    slope: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.floor or self.slope)

    def level(self, norm: float) -> float:
        """Return the level at a residual of this norm."""
        return max(self.floor, self.slope * norm)

    def objective(self, fit: "Fit") -> float:
        """Return the objective, up to a constant factor."""
        norm = fit.residual.norm
        level = self.level(norm)
        if not level:
            return norm**2 / 2
        return norm**2 / (2 * level) + fit.mass + (level / self.slope**2 / 2 if self.slope else 0)


class Fit:
    """Spikes at the points `x`, with coefficients `c` on unit-norm atoms, fitted to `data`."""

    def __init__(self, data: Signal, x: Array, c: Array) -> None:
        self.data, self.x = data, x
        self.c = c.astype(complex if data.is_complex else float, copy=False)
        self.amplitudes = self.c * data.operator.normalizer(x)[:, 0, 0] if len(x) else self.c
        self.residual = data.minus(x, self.amplitudes)
        self.mass = float(np.abs(c).sum())
        self.scale = data.norm + math.sqrt(np.vdot(c, c).real)

    @classmethod
    def empty(cls, data: Signal) -> "Fit":
        """Return the fit with no spikes."""
        return cls(data, np.zeros((0, data.operator.dimension)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.x)

    def only(self, kept: Array) -> "Fit":
        """Return the fit with the other spikes left out."""
        return Fit(self.data, self.x[kept], self.c[kept])

    def spikes(self) -> Spikes:
        """Return the spikes in the user's amplitudes, sorted by position."""
        order = np.lexsort(self.x.T[::-1])
        return Spikes(self.x[order], self.amplitudes[order])


def slide(
    fit: Fit, penalty: Penalty, region: Region, tol: float, max_steps: int = MAX_STEPS
) -> Fit:
    """Return a local minimiser of the objective in the spikes' amplitudes and positions.

    It stops when the gradient is below `tol` times the level (or times ‖r‖, with no penalty), or
    is lost in rounding. Under a penalty, spikes may vanish or merge.
    """
    damping, previous, settled = LEAST_DAMPING, math.inf, False
    for _ in range(max_steps):
        if not len(fit):
            break
        model = Quadratic(fit.residual, fit.x, fit.c, region)
        level = penalty.level(fit.residual.norm)
        if penalty and (merged := _merge(fit, model, penalty)):
            fit, settled = merged, False
            continue
        low, high, excess = _box(model, level, bool(penalty))
        steepest = np.abs(excess).max()
        goal = tol * (level or fit.residual.norm) + ROUNDING * fit.scale / 8
        if steepest <= goal:
            break
        if settled and steepest > previous / 2:
            break
        value, slack = penalty.objective(fit), _slack(fit, penalty)
        blocks = model.curvature(level)
        while damping < MAX_DAMPING:
            step = _newton_step(model, blocks, damping, low, high, fit, penalty)
            trial = None if step is None else _moved(fit, model, step, bool(penalty))
            if trial is not None and (gain := value - penalty.objective(trial)) >= -slack:
                break
            damping = max(10 * damping, FIRST_DAMPING)
        else:
            break
        # Once the gradient squares at each step, the next need not be looked at.
        ratio = steepest / previous
        if damping == LEAST_DAMPING and 0 < ratio < 1e-2 and steepest * ratio**2 < goal / 100:
            return trial
        fit, previous, settled = trial, steepest, gain <= slack
        damping = max(damping / 30, LEAST_DAMPING)
    return fit


def _slack(fit: Fit, penalty: Penalty) -> float:
    """Return the rounding error of the objective."""
    level = penalty.level(fit.residual.norm) or 1.0
    return fit.residual.energy_rounding(fit.scale) / level + ROUNDING * penalty.objective(fit)


def _box(model: Quadratic, level: float, penalised: bool) -> tuple[Array, Array, Array]:
    """Return the bounds on a step, and the part of the gradient that no wall holds back."""
    first, size, region = model.first, model.size[:, None], model.region
    excess = model.pull.copy()
    excess[:, 0] -= level
    high = np.full(excess.shape, np.inf)
    low = -high
    if penalised:
        low[:, :1] = -size
    below = np.maximum((region.low - model.x) * model.sharpness, -REACH)
    above = np.minimum((region.high - model.x) * model.sharpness, REACH)
    held = np.where(excess[:, first:] > 0, above, below) == 0
    excess[:, first:][held] = 0
    # A spike whose amplitude is far off cannot tell which way to move.
    mobile = ~held & (np.abs(excess[:, :first]).max(1, keepdims=True) < 10 * size)
    low[:, first:], high[:, first:] = below * size * mobile, above * size * mobile
    return low, high, excess


def _newton_step(
    model: Quadratic,
    blocks: Array,
    damping: float,
    low: Array,
    high: Array,
    fit: Fit,
    penalty: Penalty,
) -> Array | None:
    """Minimise the model within the box, with its true curvature if that keeps it convex."""
    ridge = damping * np.eye(model.width)
    step = _boxed_step(model.hessian(blocks + ridge), model, low, high, fit, penalty)
    if step is None:
        bends, axes = np.linalg.eigh(blocks)
        convex = (axes * np.maximum(bends, 0)[:, None]) @ axes.swapaxes(1, 2)
        step = _boxed_step(model.hessian(convex + ridge), model, low, high, fit, penalty)
    return step


def _boxed_step(
    hessian: Any, model: Quadratic, low: Array, high: Array, fit: Fit, penalty: Penalty
) -> Array | None:
    """Solve for the step, pin the unknowns that leave the box, and solve again."""
    pull, pinned, step = model.pull.ravel(), low == high, np.zeros(low.shape)
    sides = np.zeros((pull.size, 2))
    sides[:: model.width, 1] = 1
    for _ in range(MAX_BOX_ROUNDS):
        free = ~pinned.ravel()
        solve = factor(hessian, free)
        if solve is None:
            return None
        plain = (step * pinned).ravel()
        sides[:, 0] = pull - hessian @ plain
        solved = solve(sides[free])
        plain[free] = solved[:, 0]
        level = penalty.floor
        if penalty.slope:
            energy = fit.residual.norm**2 + plain @ (hessian @ plain - 2 * pull)
            level = _next_level(fit, penalty, energy, sides[free, 1] @ solved[:, 1])
        plain[free] -= level * solved[:, 1]
        wanted = plain.reshape(low.shape)
        step = wanted.clip(low, high)
        outside = step != wanted
        if not outside.any():
            break
        pinned = pinned | outside
        vanished = step[:, 0] == low[:, 0]
        pinned[vanished], step[vanished, 1:] = True, 0
    return step


def _next_level(fit: Fit, penalty: Penalty, energy: float, growth: float) -> float:
    """Return the level t = slope·‖r‖, where the model predicts ‖r‖² = energy + growth·t²."""
    now, room = penalty.level(fit.residual.norm), 1 - penalty.slope**2 * growth
    wanted = penalty.slope * math.sqrt(max(energy, 0) / room) if room > 0 else math.inf
    return max(min(wanted, 2 * now), now / 10, penalty.floor)


def _moved(fit: Fit, model: Quadratic, step: Array, penalised: bool) -> Fit | None:
    """Return the fit after a step, or None if an atom there vanishes or overflows."""
    first, region = model.first, model.region
    along = model.size + step[:, 0]
    c = model.phase * (along + 1j * step[:, 1] if first == 2 else along)
    lever = np.where(model.size > 0, model.size, np.inf)[:, None] * model.sharpness
    x = fit.x + step[:, first:] / lever
    if not region.wraps.all():  # land on a wall, not within rounding of it
        for wall in (region.low, region.high):
            x = np.where(np.abs(x - wall) <= 2 * ROUNDING * np.abs(x - fit.x), wall, x)
    if first == 2:
        c = c * np.exp(-(model.twist * (x - fit.x)).sum(1))
    kept = along > 0 if penalised else slice(None)
    try:
        return Fit(fit.data, region.place(x[kept]), c[kept])
    except InputError:
        return None


def _merge(fit: Fit, model: Quadratic, penalty: Penalty) -> Fit | None:
    """Return the fit with touching spikes merged, or None if there are none or it is worse."""
    if len(fit) < 2:
        return None
    own, other = np.arange(len(fit)), model.nearest
    offset = model.region.offset(fit.x[other], fit.x)
    touching = np.abs(offset * model.sharpness).max(1) < TOUCHING
    pairs = np.flatnonzero(touching & (other[other] == own) & (own < other))
    if not len(pairs):
        return None
    allowed = penalty.objective(fit) + _slack(fit, penalty)
    merged = None
    x, c, kept = fit.x, fit.c, np.ones(len(fit), bool)
    for i, j in zip(pairs, other[pairs], strict=True):
        shift = offset[i] * model.size[j] / (model.size[i] + model.size[j])
        twist = model.twist[i]
        new_x, new_c, new_kept = x.copy(), c.copy(), kept & (own != j)
        new_x[i] += shift
        new_c[i] = (c[i] + c[j] * np.exp(twist @ offset[i])) * np.exp(-twist @ shift)
        trial = Fit(fit.data, model.region.place(new_x[new_kept]), new_c[new_kept])
        if penalty.objective(trial) <= allowed:
            merged, x, c, kept = trial, new_x, new_c, new_kept
    return merged
