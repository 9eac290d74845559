"""Spikes fitted to data, and the objective that judges them."""

import math
from dataclasses import dataclass

import numpy as np

from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.solvers.gridless.signal import Signal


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

    def objective(self, fit: Fit) -> float:
        """Return the objective, up to a factor and a constant."""
        norm = fit.residual.norm
        level = self.level(norm)
        if not level:
            return norm**2 / 2
        above_floor = (level - self.floor) / self.slope**2 / 2 if level > self.floor else 0.0
        return norm**2 / (2 * level) + fit.mass + above_floor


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
    def empty(cls, data: Signal) -> Fit:
        """Return the fit with no spikes."""
        return cls(data, np.zeros((0, data.operator.dimension)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.x)

    def only(self, kept: Array) -> Fit:
        """Return the fit with the other spikes left out."""
        return Fit(self.data, self.x[kept], self.c[kept])

    def spikes(self) -> Spikes:
        """Return the spikes in the user's amplitudes, sorted by position."""
        order = np.lexsort(self.x.T[::-1])
        return Spikes(self.x[order], self.amplitudes[order])
