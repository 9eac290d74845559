"""Emitters that are only an edge or a bend in the background, which the spline cannot follow."""

import numpy as np

from certify.inputs import Array
from certify.model.parts import in_parts
from certify.recovery.microscopy.background import opening
from certify.recovery.microscopy.fitting import RIDGE
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.selection import window_side

# The local background is a polynomial of this degree, with the frame's own edges. In a frame that
# needed closer knots it is as free as on a hill, and the regression has about this many columns.
DEGREE, MOST_COLUMNS = 4, 60
# An emitter goes if it keeps less than this share of its light. For the faintest that are found,
# that is three standard errors of the change under the quartic.
LEAST_KEPT = 0.45
# The freer background must also lower χ² by this much.
LEAST_GAIN = 25.0
ROUNDS = 3


def drop_relief(scene: Scene) -> None:
    """Remove the emitters whose light goes to the background once that is free to bend and step."""
    size = window_side(scene.spot, 2)
    # An opening keeps steps, and no spots.
    steps = opening(scene.data, scene.spot.sigma) if len(scene.emitters) else scene.data
    doubted = np.arange(len(scene.emitters))
    for _ in range(ROUNDS):
        if not len(doubted):
            return
        parts = in_parts(doubted, MOST_COLUMNS * size**2)
        gone = np.zeros(len(scene.emitters), bool)
        gone[doubted] = np.concatenate([_is_relief(scene, p, steps, size) for p in parts])
        touched = np.unique(scene.frame[gone])
        scene.remove(gone)
        doubted = np.flatnonzero(np.isin(scene.frame, touched))


def _is_relief(scene: Scene, chosen: Array, steps: Array, size: int) -> Array:
    """Regress each window on the emitter's light, its neighbours' and the freer background."""
    windows = scene.windows(chosen[:, None], size)
    index = scene.boxes(scene.frame[chosen], windows.corners, size)[0].reshape(len(chosen), -1)
    light = scene.signal.take(index)
    own = [light - windows.others, windows.others]
    shapes = [image.take(index) for image in (steps, scene.background.level)]
    shapes = [shape - shape.mean(1, keepdims=True) for shape in shapes]
    rough = scene.background.fineness[scene.frame[chosen]] > 0
    bends = scene.background.patterns(size, DEGREE, rough)
    columns = np.concatenate([np.stack(own, 1), bends, np.stack(shapes, 1)], axis=1)
    root = np.sqrt(windows.precision(light))
    columns *= root[:, None]
    norms = np.linalg.norm(columns, axis=2)
    norms[norms == 0] = 1
    columns /= norms[..., None]
    gram = columns @ columns.swapaxes(1, 2) + RIDGE * np.eye(columns.shape[1])
    score = columns @ (root * (windows.data - light))[..., None]
    change = np.linalg.solve(gram, score)
    lost = -change[:, 0, 0] / norms[:, 0]
    return (lost > 1 - LEAST_KEPT) & ((change * score).sum((1, 2)) > LEAST_GAIN)
