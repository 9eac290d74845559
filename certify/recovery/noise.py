"""The level of white Gaussian noise, and how high its correlation with the atoms reaches."""

import math

import numpy as np
from scipy import special

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.operator import Operator

# The share of the coefficients that `robust_noise_std` takes to hold noise alone.
QUIET_SHARE = 0.3
# Along a shorter axis, a taper costs more samples than it saves from leakage.
LEAST_TAPERED_LENGTH = 8
# Thresholds are looked up among these multiples of σ. The last has a tail below 1e-300.
LEVELS = np.geomspace(0.05, 40, 200)


def false_alarm_rate(value: object) -> float:
    """Return `value` checked as a probability strictly between 0 and 1."""
    rate = inputs.positive(value, "false_alarm")
    if rate >= 1:
        raise InputError(f"false_alarm must be a probability below 1, not {rate:g}")
    return rate


def robust_noise_std(operator: Operator, samples: Array) -> float:
    """Return a first estimate of the noise's deviation in one real component, with no fit.

    White noise keeps its level in every orthonormal basis, while spikes fill only part of the
    samples or part of their spectrum. So this is the lower of a low quantile of each. Crowded
    spikes make it too high, and few samples make it rough.
    """
    from scipy import fft

    tapered = samples.reshape(operator.shape or -1)
    for axis, length in enumerate(tapered.shape):
        if length >= LEAST_TAPERED_LENGTH:
            taper = np.hanning(length + 2)[1:-1]
            taper /= math.sqrt(np.mean(taper**2))
            tapered = tapered * taper.reshape(-1, *[1] * (tapered.ndim - axis - 1))
    parts = 2 if np.iscomplexobj(samples) else 1
    spectrum = fft.fftn(tapered, norm="ortho")
    # Exact zeros are padding or masks, and say nothing of the noise.
    direct = _quantile_std(samples[samples != 0], parts) if samples.any() else 0.0
    return min(direct, _quantile_std(spectrum, 2) * math.sqrt(2 / parts))


def _quantile_std(values: Array, parts: int) -> float:
    rank = int(QUIET_SHARE * values.size)
    quantile = np.partition(np.abs(values).ravel(), rank)[rank]
    return float(quantile / math.sqrt(special.chdtri(parts, 1 - QUIET_SHARE)))


def threshold(
    lengths: Array, periodic: tuple[bool, ...], freedom: int, rate: float, points: float = math.inf
) -> float:
    """Return u with P(max over a box of a smooth χ field > u) ≈ rate.

    The probability is the expected Euler characteristic of the set above u (in 1-D, Rice's
    formula), or the union bound over `points` grid points if that is lower.

    Args:
        lengths: The box's sides, in kernel widths.
        periodic: Which sides wrap around.
        freedom: The number of real unit Gaussians whose norm the field is.
        rate: The probability of a false alarm.
        points: The number of points at which the field is seen.
    """
    volumes = np.ones(1)
    for length, wraps in zip(lengths, periodic, strict=True):
        volumes = np.convolve(volumes, [0.0 if wraps else 1.0, length])
    tail = special.chdtrc(freedom, LEVELS**2)
    # The j-th density is (2π)^(−j/2)·(−d/du)^j of the tail: a polynomial times exp(−u²/2).
    powers = np.arange(freedom + len(lengths))
    factor = np.zeros(len(powers))
    factor[freedom - 1] = 2 ** (1 - freedom / 2) / math.gamma(freedom / 2)
    expected = volumes[0] * tail
    for j, volume in enumerate(volumes[1:], start=1):
        density = np.polyval(factor[::-1], LEVELS) * np.exp(-(LEVELS**2) / 2)
        expected = expected + volume * density / (2 * math.pi) ** (j / 2)
        factor = np.roll(factor, 1) - np.roll(factor * powers, -1)
    # The expansion holds at high levels; lower down it must not fall again.
    expected = np.maximum.accumulate(np.maximum(expected, tail)[::-1])
    chance = np.minimum(-np.expm1(-expected), min(points, 1e300) * tail[::-1])
    logs = np.log(np.maximum(chance, np.finfo(float).tiny))
    return float(np.interp(math.log(rate), logs, LEVELS[::-1]))
