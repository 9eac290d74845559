"""A noise radius that is guaranteed to keep the support, and the λ that maximises it.

Noise w moves the restricted minimiser by Δ, with KΔ + λ(sign(z + Δ) − sign(z)) = Γ_I*w. Let
H = diag(Qᵢ/‖zᵢ‖) be the derivative of the sign, and J = K + λH.

- No spike vanishes. Monotonicity of the sign gives Δ*(K + ¾λH)Δ ≤ ‖w‖² while ‖Δᵢ‖ ≤ ‖zᵢ‖, which
  bounds θᵢ = ‖Δᵢ‖/‖zᵢ‖.
- No spike appears. With Bⱼ = Γⱼ*Γ_I J⁻¹, the correlation cⱼ moves by Lⱼw + λBⱼR, where
  Lⱼ = Γⱼ* − BⱼΓ_I* and the sign's remainder obeys ‖Rᵢ‖ ≤ θᵢ²·min(√2, 1/(√3(1 − θᵢ))).

With one real column a group, H and R vanish and the radius is exact. `docs/mathematics.md` has
the proofs.
"""

from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.arithmetic import midpoint, to_float
from certify.certificates.path import ALIVE, CLEAN, Path
from certify.certificates.support import off_support, score_gradients
from certify.certificates.windows import Windows
from certify.inputs import Array

# The search for the best λ ends when concavity leaves no more than this share to gain.
RADIUS_TOLERANCE = 1e-4
MAX_SEARCH_ROUNDS = 24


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
        self.probe = probe = path.probe(np.arange(len(lam)), lam)
        self.inside = np.asarray((probe.margins > probe.errors).all(-1))
        blur = lam[..., None] * probe.errors
        z = path.target[:, None] + probe.change.reshape(*lam.shape, *path.target.shape[1:])
        self.correlations, self.cross = path.correlations(probe.change), path.cross
        self.own = midpoint(path.columns.own)
        lifted = midpoint(arithmetic.like(z, lam))
        if path.nonnegative:
            self._split_cells()
            self.z = z.reshape(*lam.shape, -1, 1)
            gaps = to_float(lifted[..., None] - self.correlations[..., 0, :])
            columns = (path.cells[..., None] + np.array([0, path.cross.shape[-1]])).reshape(
                len(path.cells), 1, -1
            )
            kept = np.take_along_axis(gaps, columns, -1)
            np.put_along_axis(gaps, columns, np.where(probe.active, np.inf, kept), -1)
        else:
            self.z = z
            lengths = arithmetic.norm(self.correlations.swapaxes(-1, -2))
            gaps = off_support(to_float(lifted[..., None] - lengths), path.cells, np.inf)
        self.gaps = np.maximum(gaps - blur[..., CLEAN, None], 0)

        active = probe.active & self.inside[..., None]
        sizes = np.where(active, arithmetic.norm(self.z), 1)
        self.inverse, spread = self._linearise(lifted, sizes, active)
        sure_sizes = np.maximum(to_float(sizes) - blur[..., ALIVE, None], 0)
        self.vanishing = np.where(active, sure_sizes / np.where(active, spread, 1), np.inf)

    def _split_cells(self) -> None:
        self.correlations = self.correlations.reshape(*self.lam.shape, 1, -1)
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
        cross = np.take_along_axis(self.cross, cells[:, None, None, :], -1)
        absorbed = self.inverse @ cross.reshape(len(cells), 1, cross.shape[1], -1)
        near = np.take_along_axis(self.correlations, cells[:, None, None, :], -1)
        if self.path.nonnegative:
            units = np.ones(near.shape)
        else:
            units = score_gradients(near.swapaxes(-1, -2), nonnegative=False).swapaxes(-1, -2)
        return absorbed.reshape(*self.lam.shape, *cross.shape[1:]), units

    def appearing(self, cells: Array) -> Array:
        """Return the noise below which each of these cells (rows, M) stays 0: (rows, L, M)."""
        path = self.path
        absorbed, units = self.response(cells)
        cross = np.take_along_axis(self.cross, cells[:, None, None, :], -1)[:, None]
        refitted = path.gram[:, None] @ absorbed.reshape(*absorbed.shape[:3], -1)
        rest = refitted.reshape(absorbed.shape) - 2 * cross
        own = self.own[cells].transpose(0, 2, 3, 1)[:, None]
        square = own + np.einsum("rlkam,rlkbm->rlabm", absorbed, rest)  # LⱼLⱼ*, up to symmetry
        gain = path.columns.largest_norm
        pad = path.rounding * path.gram.shape[-1] * (gain + gain**2 * path.conditioning) ** 2
        radial = to_float(
            np.einsum("rlam,rlam->rlm", units, np.einsum("rlabm,rlbm->rlam", square, units))
        )
        radial = np.sqrt(np.maximum(radial, 0) + pad[:, None, None])

        lam = self.lam[..., None]
        gaps = np.take_along_axis(self.gaps, cells[:, None, :], -1)
        on_support = np.isinf(gaps)
        gaps = np.where(on_support, 0, gaps / lam)
        if self.z.shape[-1] == 1:
            return np.where(on_support, np.inf, lam * gaps / radial)

        def reach(quadratic: Array) -> Array:
            """Solve ‖c‖² + 2ρ‖c‖·radial + ρ²·quadratic = λ² for ρ."""
            linear, room = (1 - gaps) * radial, gaps * (2 - gaps)
            return np.asarray(
                lam * room / (linear + np.sqrt(linear**2 + quadratic * room) + 1e-300)
            )

        total = np.maximum(to_float(np.einsum("rlaam->rlm", square)), 0) + pad[:, None, None]
        vanishing = np.maximum(self.vanishing, 1e-100 * lam)
        first = np.where(on_support, np.inf, reach(total)).min(-1, keepdims=True)
        theta = np.minimum(first / vanishing, 0.9)
        bound = np.minimum(np.sqrt(2), 1 / (np.sqrt(3) * (1 - theta))) * (lam / vanishing) ** 2
        blocks = to_float(absorbed).reshape(*self.vanishing.shape, -1, cells.shape[-1])
        bent = np.einsum(
            "rls,rlsm->rlm", bound, np.sqrt(np.einsum("rlsam,rlsam->rlsm", blocks, blocks))
        )
        return np.where(on_support, np.inf, np.minimum(reach(total + 2 * bent), first))

    def radius(self) -> Array:
        """Return the guaranteed radius (rows, L); 0 outside the windows."""
        # The dual solution is a projection of y/λ, so no cell moves faster than ‖Γⱼ‖. Only the
        # cells that this leaves in doubt need the sharper bound.
        plain = self.gaps / self.path.columns.largest_norm
        order = np.argsort((plain / self.lam[..., None]).min(1), axis=-1)
        plain = np.take_along_axis(plain, order[:, None, :], -1)
        ceiling = np.where(self.inside, self.vanishing.min(-1), 0)
        count = min(order.shape[-1], 2 * self.path.gram.shape[-1])
        while True:
            sharp = np.maximum(self.appearing(order[:, :count]), plain[..., :count])
            radius = np.minimum(ceiling, np.nan_to_num(sharp.min(-1), nan=0, posinf=np.inf))
            doubtful = np.flatnonzero((plain[..., count:] < radius[..., None]).any((0, 1)))
            if not len(doubtful):
                return np.asarray(radius)
            count += doubtful[-1] + 1


