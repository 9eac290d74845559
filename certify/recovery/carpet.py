"""Refusing data whose smooth background would have to be imitated by a vast carpet of spikes."""

import numpy as np

from certify.errors import InputError
from certify.model.grid import Grid
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import STEP_IN_WIDTHS, Scan
from certify.solvers.gridless.signal import Signal

# The longest carpet, in widths, and the largest in square or cubic widths. Each takes up to a
# minute or so, and the time grows faster than the size.
MAX_LENGTH, MAX_AREA = 10_000, 2_000
# The second difference at about a width. In a background it stays within so many deviations of
# the noise, plus this share of the height, over a window of so many points of the scan.
BEND = (1, 0, -2, 0, 1)
DEVIATIONS, SHARE, WINDOW = 4.0, 1e-3, 7


def refuse_vast_carpet(
    scan: Scan, within: Grid | Region, data: Signal, level: float, std: float
) -> None:
    """Raise if too much of |⟨φ̂, y⟩| is above `level` with no ripple that shows single spikes."""
    dimension = len(scan.shape)
    limit = MAX_LENGTH if dimension == 1 else MAX_AREA
    most_points = limit / STEP_IN_WIDTHS[dimension] ** dimension
    first, last = scan.index(np.array([within.start, within.stop])).astype(int)
    if (last - first).prod() <= most_points:
        return
    heights = scan.heights(data.correlate_grid)[tuple(map(slice, first, last, strict=True))]
    smooth = heights > level
    if np.count_nonzero(smooth) <= most_points:
        return
    from scipy import ndimage

    for axis in range(dimension):
        bends = ndimage.correlate1d(heights, BEND, axis)
        smooth &= np.abs(bends) < DEVIATIONS * std + SHARE * heights
    if np.count_nonzero(ndimage.minimum_filter(smooth, WINDOW)) > most_points:
        unit = ("", "square ", "cubic ")[dimension - 1]
        raise InputError(
            f"the data stand on a smooth background of over {limit:,} {unit}kernel widths, which "
            "spikes could only imitate: subtract it, or use localize for camera frames"
        )
