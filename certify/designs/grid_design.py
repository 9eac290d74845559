"""Γ for SR-Lasso, the Lasso and C-BP: an operator's atoms and their gradients on a grid."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.designs import frames
from certify.designs.base import Design, Observation
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.parts import in_parts
from certify.model.spikes import Spikes

GRID_METHODS = ("sr-lasso", "lasso", "cbp")
TAU_RANGE = (1e-6, 1e6)
MAX_COLUMNS = 30_000_000


class GridDesign(Design):
    """Γ = (γ(xⱼ))ⱼ, with `width` adjacent columns a grid point. It is never formed.

    Attributes:
        method: `sr-lasso`, `lasso` or `cbp`. SR-Lasso with τ = 0 is stored as `lasso`.
        tau: One weight an axis; 0 for the Lasso and C-BP.
        order: The highest derivative of φ in a column.
        width: The number of columns at a grid point.
    """

    def __init__(self, operator: Operator, grid: Grid, method: str, tau: ArrayLike) -> None:
        inputs.instance(operator, "operator", Operator)
        inputs.instance(grid, "grid", Grid)
        method = inputs.choice(method, "method", GRID_METHODS)
        _check_fit(operator, grid)
        if method == "cbp" and grid.dimension > 1:
            raise InputError("C-BP is defined in one dimension only")
        self.operator, self.grid = operator, grid
        self.tau = checked_taus(tau, grid.dimension) * (method == "sr-lasso")
        self.method = "lasso" if method == "sr-lasso" and not self.tau.any() else method
        self.order = int(self.method != "lasso")
        self.nonnegative = method == "cbp"
        self.width = 2 if self.nonnegative else 1 + int(np.count_nonzero(self.tau))
        self.groups = 1 if self.nonnegative else self.width
        self.columns = grid.size * self.width
        if self.columns > MAX_COLUMNS:
            raise InputError(
                f"Γ may have {MAX_COLUMNS:,} columns, not {self.columns:,}: use fewer cells"
            )
        self.rows = None if operator.shape is None else math.prod(operator.shape)

    def frame(self, x: Array) -> Array:
        """Return the weights (..., jet, width) of φ and its gradient in γ(x)."""
        if self.method == "lasso":
            return self.operator.normalizer(x)
        return self.frame_from(frames.geometry(self.operator, x), x)

    def frame_from(self, local: frames.Geometry, x: Array) -> Array:
        """Return `frame(x)` from the geometry at x."""
        if self.method == "lasso":
            return local.unit[..., :1, :1]
        if self.method == "cbp":
            return frames.cbp_frame(local, self.grid.lifted_step(x))
        return frames.sr_lasso_frame(local, x, self.tau)

    @cached_property
    def grid_frames(self) -> Array:
        """`frame` at every grid point."""
        parts = in_parts(np.arange(self.grid.size), (1 + self.grid.dimension) ** 2)
        return np.concatenate([self.frame(self.grid.at(cells)) for cells in parts])

    def observe(self, y: object) -> Observation:
        if isinstance(y, Observation):
            return y
        if self.rows is None and isinstance(y, Spikes):
            x, a = self.operator.points_of(y), y.amplitudes
            parts = in_parts(np.arange(self.grid.size), self.width * len(y))
            jets = [self.operator.inner(self.grid.at(c), x, self.order)[..., 0] @ a for c in parts]
            energy = np.vdot(a, self.operator.inner(x, x)[:, 0, :, 0] @ a).real
            return Observation(self._project(np.concatenate(jets)), float(energy))
        samples = self.operator.samples_of(y)
        return Observation(self.adjoint(samples), float(np.vdot(samples, samples).real), samples)

    def gram(self, rows: Array, columns: Array) -> Array:
        left, left_entries = self._cells(rows)
        right, right_entries = self._cells(columns)
        pairs = self.operator.inner(self.grid.at(left), self.grid.at(right), self.order, self.order)
        block = between_frames(self.grid_frames[left], pairs, self.grid_frames[right])
        return block.take(left_entries, axis=0).take(right_entries, axis=1)

    def apply(self, columns: Array, coefficients: Array) -> Array:
        cells, entries = self._cells(columns)
        z = np.zeros(len(cells) * self.width, coefficients.dtype)
        z[entries] = coefficients
        weights = self.grid_frames[cells] @ z.reshape(-1, self.width, 1)
        return self.operator.combine(self.grid.at(cells), weights[..., 0], self.order)

    def adjoint(self, samples: Array) -> Array:
        return self._project(self.operator.correlate_grid(samples, self.grid, self.order))

    def atoms(self, columns: Array) -> Array:
        cells, entries = self._cells(columns)
        jets = self.operator.jets(self.grid.at(cells), self.order)
        atoms = self.grid_frames[cells].swapaxes(-1, -2) @ jets
        return atoms.reshape(len(cells) * self.width, -1)[entries]

    def _project(self, jets: Array) -> Array:
        """Turn correlations with (φ, ∇φ) at every grid point into correlations with Γ."""
        return np.einsum("kjn,jn->kn", self._adjoint_frames, jets.T.copy()).T.ravel()

    @cached_property
    def _adjoint_frames(self) -> Array:
        """The frames with the grid as the last axis, along which sums are fast."""
        return np.ascontiguousarray(self.grid_frames.conj().T)

    def _cells(self, columns: Array) -> tuple[Array, Array]:
        """Return a grid point for each run of `columns`, and the columns' places among theirs."""
        cells, entries = np.divmod(columns, self.width)
        is_new = np.ones(len(cells), bool)
        is_new[1:] = cells[1:] != cells[:-1]
        return cells[is_new], (is_new.cumsum() - 1) * self.width + entries

    def __repr__(self) -> str:
        tau = f", tau={self.tau.tolist()}" if self.method == "sr-lasso" else ""
        return f"design({self.operator!r}, {self.grid!r}, method={self.method!r}{tau})"


