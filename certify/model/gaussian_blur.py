"""A sampled Gaussian blur."""

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import describe_samples, sample_points
from certify.model.windows import CACHED_ENTRIES, Compact, Separable, Windows, shifted_inner

# Beyond REACH + order·REACH_PER_ORDER deviations past its nearest sample, a derivative of an atom
# is below 1e-18 of its largest value, so leaving those samples out is within rounding.
REACH, REACH_PER_ORDER = 9.2, 0.3
# Dense atoms of fewer numbers than this cost less than finding their windows.
FEW_ENTRIES = 4096


class GaussianBlur(Compact):
    """Atoms exp(−(t − x)²/2σ²) at the samples t."""

    def __init__(self, samples: ArrayLike, sigma: float) -> None:
        self.samples = sample_points(samples)
        self.sigma = inputs.positive(sigma, "sigma")
        self.shape = self.samples.shape
        self._ranking = np.argsort(self.samples, kind="stable")
        self._sorted = self.samples[self._ranking]
        # Where one window holds a third of the samples, windows save nothing.
        self._is_wide = self._sorted[-1] - self._sorted[0] < 6 * REACH * self.sigma

    @property
    def extent(self) -> tuple[tuple[float, float]]:
        return ((float(self._sorted[0]), float(self._sorted[-1])),)

    def jets(self, x: Array, order: int = 0) -> Array:
        return self._jets_at(arithmetic.like(x, self.samples), x, order)

    def _jets_at(self, t: Array, x: Array, order: int) -> Array:
        sigma = arithmetic.like(x, [self.sigma])
        rate = t - x
        rate /= sigma
        jets = np.empty((order + 1, *rate.shape), rate.dtype)
        np.multiply(rate, rate, out=jets[0])
        jets[0] /= -2
        np.exp(jets[0], out=jets[0])
        rate /= sigma
        for k in range(order):  # Hermite's recurrence, in place as these arrays are large
            np.multiply(rate, jets[k], out=jets[k + 1])
            if k:
                jets[k + 1] -= jets[k - 1] * (k / sigma / sigma)
        return jets.transpose(*range(1, rate.ndim), 0, -1)

    def window_width(self, x: Array, order: int) -> int:
        if self._is_wide:
            return len(self.samples)
        first, stop = self._ranges(x[..., 0], order)
        return int((stop - first).max(initial=1))

    def windows(self, x: Array, order: int) -> Windows:
        if self._is_wide:
            return Windows(None, self.jets(x, order))
        first, stop = self._ranges(x[..., 0], order)
        first = first.min(axis=1)
        width = int((stop.max(axis=1) - first).max())
        ranks = self._ranks(first, width)
        return Windows(self._ranking[ranks], self._jets_at(self._sorted[ranks][:, None], x, order))

    def _ranges(self, x: Array, order: int) -> tuple[Array, Array]:
        """Return the first and past-the-last rank of the samples that each atom needs."""
        t = self._sorted
        after = t[:-1].searchsorted(x)
        nearest = np.minimum(np.abs(t[after] - x), np.abs(t[after - 1] - x))
        reach = nearest + (REACH + REACH_PER_ORDER * order) * self.sigma
        return t.searchsorted(x - reach), t.searchsorted(x + reach, side="right")

    def _ranks(self, first: Array, width: int) -> Array:
        return np.minimum(first, len(self.samples) - width)[:, None] + np.arange(width)

    def _is_plain(self, x: Array, *others: Array) -> bool:
        """Say whether to sum over all samples: for balls, and where that is no slower."""
        few = max(a.size for a in (x, *others)) * len(self.samples) < FEW_ENTRIES
        return (
            self._is_wide or few or any(arithmetic.is_ball(a) or not a.size for a in (x, *others))
        )

    def inner(self, x: Array, other: Array, order: int = 0, other_order: int = 0) -> Array:
        if self._is_plain(x, other):
            return super().inner(x, other, order, other_order)
        top = max(order, other_order)
        spans = [self._ranges(points.ravel(), top) for points in (x, other)]
        width = max(1, *(int((stop - first).max()) for first, stop in spans))
        ranks, other_ranks = (self._ranks(first, width) for first, _ in spans)
        left = self._jets_at(self._sorted[ranks], x.reshape(-1, 1), order)
        right = left
        if other is not x or other_order != order:
            right = self._jets_at(self._sorted[other_ranks], other.reshape(-1, 1), other_order)
        starts = ranks[:, 0].reshape(x.shape[:-1]), other_ranks[:, 0].reshape(other.shape[:-1])
        return shifted_inner(left, right, *starts)

    def self_inner(self, x: Array, order: int, other_order: int) -> Array:
        if arithmetic.is_ball(x) or not x.size:
            return super().self_inner(x, order, other_order)
        top, flat = max(order, other_order), x.reshape(-1, 1, 1)
        blocks = []
        length = max(1, CACHED_ENTRIES // self.window_width(flat, top))
        for start in range(0, len(flat), length):
            jets = self.windows(flat[start : start + length], top).jets[:, 0]
            blocks.append(
                np.einsum("naw,nbw->nab", jets[:, : order + 1], jets[:, : other_order + 1])
            )
        return np.concatenate(blocks).reshape(*x.shape[:-1], order + 1, other_order + 1)

    def correlate(self, y: Array, x: Array, order: int = 0) -> Array:
        if self._is_plain(x) or arithmetic.is_ball(y) or y.ndim > 1:
            return super().correlate(y, x, order)
        return Separable([self]).correlate(y, x, order)

    def correlate_grid(self, y: Array, grid: Grid, order: int = 0) -> Array:
        if arithmetic.is_ball(y):
            return super().correlate_grid(y, grid, order)
        return Separable([self]).correlate_grid(y, grid, order)

    def combine(self, x: Array, weights: Array, order: int = 0) -> Array:
        if self._is_plain(x) or arithmetic.is_ball(weights):
            return super().combine(x, weights, order)
        return Separable([self]).combine(x, weights, order)

    def __repr__(self) -> str:
        return f"GaussianBlur({describe_samples(self.samples)}, sigma={self.sigma:g})"
