"""The level of white Gaussian noise, estimated with no fit."""

import math

import numpy as np
from scipy import special

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.damped import DampedLines
from certify.model.fourier import Fourier
from certify.model.operator import Operator
from certify.recovery.rice import NoiseModel
from certify.solvers.gridless.signal import Samples, Signal

# The share of the coefficients that `robust_noise_std` takes to hold noise alone.
QUIET_SHARE = 0.3
# Along a shorter axis, a taper costs more samples than it saves from leakage.
LEAST_TAPERED_LENGTH = 8
# White noise has a quiet part below this share of its level about once in 1,000 times.
MASKED_SHARE = 0.4
# With fewer samples than the second number a quantile is rough, and is taken this much higher.
LEAST_SAMPLES, FEW_SAMPLES, FEW_SAMPLES_CAUTION = 7, 32, 8
# The same for a Hankel matrix's low singular values, which are looked at up to this many samples.
HANKEL_CAUTION, MAX_HANKEL_SAMPLES = 16, 128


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


def hidden_noise_std(
    residual: Signal, model: NoiseModel, std: float, share: float = MASKED_SHARE
) -> float | None:
    """Return a bound on the noise under a residual of deviation `std`, if below `share` of it."""
    if not isinstance(residual, Samples) or len(residual.values) < LEAST_SAMPLES:
        return None
    if residual not in model.bounds:
        model.bounds[residual] = _noise_bound(residual, model)
    return model.bounds[residual] if model.bounds[residual] < share * std else None


def _noise_bound(residual: Samples, model: NoiseModel) -> float:
    values, operator = (
        residual.values.real if model.mirrored else residual.values,
        residual.operator,
    )
    quiet = robust_noise_std(operator, values)
    quiet *= FEW_SAMPLES_CAUTION if len(values) < FEW_SAMPLES else 1
    if isinstance(operator, Fourier | DampedLines) and len(values) <= MAX_HANKEL_SAMPLES:
        # Short records leak everywhere, but s regularly sampled waves still have rank s.
        rows = (len(values) + 1) // 2
        hankel = np.lib.stride_tricks.sliding_window_view(values, rows)
        low = np.linalg.svd(hankel, compute_uv=False)[-max(2, rows // 5)]
        quiet = min(quiet, HANKEL_CAUTION * low / math.sqrt(2 * rows))
    return quiet * model.copies  # real numbers in disguise are small more often
