"""The local maxima of |η| over the continuum, for η(x) = ⟨φ(x)/‖φ(x)‖, r⟩."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.inputs import Array
from certify.model import taylor
from certify.model.grid import Grid
from certify.solvers.gridless.scan import Scan

# A function from points (n, d) and an order to the jets ⟨∂^αφ(x), r⟩, of shape (n, jet).
type Correlation = Callable[[Array, int], Array]

MAX_CLIMBS = 60
MAX_PEAKS = 20_000
# A climb ends once Newton promises less than this relative gain in |η|².
EXACT_GAIN, ROUGH_GAIN = 1e-14, 1e-2
# A lone atom bends |η|² by about 0.4 of its height a squared step. A peak that bends much less
# may have a twin within a step or two, which the mesh cannot tell from it.
FLAT_BEND = 0.1
# Twins are of nearly the same height.
TWIN_SHARE = 0.95
TWIN_OFFSETS = np.array([-2.0, -1.0, -0.4, 0.4, 1.0, 2.0])
# Climbs that end closer than this many steps have found the same peak.
SAME_PEAK = 0.02
# A side lobe has a higher one within this many steps.
LONE_REACH = 14


@dataclass(frozen=True)
class Peaks:
    """Local maxima of |η|, highest first: their `points` (n, d) and the `values` of η."""

    points: Array
    values: Array

    @property
    def top(self) -> float:
        """The supremum of |η|."""
        return float(abs(self.values[0]))


def unit_jets(scan: Scan, correlate: Correlation, x: Array, order: int = 0) -> Array:
    """Return the jets (n, jet) of η at the points `x`."""
    return (correlate(x, order)[:, None] @ scan.operator.normalizer(x, order))[:, 0]


def find_peaks(
    scan: Scan,
    correlate: Correlation,
    on_grid: Callable[[Grid], Array] | None = None,
    *,
    above: float = 0.0,
    share: float = 0.0,
    lone_share: float = 1.0,
    known: Array | None = None,
    rough_above: float = np.inf,
) -> Peaks:
    """Return the local maxima of |η| in the scan's region, walls included, and always the highest.

    The mesh's local maxima are refined by Newton's method. This is a search, not a proof.

    Args:
        scan: The operator and the region, as `Scan(operator, Region.of(operator, grid))`.
        correlate: The jets of ⟨φ(x), r⟩, with φ as the operator defines it, up to order 2.
        on_grid: The flat values of ⟨φ(x), r⟩ on a regular grid, where that is faster.
        above: Peaks below this height may be left out.
        share: So may peaks below this share of the highest.
        lone_share: Down to this share, a peak is kept all the same if no higher one is near it,
            as one always is near a side lobe.
        known: Points (n, d) expected to be peaks, which saves steps.
        rough_above: Peaks above this height need only be located roughly.
    """
    heights = scan.heights(on_grid or (lambda g: correlate(g.at(np.arange(g.size)), 0)[:, 0]))
    highest = heights.max()
    least = min(max(above, share * highest), highest)
    lowest = min(max(above, lone_share * highest), least)
    index = _mesh_maxima(heights, scan.visible * lowest, scan.region.wraps)
    high = heights[tuple(index.T)] >= scan.visible * least
    if not high.all():
        index = index[high | _first_within(scan, index, LONE_REACH)]
    x = scan.at(index)
    if known is not None and len(known):
        x = _replace_near(scan, x, known)
    x, values, flat = _climb(scan, correlate, x, rough_above)
    flat &= (np.abs(values) <= rough_above) & (np.abs(values) > TWIN_SHARE * least)
    if flat.any():
        centres = x[flat][_first_within(scan, scan.index(x[flat]), SAME_PEAK)]
        moves = (TWIN_OFFSETS[:, None, None] * np.eye(x.shape[1])).reshape(-1, 1, x.shape[1])
        seeds = scan.region.place(centres + moves * scan.step(centres)).reshape(-1, x.shape[1])
        twins, twin_values, _ = _climb(scan, correlate, seeds, rough_above)
        x, values = np.concatenate([x, twins]), np.concatenate([values, twin_values])
    ranking = np.argsort(-np.abs(values), kind="stable")
    ranking = ranking[_first_within(scan, scan.index(x[ranking]), SAME_PEAK)]
    return Peaks(x[ranking], values[ranking])


def _mesh_maxima(heights: Array, least: float, wraps: Array) -> Array:
    """Return the indices (n, d) of the entries from `least` up that no neighbour exceeds."""
    cells = np.flatnonzero(heights >= least)
    index, own = np.array(np.unravel_index(cells, heights.shape)), heights.ravel()[cells]
    modes: Any = tuple("wrap" if wrap else "clip" for wrap in wraps)
    for move in itertools.product((-1, 0, 1), repeat=heights.ndim):
        if any(move):
            beside = tuple(index + np.array(move)[:, None])
            keep = own >= heights.take(np.ravel_multi_index(beside, heights.shape, modes))
            index, own = index[:, keep], own[keep]
    return index.T[np.argsort(-own)[:MAX_PEAKS]]


def _replace_near(scan: Scan, x: Array, known: Array) -> Array:
    """Return the known points, and those of `x` in no cell that holds a known point."""
    corners = np.array(list(itertools.product((0, 1), repeat=x.shape[1])))
    taken = np.floor(scan.index(known)) + corners[:, None]
    taken = np.where(scan.region.wraps, taken % scan.shape, taken)
    cells = set(map(tuple, taken.reshape(-1, x.shape[1]).tolist()))
    free = [tuple(cell) not in cells for cell in np.rint(scan.index(x)).tolist()]
    return np.concatenate([known, x[free]])


def _first_within(scan: Scan, index: Array, reach: float) -> Array:
    """Say which mesh indices (n, d) have no earlier one within `reach` steps."""
    from scipy.spatial import cKDTree

    box = np.where(scan.region.wraps, scan.shape, 2 * np.array(scan.shape) + reach)
    pairs = cKDTree(index % box, boxsize=box).query_pairs(reach, output_type="ndarray")
    keep = np.ones(len(index), bool)
    keep[pairs[:, 1]] = False
    return keep


def _climb(
    scan: Scan, correlate: Correlation, x: Array, rough_above: float
) -> tuple[Array, Array, Array]:
    """Maximise |η|² from each point, in a trust region. Return points, η, and which are flat."""
    x, jets = x.copy(), unit_jets(scan, correlate, x, 2)
    radius, flat = np.ones(len(x)), np.zeros(len(x), bool)
    active = np.flatnonzero(jets[:, 0])
    for _ in range(MAX_CLIMBS):
        steps, height = scan.step(x[active]), np.abs(jets[active, 0])
        move, gain, bend = _ascent(scan, x[active], jets[active], steps)
        flat[active] = bend < FLAT_BEND
        length = np.abs(move).max(1)
        shrink = radius[active] / np.maximum(length, radius[active])
        going = gain * shrink > np.where(height > rough_above, ROUGH_GAIN, EXACT_GAIN)
        if not going.any():
            break
        trial = scan.region.place(x[active] + move * steps * shrink[:, None])[going]
        active, taken = active[going], (length * shrink)[going]
        trial_jets = unit_jets(scan, correlate, trial, 2)
        better = np.abs(trial_jets[:, 0]) > height[going]
        x[active[better]], jets[active[better]] = trial[better], trial_jets[better]
        radius[active] = np.where(better, np.maximum(radius[active], 2 * taken), taken / 8)
    return x, jets[:, 0], flat


def _ascent(scan: Scan, x: Array, jets: Array, steps: Array) -> tuple[Array, Array, Array]:
    """Return Newton's move for |η|²/|η(x)|² in steps, the gain it promises, and the least bend."""
    d = x.shape[1]
    relative = jets / jets[:, :1]
    slope = relative[:, 1 : d + 1] * steps
    gradient = 2 * slope.real
    second = taylor.tensor(relative, d, 2) * steps[:, :, None] * steps[:, None]
    bending = -2 * (second + slope[:, :, None] * slope[:, None].conj()).real
    if not scan.region.wraps.all():
        held = np.where(gradient > 0, x >= scan.region.high, x <= scan.region.low)
        gradient[held] = 0
        bending = np.where(held[:, :, None] | held[:, None], np.eye(d), bending)
    bends, directions = np.linalg.eigh(bending)
    along = (gradient[:, None] @ directions)[:, 0]
    distance = along / np.maximum(np.abs(bends), 1e-9)
    return (directions @ distance[..., None])[..., 0], (along * distance).sum(1) / 2, bends[:, 0]
