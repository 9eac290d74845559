"""Side lobes: faint emitters that do not stand out from the pattern around a bright one.

A lens that throws light into lobes leaves a pattern all round the spot, which no emitters fit. A
true companion leaves only noise on its ring, but for the places of others that were not found.
"""

import math

import numpy as np

from certify.inputs import Array
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.selection import MOST_RIVALS, nearest, places_of
from certify.recovery.microscopy.spot import AMPLITUDE, POSITION

# A lobe has less than this share of the spot's light, and lies within this many σ of it.
MOST_SHARE, REACH = 0.3, 7
# Its ring is cut into sectors, and the pattern is measured on all of them and on the quieter half.
SECTORS = 12
MEASURED = np.array([SECTORS, SECTORS // 2])
# So many standard errors of each mean square are put down to noise,
CHANCE = np.array([3.0, 2.0])
# and the lobe's peak is under so many times the root of the rest.
CONTRAST = np.array([10.0, 20.0])
# A lobe that goes leaves its light in the pattern, which may then expose others.
ROUNDS = 3


def drop_lobes(scene: Scene) -> None:
    """Remove the emitters that are side lobes of brighter ones."""
    for _ in range(ROUNDS):
        places = places_of(scene, scene.emitters[:, POSITION], scene.frame)
        near = nearest(scene, places, MOST_RIVALS, REACH)
        amplitudes = scene.emitters[:, AMPLITUDE]
        faint, rank = np.nonzero(amplitudes[:, None] < MOST_SHARE * np.r_[amplitudes, 0][near])
        if not len(faint):
            return
        bright = near[faint, rank]
        radii = np.linalg.norm(places[faint] - places[bright], axis=1)
        peaks = amplitudes[faint, None] * scene.spot.peak
        lobes = faint[(peaks**2 < CONTRAST**2 * _pattern(scene, bright, radii)).all(1)]
        if not len(lobes):
            return
        scene.remove(lobes)


def _pattern(scene: Scene, centres: Array, radii: Array) -> Array:
    """Return the mean squares (n, 2) of what is no noise, on a ring 2σ wide about each emitter.

    Noise drops out of the product of neighbouring pixels. So its size need not be known, and the
    scene's estimate, which the lobes have inflated, is not used.
    """
    misfit, sigma = scene.misfit(), scene.spot.sigma
    size, means = 2 * math.ceil((REACH + 1) * sigma) + 1, []
    emitters = np.c_[scene.emitters[centres], radii]
    for part, corners, index, inside in scene.stamps(emitters, scene.frame[centres], size):
        y, x = ((corners - part[:, POSITION]).T[..., None] + np.arange(size)) / sigma
        offsets = x[:, None] + 1j * y[..., None]
        ring = inside & (np.abs(np.abs(offsets) - part[:, -1:, None]) < 1)
        sector = np.floor(np.angle(offsets) / (2 * math.pi) * SECTORS) % SECTORS
        left = misfit.take(index) * inside
        beside = (np.roll(left, 1, axis=1) + np.roll(left, 1, axis=2)) / 2
        terms = np.stack([left * beside, left**2, np.ones(left.shape)]) * ring
        sums = np.stack([(terms * (sector == k)).sum((2, 3)) for k in range(SECTORS)], axis=2)
        rising = np.take_along_axis(sums, np.argsort(sums[:1]), axis=2)
        shared, whole, count = rising.cumsum(2)[..., MEASURED - 1]
        count = np.maximum(count, 1)
        means.append((shared - CHANCE * whole / np.sqrt(2 * count)) / count)
    return np.concatenate(means)
