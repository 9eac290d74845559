"""How many emitters there are: each must pay for itself in likelihood, or go."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from certify.inputs import Array
from certify.model.parts import in_parts
from certify.recovery.microscopy.fitting import Fit, Windows, fit
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.spot import (
    AMPLITUDE,
    HALO_END,
    PARAMETERS,
    POSITION,
    WIDTH,
    Spot,
    halo,
)

# The deviance that an emitter must remove. By Rice's formula, noise pays the first price once in
# 300,000 σ² of frame. Beside a brighter emitter there is less room for chance, and it pays the
# second for about one emitter in a thousand.
PRICE, PRICE_BESIDE = 25.0, 16.0
# An amplitude of this many standard errors pays four times the price, and is not put to the test.
BEYOND_DOUBT = 10.0
# Lengths in σ. Emitters this near are "beside" each other; this near, they are fitted together.
BESIDE, TOGETHER = 3.0, 4.5
MOST_TOGETHER = 4
# Half the side of a window, for one emitter and for more.
LONE_WINDOW, GROUP_WINDOW = 4.5, 6.5
# A companion with less than this share of the light, times closest², may be a diffraction ring.
RING_SHARE = 0.05
MOST_RIVALS = 24
# Gains in deviance below these do not change a decision, or a reported digit.
ROUGH, FINE = 0.05, 1e-4
# Nor do shifts of a neighbour below these many standard errors.
ROUGH_SHIFT, FINE_SHIFT = 1.0, 0.1
MOST_ROUNDS = 8


@dataclass(frozen=True)
class Move:
    """Replace the emitters numbered `old` by new ones.

    Attributes:
        gain: How much a change in their number lowers the cost; 0 for a refit.
        shift: How far a refit moves them, in standard errors; ∞ for a change in number.
    """

    old: Array
    emitters: Array
    errors: Array
    gain: float
    shift: float


def propose(scene: Scene, emitters: Array, frame: Array, closest: float) -> None:
    """Add these emitters to the scene, but for those that a brighter one could account for."""
    known = len(scene.emitters)
    emitters[:, WIDTH] = scene.width[frame]
    scene.replace(np.zeros(known, bool), emitters, np.full(emitters.shape, np.inf), frame)
    new = np.arange(known, len(scene.emitters))[:, None]
    rivals = _rivals(scene, new, emitters[:, None])
    ghosts = _ghosts(scene.spot, emitters[:, None], rivals, closest)[:, 0]
    scene.remove(new[ghosts, 0])


def settle(scene: Scene, closest: float, *, split: bool = True, final: bool = False) -> None:
    """Refit, remove and split emitters until no such move lowers the cost.

    Args:
        scene: The frames, changed in place.
        closest: The least distance, in σ, at which two equal emitters are told from one.
        split: Whether to try two emitters in the place of one.
        final: Whether to refit to full accuracy.
    """
    waiting = np.arange(len(scene.emitters))
    for _ in range(MOST_ROUNDS):
        if not len(waiting):
            return
        moves = [
            move
            for groups in _groups(scene, waiting)
            for move in _best_moves(scene, groups, closest, split, final)
        ]
        waiting = _apply(scene, moves, FINE_SHIFT if final else ROUGH_SHIFT)


def places_of(scene: Scene, positions: Array, frame: Array) -> Array:
    """Return points in units of σ, with the frames far apart along a third axis."""
    return np.c_[positions / scene.spot.sigma, frame * 2 * HALO_END]


def nearest(scene: Scene, places: Array, count: int, reach: float) -> Array:
    """Return the numbers (n, count) of the nearest emitters, padded with their total number."""
    from scipy.spatial import KDTree

    tree = KDTree(places_of(scene, scene.emitters[:, POSITION], scene.frame))
    return tree.query(places, np.arange(1, count + 1), distance_upper_bound=reach)[1]


def _groups(scene: Scene, waiting: Array) -> Iterator[Array]:
    """Yield arrays (n, k) that each list a waiting emitter, then its near neighbours."""
    places = places_of(scene, scene.emitters[waiting, POSITION], scene.frame[waiting])
    near = nearest(scene, places, MOST_TOGETHER, TOGETHER)
    near = np.where(near == waiting[:, None], near[:, :1], near)  # coincident emitters may swap
    near[:, 0] = waiting
    counts = (near < len(scene.emitters)).sum(1)
    for k in np.unique(counts):
        entries = (PARAMETERS * (k + 1) + 1) * window_side(scene.spot, k) ** 2
        yield from in_parts(near[counts == k, :k], entries)


def window_side(spot: Spot, count: int) -> int:
    """Return the side of the window in which this many emitters are fitted."""
    return 2 * math.ceil((LONE_WINDOW if count == 1 else GROUP_WINDOW) * spot.sigma) + 1


def _best_moves(
    scene: Scene, groups: Array, closest: float, split: bool, final: bool
) -> list[Move]:
    """Return, for each group, the best of: refit it, remove its first emitter, split that."""
    spot, start = scene.spot, scene.emitters[groups]
    windows = scene.windows(groups, window_side(spot, groups.shape[1]))
    kept = fit(spot, windows, start, FINE if final else ROUGH)
    shifts = (np.abs(kept.emitters - start) / kept.errors).max((1, 2))
    best = list(
        map(Move, groups, kept.emitters, kept.errors, np.zeros(len(groups)), shifts, strict=True)
    )

    def offer(rows: Array, result: Fit, gains: Array) -> None:
        for k in np.flatnonzero(gains > [best[row].gain for row in rows]):
            best[rows[k]] = Move(
                groups[rows[k]], result.emitters[k], result.errors[k], gains[k], np.inf
            )

    cost = _priced(spot, kept)
    rivals = _rivals(scene, groups, kept.emitters)
    ghost = _ghosts(spot, kept.emitters[:, :1], rivals, closest)[:, 0]
    faint = kept.emitters[:, 0, AMPLITUDE] < BEYOND_DOUBT * kept.errors[:, 0, AMPLITUDE]
    rows = np.flatnonzero(ghost | faint | (kept.worst > PRICE))
    if len(rows):
        rest = _without_first(spot, kept.emitters[rows])
        fewer = fit(spot, windows[rows], rest, ROUGH, np.where(ghost, np.inf, cost)[rows])
        gains = cost[rows] - _priced(spot, fewer)
        offer(rows, fewer, np.where(ghost[rows], np.maximum(gains, ROUGH), gains))
    if split:
        rows, halves = _split_first(spot, windows, kept)
        if len(rows):
            more = fit(spot, windows[rows], halves, ROUGH, kept.cost[rows] - PRICE_BESIDE)
            rivals = _rivals(scene, groups[rows], more.emitters)
            haunted = _ghosts(spot, more.emitters, rivals, closest).any(1)
            offer(rows, more, np.where(haunted, 0, cost[rows] - _priced(spot, more)))
    return best


def _priced(spot: Spot, result: Fit) -> Array:
    """Return the cost with each emitter's price. One pixel may be excused as hot, at that price."""
    amplitudes = result.emitters[..., AMPLITUDE]
    brighter = amplitudes[:, None] > amplitudes[..., None]
    beside = (brighter & (_distances(spot, result.emitters, result.emitters) < BESIDE)).any(2)
    prices = np.where(beside, PRICE_BESIDE, PRICE).sum(1)
    return result.cost + prices - np.maximum(result.worst - PRICE, 0)


