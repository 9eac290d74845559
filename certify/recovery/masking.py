"""Whether a residual still holds spikes that pass one another off as noise."""

import math

import numpy as np

from certify.model.damped import DampedLines
from certify.model.fourier import Fourier
from certify.recovery import noise
from certify.recovery.rice import NoiseModel
from certify.solvers.gridless.signal import Samples, Signal

# White noise has a quiet part below this share of its level about once in 1,000 times.
MASKED_SHARE = 0.4
# With fewer samples than the second number a quantile is rough, and is taken this much higher.
LEAST_SAMPLES, FEW_SAMPLES, FEW_SAMPLES_CAUTION = 7, 32, 8
# The same for a Hankel matrix's low singular values, which are looked at up to this many samples.
HANKEL_CAUTION, MAX_HANKEL_SAMPLES = 16, 128


def hidden_noise_std(residual: Signal, model: NoiseModel, std: float) -> float | None:
    """Return a bound on the noise under a residual of deviation `std`, if it is far from white."""
    if not isinstance(residual, Samples) or len(residual.values) < LEAST_SAMPLES:
        return None
    values, operator = (
        residual.values.real if model.mirrored else residual.values,
        residual.operator,
    )
    quiet = noise.robust_noise_std(operator, values)
    quiet *= FEW_SAMPLES_CAUTION if len(values) < FEW_SAMPLES else 1
    if isinstance(operator, Fourier | DampedLines) and len(values) <= MAX_HANKEL_SAMPLES:
        # Short records leak everywhere, but s regularly sampled waves still have rank s.
        rows = (len(values) + 1) // 2
        hankel = np.lib.stride_tricks.sliding_window_view(values, rows)
        low = np.linalg.svd(hankel, compute_uv=False)[-max(2, rows // 5)]
        quiet = min(quiet, HANKEL_CAUTION * low / math.sqrt(2 * rows))
    quiet *= model.copies  # real numbers in disguise are small more often
    return quiet if quiet < MASKED_SHARE * std else None
