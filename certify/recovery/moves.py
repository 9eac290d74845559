"""Ways to add a spike or take one away, each with a forecast of what it does to ‖r‖².

A forecast lets a few neighbours adjust to first order, so its cost does not grow with the number
of spikes. It only ranks the moves: a refit decides. Coefficients c are those of unit-norm atoms.
"""

from typing import NamedTuple

import numpy as np

from certify import arithmetic
from certify.inputs import Array
from certify.model import taylor
from certify.model.operator import Operator
from certify.recovery.search_area import Scene
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.peaks import unit_jets
from certify.solvers.gridless.sliding import peaks_of

NEIGHBOURS = 6
# Distances in kernel widths. Spikes further apart than CROWDED hardly affect each other; within
# MERGE_REACH, one spike may stand for two; a split is tried SPLIT_REACH to each side.
CROWDED, MERGE_REACH, SPLIT_REACH = 3.5, 2.5, 0.7
# A closer pair may imitate a spike some way off, beyond a forecast's reach. Its merger is tried.
COLLAPSED = 0.15
# A spike's fit absorbs all but about 0.3 of an atom at SPLIT_REACH. So a split of a lone spike is
# looked at if its correlation is this share of the level.
SPLIT_SHARE = 0.2
# A spike this many times the level cannot be dropped, though it may be merged.
SURE, SURE_IF_CROWDED = 3, 10
# Peaks below this share of the highest may be its side lobes, and wait for the next round.
SIDE_LOBE_SHARE = 0.35
# Keeps the Gram matrix of coincident unit atoms invertible.
RIDGE = 1e-15
# A forecast is a difference of energies. Within this share of them, a removal may be free.
FORECAST_ROUNDING = 2e-13
BATCH = 256


class Moves(NamedTuple):
    """Changes of a fit. Each puts one spike in place of none, or of two.

    Attributes:
        change: The forecast change in ‖r‖².
        removed: (m, 0) or (m, 2) the spikes that go.
        x: Where the new spike is.
        c: Its coefficient, or 0 for no spike.
    """

    change: Array
    removed: Array
    x: Array
    c: Array

    def take(self, rows: Array | slice) -> Moves:
        """Return some of the moves."""
        return Moves(*(field[rows] for field in self))

    def applied_to(self, fit: Fit) -> Fit:
        """Return the fit after all these moves, not yet refitted."""
        x = np.concatenate([np.delete(fit.x, self.removed, axis=0), self.x[self.c != 0]])
        return Fit(fit.data, x, np.r_[np.delete(fit.c, self.removed), self.c[self.c != 0]])


def removals(scene: Scene, fit: Fit, level: float) -> Moves:
    """Return the moves that drop a spike, or merge it with its nearest neighbour.

    Spikes far above `level` with no close neighbour are not considered.
    """
    sizes = np.abs(fit.c)
    if len(fit) < 2:
        return Moves(sizes**2, np.zeros((len(fit), 2), int), fit.x, 0 * fit.c)
    distances, near = scene.ruler.nearest(fit.x, fit.x, NEIGHBOURS + 1)
    sure = sizes > level * np.where(distances[:, 1] < CROWDED, SURE_IF_CROWDED, SURE)
    rows = np.flatnonzero((distances[:, 1] < MERGE_REACH) | ~sure)
    if not len(rows):
        return Moves(sizes[:0], near[:0, :2], fit.x[:0], fit.c[:0])
    pair, others, merges = near[rows, :2], near[rows, 2:], distances[rows, 1] < MERGE_REACH
    own, other = pair.T
    share = merges * sizes[own] / np.maximum(sizes[pair].sum(1), np.finfo(float).tiny)
    apart = scene.region.offset(fit.x[own], fit.x[other])
    x = scene.region.place(fit.x[other] + share[:, None] * apart)
    staying = np.concatenate([x[:, None], fit.x[others]], axis=1)
    staying_c = np.column_stack([fit.c[other] + merges * fit.c[own], fit.c[others]])
    going = fit.x[pair], fit.c[pair, None]
    loss, stand_in = _unexplained(scene.operator, *going, staying, staying_c)
    loss = loss[:, 0, 0] - FORECAST_ROUNDING * sizes[pair].sum(1) ** 2
    loss[distances[rows, 1] < COLLAPSED] = 0
    return Moves(loss, pair, x, np.where(merges, stand_in[:, 0], fit.c[other]))


def insertions(scene: Scene, fit: Fit, level: float) -> Moves:
    """Return the moves that add a spike at a peak of the residual, or beside a spike."""
    x, values = residual_peaks(scene, fit, 0.7 * level, SIDE_LOBE_SHARE)
    near = np.zeros((len(x), 0), int)
    if len(fit):
        x, values = map(np.concatenate, zip((x, values), _beside(scene, fit, level), strict=True))
        near = scene.ruler.nearest(x, fit.x, NEIGHBOURS)[1]
    units = np.array([1, 1j] if fit.data.is_complex else [1.0])
    atoms = x[:, None], np.tile(units, (len(x), 1, 1))
    fresh, _ = _unexplained(scene.operator, *atoms, fit.x[near], fit.c[near])
    sizes, directions = np.linalg.eigh(fresh)
    pulls = ((values[:, None, None] * units.conj()).real @ directions)[:, 0]
    change = -(pulls**2 / np.maximum(sizes, RIDGE)).sum(axis=1)
    if scene.positive:
        change *= values.real > 0
    return Moves(change, np.zeros((len(x), 0), int), x, values)


