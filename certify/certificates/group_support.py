"""The support of z in any design, with its inner products as real matrices of floats or balls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates import conditions
from certify.certificates.columns import ULPS_AN_ENTRY, GridColumns, interleave
from certify.certificates.ladder import MAX_COEFFICIENTS
from certify.designs.base import Design
from certify.designs.grid_design import GridDesign
from certify.designs.groups import Groups
from certify.errors import InputError
from certify.inputs import Array

MAX_NORM = 1e60

type Lift = Callable[[Any], Array]


class GroupSupport:
    """The groups in which z is not 0. A complex coefficient becomes two real ones.

    Attributes:
        groups, columns: The numbers of those groups, and of their columns.
        own: The partition of their real coefficients.
        largest_norm: A bound on ‖Γⱼ‖ over all groups.
        has_exact_rank: True of an operator's design. A matrix of floats has a numerical rank.
    """

    def __init__(self, design: Design, partition: Groups, z: Array) -> None:
        self.design, self.partition = design, partition
        self.groups = np.flatnonzero(partition.norms((z != 0).astype(float)))
        self.columns = partition.columns(self.groups)
        if len(self.columns) > MAX_COEFFICIENTS:
            raise InputError(f"the support may have at most {MAX_COEFFICIENTS:,} columns")
        with np.errstate(over="ignore", invalid="ignore"):
            norms = self._group_norms()
        self.largest_norm = float(norms.max())
        is_tiny = norms[self.groups].max() < 1 / MAX_NORM
        if not self.largest_norm < MAX_NORM or (
            is_tiny and design.rows and design.atoms(self.columns).any()
        ):
            raise InputError(f"the columns' norms must be from {1 / MAX_NORM:g} to {MAX_NORM:g}")
        self.has_exact_rank = isinstance(design, GridDesign)
        self._z, entry = z[self.columns], design.gram(self.columns[:1], self.columns[:1])
        self._is_complex = not design.nonnegative and any(map(np.iscomplexobj, (z, entry)))
        self._parts = 1 + self._is_complex
        self.own = partition.subset(self.groups, self._parts)

    def signs(self, lift: Lift) -> Array:
        """Return sign(z) on the support."""
        # Each group is scaled to about 1 by two powers of two: one alone could overflow.
        own = self.partition.subset(self.groups)
        exponents = -own.spread(np.frexp(np.maximum.reduceat(np.abs(self._z), own.starts))[1])
        z = lift(self._z) * 2.0 ** (exponents // 2) * 2.0 ** (exponents - exponents // 2)
        z = self._real(z[:, None])[:, 0]
        return z / self.own.spread(self.norms(z, self.groups))

    def norms(self, values: Array, groups: Array) -> Array:
        """Return the norms of these groups, from their packed real values."""
        packed = self.partition.subset(groups, self._parts)
        if not arithmetic.is_ball(values):
            return packed.norms(values)
        parts = np.split(values, packed.starts[1:])[: len(groups)]
        return np.array([arithmetic.norm(part)[()] for part in parts])

    def inner_products(self, others: Array, lift: Lift) -> tuple[Array, Array, float]:
        """Return Γ_I*Γ_I, Γ_J*Γ_I for the groups J = `others`, and an entry's relative error."""
        design, columns = self.design, np.r_[self.columns, self.partition.columns(others)]
        rounding = arithmetic.epsilon(lift(0.0)) * (ULPS_AN_ENTRY + np.sqrt(design.rows or 0))
        if isinstance(design, GridDesign):
            grid = GridColumns(design, lift, self._is_complex)
            cells, places = np.unique(self.columns // design.width, return_inverse=True)
            table = grid.against_cells(cells).swapaxes(2, 3).reshape(len(cells) * grid.size, -1)
            own = self._real_indices(places * design.width + self.columns % design.width)
            block, rounding = table[np.ix_(own, self._real_indices(columns))].T, grid.rounding
        elif arithmetic.is_ball(lift(0.0)) and design.rows is not None:
            atoms = lift(design.atoms(columns))
            block = self._real(arithmetic.conj(atoms) @ atoms[: len(self.columns)].T)
        else:
            block = self._real(lift(design.gram(columns, self.columns)))
        return block[: block.shape[1]], block[block.shape[1] :], rounding

    def work(self, others: Array) -> int:
        """Return about how many operations on balls one precision costs."""
        size, columns = len(self.columns), len(self.partition.columns(others))
        if self.has_exact_rank:
            columns = self.design.columns
        return self._parts**2 * size * ((size + columns) * (self.design.rows or 1) + size**2)

    def kernel(self, gram: Array, bits: int, basis: Array | None = None) -> Array | None:
        """Return the projector on the kernel of Γ_I·basis, whose Gram matrix is given."""
        if self.has_exact_rank:
            is_last = bits == conditions.PRECISIONS[-1]
            return conditions.kernel_projector(gram[None]) if is_last else None
        weights = np.eye(len(gram)) if basis is None else to_float(basis)
        own = self._real(self.design.gram(self.columns, self.columns))
        # A column is measured against the terms that form it, which may cancel to rounding.
        norms = np.sqrt(np.abs(own.diagonal())) @ np.abs(weights)
        norms = np.where(norms > 0, norms, 1.0)
        if self.design.rows is None:
            factor = weights.T @ own / norms[:, None]
        else:
            atoms = self.design.atoms(self.columns).T
            factor = interleave(atoms) if self._is_complex else np.vstack([atoms.real, atoms.imag])
        null = _null_space(factor @ weights, norms)
        return arithmetic.like(gram, null @ null.T)[None] if null.size else None

    def dual_vector(self, u: Array, lift: Lift) -> Array:
        """Return Γ_I u in floats; without samples, u itself in the design's own numbers."""
        if self._is_complex:
            u = u[::2] + lift([1j]) * u[1::2]
        if self.design.rows is None:
            return to_float(u)
        return to_float(lift(self.design.atoms(self.columns)).T @ u)

    def _group_norms(self) -> Array:
        """Return each group's Frobenius norm."""
        columns = self.partition.columns(np.arange(self.partition.count))
        parts = np.array_split(columns, 1 + len(columns) // 64)
        squares = np.concatenate([self.design.gram(part, part).diagonal().real for part in parts])
        return np.sqrt(self.partition.sums(squares))

    def _real(self, matrix: Array) -> Array:
        return interleave(matrix) if self._is_complex else arithmetic.real(matrix)

    def _real_indices(self, columns: Array) -> Array:
        return (columns[:, None] * self._parts + np.arange(self._parts)).ravel()


def _null_space(matrix: Array, scale: Array) -> Array:
    """Return an orthonormal basis of the numerical kernel, whatever the columns' scales."""
    _, values, rows = np.linalg.svd(np.linalg.qr(matrix / scale, mode="r"))
    rank = np.count_nonzero(values > np.finfo(float).eps * max(matrix.shape) * max(values[0], 1))
    return np.linalg.qr(rows[rank:].T / scale[:, None])[0]
