"""A sampled Gaussian blur."""

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.inputs import Array
from certify.model.operator import Operator, describe_samples, sample_points


class GaussianBlur(Operator):
    """Atoms exp(−(t − x)²/2σ²) at the samples t."""

    def __init__(self, samples: ArrayLike, sigma: float) -> None:
        self.samples = sample_points(samples)
        self.sigma = inputs.positive(sigma, "sigma")
        self.shape = self.samples.shape

    @property
    def extent(self) -> tuple[tuple[float, float]]:
        return ((float(self.samples.min()), float(self.samples.max())),)

    def jets(self, x: Array, order: int = 0) -> Array:
        sigma = arithmetic.like(x, [self.sigma])
        u = (arithmetic.like(x, self.samples) - x) / sigma
        jets = [np.exp(-u * u / 2)]
        for k in range(order):  # Hermite's recurrence
            jets.append((u * jets[k] - k * jets[k - 1] / sigma) / sigma)
        return np.stack(jets, axis=-2)

    def __repr__(self) -> str:
        return f"GaussianBlur({describe_samples(self.samples)}, sigma={self.sigma:g})"
