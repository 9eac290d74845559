"""Pixels that cannot be taken at their word: blank, saturated, hot or dead."""

import math

import numpy as np

from certify.inputs import Array

# A pixel this many deviations from the model, whose neighbours are not, is hot or dead.
OUTLIER_DEVIATIONS = 4.5
NEIGHBOUR_DEVIATIONS = 2.0
# A flat top counts as saturation only this many deviations above the background.
SATURATED_DEVIATIONS = 20.0
FULL_SCALES = 2.0 ** np.arange(8, 33) - 1


def quantum(frames: Array) -> Array:
    """Return the least difference (f, 1, 1) between two values of each frame; 0 if all agree."""
    steps = np.diff(np.sort(frames.reshape(len(frames), -1), axis=1), axis=1)
    least = np.where(steps > 0, steps, np.inf).min(axis=1)
    return np.where(np.isfinite(least), least, 0.0)[:, None, None]


def blank(frames: Array, step: Array) -> Array:
    """Return the zeros that lie apart from a frame's other values: padding, masks, dead pixels."""
    zeros = frames == 0
    for frame, found, unit in zip(frames, zeros, step.ravel(), strict=True):
        if found.any() and not found.all():
            low, quartile = np.quantile(frame[~found], [0.01, 0.25])
            found &= low > max(quartile - low, 3 * unit)
    return zeros & ~zeros.all(axis=(1, 2), keepdims=True)


def filled(frames: Array, missing: Array) -> Array:
    """Return the frames with each missing pixel replaced by the nearest one that is not."""
    from scipy import ndimage

    whole = frames.copy()
    for frame, holes in zip(whole, missing, strict=True):
        if holes.any() and not holes.all():
            nearest = ndimage.distance_transform_edt(
                holes, return_distances=False, return_indices=True
            )
            frame[holes] = frame[tuple(nearest[:, holes])]
    return whole


def saturated(frames: Array, height: Array, level: float | None) -> Array:
    """Return the pixels at `level`, or else at a flat or full-scale maximum.

    `height` is each pixel's excess over the background, in deviations of the noise.
    """
    if level is not None:
        return frames >= level
    top = frames.max(axis=(1, 2), keepdims=True)
    at_top = (frames == top) & (height > SATURATED_DEVIATIONS)
    return at_top & ((at_top.sum(axis=(1, 2), keepdims=True) > 1) | np.isin(top, FULL_SCALES))


def outliers(residual: Array, variance: Array, slope: Array, sigma: float) -> Array:
    """Return the pixels whose residual is significant, and sharper than light can be.

    Any sum of spots puts at least exp(−1/2σ²) of a pixel's value in the mean of its two
    neighbours along each axis. The test asks for clearly less, as the PSF may be too wide.
    """
    ratio = math.exp(-0.5 / sigma**2)
    ratio *= min(ratio, 0.6)
    frame, row, column = np.nonzero(residual**2 > OUTLIER_DEVIATIONS**2 * variance)
    at = frame, row, column
    around = np.pad(residual, [(0, 0), (1, 1), (1, 1)], "reflect")
    down = (around[frame, row, column + 1] + around[frame, row + 2, column + 1]) / 2
    across = (around[frame, row + 1, column] + around[frame, row + 1, column + 2]) / 2
    size, shot = np.abs(residual[at]), slope.ravel()[frame] * np.maximum(residual[at], 0)
    sharp = np.zeros(len(size), bool)
    # One axis alone shows a bad line, but gives noise more chances.
    for mean, count, margin in [((down + across) / 2, 4, 1), (down, 2, 1.5), (across, 2, 1.5)]:
        doubt = np.sqrt((variance[at] + ratio * shot) / count + ratio**2 * (variance[at] + shot))
        sharp |= ratio * size - np.sign(residual[at]) * mean > margin * NEIGHBOUR_DEVIATIONS * doubt
    found = np.zeros(residual.shape, bool)
    found[at] = sharp & (size**2 > OUTLIER_DEVIATIONS**2 * (variance[at] + shot / 3))
    return found | _hot_blocks(residual, variance, slope, ratio**2)


def _hot_blocks(residual: Array, variance: Array, slope: Array, ratio: float) -> Array:
    """Return the bright 2×2 blocks whose neighbours hold clearly less than `ratio` of them."""
    high = (residual > 0) & (residual**2 > OUTLIER_DEVIATIONS**2 * variance)
    high = high[:, 1:] & high[:, :-1]
    frame, row, column = (i[:, None] for i in np.nonzero(high[..., 1:] & high[..., :-1]))
    block = frame, row + np.array([0, 0, 1, 1]), column + np.array([0, 1, 0, 1])
    sides = np.array([[0, 0, 1, 2, 3, 3, 1, 2], [1, 2, 0, 0, 1, 2, 3, 3]])
    around = np.pad(residual, [(0, 0), (1, 1), (1, 1)], "constant", constant_values=np.nan)
    beside = around[frame, row + sides[0], column + sides[1]]
    expected = ratio * residual[block].mean(1)
    doubt = np.sqrt((variance[block].mean(1) + slope.ravel()[frame[:, 0]] * expected) / 4)
    sharp = expected - np.nanmean(beside, axis=1) > NEIGHBOUR_DEVIATIONS * doubt
    found = np.zeros(residual.shape, bool)
    found[tuple(index[sharp] for index in block)] = True
    return found
