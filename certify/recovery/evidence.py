"""How much a spike must explain to be believed."""

import math
from dataclasses import dataclass

import numpy as np

# Noise below this share of the highest correlation counts as none. It is single precision's
# rounding, and still leaves amplitude ratios of a million in view.
NOISE_FLOOR = 5e-8


@dataclass(frozen=True)
class Evidence:
    """A cost of fits that falls only when a new spike explains more than noise would.

    With a known σ it is ‖r‖²/σ² + u²·s for s spikes. With an unknown one it is
    log‖r‖² + Σⱼ u²/(n − jp) over j ≤ s, which is the same test with σ² = ‖r‖²/(n − sp), made
    exact for few samples by the tube formula on the sphere.

    Attributes:
        threshold: u, the height in deviations that noise reaches at the false-alarm rate.
        size: n, the real numbers in the data.
        unknowns: p, the real numbers in a spike.
        floor: The deviation below which a residual is rounding error.
        std: σ, or None if it is unknown.
    """

    threshold: float
    size: float
    unknowns: float
    floor: float
    std: float | None

    @property
    def most_spikes(self) -> float:
        """The number of spikes that the data can pin down, along with σ if that is unknown."""
        return (
            (self.size - (self.std is None)) // self.unknowns if self.size < math.inf else math.inf
        )

    def freedom(self, count: int) -> float:
        """Return the degrees of freedom left in the residual of `count` spikes."""
        return max(self.size - count * self.unknowns, 1)

    def noise_std(self, energy: float, count: int) -> float:
        """Return σ, as given or as estimated from ‖r‖² = `energy`."""
        return math.sqrt(energy / self.freedom(count)) if self.std is None else self.std

    def is_rounding(self, energy: float) -> bool:
        """Say whether a residual of this ‖r‖² is rounding error."""
        return energy <= self.size * self.floor**2

    def unit(self, count: int) -> float:
        """Return the change in cost when ‖r‖² changes by σ²."""
        return 1 / self.freedom(count) if self.std is None else 1.0

    def cost(self, energy: float, count: int) -> float:
        """Return the cost of `count` spikes that leave ‖r‖² = `energy`."""
        if count > self.most_spikes:
            return math.inf
        if self.std is not None:
            return energy / max(self.std, self.floor) ** 2 + self.threshold**2 * count
        return math.log(energy + self.size * self.floor**2) + self._price(count)

    def energy_at(self, cost: float, count: int) -> float:
        """Return the ‖r‖² at which `count` spikes have this cost."""
        if self.std is not None:
            return (cost - self.threshold**2 * count) * max(self.std, self.floor) ** 2
        return math.exp(cost - self._price(count)) - self.size * self.floor**2

    def _price(self, count: int) -> float:
        freedoms = np.maximum(self.size - self.unknowns * np.arange(1, count + 1), 1)
        return self.threshold**2 * float((1 / freedoms).sum())

    def worth(self, energy: float, count: int, step: int) -> float:
        """Return the change in ‖r‖² that one spike more (`step` = 1) or less (−1) is worth."""
        if self.std is not None:
            return (self.threshold * max(self.std, self.floor)) ** 2
        price = self.threshold**2 / self.freedom(max(count, count + step))
        return (energy + self.size * self.floor**2) * abs(math.expm1(min(-step * price, 100)))
