"""A frame's noise, learnt from the frame: variance = v + slope·s + (ε·s)² + (η·glare)².

Here v is the variance of the background, and s the emitters' light in counts. The slope is the
gain, or twice it for an electron-multiplying camera. The last two terms are errors in the PSF:
in its core, and in rings that it lacks.
"""

import numpy as np

from certify.inputs import Array

# Squared residuals are capped at this many variances, so that a few wild pixels count for little.
CAP = 25.0
# Data whose noise is below the first share of their range are given the second.
NOISELESS, STAND_IN_NOISE = 1e-7, 1e-3
# More pixels than this a frame add nothing to an estimate of its noise.
MOST_PIXELS = 2**17
# The slopes that are tried, in deviations of the background; the errors (ε, η), and their odds.
SLOPES = np.geomspace(2e-3, 2e3, 80)
ERRORS = np.array(
    [(0, 0), (0.01, 0), (0.03, 0), (0.08, 0), (0.01, 0.003), (0.03, 0.01), (0.05, 0.03)]
)
ERROR_ODDS = np.array([50, 1, 1, 1, 1, 1, 1])
# Too low a slope invents emitters and too high a one only hides some, so the estimate leans high.
SLOPE_QUANTILE = 0.75
# A stated gain is overruled where the odds of a slope as low as that are below this.
GAIN_DOUBT = 0.02
# Lit pixels are pooled by their height in deviations of the background.
HEIGHTS = np.geomspace(1, 1e5, 20)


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


def least_variance(frames: Array, squares: Array, step: Array) -> Array:
    """Return the variance (f, 1, 1) of rounding to `step`, or a stand-in for data with no noise."""
    span = np.ptp(frames, axis=(1, 2), keepdims=True)
    quiet = np.sqrt(np.quantile(thinned(squares), 0.25, axis=(1, 2), keepdims=True))
    least = np.where(np.maximum(step, quiet) < NOISELESS * span, STAND_IN_NOISE, NOISELESS) * span
    return np.maximum(step**2 / 12, np.where(span > 0, least, 1) ** 2)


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
        slope *= mean > floor  # else the squares are the spots' own curvature, and no noise
        least = np.maximum(mean / 4, floor)
        variance = np.maximum(mean + slope * (x - centre), least)
    return np.maximum(mean + slope * (level - centre), least), slope


def correlation_excess(white: Array, sigma: float) -> Array:
    """Return by what share noise summed over a spot exceeds that of independent pixels.

    It is read from the low side of the sums, which emitters do not reach, and is 0 unless clear.
    """
    from scipy import ndimage

    side = 2 * round(1.5 * sigma) + 1
    sums = thinned(ndimage.uniform_filter(white, (1, side, side), mode="constant")) * side
    low, middle = np.quantile(sums, [0.023, 0.309], axis=(1, 2), keepdims=True)  # at −2σ and −σ/2
    excess = ((middle - low) / 1.5) ** 2 - 1
    return np.where(excess > 0.2 + 8 * side / np.sqrt(white[0].size), excess, 0)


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
    frame: Array, light: Array, squares: Array, freedom: Array, variance: Array, scale: Array
) -> Array:
    """Return log-likelihoods (f, slope, error) of the squared residuals at lit pixels.

    Args:
        frame: The frame of each pixel.
        light: (2, pixel) the signal and the glare.
        squares: The squared residuals.
        freedom: The share of each pixel's noise that the fit has left in its residual.
        variance: That of the background, by pixel.
        scale: Each frame's unit of `SLOPES`.
    """
    heights = (light[0] + ERRORS[-1, 1] * light[1]) / np.sqrt(variance)
    pool = frame * (len(HEIGHTS) + 1) + np.searchsorted(HEIGHTS, heights)

    def pooled(values: Array) -> Array:
        sums = np.bincount(pool, values, len(scale) * (len(HEIGHTS) + 1))
        return sums.reshape(len(scale), 1, 1, -1)

    count = pooled(freedom)
    shot, core, rings = (
        pooled(freedom * term / variance) / np.maximum(count, 1e-9)
        for term in (light[0] * scale[frame], *light**2)
    )
    error = ERRORS[:, :1] ** 2 * core + ERRORS[:, 1:] ** 2 * rings
    expected = 1 + SLOPES[:, None, None] * shot + error
    return -(count * np.log(expected) + pooled(squares / variance) / expected).sum(-1) / 2


def slope_and_errors(log_weights: Array, scale: Array, gain: float | None) -> tuple[Array, ...]:
    """Return each frame's slope, ε and η (f, 1, 1), from log-probabilities (f, slope, error).

    A stated gain is kept unless the frame is clearly noisier, as an EMCCD's is.
    """
    odds = np.exp(log_weights - log_weights.max((1, 2), keepdims=True)) * ERROR_ODDS
    below = odds.sum(2).cumsum(1) / odds.sum((1, 2))[:, None]
    slope = scale * SLOPES[(below < SLOPE_QUANTILE).sum(1)]
    if gain is not None:
        slope = np.where(scale * SLOPES[(below < GAIN_DOUBT).sum(1)] > gain, slope, gain)
    estimates = np.maximum(slope, scale * SLOPES[0]), *ERRORS[odds.sum(1).argmax(1)].T
    return tuple(estimate[:, None, None] for estimate in estimates)