def _distances(spot: Spot, emitters: Array, others: Array) -> Array:
    offsets = emitters[:, :, None, POSITION] - others[:, None, :, POSITION]
    return np.linalg.norm(offsets, axis=-1) / spot.sigma


def _rivals(scene: Scene, groups: Array, fitted: Array) -> Array:
    """Return each group as fitted, with the emitters around it; padded with dark ones."""
    first = groups[:, 0]
    places = places_of(scene, scene.emitters[first, POSITION], scene.frame[first])
    near = nearest(scene, places, MOST_RIVALS, HALO_END)
    near[(near[..., None] == groups[:, None]).any(2)] = len(scene.emitters)
    around = np.concatenate([scene.emitters, np.zeros((1, PARAMETERS))])[near]
    return np.concatenate([fitted, around], axis=1)


def _ghosts(spot: Spot, emitters: Array, rivals: Array, closest: float) -> Array:
    """Say which emitters could be an error in the PSF of a brighter rival.

    A pair widens a spot as astigmatism does, by the variance of its two positions. A faint
    companion could be part of a diffraction ring.
    """
    own, theirs = emitters[..., None, AMPLITUDE], rivals[:, None, :, AMPLITUDE]
    distances = _distances(spot, emitters, rivals)
    share = own / (own + theirs)
    elongation = 4 * share * (1 - share) * distances**2
    ring = RING_SHARE * closest**2 * halo(distances)
    return ((own < theirs) & ((elongation < closest**2) | (share < ring))).any(2)


