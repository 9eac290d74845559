"""The certificates p0 and η_V by the textbook formulas, in 120 digits or more.

Floats only choose the points at which those digits are spent.
"""

import itertools

import numpy as np

from benchmarks.audit.atoms import (
    Frames,
    adjoint,
    exact,
    exp,
    mp,
    nearest_whole,
    real,
    rounded,
    sqrt,
)

# A pivot is 0 when it has lost this share of its digits, and so is a dependent equation's miss.
PIVOT_DIGITS, MISS_DIGITS = 1 / 2, 1 / 3
# A bound on the error of a sum in floats, as a share of its coefficients' total size.
FLOAT_ERROR = 1e-9
# A shift this near to 0 or ±½ steps is taken to be that, as a user who typed it meant.
SNAP = 1e-10
# The step of the differences that give the curvature lies this share of the digits below a width.
STEP_DIGITS = 1 / 6


class Singular(Exception):
    """The Gram matrix has a kernel, and an equation is missed by this much."""


def tiny(share):
    return mp.mpf(10) ** -round(share * mp.dps)


def solve(gram, right):
    """Return a solution of a positive semidefinite system, by Gaussian elimination."""
    rows = np.column_stack([gram, right])
    for k in range(len(rows)):
        if not abs(rows[k, k]) > tiny(PIVOT_DIGITS) * abs(gram[k, k]):
            if (miss := abs(rows[k, len(rows) :]).max()) > tiny(MISS_DIGITS) * abs(right).max():
                raise Singular(float(miss))
            rows[k] = 0 * rows[k]
            continue
        rows[k, k:] = rows[k, k:] / rows[k, [k]]
        others = np.arange(len(rows)) != k
        rows[others, k + 1 :] -= rows[others, k, None] * rows[k, k + 1 :]
    return rows[:, len(rows) :].reshape(np.shape(right))


def norms(vectors):
    return sqrt(real(vectors.conj() * vectors).sum(-1))


def least_singular_value(gram):
    try:
        inverse = solve(gram, np.eye(len(gram), dtype=int))
    except Singular:
        return 0.0
    return np.linalg.eigvalsh(rounded(inverse))[-1] ** -0.5


def signed_margin(gram, z):
    """Return σ_min of the real matrix with columns Γᵢ sign(z)ᵢ."""
    signs = z / norms(z)[:, None]
    basis = (signs[:, :, None] * np.eye(len(z), dtype=int)[:, None]).reshape(-1, len(z))
    return least_singular_value(real(adjoint(basis) @ gram @ basis))


def flat(blocks):
    return blocks.swapaxes(1, 2).reshape(len(blocks) * blocks.shape[2], -1)


class OnGrid:
    """Γ_I and z* of a problem on a grid, for the spikes' cells as the report chose them.

    Attributes:
        farthest: The largest distance of a spike from its cell, in steps.
        positions: (s, d) the spikes, beside their cells.
        z: (s, q) z*, up to a positive factor a spike.
        is_singular: Whether Γ_I has a kernel.
    """

    def __init__(self, problem, cells):
        self.problem, self.cells, grid = problem, cells, problem.grid
        self.start, self.is_cbp = exact(grid.start), problem.method == "cbp"
        self.step = (exact(grid.stop) - self.start) / (np.add(grid.count, grid.periodic) - 1)
        centres = self.points(cells)
        shifts = exact(problem.spikes.points) - centres
        for axis, period in enumerate(problem.operator.periods):
            if period:
                shifts[:, axis] -= nearest_whole(shifts[:, axis] / exact([period])) * exact(
                    [period]
                )
        steps = shifts / self.step
        halves = nearest_whole(2 * steps) / 2
        steps = np.where(abs(steps - halves) < SNAP, halves, steps)
        shifts, self.farthest = steps * self.step, float(abs(steps).max())
        self.positions = centres + shifts

        self.taus = problem.taus * (problem.method == "sr-lasso")
        self.moving = np.flatnonzero(self.taus)
        self.frames = Frames(problem.factors, centres)
        self.gram = flat(self.blocks(self.frames, self.frames))
        self.is_singular = not least_singular_value(self.gram)
        if self.is_cbp:
            self.z = np.column_stack([0.5 + steps, 0.5 - steps])
            return
        b = (self.frames.root @ shifts[..., None])[:, self.moving, 0] / exact(
            self.taus[self.moving]
        )
        a = exact(problem.spikes.amplitudes) * exp((shifts * self.frames.twist).sum(-1))
        self.z = np.column_stack([a, a[:, None] * b])

    def signs(self, z):
        return np.ones(z.shape, int) if self.is_cbp else z / norms(z)[:, None]

    def ic_margin(self, z):
        """Return 1 − the largest score of p0 off the support."""
        u = solve(self.gram, self.signs(z).ravel())
        others = np.setdiff1d(np.arange(self.problem.grid.size), self.cells)
        points = self.problem.grid.at(np.r_[self.cells, others])
        frames = [Frames(self.problem.factors, x) for x in np.split(points, [len(self.cells)])]
        rough = self._scores(frames[1], frames[0], rounded(u))
        rivals = others[~(rough < rough.max() - 2 * FLOAT_ERROR * float(abs(u).sum()))]
        rivals = Frames(self.problem.factors, self.points(rivals))
        return float(1 - self._scores(rivals, self.frames, u).max())

    def nullspace_margin(self):
        """Return the margin of (N); for C-BP, σ_min of Γ_I."""
        return least_singular_value(self.gram) if self.is_cbp else signed_margin(self.gram, self.z)

    def points(self, cells):
        indices = np.column_stack(np.unravel_index(cells, self.problem.grid.count))
        return self.start + indices * self.step

    def _scores(self, frames, support, u):
        blocks = self.blocks(frames, support)
        correlations = (flat(blocks) @ u).reshape(len(blocks), -1)
        return correlations.max(-1) if self.is_cbp else norms(correlations)

    def blocks(self, left, right):
        """Return the blocks γ(x)*γ(x′) between two sets of frames."""
        blocks = left.against(right)
        lift = exact if blocks.dtype == object else np.asarray
        if not self.is_cbp:
            entries, weights = np.r_[0, 1 + self.moving], np.r_[1, self.taus[self.moving]]
            return blocks[..., entries[:, None], entries] * np.outer(lift(weights), lift(weights))
        half = self.step / 2 if blocks.dtype == object else rounded(self.step / 2)
        here, there = (  # γ = φ̂ ± (h/2)φ̂′
            np.stack([f.twist, f.root[:, 0]], axis=1) * (half * [1, -1]) + [[1], [0]]
            for f in (left, right)
        )
        return real(adjoint(here)[:, None] @ blocks @ there)


