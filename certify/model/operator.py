"""What every operator offers, and what follows from it."""

import math
from abc import ABC
from collections.abc import Iterator

import numpy as np

from certify import arithmetic, inputs
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array
from certify.model import taylor
from certify.model.grid import Grid, coordinates
from certify.model.spikes import Spikes

MAX_SAMPLES = 50_000_000
# Atoms are formed this many numbers at a time, which bounds memory.
CHUNK_ENTRIES = 2**21
# A squared norm below this has lost digits to underflow, or soon will.
LEAST_SQUARED_NORM = 1e-250


class Operator(ABC):  # noqa: B024 (a subclass supplies either `jets` or `inner`)
    """The measurement Φμ = ∫ φ(x) dμ(x).

    A sampled operator sets `shape` and defines `jets`. One with no samples defines `inner`. The
    other methods follow, and may be overridden where structure makes them faster.

    Here points always have their coordinates on a last axis, of length `dimension`. They may be
    floats or balls (see `certify.arithmetic`), and results follow. Derivatives are laid out as in
    `certify.model.taylor`. Inner products conjugate their first argument.

    Attributes:
        dimension: The number of coordinates of a position.
        shape: The shape of the data y, or None where there are no samples.
        is_complex: Whether the atoms are complex.
        accuracy: The error of the atoms themselves, as a share of their peak; 0 for a formula.
    """

    dimension: int = 1
    shape: tuple[int, ...] | None = None
    is_complex: bool = False
    accuracy: float = 0.0

    @property
    def periods(self) -> tuple[float | None, ...]:
        """The period of the atoms along each axis, or None."""
        return (None,) * self.dimension

    @property
    def extent(self) -> tuple[tuple[float, float] | None, ...]:
        """The range that the measurements cover along each axis, or None if they don't say."""
        return tuple(None if period is None else (0.0, period) for period in self.periods)

    def jets(self, x: Array, order: int = 0) -> Array:
        """Return the atoms ∂^αφ(x), flattened, with shape (..., jet, samples)."""
        raise InputError(f"{self!r} has no samples: give its data as Spikes")

    def inner(self, x: Array, other: Array, order: int = 0, other_order: int = 0) -> Array:
        """Return ⟨∂^αφ(xᵢ), ∂^βφ(otherⱼ)⟩ with shape (..., i, α, j, β).

        `x` and `other` have shapes (..., n, d) and (..., n′, d), whose leading axes broadcast.
        """
        leading = math.prod(np.broadcast_shapes(x.shape[:-2], other.shape[:-2]))
        columns = []
        for there in self._chunks(other, other_order, leading):
            right = self.jets(there, other_order)
            flat = _as_rows(right).swapaxes(-1, -2)
            blocks = []
            for here in self._chunks(x, order, leading):
                left = arithmetic.conj(self.jets(here, order))
                block = _as_rows(left) @ flat
                blocks.append(
                    block.reshape(*block.shape[:-2], *left.shape[-3:-1], *right.shape[-3:-1])
                )
            columns.append(np.concatenate(blocks, axis=-4))
        return np.concatenate(columns, axis=-2)

    def self_inner(self, x: Array, order: int, other_order: int) -> Array:
        """Return ⟨∂^αφ(x), ∂^βφ(x)⟩ with shape (..., α, β)."""
        flat = x.reshape(-1, self.dimension)
        blocks = [
            self.inner(here[:, None], here[:, None], order, other_order)[:, 0, :, 0]
            for here in self._chunks(flat, order)
        ]
        return np.concatenate(blocks).reshape(*x.shape[:-1], *blocks[0].shape[1:])

    def correlate(self, y: Array, x: Array, order: int = 0) -> Array:
        """Return ⟨∂^αφ(x), y⟩ with shape (n, jet), for flat samples y and points (n, d)."""
        chunks = self._chunks(x, order)
        return np.concatenate([arithmetic.conj(self.jets(here, order)) @ y for here in chunks])

    def correlate_grid(self, y: Array, grid: Grid, order: int = 0) -> Array:
        """Return `correlate` at every point of the grid."""
        return self.correlate(y, grid.at(np.arange(grid.size)), order)

    def combine(self, x: Array, weights: Array, order: int = 0) -> Array:
        """Return the flat samples Σ weights[i, α] ∂^αφ(xᵢ): the adjoint of `correlate`."""
        pairs = zip(self._chunks(x, order), self._chunks(weights, order), strict=True)
        return np.asarray(sum(np.tensordot(w, self.jets(here, order), 2) for here, w in pairs))

    def measure(self, spikes: Spikes) -> Array:
        """Return the noiseless data y = Σ aⱼ φ(xⱼ)."""
        points = self.points_of(spikes)
        with np.errstate(over="ignore", invalid="ignore"):
            y = self.combine(points, spikes.amplitudes[:, None])
        if not np.isfinite(y).all():
            raise InputError("the data of these spikes overflow: change the units")
        return y.reshape(self.shape or ())

    def normalizer(self, x: Array, order: int = 0) -> Array:
        """Return M (..., jet, jet) with ∂^α(φ/‖φ‖) = Σ_β ∂^βφ · M[β, α]."""
        return self.normalizer_from(self.pairs_up_to(x, order, total=order), x, order)

    def normalizer_from(self, pairs: Array, x: Array, order: int) -> Array:
        """Return `normalizer(x, order)` from the `self_inner` products at x."""
        squared_norm = arithmetic.real(taylor.pairing(pairs, self.dimension, order))
        lost = ~(arithmetic.to_float(squared_norm[..., 0]) > LEAST_SQUARED_NORM)
        lost |= ~np.isfinite(arithmetic.to_float(squared_norm)).all(-1)
        if lost.any():
            where = arithmetic.to_float(x)[lost][0]
            raise InputError(
                f"the atom at x = {point(where)} vanishes or overflows: narrow the grid"
            )
        scale = taylor.inverse_sqrt(squared_norm, self.dimension, order)
        return taylor.multiplier(scale, self.dimension, order)

    def pairs_up_to(self, x: Array, order: int, total: int) -> Array:
        """Return `self_inner(x, order, order)` where |α| + |β| ≤ total; the rest may be left 0.

        A kernel then needs only `total` derivatives.
        """
        if total >= 2 * order:
            return self.self_inner(x, order, order)
        size = taylor.size(self.dimension, order)
        blocks = [self.self_inner(x, total - b, b) for b in range(total - order, total // 2 + 1)]
        pairs = np.zeros((*x.shape[:-1], size, size), blocks[0].dtype)
        for block in blocks:
            rows, columns = block.shape[-2:]
            pairs[..., :rows, :columns] = block
            pairs[..., :columns, :rows] = arithmetic.adjoint(block)
        return pairs

    def points_of(self, spikes: Spikes) -> Array:
        """Return the spikes' positions as points (s, d) of this operator."""
        inputs.instance(spikes, "spikes", Spikes)
        if len(spikes) and spikes.dimension != self.dimension:
            raise InputError(
                f"the spikes have {spikes.dimension} coordinates, the operator {self.dimension}"
            )
        return spikes.points.reshape(-1, self.dimension)

    def samples_of(self, y: object) -> Array:
        """Return the data `y`, checked, as flat samples. Spikes stand for their noiseless data."""
        if isinstance(y, Spikes):
            return self.measure(y).ravel()
        if self.shape is None:
            raise InputError(f"{self!r} has no samples: give its data as Spikes")
        data = inputs.numbers(y, "y")
        if data.shape not in (self.shape, (math.prod(self.shape),)):
            raise InputError(f"y must have the operator's shape {self.shape}, not {data.shape}")
        return data.ravel()

    def _chunks(self, rows: Array, order: int, copies: int = 1) -> Iterator[Array]:
        """Split the second-to-last axis so that the atoms of each part fit `CHUNK_ENTRIES`."""
        entries = copies * taylor.size(self.dimension, order) * math.prod(self.shape or ())
        length = max(1, CHUNK_ENTRIES // max(entries, 1))
        for start in range(0, max(rows.shape[-2], 1), length):
            yield rows[..., start : start + length, :]


def _as_rows(jets: Array) -> Array:
    """Merge the axes of the points and of their jets. There may be no points."""
    *leading, points, jet, samples = jets.shape
    return jets.reshape(*leading, points * jet, samples)


def factors(operator: Operator) -> list[Operator]:
    """Return, for each axis, the operator or else the factor of a `Product` that holds it."""
    parts = getattr(operator, "factors", None)
    return (
        [one for part in parts for one in factors(part)]
        if parts
        else [operator] * operator.dimension
    )


def sample_points(values: object, name: str = "samples") -> Array:
    """Return a checked, read-only vector of sample locations."""
    samples = coordinates(values, name)
    if samples.ndim != 1 or not 1 <= len(samples) <= MAX_SAMPLES:
        raise InputError(
            f"{name} must be a vector of 1 to {MAX_SAMPLES:,} numbers, not shape {samples.shape}"
        )
    return inputs.frozen(samples)


def describe_samples(samples: Array) -> str:
    """Return a short description of sample locations, for an operator's `repr`."""
    return f"{len(samples)} samples in [{samples.min():g}, {samples.max():g}]"
