"""One damped Newton step in amplitudes and positions, within a box."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from certify.errors import InputError
from certify.inputs import Array
from certify.solvers.gridless.fit import Fit, Penalty
from certify.solvers.gridless.quadratic import Quadratic, factor
from certify.solvers.gridless.signal import ROUNDING

# No spike moves by more than this many widths in one step.
REACH = 1.0
MAX_BOX_ROUNDS = 8
# A step that fails is bent back towards the valley's floor this many times.
CORRECTIONS = 2


class Step:
    """The steps from one fit.

    Attributes:
        steepest: The largest part of the gradient that no wall holds back.
        stiffness: The Hessian's size along the last step tried. Less damping hardly shortens it.
    """

    def __init__(self, fit: Fit, model: Quadratic, penalty: Penalty) -> None:
        self.fit, self.model, self.penalty = fit, model, penalty
        self.level = model.level
        first, size, region = model.first, model.size[:, None], model.region
        excess = model.pull.copy()
        excess[:, 0] -= self.level
        self.high = np.full(excess.shape, np.inf)
        self.low = -self.high
        if penalty:
            self.low[:, :1] = -size
        below = np.maximum((region.low - fit.x) * model.sharpness, -REACH)
        above = np.minimum((region.high - fit.x) * model.sharpness, REACH)
        held = np.where(excess[:, first:] > 0, above, below) == 0
        excess[:, first:][held] = 0
        # A spike whose amplitude is far off cannot tell which way to move.
        lever = size * (~held & (np.abs(excess[:, :first]).max(1, keepdims=True) < 10 * size))
        self.low[:, first:], self.high[:, first:] = below * lever, above * lever
        self.steepest, self.stiffness = float(np.abs(excess).max()), 0.0

    def attempt(self, damping: float, allowed: float) -> Fit | None:
        """Return the fit after a step with this damping, if its objective is at most `allowed`.

        Close spikes lie in a narrow, curved valley, which a straight step leaves. What the linear
        model missed is then added to its right-hand side, and the step is solved again.
        """
        model, ridge = self.model, damping * np.eye(self.model.width)
        pull = model.pull.ravel()
        hessian = model.hessian(model.curvature + ridge)
        step = self._boxed(hessian, pull)
        if step is None and model.curved:
            hessian = model.hessian(self._convex_curvature + ridge)
            step = self._boxed(hessian, pull)
        if step is not None and step.any():
            direction = step.ravel() / np.linalg.norm(step)
            self.stiffness = float(direction @ (hessian @ direction))
        previous = math.inf
        for corrections_left in reversed(range(1 + CORRECTIONS)):
            if step is None or (trial := self._moved(step)) is None:
                break
            value = self.penalty.objective(trial)
            if value <= allowed:
                return trial
            if not corrections_left or value - allowed > (previous - allowed) / 4:
                break
            corrected = model.pull_of(trial.residual).ravel() + model.gram @ step.ravel()
            step, previous = self._boxed(hessian, corrected), value
        return None

    @cached_property
    def _convex_curvature(self) -> Array:
        bends, axes = np.linalg.eigh(self.model.curvature)
        return (axes * np.maximum(bends, 0)[:, None]) @ axes.swapaxes(1, 2)

    def _boxed(self, hessian: Any, pull: Array) -> Array | None:
        """Solve for the step, pin the unknowns that leave the box, and solve again."""
        low, high = self.low, self.high
        pinned, step = low == high, np.zeros(low.shape)
        sides = np.zeros((pull.size, 2))
        sides[:: self.model.width, 1] = 1
        for _ in range(MAX_BOX_ROUNDS):
            free = ~pinned.ravel()
            solve = factor(hessian, free)
            if solve is None:
                return None
            plain = (step * pinned).ravel()
            sides[:, 0] = pull - hessian @ plain
            solved = solve(sides[free])
            plain[free] = solved[:, 0]
            level = self.level
            if self.penalty.slope:
                energy = self.fit.residual.norm**2 + plain @ (hessian @ plain - 2 * pull)
                level = self._next_level(energy, sides[free, 1] @ solved[:, 1])
            plain[free] -= level * solved[:, 1]
            wanted = plain.reshape(low.shape)
            step = np.minimum(np.maximum(wanted, low), high)
            outside = step != wanted
            if not outside.any():
                break
            pinned = pinned | outside
            vanished = step[:, 0] == low[:, 0]
            pinned[vanished], step[vanished, 1:] = True, 0
        return step

    def _next_level(self, energy: float, growth: float) -> float:
        """Return the level t = slope·‖r‖, where the model predicts ‖r‖² = energy + growth·t²."""
        slope = self.penalty.slope
        room = 1 - slope**2 * growth
        wanted = slope * math.sqrt(max(energy, 0) / room) if room > 0 else math.inf
        return max(min(wanted, 2 * self.level), self.level / 10, self.penalty.floor)

    def _moved(self, step: Array) -> Fit | None:
        """Return the fit after a step, or None if an atom there vanishes or overflows."""
        fit, model = self.fit, self.model
        first, region = model.first, model.region
        along = model.size + step[:, 0]
        c = model.phase * (along + 1j * step[:, 1] if first == 2 else along)
        # Dividing by the new size keeps the moment |c|·δx as the linear model has it. Under a
        # penalty spikes are born too small, and that would hold them back.
        size = model.size if self.penalty else np.maximum(along, model.size / 2)
        lever = np.where(model.size > 0, size, np.inf)[:, None] * model.sharpness
        x = fit.x + step[:, first:] / lever
        if not region.wraps.all():  # land on a wall, not within rounding of it
            for wall in (region.low, region.high):
                x = np.where(np.abs(x - wall) <= 2 * ROUNDING * np.abs(x - fit.x), wall, x)
        if first == 2:
            c = c * np.exp(-(model.twist * (x - fit.x)).sum(1))
        kept = along > 0 if self.penalty else slice(None)
        try:
            return Fit(fit.data, region.place(x[kept]), c[kept])
        except InputError:
            return None
