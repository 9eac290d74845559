"""Whether a λ gives the right support, by the optimality conditions in 120 digits.

This judges the values of λ at which a solver in float64 cannot.
"""

from functools import cached_property

import numpy as np

from benchmarks.audit.atoms import Frames, exact, imag, real
from benchmarks.audit.reference import flat, norms, solve

NEWTON_STEPS = 12
# The conditions on the support are met to this share of λ.
RESIDUAL = 1e-40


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

    def support_is_right(self, lam, added=None):
        """Return None where Newton's method finds no minimiser that keeps every spike.

        `added` is Γ*w in floats, for a noise w in the data.
        """
        (cross, data), cells, lam = self._products, self.truth.cells, exact([lam])[0]
        if added is not None:
            parts = added.astype(complex).view(float) if data.size > added.size else added.real
            data = data + exact(parts).reshape(data.shape)
        minimise = _nonnegative if self.truth.is_cbp else _all_groups
        z = minimise(cross[cells].reshape(-1, cross.shape[-1]), data[cells], lam)
        if z is None:
            return None
        c = np.delete(data - cross @ z.ravel(), cells, axis=0)
        scores = c.max(-1) if self.truth.is_cbp else norms(c)
        return bool((norms(z) > 0).all() and (scores < lam).all())


def _nonnegative(gram, data, lam):
    """Minimise over z ≥ 0 by Murty's rule, which ends for a positive definite matrix."""
    right, free = data.ravel() - lam, np.ones(len(gram), bool)
    while True:
        z = np.zeros(len(gram), object)
        z[free] = solve(gram[free][:, free], right[free])
        wrong = np.where(free, z < 0, right - gram @ z > 0)
        if not wrong.any():
            return z.reshape(data.shape)
        free[wrong.argmax()] ^= True


def _all_groups(gram, data, lam):
    """Solve Γ_I*(y − Γ_I z) = λ·sign(z) by Newton's method, from the least-squares fit."""
    (count, size), z = data.shape, solve(gram, data.ravel()).reshape(data.shape)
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