def _without_first(spot: Spot, emitters: Array) -> Array:
    """Return the groups less their first emitter, whose light goes to the nearest beside it."""
    first, rest = emitters[:, 0], emitters[:, 1:].copy()
    if rest.shape[1]:
        distances = _distances(spot, emitters[:, :1], rest)[:, 0]
        rows = np.flatnonzero(distances.min(1) < BESIDE)
        heirs = rows, distances[rows].argmin(1)
        total = rest[heirs][:, AMPLITUDE] + first[rows, AMPLITUDE]
        share = (first[rows, AMPLITUDE] / total)[:, None]
        merged = share * first[rows] + (1 - share) * rest[heirs]
        merged[:, AMPLITUDE] = total
        rest[heirs] = merged
    return rest


def _split_first(spot: Spot, windows: Windows, kept: Fit) -> tuple[Array, Array]:
    """Return the groups whose first emitter looks long or wide, with it cut in two lengthwise."""
    first = kept.emitters[:, 0]
    offsets = windows.corners[..., None] + np.arange(windows.size) - first[:, POSITION, None]
    around = (offsets[:, 0, :, None] + 1j * offsets[:, 1, None]).reshape(len(first), -1)
    light = spot.images(first, windows.corners, windows.size).reshape(around.shape)
    quadrupole, precision = light * around**2, windows.precision(kept.model)
    moment = (quadrupole * precision * (windows.data - kept.model)).sum(1)
    information = (np.abs(quadrupole) ** 2 * precision).sum(1) / 2
    long = np.abs(moment) ** 2 > PRICE_BESIDE / 4 * information
    rows = np.flatnonzero(long | (first[:, WIDTH] > windows.width[:, 0] + 2 * windows.spread[:, 0]))

    half = first[rows]
    excess = np.maximum(np.expm1(2 * (half[:, WIDTH] - windows.width[rows, 0])), 0.1)
    arm = spot.sigma * np.sqrt(2 * excess) * np.exp(0.5j * np.angle(moment[rows]))
    half[:, AMPLITUDE] /= 2
    half[:, WIDTH] = windows.width[rows, 0]
    halves = np.stack([half, half], axis=1)
    halves[..., POSITION] += np.c_[arm.real, arm.imag][:, None] * np.array([[1], [-1]])
    return rows, np.concatenate([halves, kept.emitters[rows, 1:]], axis=1)


def _apply(scene: Scene, moves: list[Move], settled: float) -> Array:
    """Make the best moves that share no emitter; return the emitters that need another look."""
    gone, made, blocked = np.zeros(len(scene.emitters), bool), [], []
    for move in sorted(moves, key=lambda move: (-move.gain, -move.shift)):
        if gone[move.old].any():
            blocked.append(move)
        else:
            gone[move.old] = True
            made.append(move)
    stirring = [move.old for move in made + blocked if move.shift > settled]
    stirred = np.unique(np.concatenate([np.zeros(0, int), *stirring]))
    places = places_of(scene, scene.emitters[stirred, POSITION], scene.frame[stirred])
    frame = np.repeat(scene.frame[[move.old[0] for move in made]], [len(m.emitters) for m in made])
    emitters = np.concatenate([move.emitters for move in made])
    scene.replace(gone, emitters, np.concatenate([move.errors for move in made]), frame)
    near = np.unique(nearest(scene, places, 2 * MOST_TOGETHER, GROUP_WINDOW))
    return near[near < len(scene.emitters)]
