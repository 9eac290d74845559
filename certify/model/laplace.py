"""Samples of the Laplace transform."""

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic
from certify.inputs import Array
from certify.model import taylor
from certify.model.operator import Operator, describe_samples, sample_points


class Laplace(Operator):
    """Atoms exp(−t·x) at the samples t."""

    def __init__(self, samples: ArrayLike) -> None:
        self.samples = sample_points(samples)
        self.shape = self.samples.shape

    def jets(self, x: Array, order: int = 0) -> Array:
        t = arithmetic.like(x, self.samples)
        with np.errstate(over="ignore", invalid="ignore"):  # `normalizer` reports it
            return np.exp(-t * x)[..., None, :] * taylor.powers(-t, order)

    def __repr__(self) -> str:
        return f"Laplace({describe_samples(self.samples)})"
