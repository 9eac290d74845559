"""A frame's noise, learnt from the frame: variance = v + slope·s + (mismatch·s)².

Here v is the variance of the background, and s the emitters' light in counts. The slope is the
gain, or twice it for an electron-multiplying camera. The mismatch is the PSF's relative error.
"""

import numpy as np

from certify.inputs import Array

# Squared residuals are capped at this many variances, so that a few wild pixels count for little.
CAP = 25.0
# More pixels than this a frame add nothing to an estimate of its noise.
MOST_PIXELS = 2**17
# The slopes that are tried, in deviations of the background, and the mismatches.
SLOPES = np.geomspace(2e-3, 2e3, 90)
MISMATCHES = np.array([0.0, 0.005, 0.01, 0.02, 0.04, 0.08])
MISMATCH_PRIOR = np.array([0.75, 0.05, 0.05, 0.05, 0.05, 0.05])
# Too low a slope invents emitters and too high a one only hides some, so the estimate leans high.
SLOPE_QUANTILE = 0.75
# Lit pixels are pooled by their height in deviations of the background.
HEIGHTS = np.geomspace(1, 1e5, 24)
FRAME = {"axis": (1, 2), "keepdims": True}


def thinned(frames: Array) -> Array:
    """Return an even sample of each frame's pixels."""
    stride = int(np.sqrt(frames[0].size / MOST_PIXELS)) | 1
    return frames[:, ::stride, ::stride]


def weighted_mean(values: Array, weights: Array) -> Array:
    """Return each frame's weighted mean (f, 1, 1); 0 where nothing has weight."""
    total = weights.sum((1, 2), keepdims=True)
    return (values * weights).sum((1, 2), keepdims=True) / np.where(total > 0, total, 1)


def roughness(frames: Array) -> Array:
    """Return squares whose mean is the noise's variance, and in which smooth light cancels."""
    second = np.diff(np.diff(frames, 2, axis=1), 2, axis=2) / 6
    return np.pad(second**2, [(0, 0), (1, 1), (1, 1)], "edge")


def background_variance(
    squares: Array, level: Array, weights: Array, floor: Array, cap: float = CAP
) -> tuple[Array, Array]:
    """Fit a rising line in the background's level to the squares; return it, and its slope."""
    x, y, weights = thinned(level), thinned(squares), thinned(weights)
    # Starting above the truth is safe where most pixels hold no photon at all.
    variance = np.maximum(np.quantile(y * (weights > 0), 0.95, axis=(1, 2), keepdims=True), floor)
    for _ in range(4):
        capped, precision = np.minimum(y, cap * variance), weights * (floor / variance) ** 2
        centre, mean = weighted_mean(x, precision), weighted_mean(capped, precision)
        spread = weighted_mean((x - centre) ** 2, precision) + np.finfo(float).eps * floor
        slope = np.maximum(weighted_mean((x - centre) * capped, precision) / spread, 0)
        # A slope within two standard errors of 0 is dropped.
        doubt = 8 * (mean + floor) ** 2 / (spread * (weights.sum((1, 2), keepdims=True) + 1))
        slope *= 1 - doubt / np.maximum(slope**2, doubt)
        least = np.maximum(mean / 4, floor)
        variance = np.maximum(mean + slope * (x - centre), least)
    return np.maximum(mean + slope * (level - centre), least), slope


def slope_prior(residual: Array, variance: Array, weights: Array, rise: Array) -> Array:
    """Return log-probabilities (f, slope) from the background alone.

    Shot noise has skewness slope/√v, and its variance rises with the level by the slope. Read
    noise dilutes the first, so the upper tail is heavy.
    """
    variance, weights = thinned(variance), thinned(weights)
    z = np.clip(thinned(residual) / np.sqrt(variance), -2 * CAP**0.5, 2 * CAP**0.5)
    skewness = weighted_mean(z**3 - 3 * z, weights)
    centre = np.maximum(skewness, rise / np.sqrt(variance.mean((1, 2), keepdims=True)))[:, 0]
    doubt = np.sqrt(6 / (weights.sum((1, 2)) + 1))[:, None] + 0.05 + centre / 3
    return np.log(SLOPES) - np.log1p(((SLOPES - centre) / doubt) ** 2)


def signal_likelihood(
    frame: Array, signal: Array, squares: Array, freedom: Array, variance: Array, scale: Array
) -> Array:
    """Return log-likelihoods (f, slope, mismatch) of the squared residuals at lit pixels.

    `freedom` is the share of each pixel's noise that the fit has left in its residual, and
    `scale` each frame's unit of `SLOPES`. The others hold one entry a pixel.
    """
    pool = frame * (len(HEIGHTS) + 1) + np.searchsorted(HEIGHTS, signal / np.sqrt(variance))

    def pooled(values: Array) -> Array:
        sums = np.bincount(pool, values, len(scale) * (len(HEIGHTS) + 1))
        return sums.reshape(len(scale), 1, 1, -1)

    count = pooled(freedom)
    linear = pooled(freedom * signal * scale[frame] / variance) / np.maximum(count, 1e-9)
    quadratic = pooled(freedom * signal**2 / variance) / np.maximum(count, 1e-9)
    expected = 1 + SLOPES[:, None, None] * linear + MISMATCHES[:, None] ** 2 * quadratic
    return -(count * np.log(expected) + pooled(squares / variance) / expected).sum(-1) / 2


def slope_and_mismatch(log_weights: Array, scale: Array, gain: float | None) -> tuple[Array, Array]:
    """Return each frame's slope and mismatch, from log-probabilities (f, slope, mismatch).

    A stated gain is kept unless the frame is clearly noisier, as an EMCCD's is.
    """
    odds = np.exp(log_weights - log_weights.max((1, 2), keepdims=True)) * MISMATCH_PRIOR
    odds /= odds.sum((1, 2), keepdims=True)
    below = odds.sum(2).cumsum(1)
    slope = scale * SLOPES[(below < SLOPE_QUANTILE).sum(1)]
    if gain is not None:
        slope = np.where(scale * SLOPES[(below < 0.05).sum(1)] > gain, slope, gain)
    mismatch = MISMATCHES[(odds.sum(1).cumsum(1) < 0.5).sum(1)]
    return np.maximum(slope, scale * SLOPES[0])[:, None, None], mismatch[:, None, None]
