"""Noises that really change the support of one configuration."""

from dataclasses import dataclass, replace

import numpy as np

from certify import arithmetic
from certify.arithmetic import midpoint, to_float
from certify.certificates.analysis import Analysis
from certify.certificates.case import Noise, combination
from certify.certificates.path import LEAST_LAM, Path
from certify.certificates.radius import Sensitivity
from certify.certificates.restricted import apply
from certify.certificates.windows import find_windows
from certify.inputs import Array

ATTACKED_CELLS = 3
ATTACKED_SPIKES = 2
# Multiples of the norm that breaks the support to first order. That norm is exact for the Lasso.
JUST_PAST = 1 + 1e-7
LADDER = np.array([0.5, 0.75, JUST_PAST, 1.3, 1.8, 2.5, 4.0])
REFINEMENT = np.arange(1, 16) / 16
CLOSE_ENOUGH = 1.001
MAX_ATTACKS = 6
NOISY_ENTRIES = 2**24

type Intervals = list[tuple[float, float]]


@dataclass(frozen=True)
class Directions:
    """Unit noises w = Γ_S ξ. They span all that matters: the rest of a noise moves no cell of S.

    Attributes:
        cells: S, the support and then a few cells off it.
        coefficients: (directions, |S|·q) ξ.
        correlations: (directions, q, n) Γ*w.
        reach: (directions,) floats: the norm at which each breaks the support, to first order.
    """

    cells: Array
    coefficients: Array
    correlations: Array
    reach: Array

    def added_to(self, path: Path, which: Array, norms: Array) -> Path:
        """Return the path with one row for each of these directions, at these norms."""
        mass = np.abs(to_float(self.coefficients)).sum(-1)
        return replace(
            path,
            remainder=path.remainder + norms[:, None, None] * self.correlations[which],
            data_size=path.data_size + norms * mass[which],
        )

    def in_floats(self, analysis: Analysis, which: int) -> Noise:
        """Return one of the noises. It is summed before it is rounded, since ξ may be huge."""
        path, columns, xi = analysis.path, analysis.columns, self.coefficients[which]
        data = path.correlations(-path.target.reshape(1, 1, -1))[0]
        overlap = to_float(_pairing(xi[None], data, self.cells))[0] * analysis.supports.scale[0]
        correlations = to_float(columns.native_vectors(self.correlations[which].T)).ravel()
        if columns.design.rows is None:
            return Noise(correlations, overlap, None)
        return Noise(correlations, overlap, to_float(combination(columns, self.cells, xi).samples))


def _pairing(coefficients: Array, correlations: Array, cells: Array) -> Array:
    """Return ⟨Γ_S ξ, v⟩ by row, from ξ and Γ*v."""
    return (coefficients * correlations[..., cells].swapaxes(1, 2).reshape(coefficients.shape)).sum(
        -1
    )


