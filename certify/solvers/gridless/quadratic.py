"""The quadratic model of a fit in its amplitudes and positions."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from certify.designs.frames import LEAST_METRIC_SHARE
from certify.designs.grid_design import between_frames
from certify.inputs import Array
from certify.model import taylor
from certify.model.fourier import Fourier
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.signal import Signal

# Up to the first number of unknowns the Hessian is dense, and past the second it is sparse.
# Between them it is sparse if the couplings left out are below `WEAK_COUPLING`.
DENSE_UNKNOWNS = (400, 4000)
WEAK_COUPLING = 1e-2
NEIGHBOURS = 12
# Where the atoms fold back, √𝔤 vanishes. The region still counts as this many widths long.
LEAST_WIDTHS = 1e-12
TILE = 48


class Quadratic:
    """½‖r‖² + level·Σ|cᵢ| to second order, where r = y − Σ cᵢφ̂(xᵢ).

    Each spike has the unknowns (δ|c|, |c|·δ arg c, |c|·√𝔤·δx), less the second for real data. The
    phase that a shift adds to the atom is taken out, so each moves the fit by a unit vector.

    Attributes:
        curved: Whether the model has `curvature`, as Newton's does, or is Gauss and Newton's.
        phase: c/|c|.
        twist: (s, d) the rate ⟨φ̂, ∇φ̂⟩ at which the atom's phase turns.
        sharpness: (s, d) √𝔤 along each axis.
    """

    def __init__(
        self,
        residual: Signal,
        x: Array,
        c: Array,
        region: Region,
        level: float = 0.0,
        curved: bool = False,
    ) -> None:
        self.operator, self.x, self.region, self.level = residual.operator, x, region, level
        self.curved = curved
        s, d = x.shape
        self.size = np.abs(c)
        self.phase = np.where(self.size > 0, np.sign(c), 1)
        self.first = 2 if residual.is_complex else 1  # the first unknown that is a shift
        self.width = self.first + d
        if s * self.width <= DENSE_UNKNOWNS[0]:
            self._pairs: Array | None = self.operator.inner(x, x, 1, 1)
            own = np.einsum("iaib->iab", self._pairs)
        else:
            self._pairs, own = None, self.operator.self_inner(x, 1, 1)
        rates = own[:, 0, 1:] / own[:, 0, :1]
        speeds = np.einsum("iaa->ia", own).real[:, 1:] / own[:, 0, :1].real
        metric = np.maximum(speeds - np.abs(rates) ** 2, LEAST_METRIC_SHARE * speeds)
        self.twist = rates - rates.real
        self.sharpness = np.maximum(np.sqrt(metric), LEAST_WIDTHS / (region.stop - region.start))
        self._residual, self._kind, self._own = residual, c.dtype, own

    @cached_property
    def _unit(self) -> Array:
        """The weights of φ's derivatives in those of φ̂, up to the model's order."""
        if self.curved and (self.level or isinstance(self.operator, Fourier)):
            return self.operator.normalizer(self.x, 2)  # Fourier's norm is constant, so it is cheap
        # The norm's second derivatives multiply ⟨φ, r⟩, which least squares takes to 0.
        d = self.x.shape[1]
        first = self.operator.normalizer_from(self._own, self.x, 1)
        unit = first[:, :1, :1] * np.eye(taylor.size(d, 1 + self.curved))
        unit[:, : 1 + d, : 1 + d] = first
        return unit

    @cached_property
    def _jets(self) -> Array:
        return self._residual.correlate(self.x, 1 + self.curved)[:, None]

    @cached_property
    def _frame(self) -> Array:
        """The weights (s, 1 + d, unknowns) of φ and its gradient in each unknown's direction."""
        s, d = self.x.shape
        frame = np.zeros((s, 1 + d, self.width), self._kind)
        frame[:, 0, : self.first] = (1, 1j)[: self.first]
        frame[:, 0, self.first :] = -self.twist / self.sharpness
        frame[:, 1:, self.first :] = np.eye(d) / self.sharpness[:, None]
        return self._unit[:, : 1 + d, : 1 + d] @ frame * self.phase[:, None, None]

    @cached_property
    def pull(self) -> Array:
        """(s, unknowns) minus the gradient of ½‖r‖²."""
        return self._along(self._jets[..., : 1 + self.x.shape[1]])

    def joined(self, i: int, x: Array, c: Array) -> tuple[Array, Array]:
        """Return the position and coefficient of one spike for two, which lie near spike `i`."""
        offsets = self.region.offset(x, x[0])
        shift = np.abs(c) @ offsets / max(np.abs(c).sum(), np.finfo(float).tiny)
        return self.region.place(x[:1] + shift)[0], c @ np.exp((offsets - shift) @ self.twist[i])

    def pull_of(self, residual: Signal) -> Array:
        """Return what `pull` would be here for another residual."""
        return self._along(residual.correlate(self.x, 1)[:, None])

    def _along(self, jets: Array) -> Array:
        return (jets @ self._frame.conj())[:, 0].real

    @cached_property
    def curvature(self) -> Array:
        """The blocks (s, unknowns, unknowns) that Gauss and Newton leave out."""
        (s, d), first = self.x.shape, self.first
        blocks = np.zeros((s, self.width, self.width))
        if not self.curved:
            return blocks
        eta = (self._jets @ self._unit)[:, 0] * self.phase.conj()[:, None]
        turn = self.twist / self.sharpness
        slope = eta[:, 1 : 1 + d] / self.sharpness
        second = taylor.tensor(eta, d, 2) / self.sharpness[:, None] / self.sharpness[..., None]
        turned = slope + turn * eta[:, :1]
        second = second + turn[..., None] * turned[:, None] + slope[..., None] * turn[:, None]
        blocks[:, first:, first:] = -second.real
        if first == 2:
            blocks[:, 1, 1] = self.level
            blocks[:, 1, 2:] = blocks[:, 2:, 1] = -turned.imag
        return blocks / np.where(self.size > 0, self.size, np.inf)[:, None, None]

    @cached_property
    def gram(self) -> Any:
        """The Gram matrix of the unknowns' directions: an array, or sparse between neighbours."""
        if self._pairs is None and self._is_local():
            return self._sparse_gram()
        pairs = self.operator.inner(self.x, self.x, 1, 1) if self._pairs is None else self._pairs
        return np.ascontiguousarray(between_frames(self._frame, pairs, self._frame).real)

    def hessian(self, blocks: Array) -> Any:
        """Return `gram` with `blocks` added along its diagonal."""
        s = len(blocks)
        if isinstance(self.gram, np.ndarray):
            matrix = self.gram.copy()
            np.einsum("iaib->iab", matrix.reshape(s, self.width, s, self.width))[...] += blocks
            return matrix
        from scipy.sparse import bsr_array

        return (self.gram + bsr_array((blocks, np.arange(s), np.arange(s + 1)))).tocsc()

    @cached_property
    def _neighbours(self) -> Array:
        """(s, k) the spikes nearest each one, itself first."""
        count = min(NEIGHBOURS, len(self.x))
        return self._tree.query(self._tree.data, range(1, count + 1))[1]

    @cached_property
    def nearest(self) -> Array:
        """The nearest other spike to each one, of at least two."""
        own = np.arange(len(self.x))
        if self._pairs is None:
            first, second = self._neighbours.T[:2]
            return np.where(first == own, second, first)
        offsets = self.region.offset(self.x[:, None], self.x) * self.sharpness
        distances = np.abs(offsets).max(-1)
        distances[own, own] = np.inf
        return distances.argmin(1)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import cKDTree

        scale, wraps = np.median(self.sharpness, axis=0), self.region.wraps
        points = (self.x - self.x.min(0)) * scale
        box = np.where(wraps, (self.region.stop - self.region.start) * scale, 2 * points.max(0) + 1)
        return cKDTree(points % box, boxsize=box)

    def _is_local(self) -> bool:
        if len(self.x) * self.width > DENSE_UNKNOWNS[1]:
            return True
        some = np.arange(0, len(self.x), 1 + len(self.x) // TILE)
        farthest = self._neighbours[some, -1]
        return bool(
            np.abs(np.einsum("iaib->iab", self._block(some, farthest))).max() < WEAK_COUPLING
        )

    def _block(self, rows: Array, columns: Array) -> Array:
        pairs = self.operator.inner(self.x[rows], self.x[columns], 1, 1)
        block = between_frames(self._frame[rows], pairs, self._frame[columns]).real
        return block.reshape(len(rows), self.width, len(columns), self.width)

    def _sparse_gram(self) -> Any:
        from scipy.sparse import bsr_array

        s, k = self._neighbours.shape
        own, other = np.repeat(np.arange(s), k), self._neighbours.ravel()
        rows, columns = np.divmod(np.unique([own * s + other, other * s + own]), s)
        starts: Array = np.searchsorted(rows, np.arange(s + 1))
        blocks = np.empty((len(rows), self.width, self.width))
        for tile in np.array_split(self._tree.indices, math.ceil(s / TILE)):
            entries = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in map(int, tile)])
            near, places = np.unique(columns[entries], return_inverse=True)
            within = np.repeat(np.arange(len(tile)), starts[tile + 1] - starts[tile])
            blocks[entries] = self._block(tile, near)[within, :, places]
        return bsr_array((blocks, columns, starts))


def factor(matrix: Any, free: Array) -> Callable[[Array], Array] | None:
    """Return a solver for the rows and columns `free`, or None unless positive definite."""
    if not free.any():
        return lambda right: right
    if not free.all():
        matrix = matrix[free][:, free]
    if isinstance(matrix, np.ndarray):
        root, failed = lapack.dpotrf(matrix, clean=False)
        return None if failed else lambda right: lapack.dpotrs(root, right)[0]
    from scipy.sparse.linalg import splu

    try:
        lu = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return None
    return lu.solve if (lu.U.diagonal() > 0).all() else None
