"""The slowly varying light under the emitters."""

from dataclasses import dataclass

import numpy as np

from certify.inputs import Array

# Knots this many σ apart take up under a tenth of a spot, and follow anything much wider.
KNOT_SIGMAS, LEAST_KNOT_PIXELS = 12.0, 12.0
# No spot fills a square of this many σ a side.
OPENING_SIGMAS = 8.0


@dataclass(frozen=True)
class Smoother:
    """The projection of frames on a tensor product of splines, given by a basis an axis."""

    rows: Array
    columns: Array

    @classmethod
    def of(cls, shape: tuple[int, ...], sigma: float) -> "Smoother":
        """Return the smoother for frames of this shape and spots of this width."""
        spacing = max(KNOT_SIGMAS * sigma, LEAST_KNOT_PIXELS)
        return cls(*(_orthonormal_splines(length, spacing) for length in shape[-2:]))

    @property
    def share(self) -> float:
        """The share of white noise that the projection takes up."""
        return self.rows.shape[1] * self.columns.shape[1] / (len(self.rows) * len(self.columns))

    def __call__(self, frames: Array) -> Array:
        return self.rows @ (self.rows.T @ frames @ self.columns) @ self.columns.T


def lower_envelope(frames: Array, sigma: float) -> Array:
    """Return a level that passes under every spot, however bright. It is a little too low."""
    from scipy import ndimage

    side = 2 * round(OPENING_SIGMAS * sigma / 2) + 1
    calm = ndimage.uniform_filter(frames, (1, 3, 3))
    # Mirroring would double the width of a spot at the border, so the erosion looks inward.
    half = [min(side // 2, (length - 1) // 2) for length in frames.shape[1:]]
    size = (1, 2 * half[0] + 1, 2 * half[1] + 1)
    inner = ndimage.minimum_filter(calm, size)
    inner = inner[:, half[0] : inner.shape[1] - half[0], half[1] : inner.shape[2] - half[1]]
    return ndimage.maximum_filter(
        np.pad(inner, [(0, 0), *zip(half, half, strict=True)], "edge"), size
    )


def _orthonormal_splines(length: int, spacing: float) -> Array:
    """Return a basis of quadratic splines; of lines or constants along a short axis."""
    from scipy.interpolate import BSpline

    degree = min(2, int(1.5 * length / spacing))
    breaks = np.linspace(-0.5, length - 0.5, max(int(length / spacing), 1) + 1)
    basis = BSpline.design_matrix(np.arange(length), np.pad(breaks, degree, "edge"), degree)
    return np.linalg.qr(basis.toarray())[0]
