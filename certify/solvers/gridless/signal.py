"""Data and residuals, whether or not the operator has samples."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.parts import in_parts
from certify.model.spikes import Spikes

# A bound on the relative rounding error of the short sums that form a residual.
ROUNDING = 8 * float(np.finfo(float).eps)
# Energies are squared again along the way, and must stay within float64.
MAGNITUDES = (1e-70, 1e70)


class Signal(ABC):
    """An element r of the space in which the atoms lie."""

    operator: Operator
    is_complex: bool

    @abstractmethod
    def correlate(self, x: Array, order: int = 0) -> Array:
        """Return ⟨∂^αφ(x), r⟩ with shape (n, jet)."""

    @abstractmethod
    def minus(self, x: Array, amplitudes: Array) -> Signal:
        """Return r − Σ aᵢφ(xᵢ)."""

    @abstractmethod
    def zero(self) -> Signal:
        """Return 0·r."""

    @abstractmethod
    def dot(self, other: Signal) -> float:
        """Return Re⟨r, other⟩."""

    @abstractmethod
    def energy_rounding(self, scale: float) -> float:
        """Return the rounding error of ‖r‖², if r is a sum of terms of norm up to `scale`."""

    def correlate_grid(self, grid: Grid) -> Array:
        """Return ⟨φ(x), r⟩ at every point of the grid."""
        return self.correlate(grid.at(np.arange(grid.size)))[:, 0]

    @cached_property
    def norm(self) -> float:
        """‖r‖."""
        return math.sqrt(max(self.dot(self), 0.0))


class Samples(Signal):
    """A flat vector of samples."""

    def __init__(self, operator: Operator, values: Array) -> None:
        self.operator, self.values = operator, values
        self.is_complex = operator.is_complex or values.dtype.kind == "c"

    def correlate(self, x: Array, order: int = 0) -> Array:
        return self.operator.correlate(self.values, x, order)

    def correlate_grid(self, grid: Grid) -> Array:
        return self.operator.correlate_grid(self.values, grid)[:, 0]

    def minus(self, x: Array, amplitudes: Array) -> Samples:
        if not len(x):
            return self
        return Samples(self.operator, self.values - self.operator.combine(x, amplitudes[:, None]))

    def zero(self) -> Samples:
        return Samples(self.operator, np.zeros_like(self.values))

    def dot(self, other: Signal) -> float:
        assert isinstance(other, Samples)
        return float(np.vdot(self.values, other.values).real)

    def energy_rounding(self, scale: float) -> float:
        return ROUNDING * scale * (self.norm + ROUNDING * scale)


class Combination(Signal):
    """Σ aᵢφ(xᵢ), known through inner products alone."""

    def __init__(self, operator: Operator, x: Array, amplitudes: Array) -> None:
        self.operator, self.x, self.amplitudes = operator, x, amplitudes
        self.is_complex = operator.is_complex or amplitudes.dtype.kind == "c"

    def correlate(self, x: Array, order: int = 0) -> Array:
        parts = in_parts(x, len(self.x) * (order + 1))
        pairs = (self.operator.inner(part, self.x, order)[..., 0] for part in parts)
        return np.concatenate([block @ self.amplitudes for block in pairs])

    def minus(self, x: Array, amplitudes: Array) -> Combination:
        both = np.concatenate([self.amplitudes, -amplitudes])
        return Combination(self.operator, np.concatenate([self.x, x]), both)

    def zero(self) -> Combination:
        return Combination(self.operator, self.x[:1], 0 * self.amplitudes[:1])

    def dot(self, other: Signal) -> float:
        return float(np.vdot(self.amplitudes, other.correlate(self.x)[:, 0]).real)

    def energy_rounding(self, scale: float) -> float:
        return ROUNDING * scale**2


def signal(operator: Operator, y: object) -> Signal:
    """Return the data `y`, checked. Spikes stand for their noiseless data."""
    if isinstance(y, Signal):
        return y
    if isinstance(y, Spikes) and operator.shape is None:
        _check_magnitude(y.amplitudes)
        return Combination(operator, operator.points_of(y), y.amplitudes)
    samples = operator.samples_of(y)
    _check_magnitude(samples)
    return Samples(operator, samples)


def _check_magnitude(values: Array) -> None:
    largest, (low, high) = np.abs(values).max(initial=0), MAGNITUDES
    if largest and not low <= largest <= high:
        raise InputError(f"the data reach {largest:g}: rescale them to within {low:g} to {high:g}")