def between_frames(left: Array, pairs: Array, right: Array) -> Array:
    """Turn `Operator.inner` products (n, jet, n′, jet) into the Gram block of these frames."""
    n, jet, other, other_jet = pairs.shape
    half = arithmetic.adjoint(left) @ pairs.reshape(n, jet, other * other_jet)
    half = half.reshape(n * left.shape[-1], other, other_jet).swapaxes(0, 1)
    return (half @ right).swapaxes(0, 1).reshape(n * left.shape[-1], other * right.shape[-1])


def design(
    operator: Operator | Sequence[Operator | Callable[[Array], ArrayLike]],
    grid: Grid,
    *,
    method: str = "sr-lasso",
    tau: ArrayLike = 1.0,
) -> Design:
    """Return Γ, which `group_lasso` and `check_group_lasso` take in place of a matrix.

    Args:
        operator: An operator; or your own γ₁..γ_q (the paper's section 4), each a sampled operator
            or a function from one position to a vector. These are used as given, not normalised.
        grid: The positions xⱼ. Their columns are adjacent, and form one group.
        method: `sr-lasso`, `lasso` or `cbp`.
        tau: SR-Lasso's weight of the shift: one number, or one an axis.
    """
    if isinstance(operator, list | tuple):
        from certify.designs.custom import CustomDesign

        return CustomDesign(operator, grid)
    return GridDesign(operator, grid, method, tau)  # type: ignore[arg-type]


def checked_taus(tau: ArrayLike, dimension: int) -> Array:
    """Return one τ an axis."""
    taus = inputs.reals(tau, "tau")
    if taus.shape not in ((), (1,), (dimension,)):
        raise InputError(f"tau must be one number or one an axis ({dimension}), not {taus.shape}")
    low, high = TAU_RANGE
    if ((taus != 0) & ((taus < low) | (taus > high))).any():
        raise InputError(
            f"tau must be 0, or positive from {low:g} to {high:g}; got {taus.tolist()}"
        )
    return np.broadcast_to(taus, dimension)


def _check_fit(operator: Operator, grid: Grid) -> None:
    """Refuse a grid on which two points would be the same atom, or that wraps where φ does not."""
    if grid.dimension != operator.dimension:
        raise InputError(f"the grid has {grid.dimension} axes, the operator {operator.dimension}")
    for period, start, stop, wraps in zip(
        operator.periods, grid.start, grid.stop, grid.periodic, strict=True
    ):
        whole_turn = period is not None and math.isclose(stop - start, period, rel_tol=1e-12)
        if wraps and not whole_turn:
            has = "has no period" if period is None else f"has period {period:g}"
            raise InputError(f"the periodic grid spans {stop - start:g}, but the operator {has}")
        if not wraps and period is not None and (whole_turn or stop - start > period):
            raise InputError(
                f"the operator has period {period:g}, so this grid holds the same atom twice: "
                f"use a periodic grid from {start:g} to {start + period:g}"
            )
