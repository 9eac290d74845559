"""Whether a λ gives the right support, by the optimality conditions in 120 digits.

This judges the values of λ at which a solver in float64 cannot.
"""

import itertools
from contextlib import suppress
from functools import cached_property

import numpy as np

from benchmarks.audit.atoms import Frames, exact, imag, real, rounded
from benchmarks.audit.reference import (
    Singular,
    flat,
    least_singular_value,
    norms,
    signed_margin,
    solve,
)

NEWTON_STEPS = 12
REWEIGHTINGS = 300
# After them, a group below this share of λ is guessed to be 0.
VANISHED = 1e-9
# The conditions on the support are met to this share of λ.
RESIDUAL = 1e-40
# Γ*w comes in floats, so it cannot settle a gap below this share of ‖w‖.
NOISE_ROUNDING = 1e-15


class Optimality:
    """The problem restricted to the support of a `reference.OnGrid`, for the true data."""

    def __init__(self, truth):
        self.truth = truth

    @cached_property
    def _products(self):
        """Γ*Γ_I as (n, q, s·q) and Γ*y as (n, q), with a complex number as two adjacent reals."""
        truth, problem = self.truth, self.truth.problem
        grid = Frames(problem.factors, truth.points(np.arange(problem.grid.size)))
        spikes = Frames(problem.factors, truth.positions)
        atoms = truth.blocks(grid, spikes)
        atoms = atoms.sum(-1) / 2 if truth.is_cbp else atoms[..., 0]
        data = (exact(problem.spikes.amplitudes) * spikes.norm) @ atoms
        cross = flat(truth.blocks(grid, truth.frames))
        is_complex = problem.operator.is_complex or np.iscomplexobj(problem.spikes.amplitudes)
        if is_complex and not truth.is_cbp:
            cross = np.kron(real(cross), [[1, 0], [0, 1]]) + np.kron(imag(cross), [[0, -1], [1, 0]])
            data = np.stack([real(data), imag(data)], -1).reshape(len(data), -1)
        return real(cross).reshape(*data.shape, -1), real(data)

    def support_is_right(self, lam, added=None, noise=0.0):
        """Say whether every minimiser has the right support, strictly; None if none is found.

        `added` is Γ*w in floats, for a w of norm `noise` in the data.
        """
        (cross, data), cells, lam = self._products, self.truth.cells, exact([lam])[0]
        if added is not None:
            parts = added.astype(complex).view(float) if data.size > added.size else added.real
            data = data + exact(parts).reshape(data.shape)
        minimise = _nonnegative if self.truth.is_cbp else _groups
        gram = cross[cells].reshape(-1, cross.shape[-1])
        if (z := minimise(gram, data[cells], lam)) is None:
            return None
        # Where (N) fails at z, mass moves freely between its groups until one of them is 0.
        if not (norms(z) > 0).all() or not (self.truth.is_cbp or signed_margin(gram, z)):
            return False
        c = np.delete(data - cross @ z.ravel(), cells, axis=0)
        scores = c.max(-1) if self.truth.is_cbp else norms(c)
        if abs(lam - scores.max()) < NOISE_ROUNDING * noise:
            return None
        return bool((1 - scores / lam > 100 * RESIDUAL).all())


def _nonnegative(gram, data, lam):
    """Minimise over z ≥ 0 by trying each set of columns, those in the fewest cells first."""
    right, slack = data.ravel() - lam, RESIDUAL * lam
    sets = np.array(list(itertools.product((False, True), repeat=len(gram))))
    for free in sorted(sets, key=lambda chosen: chosen.reshape(data.shape).any(-1).sum()):
        z = exact(np.zeros(len(gram)))
        with suppress(Singular):
            z[free] = solve(gram[free][:, free], right[free])
            if (z >= 0).all() and (right - gram @ z < slack).all():
                return z.reshape(data.shape)
    return None


def _groups(gram, data, lam):
    """Minimise from the least-squares fit, or else from a minimiser in floats."""
    with suppress(Singular):
        if least_singular_value(gram):
            fit = solve(gram, data.ravel()).reshape(data.shape)
            if (z := _newton(gram, data, lam, fit)) is not None:
                return z
    rough, right = rounded(gram), rounded(data / lam).ravel()
    sizes = np.full(len(data), abs(right).max())
    for _ in range(REWEIGHTINGS):  # z = ‖z‖·c, in units of λ
        weights = sizes.repeat(data.shape[1])
        start = np.linalg.lstsq(weights[:, None] * rough + np.eye(len(rough)), weights * right)[0]
        sizes = norms(start := start.reshape(data.shape))
    z, alive = exact(0 * start), sizes > VANISHED
    if alive.any():
        own = alive.repeat(data.shape[1])
        found = _newton(gram[own][:, own], data[alive], lam, exact(start[alive]) * lam)
        if found is None:
            return None
        z[alive] = found
    c = data - (gram @ z.ravel()).reshape(data.shape)
    return z if (norms(c[~alive]) <= lam).all() else None


def _newton(gram, data, lam, z):
    """Solve Γ_I*(y − Γ_I z) = λ·sign(z) by Newton's method, for a z with no group at 0."""
    count, size = data.shape
    for _ in range(NEWTON_STEPS):
        lengths = norms(z)
        signs = z / lengths[:, None]
        defect = data.ravel() - gram @ z.ravel() - signs.ravel() * lam
        if abs(defect).max() < RESIDUAL * lam:
            return z
        jacobian = gram.reshape(count, size, count, size).copy()
        for i, sign in enumerate(signs):
            jacobian[i, :, i] += (np.eye(size, dtype=int) - np.outer(sign, sign)) * (
                lam / lengths[i]
            )
        z = z + solve(jacobian.reshape(gram.shape), defect).reshape(z.shape)
    return None
