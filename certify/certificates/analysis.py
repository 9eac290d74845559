"""(IC), the windows and the radius of a batch, at one precision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates import conditions
from certify.certificates.best_lam import best_lams
from certify.certificates.columns import GridColumns
from certify.certificates.path import LEAST_LAM, Path, noiseless_path
from certify.certificates.placement import Placement
from certify.certificates.support import off_support, scores, supports
from certify.certificates.windows import Windows, find_windows
from certify.inputs import Array

# A verdict stands when the error bound is below this share of its margin.
DECISIVE_SHARE = 0.01
# Where Γ_I has a kernel, sign(z*) must lie in the range of Γ_I* up to the rounding of the inputs.
LARGEST_MISS = 1e-12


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
    radius_blur: Array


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
        decisive = error < DECISIVE_SHARE * np.abs(margin)
        decisive &= (margin < 0) | alone | (self.supports.aliases < 0)
        return Irrepresentability(
            value=np.where(alone, 0, to_float(values[rows, worst])),
            margin=np.where(alone, 1, margin),
            error=error,
            worst=worst,
            holds=(margin > 0) & ~misses,
            decided=self.inverse.known & (misses | decisive),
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
        least = np.where(sure, LEAST_LAM, path.resolved_lam)
        return np.clip(bottom, least, top / 10), top, sure & (bottom >= LEAST_LAM)

    @cached_property
    def recovery(self) -> Recoverability:
        """Whether some λ gives the right support, and the best such λ."""
        known = np.flatnonzero(self.inverse.known)
        rows = len(self.placement)
        lam, radius, radius_blur = np.full(rows, np.nan), np.zeros(rows), np.zeros(rows)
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
            radius_blur[windows.row[order]] = best.blur[order]
        radius[self.supports.aliases >= 0] = 0
        recoverable = radius > 0
        empty = complete & (np.bincount(windows.row, minlength=rows) == 0)
        empty &= ~self.placement.many_ties
        return Recoverability(windows, recoverable, recoverable | empty, lam, radius, radius_blur)
