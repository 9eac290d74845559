"""Inner products with every column of Γ, in floats or balls, as real arrays.

A complex coefficient becomes two real ones, side by side in the same group, so that everything
downstream is real. Arrays over the whole grid end in the axes (q, n): a group's entry, its cell.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from certify import arithmetic
from certify.designs import frames
from certify.designs.grid_design import GridDesign, between_frames
from certify.inputs import Array
from certify.model.kernel import TranslationInvariant
from certify.model.operator import factors

# An inner product of unit vectors is off by at most this many ulps, with positions held fixed.
ULPS_AN_ENTRY = 32


class GridColumns:
    """A design's columns in one arithmetic.

    Attributes:
        points: (n, d) the grid.
        local: The atoms' geometry at the grid points.
        frames: (n, jet, width) the weights of φ and ∇φ in the columns.
        is_complex: Whether coefficients are complex.
        size: q, the number of real coefficients in a cell.
        rounding: A bound on the error of an inner product, relative to the two norms.
        own: (n, q, q) Γⱼ*Γⱼ.
        largest_norm: Gershgorin's bound on every ‖Γⱼ‖; for C-BP, on every column's norm.
    """

    def __init__(
        self, design: GridDesign, lift: Callable[[Any], Array], complex_data: bool
    ) -> None:
        self.design = design
        self.points = design.grid.lifted(np.arange(design.grid.size), lift(0.0))
        uniform = all(isinstance(part, TranslationInvariant) for part in factors(design.operator))
        distinct = self.points[:1] if uniform else self.points
        local = frames.geometry(design.operator, distinct)
        frame = design.frame_from(local, distinct)
        self.local = frames.Geometry(*map(self._on_grid, vars(local).values()))
        self.frames = self._on_grid(frame)
        self.is_complex = (complex_data or design.operator.is_complex) and not design.nonnegative
        self.size = design.width * (1 + self.is_complex)
        moved = 2 * (local.speed.max(0) * design.grid.magnitude).sum()
        share = frames.metric_share(local).min() if design.method == "sr-lasso" else 1.0
        self.rounding = float(arithmetic.epsilon(self.points) * (ULPS_AN_ENTRY + moved) / share)

        jet = frame.shape[1]
        own = self.real_matrix(arithmetic.adjoint(frame) @ local.pairs[:, :jet, :jet] @ frame)
        self.own, sizes = self._on_grid(own), np.abs(arithmetic.to_float(own))
        self.largest_norm = float(np.sqrt((sizes if design.nonnegative else sizes.sum(-1)).max()))

    def against_cells(self, cells: Array) -> Array:
        """Return ⟨column k of cells[i], column l of cell j⟩ with shape (i, k, l, j)."""
        order = self.design.order
        pairs = self.design.operator.inner(self.points[cells], self.points, order, order)
        block = self.real_matrix(between_frames(self.frames[cells], pairs, self.frames))
        return np.ascontiguousarray(
            block.reshape(len(cells), self.size, -1, self.size).swapaxes(2, 3)
        )

    def against_spikes(self, positions: Array, amplitudes: Array) -> Array:
        """Return Γ*y with shape (rows, q, n), for y = Σ aφ(x) with positions (rows, s, d)."""
        rows, spikes, dimension = positions.shape
        flat = positions.reshape(-1, dimension)
        pairs = self.design.operator.inner(self.points, flat, self.design.order)
        jets = np.einsum("njrs,rs->njr", pairs.reshape(*pairs.shape[:2], rows, spikes), amplitudes)
        correlations = (arithmetic.adjoint(self.frames) @ jets).transpose(2, 0, 1)
        return self.real_vectors(correlations).swapaxes(1, 2)

    def _on_grid(self, field: Array) -> Array:
        return np.broadcast_to(field, (len(self.points), *field.shape[1:]))

    def real_matrix(self, matrix: Array) -> Array:
        """Return the matrix that acts on real coefficients as `matrix` does on the design's."""
        return interleave(matrix) if self.is_complex else arithmetic.real(matrix)

    def real_vectors(self, vectors: Array) -> Array:
        """Return coefficients on the last axis as real ones."""
        return self.real_matrix(vectors[..., None])[..., 0]

    def native_vectors(self, vectors: Array) -> Array:
        """Undo `real_vectors`."""
        if not self.is_complex:
            return vectors
        return vectors[..., ::2] + arithmetic.like(vectors, [1j]) * vectors[..., 1::2]


def interleave(matrix: Array) -> Array:
    """Replace each entry a + ib by the block [[a, −b], [b, a]]."""
    *stack, rows, columns = matrix.shape
    blocks = np.empty(
        (*stack, rows, 2, columns, 2), object if arithmetic.is_ball(matrix) else float
    )
    blocks[..., 0, :, 0] = blocks[..., 1, :, 1] = arithmetic.real(matrix)
    blocks[..., 1, :, 0] = arithmetic.imag(matrix)
    blocks[..., 0, :, 1] = -blocks[..., 1, :, 0]
    return blocks.reshape(*stack, 2 * rows, 2 * columns)
