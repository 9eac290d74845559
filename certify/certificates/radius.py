"""A noise radius that is guaranteed to keep the support.

Noise w moves the restricted minimiser by Δ, with KΔ + λ(sign(z + Δ) − sign(z)) = Γ_I*w. Let
H = diag(Qᵢ/‖zᵢ‖) be the derivative of the sign, and J = K + λH.

- No spike vanishes. Monotonicity of the sign gives Δ*(K + ¾λH)Δ ≤ ‖w‖² while ‖Δᵢ‖ ≤ ‖zᵢ‖, which
  bounds θᵢ = ‖Δᵢ‖/‖zᵢ‖.
- No spike appears, by the best of three bounds on how the correlation cⱼ moves.
  1. By at most ‖Γⱼ‖‖w‖, as the dual solution is a projection of y/λ.
  2. By Lⱼw + λBⱼR, where Bⱼ = Γⱼ*Γ_I J⁻¹, Lⱼ = Γⱼ* − BⱼΓ_I*, and the sign's remainder obeys
     ‖Rᵢ‖ ≤ θᵢ²·min(√2, 1/(√3(1 − θᵢ))). This is sharp for small noise.
  3. By Γⱼ*P⊥w + λAⱼΔs, where Aⱼ = Γⱼ*Γ_I K† and the change Δs of the signs costs energy:
     ‖w‖² ≥ ‖P⊥w‖² + λ² Σ stiffnessᵢ‖Δsᵢ‖². This is the best for large noise.

With one real column a group, H and R vanish and the radius is exact. `docs/mathematics.md` has
the proofs.
"""

from typing import NamedTuple

import numpy as np

from certify import arithmetic
from certify.arithmetic import midpoint, to_float
from certify.certificates.path import ALIVE, CLEAN, Path
from certify.certificates.support import off_support, score_gradients
from certify.inputs import Array


class Radii(NamedTuple):
    """Guaranteed radii, and about what share of each the allowance for rounding may have cost."""

    values: Array
    blur: Array


