"""Fourier coefficients."""

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model import taylor
from certify.model.operator import MAX_SAMPLES, Operator, describe_samples, sample_points


class Fourier(Operator):
    """Atoms exp(−2πikx), for k = −fc..fc or for the given `frequencies`.

    With whole frequencies, x lives on the circle [0, 1).
    """

    is_complex = True

    def __init__(self, fc: int | None = None, *, frequencies: ArrayLike | None = None) -> None:
        if (fc is None) == (frequencies is None):
            raise InputError("Fourier takes either fc or frequencies")
        self.fc = None if fc is None else inputs.whole(fc, "fc", least=1, most=MAX_SAMPLES // 2)
        band = frequencies if self.fc is None else np.arange(-self.fc, self.fc + 1)
        self.frequencies = sample_points(band, "frequencies")
        self.shape = self.frequencies.shape
        self._period = None if (self.frequencies % 1).any() else 1.0

    @property
    def periods(self) -> tuple[float | None]:
        return (self._period,)

    def jets(self, x: Array, order: int = 0) -> Array:
        rate = arithmetic.like(x, -2j * self.frequencies) * arithmetic.pi(x)
        return np.exp(rate * x)[..., None, :] * taylor.powers(rate, order)

    def __repr__(self) -> str:
        return f"Fourier({self.fc or describe_samples(self.frequencies)})"
