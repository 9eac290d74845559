"""Side lobes: faint emitters that do not stand out from the pattern around a bright one.

A lens that throws light into lobes leaves a pattern all round the spot, which no emitters fit. A
true companion leaves only noise on the rest of its ring.
"""

import math

import numpy as np

from certify.inputs import Array
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.selection import MOST_RIVALS, nearest, places_of
from certify.recovery.microscopy.spot import AMPLITUDE, POSITION

# A lobe has less than this share of the spot's light, and lies within this many σ of it.
MOST_SHARE, REACH = 0.3, 7
# Its peak is under this many times the root mean square of the pattern on its ring.
CONTRAST = 10.0
# So many standard errors of the pattern's mean square are put down to noise.
CHANCE = 3.0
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
        peaks = amplitudes[faint] * scene.spot.peak
        lobes = faint[peaks**2 < CONTRAST**2 * _pattern(scene, bright, radii)]
        if not len(lobes):
            return
        scene.remove(lobes)


def _pattern(scene: Scene, centres: Array, radii: Array) -> Array:
    """Return the mean square of what is surely no noise, on a ring 2σ wide about each emitter.

    Noise drops out of the product of neighbouring pixels. So its size need not be known, and the
    scene's estimate, which the lobes have inflated, is not used.
    """
    misfit, sigma = scene.misfit(), scene.spot.sigma
    size, means = 2 * math.ceil((REACH + 1) * sigma) + 1, []
    emitters = np.c_[scene.emitters[centres], radii]
    for part, corners, index, inside in scene.stamps(emitters, scene.frame[centres], size):
        y, x = ((corners - part[:, POSITION]).T[..., None] + np.arange(size)) / sigma
        ring = inside & (np.abs(np.hypot(y[..., None], x[:, None]) - part[:, -1:, None]) < 1)
        left, count = misfit.take(index) * inside, np.maximum(ring.sum((1, 2)), 1)
        beside = (np.roll(left, 1, axis=1) + np.roll(left, 1, axis=2)) / 2
        shared, whole = ((left * other * ring).sum((1, 2)) / count for other in (beside, left))
        means.append(shared - CHANCE * whole / np.sqrt(2 * count))
    return np.concatenate(means)