def worst_directions(at: Sensitivity) -> Directions:
    """Return the steepest ways to wake a cell off the support, or to put a spike out."""
    path = at.path
    (support,), (spikes, size), cells = path.cells, path.target.shape[1:], path.cross.shape[-1]
    k, z = spikes * size, at.z.reshape(spikes, size)

    # A spike goes out along its own steepest descent, and surely when Γᵢzᵢ is taken away.
    along = (to_float(z) > 0) * 1.0 if path.nonnegative else z / arithmetic.norm(z)[:, None]
    sizes = to_float((along * z).sum(-1))
    weak = np.argsort(at.vanishing.reshape(spikes, -1).min(-1))[:ATTACKED_SPIKES]
    chosen = np.eye(spikes)[weak, :, None]
    descents = -apply(at.inverse[0], (chosen * along).reshape(-1, k))
    removal = -(chosen[:1] * z).reshape(1, k)

    # A cell wakes along Lⱼ*sign(cⱼ). For C-BP the candidates are columns.
    gaps = at.gaps[0, 0]
    near = np.argsort(gaps, kind="stable")[: 8 * k]
    near = near[~np.isin(near % cells, support)]
    if len(near):
        near = near[at.appearing(near[None], first_order=True)[0, 0].argsort()[:ATTACKED_CELLS]]
    absorbed, units = (field[0, 0] for field in at.response(near[None]))
    entries = np.eye(size)[near // cells] if path.nonnegative else units.T
    outside = (np.eye(len(near))[:, :, None] * entries).reshape(len(near), len(near) * size)
    inside = np.concatenate([descents, removal, -np.einsum("kqm,qm->mk", absorbed, units)])
    outside = np.concatenate([np.zeros((len(weak) + 1, outside.shape[1])), outside])

    table = path.cross[0]
    if len(near):
        more = midpoint(path.columns.against_cells(near % cells))
        table = np.concatenate([table, more.reshape(-1, size, cells)])
    spanned = np.concatenate([support, near % cells])
    coefficients = np.concatenate([inside, outside], axis=1)
    correlations = (coefficients @ table.reshape(len(table), -1)).reshape(-1, size, cells)
    squares = to_float(_pairing(coefficients, correlations, spanned))
    reach = np.concatenate([sizes[weak], squares[len(weak), None], gaps[near]])
    mass = np.abs(to_float(coefficients)).sum(-1) * path.columns.largest_norm
    real = squares > 100 * path.rounding * mass**2  # else the norm itself is rounding error
    real[len(weak)] = True
    norms = np.sqrt(squares[real])
    return Directions(
        spanned,
        coefficients[real] / norms[:, None],
        midpoint(correlations[real] / norms[:, None, None]),
        reach[real] / norms,
    )


def breaking_noise(
    path: Path, lam: float, radius: float, directions: Directions
) -> tuple[float, int] | None:
    """Return the least norm found to change the support at λ, and its direction."""
    which = np.arange(len(directions.reach)).repeat(len(LADDER))
    norms = np.outer(directions.reach, LADDER).ravel()
    which, norms = which[norms >= radius], norms[norms >= radius]
    broken = _breaks(path, lam, directions, which, norms)
    if not broken.any():
        return None
    first = np.flatnonzero(broken)[norms[broken].argmin()]
    norm, direction = float(norms[first]), int(which[first])
    safe = norms[(which == direction) & (norms < norm)].max(initial=radius)
    while norm > safe * CLOSE_ENOUGH:
        finer = safe + (norm - safe) * REFINEMENT
        broken = _breaks(path, lam, directions, np.full(len(finer), direction), finer)
        norm = float(finer[broken].min(initial=norm))
        safe = finer[finer < norm].max(initial=safe)
    return norm, direction


def _breaks(path: Path, lam: float, directions: Directions, which: Array, norms: Array) -> Array:
    """Say which of these noises change the support, beyond rounding."""
    broken = np.zeros(len(which), bool)
    parts = 1 + len(which) * path.remainder.size // NOISY_ENTRIES
    for part in np.array_split(np.arange(len(which)), min(parts, max(len(which), 1))):
        if len(part):
            noisy = directions.added_to(path, which[part], norms[part])
            probe = noisy.probe(np.arange(len(part)), np.full((len(part), 1), lam))
            broken[part] = (probe.margins < -probe.errors).any((1, 2))
    return broken


def defeats_every_lam(path: Path, windows: Intervals, lam: float, norm: float) -> bool:
    """Say whether noises no larger than `norm` were found that leave no λ right for all of them.

    Each noise has windows of its own, and a λ that serves every noise lies in all of these.
    """
    for _ in range(MAX_ATTACKS):
        at = Sensitivity(path, np.array([[lam]]))
        if not at.inside.all():
            return False
        directions, before = worst_directions(at), windows
        for which, reach in enumerate(directions.reach):
            # A noise far past its reach can bring a spike back with the opposite sign.
            for size in sorted({norm, min(norm, 1.5 * reach), min(norm, JUST_PAST * reach)}):
                noisy = directions.added_to(path, np.array([which]), np.array([size]))
                windows = _intersection(windows, _possible_lams(noisy, windows[-1][1]))
                if not windows:
                    return True
        if windows == before:
            return False
        lam = sum(max(windows, key=lambda window: window[1] - window[0])) / 2
    return False


def _possible_lams(path: Path, top: float) -> Intervals:
    """Return intervals that hold every λ below `top` at which this one row's support is right."""
    lowest = float(path.lowest_lam()[0])
    bottom = min(top / 10, lowest) if lowest >= LEAST_LAM else top * 1e-6
    found = find_windows(path, np.array([bottom]), np.array([1.01 * top]))
    if not found.blur[0] < 1e-3:
        return [(0.0, top)]
    unseen = [] if lowest >= LEAST_LAM else [(0.0, bottom)]
    return unseen + list(
        zip(found.low * (1 - found.blur[0]), found.high * (1 + found.blur[0]), strict=True)
    )


def _intersection(first: Intervals, second: Intervals) -> Intervals:
    pairs = ((max(a, c), min(b, d)) for a, b in first for c, d in second)
    return sorted((low, high) for low, high in pairs if low < high)
