"""The two margins that say whether the full problem's support is right at a given λ.

The restricted minimiser solves the full problem, and has exactly the right support, when no cell
off the support reaches λ (`CLEAN`) and no spike's cell is 0 (`ALIVE`). Both margins are continuous
in λ. Each is the least of several terms, which are nearly linear in μ = 1/λ.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certify import arithmetic
from certify.arithmetic import midpoint, to_float
from certify.certificates import restricted
from certify.certificates.columns import GridColumns
from certify.certificates.conditions import Inverse, sign_gram
from certify.certificates.support import Supports, off_support, score_gradients, scores
from certify.inputs import Array

CLEAN, ALIVE = 0, 1
WATCHED_CELLS = 3
# Numbers held at once while a batch is evaluated: small enough to stay in cache.
BLOCK_ENTRIES = 2**19
# Relative to the amplitudes. Its square must not underflow.
LEAST_LAM = 1e-140
RESOLVED_ERRORS = 100
# A gap above this share of the terms that form it has ten good digits in float64.
SCREENED_SHARE = 1e-5


@dataclass(frozen=True)
class Probe:
    """The margins at λ of shape (rows, L). Only `change` and `rate` may hold balls.

    Attributes:
        margins: (rows, L, 2) 1 − maxⱼ‖cⱼ‖/λ off the support; and the least over the support of
            ‖zᵢ‖/λ + ‖cᵢ‖/λ − 1, which is positive exactly where zᵢ ≠ 0.
        slopes: (rows, L, 2) their derivatives in μ = 1/λ.
        errors: (rows, L, 2) bounds on their rounding errors.
        culprits: (rows, L, 2) the cell, and the spike, that set them.
        nearest: (rows, L, ·) the few cells with the least margins.
        signs: (rows, L, k) c/λ on the support.
        levels, level_slopes: (rows, L, ·) for each group, or each of C-BP's columns, a quantity
            that is positive exactly where it is not 0, and its derivative in μ.
        change, rate: (rows, L, k) z − z*, and its derivative in λ.
        active: (rows, L, ·) which groups, or which of C-BP's columns, are not 0.
    """

    margins: Array
    slopes: Array
    errors: Array
    culprits: Array
    nearest: Array
    signs: Array
    levels: Array
    level_slopes: Array
    change: Array
    rate: Array
    active: Array


@dataclass(frozen=True)
class Path:
    """Rows of data y = Γ_I z* + w, with amplitudes scaled as in `Supports`.

    An array with one row serves every row.

    Attributes:
        target: (rows, s, q) z*.
        remainder: (rows, q, n) Γ*w.
        inverse: (rows, k, k) (Γ_I*Γ_I)†.
        rounding: (rows,) a bound on the relative error of an entry of these arrays.
        data_size: (rows,) the size of the terms that cancel in Γ*w; 0 on the grid.
        conditioning: (rows,) a bound on 1/σ_min(Γ_I).
        singular: (rows,) whether Γ_I has a kernel.
        rough_cross: `cross` in floats, where it holds balls.
    """

    columns: GridColumns
    cells: Array
    gram: Array
    cross: Array
    target: Array
    remainder: Array
    inverse: Array
    rounding: Array
    data_size: Array
    conditioning: Array
    singular: Array
    rough_cross: Array | None

    @property
    def nonnegative(self) -> bool:
        """Whether the method is C-BP."""
        return self.columns.design.nonnegative

    def take(self, rows: Array | slice) -> Path:
        """Return the path of some rows, which may repeat."""
        taken: dict[str, Any] = {
            name: field[rows]
            for name, field in vars(self).items()
            if isinstance(field, np.ndarray) and len(field) > 1
        }
        return replace(self, **taken)

    def on_support(self, correlations: Array) -> Array:
        """Return the support's entries (rows, s, q) of correlations (rows, q, n)."""
        return np.take_along_axis(correlations, self.cells[:, None, :], axis=-1).swapaxes(1, 2)

    def correlations(self, change: Array) -> Array:
        """Return c = Γ*(y − Γ_I z) with shape (rows, L, q, n), for z − z* of shape (rows, L, k)."""
        fitted = change @ self.cross.reshape(*self.cross.shape[:2], -1)
        fitted = fitted.reshape(*fitted.shape[:2], *self.cross.shape[2:])
        return np.subtract(self.remainder[:, None], fitted, out=fitted)

    def gaps(self, lam: Array, change: Array) -> Array:
        """Return λ − ‖cⱼ‖ as floats (rows, L, 1, n); for C-BP, λ − c by column (rows, L, 2, n).

        With balls, floats screen the cells, and only those that they blur are redone.
        """

        def gaps(lam: Array, c: Array) -> Array:
            return to_float(lam - (c if self.nonnegative else scores(c, False)[..., None, :]))

        if self.rough_cross is None:
            return gaps(lam[..., None, None], self.correlations(change))
        rough = replace(self, cross=self.rough_cross, remainder=to_float(self.remainder))
        found = gaps(to_float(lam)[..., None, None], rough.correlations(to_float(change)))
        mass = np.abs(rough.remainder).max((1, 2))[:, None] + to_float(lam)
        mass += self.columns.largest_norm**2 * np.abs(to_float(change)).sum(-1)
        blurred = (np.abs(found) < SCREENED_SHARE * mass[..., None, None]).any(-2)
        row, column, cell = np.nonzero(blurred)
        exact = self.correlations_at(row, change[row, column, None], cell[:, None, None])
        exact = exact[:, 0].swapaxes(1, 2)
        found[row, column, :, cell] = gaps(lam[row, column, None, None], exact)[..., 0]
        return found

    def correlations_at(self, rows: Array, change: Array, cells: Array) -> Array:
        """Return cⱼ (rows, L, M, q) at the cells (rows, ·, M) alone, for `change` (rows, L, k)."""
        remainder = self.remainder[rows[:, None, None] % len(self.remainder), :, cells]
        return remainder - self._fitted(rows, change, cells)

    def _fitted(self, rows: Array, change: Array, cells: Array) -> Array:
        """Return Γⱼ*Γ_I times `change`, shaped as in `correlations_at`."""
        cross = self.cross[rows[:, None, None] % len(self.cross), :, :, cells].swapaxes(2, 3)
        *stack, count, size = cross.shape
        fitted = change[:, :, None] @ cross.reshape(*stack, count * size)
        return fitted.reshape(*change.shape[:2], count, size)

    def cell_margins(
        self, rows: Array, lam: Array, change: Array, rate: Array, cells: Array
    ) -> tuple[Array, Array]:
        """Return 1 − ‖cⱼ‖/λ and its slope in μ, for λ (rows, L) and cells (rows, ·, M)."""
        c, lam = self.correlations_at(rows, change, cells), lam[..., None]
        units = score_gradients(c, self.nonnegative)
        moving = c + lam[..., None] * self._fitted(rows, rate, cells)
        margins = to_float(1 - np.einsum("...q,...q->...", units, c) / lam)
        slopes = -to_float(np.einsum("...q,...q->...", units, moving))
        # C-BP's scores can be far below 0, and there may be no cell off the support.
        support = self.cells[rows % len(self.cells), None, None]
        idle = (margins > 1) | (cells[..., None] == support).any(-1)
        return np.where(idle, 1, margins), np.where(idle, 0, slopes)

    def least_squares(self) -> Array:
        """Return the coefficients (rows, s, q) that fit y best on the support."""
        inside = self.on_support(self.remainder)
        fit = restricted.apply(self.inverse, inside.reshape(len(inside), -1))
        return self.target + fit.reshape(inside.shape)

    @property
    def resolved_lam(self) -> Array:
        """A λ below which the rounding of the data outweighs λ itself."""
        return np.maximum(RESOLVED_ERRORS * self.rounding * self.data_size, LEAST_LAM)

    def highest_lam(self) -> Array:
        """Return a λ above which the restricted minimiser is 0."""
        fitted = restricted.apply(self.gram, self.target.reshape(len(self.target), -1))
        data = self.on_support(self.remainder) + fitted.reshape(self.target.shape)
        return 1.01 * np.maximum(to_float(arithmetic.norm(data)).max(-1), 1e-30)

    def lowest_lam(self) -> Array:
        """Return a λ below which some cell off the support is active, or NaN if none is seen.

        As λ → 0, cⱼ tends to its value at the least-squares fit, and stays within λ·growth of it.
        """
        rows, k = len(self.remainder), self.gram.shape[-1]
        inside = self.on_support(self.remainder).reshape(rows, k)
        if self.nonnegative:
            gram, target = (f.repeat(rows // len(f), axis=0) for f in (self.gram, self.target))
            fit = restricted.solve_nonnegative(gram, target, inside, np.full(rows, 1e-200)).change
        else:
            fit = restricted.apply(self.inverse, inside)
        left = to_float(scores(self.correlations(fit[:, None])[:, 0], self.nonnegative))
        # What the fit leaves on the support is its own error, and shows off the support too.
        defect = np.take_along_axis(left, self.cells, -1).max(-1).clip(min=0)
        left = off_support(left, self.cells, 0).max(-1)
        gain = self.columns.largest_norm
        growth = 1 + gain * np.sqrt(k) * self.conditioning
        mass = self.data_size + np.abs(to_float(fit)).sum(-1) * (self.data_size > 0)
        error = (self.rounding * gain**2 * mass + defect) * growth
        seen = (left > 10 * error) & (self.data_size > 0)
        return np.where(seen, left / (2 * growth), np.nan)

    def blocks(self, rows: Array, count: int) -> list[tuple[slice, slice]]:
        """Split `count` values of λ for each of `rows` into blocks of bounded memory."""
        k, cells = self.gram.shape[-1], self.remainder[0].size
        across = max(1, min(count, BLOCK_ENTRIES // (cells + 4 * k * k)))
        down = max(1, BLOCK_ENTRIES // (max(across, k) * cells + 4 * across * k * k))
        return [
            (slice(row, row + down), slice(column, column + across))
            for row in range(0, len(rows), down)
            for column in range(0, count, across)
        ]

    def probe(self, rows: Array, lam: Array, guess: Array | None = None) -> Probe:
        """Return the margins of `rows` at the values `lam` (len(rows), L).

        A `guess` of the `levels` there saves Newton steps.
        """
        blocks = self.blocks(rows, lam.shape[1])
        if len(blocks) == 1:
            return self.take(rows)._probe(lam, guess)
        fields: dict[str, Array] = {}
        for block in blocks:
            start = None if guess is None else guess[block]
            for name, part in vars(self.take(rows[block[0]])._probe(lam[block], start)).items():
                if name not in fields:
                    fields[name] = np.empty(lam.shape + part.shape[2:], part.dtype)
                fields[name][block] = part
        return Probe(**fields)

    def _probe(self, floats: Array, guess: Array | None) -> Probe:
        lam = midpoint(arithmetic.like(self.gram, floats))
        spikes, size = self.target.shape[1:]
        remainder = self.on_support(self.remainder).reshape(-1, spikes * size)

        def spread(field: Array) -> Array:
            return field.repeat(lam.size // len(field), axis=0)

        problem = spread(self.gram), spread(self.target), spread(remainder), lam.ravel()
        if self.nonnegative:
            solution = restricted.solve_nonnegative(*problem)
        else:
            usable = guess is not None and np.isfinite(guess).all()
            start = guess if guess is not None and usable else self._guess(floats)
            solution = restricted.solve_groups(*problem, start.reshape(lam.size, -1))
        change, rate = (v.reshape(*lam.shape, -1) for v in (solution.change, solution.rate))
        active = solution.active.reshape(*lam.shape, -1)
        groups = (*lam.shape, spikes, size)
        inside = (remainder[:, None] - change @ self.gram).reshape(groups)

        nearest = self._nearest(lam, change)
        clean = self.cell_margins(np.arange(len(lam)), lam, change, rate, nearest[..., :1])
        levels = self._levels(
            lam, inside, self.target[:, None] + change.reshape(groups), rate, active
        )
        alive = self.spike_margins(*levels)
        weakest = alive[0].argmin(-1)[..., None]
        pick = np.arange(len(lam))[:, None, None], np.arange(lam.shape[1])[:, None], weakest
        margins, slopes = (
            np.concatenate([c, a[pick]], -1) for c, a in zip(clean, alive, strict=True)
        )
        culprits = np.concatenate([nearest[..., :1], weakest], -1)

        # Errors in K and Γ*w act on z as a force on the support does, and so does the residual.
        gain = self.columns.largest_norm
        mass = self.data_size[:, None] + np.abs(to_float(change)).sum(-1)
        force = self.rounding[:, None] * (1 + gain**2 * mass / floats)
        force = np.sqrt(spikes * size) * (force + solution.residual.reshape(lam.shape))
        growth = 1 + gain * self.conditioning[:, None]
        errors = np.stack([force * growth, force * growth**2], -1)
        signs = inside / lam[..., None, None]
        if self.singular.any():
            # Among several minimisers, one may lack a spike: the margin's sign is then unknown.
            several = self._has_several(signs, levels[0] > -errors[..., CLEAN, None])
            errors[..., ALIVE] += several * 2 * margins[..., ALIVE].clip(min=0)
        signs = to_float(signs).reshape(change.shape).clip(-1, 1)
        return Probe(
            margins, slopes, errors, culprits, nearest, signs, *levels, change, rate, active
        )

    def _has_several(self, signs: Array, tight: Array) -> Array:
        """Say where (N) fails at the minimiser, on the groups or columns at which c reaches λ."""
        *stack, count = tight.shape
        tight = tight.reshape(-1, count)
        gram, ridge = (f.repeat(len(tight) // len(f), axis=0) for f in (self.gram, self.rounding))
        signed = sign_gram(gram, midpoint(signs).reshape(len(tight), count, -1))
        signed = np.where(tight[:, :, None] & tight[:, None, :], signed, np.eye(count))
        inverse = arithmetic.inverse(signed + ridge[:, None, None] * np.eye(count), enclose=False)
        nullity = ridge * to_float(np.trace(inverse, axis1=1, axis2=2))
        return np.asarray(~(nullity.reshape(stack) < 0.5) & self.singular[:, None])

    def _guess(self, lam: Array) -> Array:
        """Return ‖zᵢ‖/λ as it would be if the signs stayed those of the least-squares fit."""
        fit = self.least_squares()
        sizes, signs = to_float(arithmetic.norm(fit)), to_float(score_gradients(fit, False))
        # Holding the signs leaves one unknown a spike, whose Gram matrix is that of (N).
        shrinkage = arithmetic.solve(
            sign_gram(to_float(self.gram), signs), np.ones((*sizes.shape, 1))
        )
        tame = ((shrinkage > 0) & (shrinkage < 4)).all(1) & (self.conditioning[:, None] < 30)
        sizes = np.where(tame, sizes, to_float(arithmetic.norm(self.target)))
        return sizes[:, None] / lam[..., None] - np.where(tame, shrinkage[..., 0], 1)[:, None]

    def _nearest(self, lam: Array, change: Array) -> Array:
        """Return the few cells off the support that are nearest to λ, the nearest first."""
        gaps = self.gaps(lam, change)
        gaps = off_support(
            gaps.min(-2) if self.nonnegative else gaps[..., 0, :], self.cells, np.inf
        )
        count = min(WATCHED_CELLS, gaps.shape[-1])
        return np.argpartition(gaps, (0, count - 1))[..., :count].copy()

    def _levels(
        self, lam: Array, inside: Array, z: Array, rate: Array, active: Array
    ) -> tuple[Array, Array]:
        """Return ‖zᵢ‖/λ where zᵢ is active and ‖cᵢ‖/λ − 1 elsewhere, and the slopes in μ.

        For C-BP there is one level a column.
        """
        shape = (*active.shape, -1)
        inside, z = inside.reshape(shape), z.reshape(shape)
        units = 1 if self.nonnegative else score_gradients(inside, nonnegative=False)

        def size(z: Array, c: Array) -> Array:
            return (units * np.where(active[..., None], z, c)).sum(-1)

        value = size(z, inside)
        derivative = size(rate.reshape(shape), -(rate @ self.gram).reshape(shape))
        levels = to_float(value / lam[..., None] - np.where(active, 0, 1))
        return levels, to_float(value - lam[..., None] * derivative)

    def spike_margins(self, levels: Array, slopes: Array) -> tuple[Array, Array]:
        """Return the levels by spike. C-BP's cell sums its active columns, or takes the higher."""
        if not self.nonnegative:
            return levels, slopes
        pairs, rates = (v.reshape(*v.shape[:2], v.shape[2] // 2, 2) for v in (levels, slopes))
        counted = (pairs > 0) | (pairs.argmax(-1)[..., None] == np.arange(2))
        return (pairs * counted).sum(-1), (rates * counted).sum(-1)


def noiseless_path(supports: Supports, inverse: Inverse, on_grid: Array) -> Path:
    """Return the path of the true, off-grid data y = Σ aφ(x)."""
    columns = supports.columns
    squares = columns.design.operator.self_inner(supports.positions, 0, 0)[..., 0]
    target = midpoint(supports.directions * np.sqrt(arithmetic.real(squares)))
    cross = midpoint(supports.cross)
    data = columns.against_spikes(supports.positions, supports.amplitudes)
    remainder = data - np.einsum("rk,rkqn->rqn", target.reshape(len(target), -1), cross)
    return Path(
        columns=columns,
        cells=supports.cells,
        gram=midpoint(supports.gram),
        cross=cross,
        target=target,
        remainder=midpoint(remainder * ~on_grid[:, None, None]),
        inverse=midpoint(inverse.matrix),
        # Along a kernel of Γ_I only the penalty's curvature holds z: allow for far more error.
        rounding=columns.rounding ** np.where(inverse.singular, 0.5, 1),
        data_size=2 * np.abs(to_float(target)).sum((1, 2)) * ~on_grid,
        conditioning=inverse.conditioning / inverse.norms.min(-1),
        singular=inverse.singular,
        rough_cross=to_float(cross) if arithmetic.is_ball(cross) else None,
    )
