"""Spectral lines in a regularly sampled signal."""

import math

import numpy as np

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.fourier import Fourier
from certify.model.operator import MAX_SAMPLES


class Lines(Fourier):
    """Atoms exp(sign·2πi·f·t) at the times t = start + j/rate, j = 0..count − 1.

    A position is a frequency f, in Hz if `rate` is. Frequencies repeat after `rate`, and are
    reported from −rate/2 to rate/2. An amplitude is the line's value at t = 0.

    Args:
        count: The number of samples, even or odd.
        rate: Samples per unit of time.
        sign: The sign of the exponent. With +1, a line at f peaks at +f in `np.fft.fft(y)`.
        start: The time of the first sample, such as a receiver's dead time.
    """

    def __init__(self, count: int, rate: float = 1.0, *, sign: int = 1, start: float = 0.0) -> None:
        self.count = inputs.whole(count, "count", least=2, most=MAX_SAMPLES)
        self.rate = inputs.positive(rate, "rate")
        self.start = inputs.real(start, "start")
        if inputs.real(sign, "sign") not in (1, -1):
            raise InputError(f"sign must be +1 or -1, not {sign}")
        self.sign = int(sign)
        super().__init__(frequencies=-self.sign * self.times(np.zeros(0)))
        # Otherwise the atom at f + rate is the one at f turned by a phase, which is no period.
        delay = self.start * self.rate
        whole = math.isclose(delay, round(delay), rel_tol=4 * np.finfo(float).eps)
        self._periods = (self.rate if whole else None,)

    @property
    def extent(self) -> tuple[tuple[float, float]]:
        return ((-self.rate / 2, self.rate / 2),)

    def times(self, like: Array) -> Array:
        """Return the sampling times, in the arithmetic of `like`."""
        start, rate = arithmetic.like(like, [self.start, self.rate])
        return np.asarray(arithmetic.like(like, np.arange(self.count)) / rate + start)

    def band(self, like: Array) -> Array:
        return -self.sign * self.times(like)[None]

    def describe(self) -> str:
        """Return the constructor's arguments as text."""
        return f"{self.count}, rate={self.rate:g}, sign={self.sign:+d}, start={self.start:g}"

    def __repr__(self) -> str:
        return f"Lines({self.describe()})"