class Vanishing:
    """η_V: the shortest p with η(xᵢ) = sign(aᵢ) and Re(sign(aᵢ)*·∇η(xᵢ)) = 0.

    Attributes:
        widths: (s, d) the kernel's width at each spike.
        sizes: (s,) the moduli of the coefficients of the unit-norm atoms.
        float_error: A bound on the error of `modulus` at floats.
    """

    def __init__(self, problem):
        self.factors, spikes = problem.factors, problem.spikes
        self.x, a = exact(spikes.points), exact(spikes.amplitudes)
        self.frames, self.rough_frames = (Frames(self.factors, x) for x in (self.x, spikes.points))
        self.widths = 1 / np.linalg.norm(rounded(self.frames.root), axis=1)
        self.sizes = rounded(abs(a) * self.frames.norm)
        columns = np.eye(1 + spikes.dimension, dtype=int)
        if problem.operator.is_complex or np.iscomplexobj(spikes.amplitudes):
            columns = np.column_stack([columns, 1j * columns[0]])
        columns = (a / abs(a))[:, None, None] * columns
        blocks = adjoint(columns)[:, None] @ self.frames.against(self.frames) @ columns
        self.gram = real(flat(blocks))
        u = solve(self.gram, np.tile(np.eye(columns.shape[-1], dtype=int)[0], len(a)))
        self.weights = (columns @ u.reshape(len(a), -1, 1)).ravel()
        self.float_error = FLOAT_ERROR * float(abs(u).sum())

    def modulus(self, x):
        """Return |η_V| at the points (n, d), which are floats or mpmath numbers."""
        precise = x.dtype == object
        blocks = Frames(self.factors, x).against(self.frames if precise else self.rough_frames)
        weights = self.weights if precise else rounded(self.weights)
        return abs(blocks[:, :, 0].reshape(len(x), -1) @ weights)

    def curvature(self):
        """Return the least eigenvalue of −∇²|η_V| at any spike, in widths⁻²."""
        d = self.x.shape[1]
        axes = np.eye(d, dtype=int)
        pairs = list(itertools.combinations_with_replacement(range(d), 2))
        rays, h = np.array([axes[i] + axes[j] for i, j in pairs]), tiny(STEP_DIGITS)
        moves = exact(self.widths)[:, None] * (rays * h)
        sides = (self.modulus((self.x[:, None] + m).reshape(-1, d)) for m in (moves, -moves))
        drops = (2 - sum(sides)).reshape(len(self.x), -1) / h**2
        least = []
        for along in drops:  # `along` holds vᵀHv for v = eᵢ + eⱼ
            form = dict(zip(pairs, along, strict=True))
            hessian = mp.matrix(d)
            for (i, j), value in form.items():
                hessian[i, j] = hessian[j, i] = value / 2 - (form[i, i] + form[j, j]) / 8
            least.append(min(mp.eigsy(hessian, eigvals_only=True)))
        return float(min(least))


def matrix_ic_margin(matrix, z, labels):
    """Return 1 − the largest ‖Γⱼ*p0‖ off the support, for a matrix and one label a column."""
    matrix, z, active = exact(matrix), exact(z), np.isin(labels, labels[z != 0])
    signs = [z[k] / norms(z[labels == labels[k]]) for k in np.flatnonzero(active)]
    own = matrix[:, active]
    correlations = adjoint(matrix) @ (own @ solve(adjoint(own) @ own, np.array(signs)))
    return float(1 - max(norms(correlations[labels == label]) for label in set(labels[~active])))
