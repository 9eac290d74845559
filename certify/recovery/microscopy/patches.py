"""Bright patches that no emitter accounts for, so that the result can own up to them.

A dense crowd, a spot far wider than the PSF and a hill in the background can look the same. The
test is on the light that is left, whichever step gave it to the background.
"""

import numpy as np

from certify.inputs import Array
from certify.recovery.microscopy.background import opening
from certify.recovery.microscopy.scene import Scene

# In σ: the frames are blurred by this, and read at this step.
COARSE = 2.0
# A patch rises above its surroundings by this many deviations of their noise,
LEAST_HEIGHT = 2.5
# and by this share of the emitters' light near it, which is more than their halos hold.
LEAST_SHARE = 0.25
# Where emitters were handed to the background as a hill, this share of both is enough.
ON_A_HILL = 0.2


def bright_patches(scene: Scene) -> Array:
    """Return the frame, row and column (n, 3) of each patch's summit."""
    from scipy import ndimage

    blur = COARSE * scene.background.sigma
    step = round(blur)
    left, found, variance = (
        ndimage.gaussian_filter(
            ndimage.uniform_filter(image, step, axes=(1, 2))[:, ::step, ::step],
            blur / step,
            axes=(1, 2),
        )
        for image in (scene.background.level + scene.misfit(), scene.signal, scene.variance)
    )
    if min(left.shape[1:]) < 3:
        return np.zeros((0, 3), int)
    # Squares twice as wide take four times as much off a broad summit, and no more off a patch.
    height, whole = (left - opening(left, width) for width in (1, 2))
    summit = left == ndimage.maximum_filter(left, 5, axes=(1, 2))
    # A slope has its highest point on the border.
    summit[:, [0, -1]] = summit[:, :, [0, -1]] = False
    glare = ndimage.maximum_filter(found, 5, axes=(1, 2))
    least = np.maximum(LEAST_HEIGHT * np.sqrt(opening(variance, 1)), LEAST_SHARE * glare)
    least[scene.background.hilly[:, ::step, ::step] == 1] *= ON_A_HILL
    return np.argwhere(summit & (height > np.maximum(least, whole / 2))) * [1, step, step]
