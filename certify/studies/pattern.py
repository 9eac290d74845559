"""The spikes that a study moves about."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.recovery import neighbours

MAX_SPIKES = 1000


@dataclass(frozen=True)
class Pattern:
    """Spikes up to a translation and a stretch.

    Attributes:
        offsets: (s, d) from the first spike, for a separation of 1 between the closest two.
        amplitudes: (s,).
        first: The first spike's position, if the user gave spikes.
        separation: The closest two's distance, if the user gave spikes.
    """

    offsets: Array
    amplitudes: Array
    first: Array | None = None
    separation: float | None = None

    def at(self, first: Array, separation: Array) -> Array:
        """Return positions (rows, s, d) for first spikes (rows, d) and separations (rows,)."""
        return first[:, None] + separation[:, None, None] * self.offsets


def pattern_of(
    operator: Operator, spikes: Spikes | None, amplitudes: ArrayLike | None, axis: int
) -> Pattern:
    """Return the user's spikes, or else evenly spaced ones along an axis, by default two of 1."""
    if spikes is not None and amplitudes is not None:
        raise InputError("give spikes or amplitudes, not both")
    if spikes is None:
        weights = inputs.numbers((1, 1) if amplitudes is None else amplitudes, "amplitudes")
    else:
        points, weights = operator.points_of(spikes), spikes.amplitudes
    if weights.ndim != 1 or not 1 <= len(weights) <= MAX_SPIKES or not weights.all():
        raise InputError(f"amplitudes must be a list of 1 to {MAX_SPIKES:,} numbers, none 0")
    if spikes is None:
        return Pattern(np.outer(np.arange(len(weights)), np.eye(operator.dimension)[axis]), weights)
    between = neighbours.shortest(
        points - points[:, None], neighbours.period_array(operator.periods)
    )
    gaps = np.linalg.norm(between, axis=-1)[np.triu_indices(len(points), 1)]
    separation = float(gaps.min()) if len(gaps) else 1.0
    if not separation:
        raise InputError("two spikes have the same position")
    return Pattern(between[0] / separation, weights, points[0], separation)
