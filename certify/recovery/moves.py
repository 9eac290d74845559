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
from certify.recovery.scene import Scene
from certify.solvers.peaks import unit_jets
from certify.solvers.sliding import Fit, peaks_of

NEIGHBOURS = 6
# Distances in kernel widths. Spikes further apart than CROWDED hardly affect each other; within
# MERGE_REACH, one spike may stand for two; a split is tried SPLIT_REACH to each side.
CROWDED, MERGE_REACH, SPLIT_REACH = 3.5, 2.5, 0.7
# A spike's fit absorbs all but about 0.3 of an atom at SPLIT_REACH. So a split of a lone spike is
# looked at if its correlation is this share of the level.
SPLIT_SHARE = 0.2
# Peaks below this share of the highest may be its side lobes, and wait for the next round.
SIDE_LOBE_SHARE = 0.35
# Keeps the Gram matrix of coincident unit atoms invertible.
RIDGE = 1e-15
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

    def take(self, rows: Array | slice) -> "Moves":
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
    rows = np.flatnonzero((distances[:, 1] < CROWDED) | (sizes < 3 * level))
    pair, others, merges = near[rows, :2], near[rows, 2:], distances[rows, 1] < MERGE_REACH
    own, other = pair.T
    share = merges * sizes[own] / np.maximum(sizes[pair].sum(1), np.finfo(float).tiny)
    apart = scene.region.offset(fit.x[own], fit.x[other])
    x = scene.region.place(fit.x[other] + share[:, None] * apart)
    staying = np.concatenate([x[:, None], fit.x[others]], axis=1)
    loss, stand_in = _unexplained(scene.operator, fit.x[pair], fit.c[pair], staying)
    return Moves(loss, pair, x, np.where(merges, stand_in, fit.c[other]))


def insertions(scene: Scene, fit: Fit, level: float) -> Moves:
    """Return the moves that add a spike at a peak of the residual, or beside a spike."""
    x, values = residual_peaks(scene, fit, 0.7 * level, SIDE_LOBE_SHARE)
    near = np.zeros((len(x), 0), int)
    if len(fit):
        x, values = map(np.concatenate, zip((x, values), _beside(scene, fit, level), strict=True))
        near = scene.ruler.nearest(x, fit.x, NEIGHBOURS)[1]
    fresh, _ = _unexplained(scene.operator, x[:, None], np.ones((len(x), 1)), fit.x[near])
    change = -(np.abs(values) ** 2) / fresh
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
    crowded = (scene.ruler.nearest(fit.x, fit.x, 2)[0][:, 1:] < CROWDED).any(axis=1)
    seen = np.abs(values) > SPLIT_SHARE * level * np.where(np.tile(crowded, 2), 0.01, 1)
    return x[seen], values[seen]


def _unexplained(operator: Operator, x: Array, c: Array, free: Array) -> tuple[Array, Array]:
    """Fit each signal Σₖ c[k]φ̂(x[k]) by the atoms at its `free` points and their gradients.

    Returns the squared norm of what is left, and the coefficient of the first free atom.
    """
    count, losses, firsts = x.shape[1], [np.zeros(0)], [np.zeros(0)]
    for start in range(0, len(x), BATCH):
        rows = slice(start, start + BATCH)
        pairs, own = (
            unit_pairs(operator, np.concatenate([x[rows], free[rows]], 1)),
            c[rows, :, None],
        )
        size = free.shape[1] * pairs.shape[-1]
        energy = (arithmetic.adjoint(own) @ pairs[:, :count, 0, :count, 0] @ own)[:, 0, 0].real
        cross = pairs[:, count:, :, :count, 0].reshape(len(own), size, count) @ own
        gram = pairs[:, count:, :, count:].reshape(len(own), size, size)
        solved = np.linalg.solve(gram + RIDGE * size * np.eye(size), cross)
        explained = (arithmetic.adjoint(cross) @ solved)[:, 0, 0].real
        losses.append(np.maximum(energy - explained, RIDGE * energy))
        firsts.append(solved[:, :1, 0].sum(axis=1))
    return np.concatenate(losses), np.concatenate(firsts)


def unit_pairs(operator: Operator, points: Array) -> Array:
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