class Sensitivity:
    """How noise moves the minimisers of a path's rows at λ of shape (rows, L).

    For C-BP each column counts as a group and as a cell, so the radius also keeps which of a
    cell's two columns are in use.

    Attributes:
        probe: The margins there.
        inverse: (rows, L, k, k) J⁻¹.
        z: (rows, L, groups, q) the minimiser.
        vanishing: (rows, L, groups) the noise below which each group stays.
        gaps: (rows, L, cells) λ − ‖cⱼ‖ less its error bound; ∞ on the support.
        inside: (rows, L) whether the support is right, beyond rounding.
    """

    def __init__(self, path: Path, lam: Array) -> None:
        self.path, self.lam = path, lam
        self._nearest = 2 * path.gram.shape[-1]  # about the support's neighbours
        gain = path.columns.largest_norm
        # This bounds the error of ‖Lⱼ‖², which cancels where Γⱼ is nearly in the span of Γ_I.
        pad = path.rounding * path.gram.shape[-1] * (gain + gain**2 * path.conditioning) ** 2
        self._pad = pad[:, None]
        self.probe = probe = path.probe(np.arange(len(lam)), lam)
        self.inside = np.asarray((probe.margins > probe.errors).all(-1))
        blur = lam[..., None] * probe.errors
        z = path.target[:, None] + probe.change.reshape(*lam.shape, *path.target.shape[1:])
        lifted = midpoint(arithmetic.like(z, lam))
        gaps = path.gaps(lifted, probe.change).reshape(*lam.shape, -1)
        self.z, self.cross, self.own = z, path.cross, path.columns.own
        if path.nonnegative:
            self._split_cells()
            columns = path.cells[..., None] + np.array([0, path.cross.shape[-1]])
            columns = columns.reshape(len(path.cells), 1, -1)
            kept = np.take_along_axis(gaps, columns, -1)
            np.put_along_axis(gaps, columns, np.where(probe.active, np.inf, kept), -1)
        else:
            off_support(gaps, path.cells, np.inf)
        self.gaps = np.maximum(gaps - blur[..., CLEAN, None], 0)

        active = probe.active & self.inside[..., None]
        sizes = np.where(active, arithmetic.norm(self.z), 1)
        self.inverse, spread = self._linearise(lifted, sizes, active)
        sure_sizes = np.maximum(to_float(sizes) - blur[..., ALIVE, None], 0)
        self.vanishing = np.where(active, sure_sizes / np.where(active, spread, 1), np.inf)

    def _split_cells(self) -> None:
        self.z = self.z.reshape(*self.lam.shape, -1, 1)
        self.cross = self.cross.reshape(*self.cross.shape[:2], 1, -1)
        self.own = np.diagonal(self.own, axis1=1, axis2=2).T.reshape(-1, 1, 1)

    def _linearise(self, lam: Array, sizes: Array, active: Array) -> tuple[Array, Array]:
        """Return J⁻¹, and for each group the largest ‖Δᵢ‖ that unit noise can cause."""
        *stack, groups, size = self.z.shape
        used = active.repeat(size, axis=-1)
        both = used[..., :, None] & used[..., None, :]
        gram = np.where(both, self.path.gram[:, None], np.eye(groups * size))
        if size == 1:
            inverse = np.where(both, arithmetic.inverse(gram, enclose=False), 0)
            return inverse, np.sqrt(np.abs(to_float(np.diagonal(inverse, axis1=-2, axis2=-1))))
        signs = self.z / sizes[..., None]
        blocks = np.eye(size) - signs[..., :, None] * signs[..., None, :]
        blocks = blocks * (active * lam[..., None] / sizes)[..., None, None]
        bend = (blocks[..., :, :, None, :] * np.eye(groups)[:, None, :, None]).reshape(gram.shape)
        inverse, softer = arithmetic.inverse(
            np.stack([gram + bend, gram + 0.75 * bend]), enclose=False
        )
        own = np.einsum(
            "...iaib->...iab", to_float(softer).reshape(*stack, groups, size, groups, size)
        )
        return inverse, np.sqrt(np.abs(np.linalg.eigvalsh(np.nan_to_num(own, nan=1e300))[..., -1]))

    def response(self, cells: Array) -> tuple[Array, Array]:
        """Return Bⱼ* (rows, L, k, q, M) and sign(cⱼ) (rows, L, q, M), for cells (rows, M)."""
        if self.path.nonnegative:
            units = np.ones((*self.lam.shape, 1, cells.shape[-1]))
        else:
            rows, change = np.arange(len(cells)), self.probe.change
            near = self.path.correlations_at(rows, change, cells[:, None])
            units = score_gradients(near, nonnegative=False).swapaxes(-1, -2)
        return _times(self.inverse, _at(self.cross, cells)[:, None]), units

    def appearing(self, cells: Array, *, first_order: bool = False) -> Array:
        """Return the noise below which each of these cells (rows, M) stays 0: (rows, L, M)."""
        lam = self.lam[..., None]
        gaps = np.take_along_axis(self.gaps, cells[:, None, :], -1) / lam
        on_support = np.isinf(gaps)
        gaps = np.where(on_support, 0, gaps)
        absorbed, units = self.response(cells)
        radial, total = self._unabsorbed(cells, absorbed, units)
        linear = np.where(on_support, np.inf, lam * gaps / np.sqrt(radial))
        if first_order or self.z.shape[-1] == 1:
            return linear

        def reach(radial: Array, quadratic: Array) -> Array:
            """Solve ‖c‖² + 2ρ‖c‖√radial + ρ²·quadratic = λ² for ρ."""
            slope, room = (1 - gaps) * np.sqrt(radial), gaps * (2 - gaps)
            return np.asarray(lam * room / (slope + np.sqrt(slope**2 + quadratic * room) + 1e-300))

        # Both bounds hold up to this noise, which fixes the largest θᵢ.
        ceiling = linear[..., : self._nearest].min(-1, keepdims=True)
        vanishing = np.clip(self.vanishing, 1e-100 * lam, 1e100 * lam)
        theta = np.minimum(ceiling / vanishing, 1)
        remainder = np.sqrt(2) / np.maximum(1, np.sqrt(6) * (1 - theta)) * (lam / vanishing) ** 2
        bent = np.einsum("rls,rlsm->rlm", remainder, np.sqrt(self._block_squares(absorbed)))
        best = np.maximum(
            reach(radial, total + 2 * bent), reach(*self._energy(cells, units, theta))
        )
        return np.where(on_support, np.inf, np.minimum(best, ceiling))

    def _unabsorbed(self, cells: Array, absorbed: Array, units: Array) -> tuple[Array, Array]:
        """Return ‖Lⱼ*sign(cⱼ)‖² and a bound on ‖Lⱼ‖², for Lⱼ = Γⱼ* − BⱼΓ_I* with this Bⱼ*."""
        rest = _times(self.path.gram[:, None], absorbed) - 2 * _at(self.cross, cells)[:, None]
        own = midpoint(self.own[cells]).transpose(0, 2, 3, 1)[:, None]
        square = own + np.einsum("rlkam,rlkbm->rlabm", absorbed, rest)  # LⱼLⱼ*, up to symmetry
        radial = np.einsum("rlam,rlam->rlm", units, np.einsum("rlabm,rlbm->rlam", square, units))
        radial, total = to_float(radial), to_float(np.einsum("rlaam->rlm", square))
        pad = self._pad[..., None]
        return np.maximum(radial, 0) + pad, np.maximum(total, 0) + pad

    def _energy(self, cells: Array, units: Array, theta: Array) -> tuple[Array, Array]:
        """Return the linear and the quadratic coefficient of the energy bound."""
        path, lam = self.path, self.lam[..., None]
        spectrum = np.linalg.eigvalsh(to_float(path.gram))
        largest = spectrum[:, -1, None, None]
        least = np.maximum(spectrum[:, :1, None] - 1e-9 * largest, 0)
        lengths = np.where(self.inside[..., None], arithmetic.norm(self.z), 1)
        eta = to_float(lengths) / lam
        stiffness = (
            1 / largest + eta * (2 - theta) + least * eta**2 * (1 + np.sqrt(1 - theta**2)) / 2
        )

        projected = _times(path.inverse[:, None], _at(self.cross, cells)[:, None])  # Aⱼ*
        radial, total = self._unabsorbed(cells, projected, units)
        pull = np.einsum("rlkam,rlam->rlkm", projected, units).reshape(*self.z.shape, -1)
        signs = self.z / lengths[..., None]
        along = np.einsum("rlsqm,rlsq->rlsm", pull, signs)
        across = to_float(pull - along[:, :, :, None] * signs[..., None])
        radial = radial + np.einsum("rlsqm,rlsqm,rls->rlm", across, across, 1 / stiffness)
        total = total + (self._block_squares(projected) / stiffness[..., None]).sum(2)
        return radial, total + (np.maximum(-to_float(along), 0) / stiffness[..., None]).max(2)

    def _block_squares(self, matrix: Array) -> Array:
        """Return the squared Frobenius norm of each spike's block of Bⱼ*: (rows, L, s, M)."""
        blocks = to_float(matrix).reshape(*matrix.shape[:2], self.z.shape[2], -1, matrix.shape[-1])
        return np.einsum("rlsam,rlsam->rlsm", blocks, blocks)

    def radius(self) -> Array:
        """Return the guaranteed radius (rows, L); 0 outside the windows."""
        # Only the cells that the first bound leaves in doubt need the other two.
        plain = self.gaps / self.path.columns.largest_norm
        order = np.argsort((plain / self.lam[..., None]).min(1), axis=-1)
        plain = np.take_along_axis(plain, order[:, None, :], -1)
        ceiling = np.where(self.inside, self.vanishing.min(-1), 0)
        count = min(order.shape[-1], self._nearest)
        while True:
            sharp = np.maximum(self.appearing(order[:, :count]), plain[..., :count])
            radius = np.minimum(ceiling, np.nan_to_num(sharp.min(-1), nan=0, posinf=np.inf))
            doubtful = np.flatnonzero((plain[..., count:] < radius[..., None]).any((0, 1)))
            if not len(doubtful):
                return np.asarray(radius)
            count += doubtful[-1] + 1

    @np.errstate(divide="ignore", invalid="ignore")
    def blur(self, radius: Array) -> Array:
        """Return `Radii.blur`. No cell that sets the radius has ‖Lⱼ‖ far below gap/radius."""
        of_gain = self._pad * (radius / self.gaps.min(-1)) ** 2 / 2
        of_margins = (self.probe.errors / self.probe.margins).max(-1)
        return np.where(radius > 0, of_gain + of_margins, 0)


def _at(field: Array, cells: Array) -> Array:
    """Return the entries of (rows, ·, q, n) at the cells (rows, M)."""
    return np.take_along_axis(field, cells[:, None, None, :], -1)


def _times(matrix: Array, blocks: Array) -> Array:
    """Multiply (rows, L, k, k) by (rows, ·, k, q, M)."""
    product = matrix @ blocks.reshape(*blocks.shape[:3], blocks.shape[3] * blocks.shape[4])
    return product.reshape(*product.shape[:3], *blocks.shape[3:])


def noise_radii(path: Path, rows: Array, lam: Array) -> Radii:
    """Return the guaranteed radius of `rows` at the values `lam` (len(rows), L)."""
    radii, blur = np.empty((2, *lam.shape))
    for block in path.blocks(rows, lam.shape[1]):
        at = Sensitivity(path.take(rows[block[0]]), lam[block])
        radii[block] = at.radius()
        blur[block] = at.blur(radii[block])
    return Radii(radii, blur)
