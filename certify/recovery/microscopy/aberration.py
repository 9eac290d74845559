"""One aberrated spot, or several emitters? Each cluster is fitted both ways.

A bright spot that is elliptical, or has a halo, is first explained as several round ones. Here
those are joined, two at a time, into spots that may be stretched, and the cheapest account stays.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from certify.inputs import Array
from certify.model.parts import in_parts
from certify.recovery.microscopy.fitting import Fit, Windows, fit
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.selection import LONE_WINDOW, ROUGH, places_of
from certify.recovery.microscopy.spot import AMPLITUDE, PARAMETERS, POSITION, STRETCH, WIDTH, Spot

# In σ. Emitters this near are one cluster; one that is too large is cut at the next distance.
LINKS = (4.0, 2.5)
MOST_MEMBERS, MOST_SPAN = 8, 9.0
# The deviance that the second piece of a spot must remove to be an emitter, and each further piece.
PRICE, PRICE_FURTHER = 9.0, 18.0
# The logarithm of the ratio of a spot's axes has a normal prior, of this deviation times closest².
# Two equal emitters 2σ apart then cost 7 less than the ellipse that they resemble, which noise
# overturns in under 1% of frames. The prior's tail is flat, so that photons can always overrule it.
ELLIPTICITY, MOST_STRETCH_PRICE = 0.105, 16.0
# The frame's usual width may have been learnt from the pieces of a spot, so it is held loosely, and
# only in so far as other emitters vouch for it.
SPREAD = 0.1
# Within a cluster, widths differ by about this share.
SCATTER = 0.05
# A halo is made of rings with these radii and this deviation in σ, and harmonics up to the second.
RING_RADII, RING_WIDTH = (2.75, 4.25), 0.9
# It costs this much deviance, and each harmonic has a normal prior of this share of the peak.
HALO_PRICE, RING_HEIGHT = 20.0, 0.1
# A lens that makes a halo is likelier to stretch a spot too, at this share of the price.
HALO_DISCOUNT = 0.5
# Where no account fits, a further piece must also remove this share of the misfit that is left.
MISFIT_SHARE = 0.5
# Joining stops once it costs this many prices more than the best account.
HOPELESS = 4.0


def reunite(scene: Scene, closest: float) -> None:
    """Replace each cluster by fewer, aberrated spots where they explain it as well."""
    gone, made = np.zeros(len(scene.emitters), bool), []
    counts = np.bincount(scene.frame)
    for groups, size in _clusters(scene):
        windows, start = scene.windows(groups, size), scene.emitters[groups]
        usual = windows.width * (1 - groups.shape[1] / counts[scene.frame[groups[:, :1]]])
        windows = replace(windows, width=usual, spread=np.full_like(usual, SPREAD))
        for row, account in _fewer(scene.spot, windows, start, closest).items():
            gone[groups[row]] = True
            made.append((*account, scene.frame[groups[row, : len(account[0])]]))
    if made:
        scene.replace(gone, *map(np.concatenate, zip(*made, strict=True)))


def _clusters(scene: Scene) -> Iterator[tuple[Array, int]]:
    """Yield arrays (n, k) that each list a cluster, with the side of a window that holds it."""
    from scipy import sparse
    from scipy.spatial import KDTree

    left = np.arange(len(scene.emitters))
    for link in LINKS:
        places = places_of(scene, scene.emitters[left, POSITION], scene.frame[left])
        pairs = KDTree(places).query_pairs(link, output_type="ndarray")
        if not len(pairs):
            return
        graph = sparse.coo_matrix((np.ones(len(pairs)), pairs.T), (len(left),) * 2)
        labels = sparse.csgraph.connected_components(graph, directed=False)[1]
        order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)[labels]
        large = counts > MOST_MEMBERS
        for k in np.unique(counts[(counts > 1) & ~large]):
            members = order[counts[order] == k].reshape(-1, k)
            spans = np.ptp(places[members], axis=1).max(1)
            large[members[spans > MOST_SPAN]] = True
            sizes = 2 * np.ceil((LONE_WINDOW + np.ceil(spans / 2)) * scene.spot.sigma) + 1
            for size in np.unique(sizes[spans <= MOST_SPAN]).astype(int):
                groups = left[members[(sizes == size) & (spans <= MOST_SPAN)]]
                entries = k * size**2 * STRETCH.stop * scene.spot.tables.shape[-1]
                for part in in_parts(groups, entries):
                    yield part, size
        left = left[large]


def _fewer(spot: Spot, windows: Windows, start: Array, closest: float) -> dict[int, tuple]:
    """Return, by row, the emitters and errors of each cluster that fewer spots explain better."""
    many, plain = _account(spot, windows, start, halo=False)
    haloed = _account(spot, windows, many.emitters, halo=True)[1]
    least, pixels = np.minimum(plain, haloed), (windows.weight > 0).sum(1)
    further = PRICE_FURTHER + MISFIT_SHARE * np.maximum(least - pixels - 3 * np.sqrt(2 * pixels), 0)
    best, count = {}, start.shape[1]
    for halo in (False, True):
        # A halo cannot pay for itself by replacing one emitter, unless the frame shows it.
        rows = np.flatnonzero((haloed < plain) | (count > 2) | (not halo))
        emitters = np.pad(many.emitters[rows], [(0, 0), (0, 0), (0, 2)])
        pieces = np.ones(emitters.shape[:2], int)
        while len(rows) and emitters.shape[1] > 1:
            emitters, pieces = _joined(spot, emitters, pieces)
            result, cost = _account(spot, windows[rows], emitters, halo=halo)
            cost += _stretch_price(result, closest) * (HALO_DISCOUNT if halo else 1)
            cost -= PRICE * (pieces > 1).sum(1) + further[rows] * np.maximum(pieces - 2, 0).sum(1)
            for k in np.flatnonzero(cost < least[rows]):
                best[rows[k]] = result.emitters[k, :, :PARAMETERS], result.errors[k, :, :PARAMETERS]
            least[rows] = np.minimum(least[rows], cost)
            going = cost < least[rows] + HOPELESS * further[rows]
            rows, emitters, pieces = rows[going], result.emitters[going], pieces[going]
    return best


def _account(spot: Spot, windows: Windows, start: Array, *, halo: bool) -> tuple[Fit, Array]:
    """Return the best fit from `start`, with halos or without, and its cost."""
    if not halo:
        result = fit(spot, windows, start, ROUGH)
        return result, result.cost + _scatter_price(result)
    rings = _rings(spot, windows, start)
    patterns = np.concatenate([rings, windows.patterns], axis=1)
    result = fit(spot, replace(windows, patterns=patterns), start, ROUGH)
    heights = result.levels[:, : rings.shape[1]]
    price = HALO_PRICE + ((heights / RING_HEIGHT) ** 2).sum(1)
    return result, result.cost + price + _scatter_price(result)


def _scatter_price(result: Fit) -> Array:
    """Return the price of unequal widths: emitters share a PSF, and a spot's pieces don't."""
    widths, weights = result.emitters[..., WIDTH], 1 / (result.errors[..., WIDTH] ** 2 + SCATTER**2)
    usual = np.average(widths, axis=1, weights=weights, keepdims=True)
    return (weights * (widths - usual) ** 2).sum(1)


def _rings(spot: Spot, windows: Windows, emitters: Array) -> Array:
    """Return patterns (n, m, pixel): the same rings about each emitter, as high as its peak."""
    pixels = windows.corners[..., None] + np.indices((windows.size,) * 2).reshape(2, -1)
    offsets = [1, 1j] @ (pixels[:, None] - emitters[..., POSITION, None]) / spot.sigma
    peaks = emitters[..., AMPLITUDE, None] * spot.peak
    turn, patterns = np.exp(1j * np.angle(offsets)), []
    for radius in RING_RADII:
        ring = peaks * np.exp(-(((np.abs(offsets) - radius) / RING_WIDTH) ** 2) / 2)
        first, second = (ring * turn).sum(1), (ring * turn**2).sum(1)
        patterns += [ring.sum(1), first.real, first.imag, second.real, second.imag]
    return np.stack(patterns, axis=1)


def _stretch_price(result: Fit, closest: float) -> Array:
    """Return the prior's price for the spots' stretches; or the misfit without one, if less."""
    stretch = result.emitters[..., STRETCH]
    prior = (2 * np.arcsinh(np.linalg.norm(stretch, axis=-1)) / (ELLIPTICITY * closest**2)) ** 2
    evidence = ((stretch / result.errors[..., STRETCH]) ** 2).sum(-1)
    return np.minimum(np.minimum(prior, evidence), MOST_STRETCH_PRICE).sum(1)


def _joined(spot: Spot, emitters: Array, pieces: Array) -> tuple[Array, Array]:
    """Join the two emitters of each group that move least light; count the pieces of each."""
    n, k = emitters.shape[:2]
    first, second = np.triu_indices(k, 1)
    a, b = emitters[:, first, AMPLITUDE], emitters[:, second, AMPLITUDE]
    arms = (emitters[:, first, POSITION] - emitters[:, second, POSITION]) @ [1, 1j] / spot.sigma
    pair = np.arange(n), (a * b / (a + b) * np.abs(arms) ** 2).argmin(1)
    kept, dropped = (pair[0], first[pair[1]]), (pair[0], second[pair[1]])
    total = (a + b)[pair]
    share = a[pair] / total
    union = share[:, None] * emitters[kept] + (1 - share[:, None]) * emitters[dropped]
    # The pair adds this share of σ² to the variance along its axis.
    growth = np.log1p(share * (1 - share) * np.abs(arms[pair]) ** 2) / 4
    angle = 2 * np.angle(arms[pair])
    union[:, AMPLITUDE] = total
    union[:, WIDTH] += growth
    union[:, STRETCH] += growth[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    emitters, pieces, stays = emitters.copy(), pieces.copy(), np.ones((n, k), bool)
    emitters[kept], stays[dropped] = union, False
    pieces[kept] += pieces[dropped]
    return emitters[stays].reshape(n, k - 1, -1), pieces[stays].reshape(n, k - 1)
