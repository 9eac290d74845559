"""A batch of supports I, with Γ_I*Γ and the direction of z*; and how a method scores a cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates.columns import GridColumns
from certify.certificates.placement import SNAP_ULPS, Placement
from certify.inputs import Array


@dataclass(frozen=True)
class Supports:
    """Rows of s cells each, with k = s·q real coefficients a row.

    Attributes:
        cells: (rows, s).
        gram: (rows, k, k) Γ_I*Γ_I.
        cross: (rows, k, q, n) Γ_I*Γ.
        positions: (rows, s, d) the spikes, beside their cells.
        amplitudes: (rows, s) the amplitudes divided by `scale`, so that the largest is about 1.
        scale: (rows,) floats.
        directions: (rows, s, q) z*, before each group is multiplied by the norm of its atom.
    """

    columns: GridColumns
    cells: Array
    gram: Array
    cross: Array
    positions: Array
    amplitudes: Array
    scale: Array
    directions: Array

    @property
    def nonnegative(self) -> bool:
        """Whether the method is C-BP."""
        return self.columns.design.nonnegative

    @property
    def signs(self) -> Array:
        """sign(z*) with shape (rows, s, q). C-BP's columns are all positive."""
        if self.nonnegative:
            return arithmetic.like(self.gram, np.ones(self.directions.shape))
        return self.directions / arithmetic.norm(self.directions)[..., None]

    @cached_property
    def aliases(self) -> Array:
        """(rows,) another cell with a support cell's atom, up to a float's rounding; or else −1.

        Balls tell the two apart, and would prefer one by the last bits of the grid's ends. Floats
        leave their margins undecided anyway.
        """
        (rows, spikes), columns = self.cells.shape, self.columns
        if not arithmetic.is_ball(self.cross):
            return np.full(rows, -1)
        blocks = self.cross.reshape(rows, spikes, columns.size, columns.size, -1)
        if self.nonnegative:  # φ̂ is the mean of a cell's two columns
            squared_distances = to_float(2 - blocks.sum((2, 3)) / 2)
        else:
            overlaps = blocks[:, :, 0, : 1 + columns.is_complex]
            squared_distances = to_float(1 - (overlaps * overlaps).sum(2))
        np.put_along_axis(squared_distances, self.cells[..., None], np.inf, -1)
        moved = columns.local.speed[self.cells] @ columns.design.grid.magnitude
        blur = (SNAP_ULPS * np.finfo(float).eps * moved[..., None]) ** 2
        same = (squared_distances <= blur).any(1)
        return np.where(same.any(-1), same.argmax(-1), -1)


def supports(columns: GridColumns, placement: Placement) -> Supports:
    """Gather what the certificates need to know about each row of the placement."""
    cells = placement.cells
    distinct, places = np.unique(cells, return_inverse=True)
    places = places.reshape(cells.shape)
    table = columns.against_cells(distinct)
    rows, k = len(cells), cells.shape[1] * columns.size
    blocks = table[..., distinct].transpose(0, 3, 1, 2)[places[:, :, None], places[:, None, :]]
    centres = columns.points[cells]
    shifts = placement.shifts(columns.design, centres)

    norms = 1 / np.abs(to_float(columns.local.unit[distinct, 0, 0]))
    # A power of two, so that dividing by it is exact.
    scale = np.exp2(np.round(np.log2((np.abs(placement.amplitudes) * norms[places]).max(-1))))
    amplitudes = arithmetic.like(centres, placement.amplitudes) / scale[:, None]
    directions = amplitudes[..., None] * _taylor_coefficients(columns, distinct, places, shifts)
    return Supports(
        columns=columns,
        cells=cells,
        gram=blocks.swapaxes(2, 3).reshape(rows, k, k),
        cross=table[places].reshape(rows, k, columns.size, -1),
        positions=centres + shifts,
        amplitudes=amplitudes,
        scale=scale,
        directions=columns.real_vectors(directions),
    )


def _taylor_coefficients(columns: GridColumns, cells: Array, places: Array, shifts: Array) -> Array:
    """Return z with φ̂(xⱼ + t) ≈ γ(xⱼ)z: (1, 𝔤^½t/τ) for SR-Lasso, (½ + t/h, ½ − t/h) for C-BP."""
    design = columns.design
    if design.nonnegative:
        steps = shifts / design.grid.lifted_step(shifts)
        return np.concatenate([0.5 + steps, 0.5 - steps], axis=-1)
    z = arithmetic.like(shifts, np.ones((*shifts.shape[:-1], 1)))
    if design.method == "sr-lasso":
        moving = design.tau > 0
        stretch = arithmetic.matrix_sqrt(columns.local.metric[cells])[:, moving]
        b = np.einsum("rskd,rsd->rsk", stretch[places], shifts)
        z = np.concatenate([z, b / arithmetic.like(shifts, design.tau[moving])], axis=-1)
    if design.operator.is_complex:
        z = z * np.exp((shifts * columns.local.twist[cells][places]).sum(-1, keepdims=True))
    return z


def scores(correlations: Array, nonnegative: bool) -> Array:
    """Return what cells set against λ: ‖cⱼ‖, or C-BP's larger column. c is (..., q, n)."""
    if nonnegative:
        return arithmetic.maximum(correlations[..., 0, :], correlations[..., 1, :])
    return arithmetic.norm(correlations.swapaxes(-1, -2))


def score_gradients(correlations: Array, nonnegative: bool) -> Array:
    """Return the unit vectors u with score = u·c, for correlations (..., q)."""
    if nonnegative:
        first = to_float(correlations[..., :1] - correlations[..., 1:]) >= 0
        return np.concatenate([first, ~first], axis=-1).astype(float)
    lengths = arithmetic.norm(correlations)[..., None]
    vanishes = to_float(lengths) == 0
    if not vanishes.any():
        return correlations / lengths
    any_unit = np.eye(correlations.shape[-1])[0]
    return np.where(vanishes, any_unit, correlations / np.where(vanishes, 1, lengths))


def off_support(values: Array, cells: Array, fill: float) -> Array:
    """Set the support's entries of floats (rows, ..., n) to `fill`, in place."""
    index = cells.reshape(len(cells), *[1] * (values.ndim - 2), -1)
    np.put_along_axis(values, index, fill, axis=-1)
    return values
