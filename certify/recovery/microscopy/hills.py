"""Hills in the background: light too narrow for the spline, and too smooth for emitters.

Many emitters can imitate a hill. But real ones, however crowded, leave fine detail in the frame,
and a hill has none.
"""

import math

import numpy as np

from certify.inputs import Array
from certify.recovery.microscopy import camera
from certify.recovery.microscopy.background import low_pass
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.spot import WIDTH

# Detail is 3% of the energy of a spot, and over 0.1% of a crowd's. It is this share of that of a
# Gaussian twice as wide as a spot.
HILL_DETAIL = 3e-4
# White noise of unit variance has a detail of 0.046/σ². Twice that is excused, but only up to the
# share of a Gaussian 1.65 times as wide as a spot.
NOISE_DETAIL, MOST_DETAIL = 0.09, 2e-3
# In σ: the blur that takes off what is finer than any spot, and the width of a local mean.
CALM, AROUND = 0.7, 2.0
# A fitted emitter of this width, 1.35 times the PSF's, may be part of a hill.
WIDE = 0.3
# In σ. A Gaussian up to this wide is an emitter out of focus, or a σ that was given too small.
BROAD = 2.2


def level_hills(scene: Scene, *, fitted: bool = True) -> None:
    """Hand the light of the emitters that make up a hill to the background.

    Once they are `fitted`, only the wide ones are judged, with the light of the others taken off:
    a real emitter would lend its detail to the hill under it.
    """
    from scipy import ndimage

    doubted = np.flatnonzero((scene.emitters[:, WIDTH] > WIDE) | (not fitted))
    if not len(doubted):
        return
    sigma, light = scene.background.sigma, scene.misfit() + scene.light_of(doubted)
    calm = ndimage.gaussian_filter(light, CALM * sigma, axes=(1, 2))
    half = math.ceil(3 * AROUND * sigma)
    bell = np.exp(-((np.arange(-half, half + 1) / (AROUND * sigma)) ** 2) / 2)
    energy, detail, variance = (
        scene.local_means(image, np.outer(bell, bell), doubted)
        for image in (calm**2, (calm - low_pass(calm, sigma)) ** 2, camera.roughness(light))
    )
    excused = HILL_DETAIL * energy + NOISE_DETAIL * variance / sigma**2
    smooth = doubted[detail < np.minimum(excused, MOST_DETAIL * energy)]
    if len(smooth):
        hill = smooth[_broad(scene, light, smooth)]
        pixels = scene.pixels_of(hill)
        scene.remove(hill)
        scene.background.add_hills(pixels, scene.misfit())


def _broad(scene: Scene, light: Array, chosen: Array) -> Array:
    """Say which emitters are near a summit that outlasts a blur which halves a `BROAD` Gaussian."""
    from scipy import ndimage

    sigma = scene.background.sigma
    side = 2 * math.ceil(2 * BROAD * sigma) + 1
    sharp, blurred = (
        ndimage.maximum_filter(
            ndimage.gaussian_filter(light, width * sigma, axes=(1, 2)), side, axes=(1, 2)
        )[scene.pixels_of(chosen)]
        for width in (CALM, math.hypot(BROAD, 2**0.5 * CALM))
    )
    return blurred > sharp / 2