def noise_radii(path: Path, rows: Array, lam: Array) -> Array:
    """Return the guaranteed radius of `rows` at the values `lam` (len(rows), L)."""
    radii = np.empty(lam.shape)
    for block in path.blocks(rows, lam.shape[1]):
        radii[block] = Sensitivity(path.take(rows[block[0]]), lam[block]).radius()
    return radii


@dataclass(frozen=True)
class Choice:
    """The best λ in each window, and the radius there."""

    lam: Array
    radius: Array


def best_lams(path: Path, windows: Windows) -> Choice:
    """Maximise the radius in each window.

    It is about concave, with a kink at its top. Chords on either side of the best sample then
    bound it from above, and meet near the kink: exactly on it for the Lasso.
    """
    lam = windows.low[:, None] + np.outer(windows.high - windows.low, np.arange(7) / 6)
    radius = np.zeros(lam.shape)
    radius[:, 1:-1] = noise_radii(path, windows.row, lam[:, 1:-1])
    lam, radius = (np.pad(v, ((0, 0), (1, 1)), constant_values=np.nan) for v in (lam, radius))
    lam, radius = _around_best(lam, radius)
    going = np.flatnonzero(radius[:, 2] > 0)
    for _ in range(MAX_SEARCH_ROUNDS):
        trials, hope = _kinks(lam[going], radius[going])
        more = hope > radius[going, 2] * (1 + RADIUS_TOLERANCE)
        going, trials = going[more], trials[more]
        if not len(going):
            break
        values = noise_radii(path, windows.row[going], trials)
        merged = (
            np.insert(old[going], [2, 3], new, axis=1)
            for old, new in ((lam, trials), (radius, values))
        )
        lam[going], radius[going] = _around_best(*merged)
    return Choice(lam[:, 2], radius[:, 2])


def _around_best(lam: Array, radius: Array) -> tuple[Array, Array]:
    """Keep the best inner sample, and two on each side."""
    stencil = radius[:, 2:-2].argmax(-1)[:, None] + np.arange(5)
    return np.take_along_axis(lam, stencil, -1), np.take_along_axis(radius, stencil, -1)


def _kinks(lam: Array, radius: Array) -> tuple[Array, Array]:
    """Return the next λ to try on each side of the best sample, and the most that they can give."""
    with np.errstate(divide="ignore", invalid="ignore"):
        widths = np.diff(lam)
        slopes = np.diff(radius) / widths
        before, own, after = slopes[:, :2], slopes[:, 1:3], slopes[:, 2:]
        share = (own - after) / (before - after)
        # Past a window's edge there is no chord, and the other one bounds the whole interval.
        from_left, from_right = np.maximum(before, own), np.minimum(after, own)
        rise = np.where(
            np.isnan(before), own - from_right, from_left * np.nan_to_num(share, nan=1).clip(0, 1)
        )
        hope = radius[:, 1:3] + rise * widths[:, 1:3]
    share = np.where((share > 1e-3) & (share < 1 - 1e-3), share, 0.5)
    return lam[:, 1:3] + share * widths[:, 1:3], np.nan_to_num(hope).max(-1)