def residual_peaks(scene: Scene, fit: Fit, above: float, share: float) -> tuple[Array, Array]:
    """Return the points and values of the highest peaks of ⟨φ̂(x), r⟩, highest first."""
    peaks = peaks_of(
        scene.scan, fit.residual, above=above, share=share * (not scene.positive), rough_above=0.0
    )
    heights = peaks.values.real if scene.positive else np.abs(peaks.values)
    high = heights > share * heights.max(initial=0)
    return peaks.points[high], peaks.values[high]


def _beside(scene: Scene, fit: Fit, level: float) -> tuple[Array, Array]:
    """Return points on both sides of the spikes that may hide two, and ⟨φ̂, r⟩ there."""
    dimension, widths = scene.operator.dimension, scene.ruler.widths(fit.x)
    along = np.ones((len(fit), 1))
    if dimension > 1:  # a hidden pair bends the residual along its own axis
        bend = taylor.tensor(fit.residual.correlate(fit.x, 2), dimension, 2)
        bend = bend * widths[:, :, None] * widths[:, None, :]
        along = np.linalg.svd(np.concatenate([bend.real, bend.imag], axis=1))[2][:, 0]
    offsets = SPLIT_REACH * widths * along
    x = scene.region.place(np.concatenate([fit.x + offsets, fit.x - offsets]))
    values = unit_jets(scene.scan, fit.residual.correlate, x)[:, 0]
    nearest = scene.ruler.nearest(fit.x, fit.x, 2)[0][:, 1:].min(axis=1, initial=CROWDED)
    exposed = (nearest / CROWDED) ** 4  # a close neighbour absorbs still more
    seen = np.abs(values) > SPLIT_SHARE * level * np.tile(exposed, 2)
    return x[seen], values[seen]


def _unexplained(
    operator: Operator, x: Array, c: Array, free: Array, free_c: Array
) -> tuple[Array, Array]:
    """Fit signals by small changes in the spikes (`free`, `free_c`) nearest them.

    Row n has the m signals Σₖ c[n, k, m]·φ̂(x[n, k]). A spike's coefficient may turn, if complex,
    but its shift is real.

    Returns:
        The real Gram matrices (n, m, m) of what is left, and the coefficients (n, m) that the
        first free spike takes.
    """
    count, jet = x.shape[1], 1 + operator.dimension
    entries, turns = np.arange(jet), np.ones(jet)
    if np.iscomplexobj(c):
        entries, turns = np.r_[0, entries], np.r_[1j, turns]
    first = turns * (entries == 0)
    entries = (np.arange(free.shape[1])[:, None] * jet + entries).ravel() + count * jet
    phases = np.where(free_c != 0, np.sign(free_c), 1)
    weights = (phases[..., None] * turns).reshape(len(x), len(entries), 1)

    left = np.empty((len(x), c.shape[2], c.shape[2]))
    steps = np.empty((len(x), len(entries), c.shape[2]))
    for rows in (slice(start, start + BATCH) for start in range(0, len(x), BATCH)):
        pairs = _unit_pairs(operator, np.concatenate([x[rows], free[rows]], axis=1))
        pairs = pairs.reshape(len(pairs), pairs.shape[1] * jet, -1)
        own, against = slice(0, count * jet, jet), weights[rows].conj() * pairs[:, entries]
        energy = (arithmetic.adjoint(c[rows]) @ pairs[:, own, own] @ c[rows]).real
        cross = (against[..., own] @ c[rows]).real
        gram = (against[..., entries] * weights[rows].swapaxes(1, 2)).real
        ridge = RIDGE * (1 + len(entries))
        steps[rows] = np.linalg.solve(gram + ridge * np.eye(len(entries)), cross)
        left[rows] = energy - cross.swapaxes(1, 2) @ steps[rows]
    taken = first[: len(entries)] @ steps[:, : len(first)]
    return left, taken * phases[:, :1].sum(axis=1, keepdims=True)


def _unit_pairs(operator: Operator, points: Array) -> Array:
    """Return `inner` to first order within each set of points (n, k, d), with a unit diagonal."""
    distinct, index = np.unique(points.reshape(-1, points.shape[-1]), axis=0, return_inverse=True)
    if len(distinct) ** 2 > 4 * len(points) * points.shape[1] ** 2:
        pairs = operator.inner(points, points, 1, 1)
    else:  # the sets overlap so much that one table is cheaper
        index = index.reshape(points.shape[:2])
        table = operator.inner(distinct, distinct, 1, 1)
        pairs = table[index[:, :, None], :, index[:, None, :]].swapaxes(2, 3)
    norms = np.sqrt(np.einsum("niaia->nia", pairs).real)
    norms = np.where(norms > 0, norms, 1)
    return pairs / norms[:, :, :, None, None] / norms[:, None, None]
