"""A constant background, seen as a plateau in the data's correlation with the atoms."""

from typing import NamedTuple

import numpy as np

from certify.inputs import Array

# A plateau holds this share of the grid within so many deviations of the noise, and stands the
# last number of them clear of 0. Spikes alone do that only if they are too dense to tell apart.
SHARE, SPREAD, CLEARANCE = 0.3, 1.5, 3.0
# An atom sees a constant if its correlation with it is this share of the highest.
SEEING = 0.5


class Plateau(NamedTuple):
    """A constant `level`, and the `spread` of the correlations that show it."""

    level: float
    spread: float

    def is_flat(self, std: float) -> bool:
        """Say whether noise of this deviation explains the spread."""
        return self.spread <= SPREAD * std


def find_plateau(correlations: Array, of_ones: Array, std: float) -> Plateau | None:
    """Return the plateau in ⟨φ̂, y⟩ on a grid, if there is one. `of_ones` is ⟨φ̂, 1⟩ there."""
    gain = of_ones.max()
    seeing = of_ones > SEEING * abs(gain)
    if seeing.mean() < 1 - SHARE:
        return None
    heights = np.sort(correlations[seeing] / of_ones[seeing]) * gain
    count = int(SHARE * len(of_ones))
    spreads = heights[count:] - heights[: len(heights) - count]
    first = int(spreads.argmin())
    height = float(np.median(heights[first : first + count + 1]))
    found = Plateau(height / float(gain), float(spreads[first]))
    return found if found.is_flat(std) and abs(height) > CLEARANCE * std else None
