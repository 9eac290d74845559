"""(IC), the windows and the radius of a batch, at one precision; and which precisions to try."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certify import arithmetic
from certify.arithmetic import FLOAT_BITS, to_float
from certify.certificates import conditions
from certify.certificates.best_lam import best_lams
from certify.certificates.columns import GridColumns
from certify.certificates.conditions import PRECISIONS
from certify.certificates.path import LEAST_LAM, Path, noiseless_path
from certify.certificates.placement import Placement
from certify.certificates.support import off_support, scores, supports
from certify.certificates.windows import Windows, find_windows
from certify.designs.grid_design import GridDesign
from certify.errors import InputError
from certify.inputs import Array

MAX_CROSS_ENTRIES = 30_000_000
MAX_COEFFICIENTS = 2000
# Operations on balls, at about a microsecond each, spent to reach a verdict or only more digits.
VERDICT_BUDGET = 200_000_000
DIGITS_BUDGET = 5_000_000
# A verdict stands when the error bound is below this share of its margin.
DECISIVE_SHARE = 0.01
# Where Γ_I has a kernel, sign(z*) must lie in the range of Γ_I* up to the rounding of the inputs.
LARGEST_MISS = 1e-12
PROBES_A_SEARCH = 150


@dataclass(frozen=True)
class Irrepresentability:
    """(IC) for each row. `decided` is False where this precision is not enough."""

    value: Array
    margin: Array
    error: Array
    worst: Array
    holds: Array
    decided: Array


@dataclass(frozen=True)
class Recoverability:
    """The windows' verdict for each row, with λ and the radius in the path's scaled units."""

    windows: Windows
    recoverable: Array
    decided: Array
    lam: Array
    radius: Array


class Analysis:
    """Rows in which no two spikes share a cell, examined in the arithmetic of `columns`."""

    def __init__(self, columns: GridColumns, placement: Placement, bits: int) -> None:
        self.columns, self.placement, self.bits = columns, placement, bits
        self.supports = supports(columns, placement)
        gram, design = self.supports.gram, columns.design
        parts = 2 if columns.is_complex or design.operator.is_complex else 1
        rows = None if design.rows is None else parts * design.rows
        self.decides_rank = conditions.decides_rank(bits, gram.shape[-1], rows)
        kernel = conditions.kernel_projector(gram) if self.decides_rank else None
        self.inverse = conditions.pseudo_inverse(gram, columns.rounding, kernel)
        signs = self.supports.signs.reshape(len(gram), -1)
        self.certificate = conditions.minimal_norm_certificate(
            self.inverse, signs, columns.rounding
        )

    @cached_property
    def ic(self) -> Irrepresentability:
        """The largest score of p0 off the support."""
        cross, cells = self.supports.cross, self.supports.cells
        flat = self.certificate.coefficients[:, None] @ cross.reshape(*cross.shape[:2], -1)
        values = scores(flat.reshape(len(cross), *cross.shape[2:]), self.supports.nonnegative)
        margins = off_support(to_float(1 - values), cells, np.inf)
        rows, worst = np.arange(len(cells)), margins.argmin(-1)
        margin = margins[rows, worst]
        error = self.columns.largest_norm * self.certificate.error
        if arithmetic.is_ball(values):
            error = error + off_support(arithmetic.radius(values), cells, 0).max(-1)
        alone = np.isinf(margin)  # every cell is in the support
        misses = self.certificate.miss > LARGEST_MISS
        return Irrepresentability(
            value=np.where(alone, 0, to_float(values[rows, worst])),
            margin=np.where(alone, 1, margin),
            error=error,
            worst=worst,
            holds=(margin > 0) & ~misses,
            decided=self.inverse.known & (misses | (error < DECISIVE_SHARE * np.abs(margin))),
        )

    @cached_property
    def path(self) -> Path:
        """The restricted problems of the true data."""
        return noiseless_path(self.supports, self.inverse, self.placement.on_grid)

    @cached_property
    def settled_lam(self) -> Array:
        """A λ below which the restricted minimiser is the least-squares fit, for every purpose.

        It tends to that fit at a rate linear in λ. On a coarse grid the fit is far below z*.
        """
        path = self.path
        sizes = arithmetic.norm(np.concatenate([path.target, path.least_squares()], axis=1))
        growth = (1 + self.columns.largest_norm * path.conditioning) ** 3
        settled = (
            1e-3 * to_float(sizes).min(-1) * np.clip(np.abs(self.ic.margin), 1e-40, 1) / growth
        )
        return settled * np.where(self.placement.on_grid & ~self.inverse.singular, 1, 1e-6)

    @cached_property
    def span(self) -> tuple[Array, Array, Array]:
        """The range of λ outside which there is no edge of a window, and whether that is sure."""
        path = self.path
        top, bottom = path.highest_lam(), path.lowest_lam()
        full = path.cells.shape[1] == path.cross.shape[-1]
        sure = np.isfinite(bottom) | self.placement.on_grid | self.decides_rank | full
        bottom = np.where(np.isfinite(bottom), bottom, self.settled_lam)
        return np.clip(bottom, LEAST_LAM, top / 10), top, sure & (bottom >= LEAST_LAM)

    @cached_property
    def recovery(self) -> Recoverability:
        """Whether some λ gives the right support, and the best such λ."""
        known = np.flatnonzero(self.inverse.known)
        rows = len(self.placement)
        lam, radius = np.full(rows, np.nan), np.zeros(rows)
        blur, complete = np.full(rows, np.inf), np.zeros(rows, bool)
        windows = Windows(known[:0], lam[:0], lam[:0], blur, complete)
        if len(known):
            bottom, top, sure = (field[known] for field in self.span)
            found = find_windows(self.path.take(known), bottom, top)
            blur[known], complete[known] = np.where(sure, found.blur, np.inf), found.complete & sure
            windows = Windows(known[found.row], found.low, found.high, blur, complete)
        if len(windows.row):
            best = best_lams(self.path, windows)
            order = np.argsort(best.radius)  # the last assignment to a row is its largest
            lam[windows.row[order]] = best.lam[order]
            radius[windows.row[order]] = best.radius[order]
        recoverable = radius > 0
        empty = complete & (np.bincount(windows.row, minlength=rows) == 0)
        empty &= ~self.placement.many_ties
        return Recoverability(windows, recoverable, recoverable | empty, lam, radius)


class Ladder:
    """The precisions that a design can afford, with its columns in each.

    Use the columns inside `arithmetic.precision(bits)`.
    """

    def __init__(self, design: GridDesign, spikes: int, complex_data: bool) -> None:
        self.design, self.complex_data = design, complex_data
        size = design.width * (1 + (complex_data or design.operator.is_complex))
        self.cross_entries = spikes * size * size * design.grid.size
        if self.cross_entries > MAX_CROSS_ENTRIES or spikes * size > MAX_COEFFICIENTS:
            raise InputError(
                f"{spikes:,} spikes on {design.grid.size:,} cells are too many to check: at "
                f"{size} coefficients a cell, the limits are {MAX_COEFFICIENTS:,} coefficients "
                f"and {MAX_CROSS_ENTRIES:,} inner products"
            )
        samples = sum(design.operator.shape or (10,))
        self._certificate_cost = (
            self.cross_entries * (3 + 4 * samples // size) + (spikes * size) ** 3 // 10
        )
        self._search_cost = PROBES_A_SEARCH * (self.cross_entries + (spikes * size) ** 3)
        self._columns: dict[int, GridColumns] = {}

    def affords(self, budget: int, *, windows: bool) -> bool:
        """Say whether one row in ball arithmetic takes fewer operations than `budget`."""
        return self._certificate_cost + windows * self._search_cost <= budget

    def precisions(self, *, windows: bool) -> tuple[int, ...]:
        """Return the precisions to try in turn for a verdict."""
        return PRECISIONS if self.affords(VERDICT_BUDGET, windows=windows) else (FLOAT_BITS,)

    def analyse(self, placement: Placement, bits: int, lift: Callable[[Any], Array]) -> Analysis:
        """Return the analysis of these rows at this precision."""
        if bits not in self._columns:
            self._columns[bits] = GridColumns(self.design, lift, self.complex_data)
        return Analysis(self._columns[bits], placement, bits)
