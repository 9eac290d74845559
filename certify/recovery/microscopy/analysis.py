"""The order of the steps that turn a batch of frames into emitters."""

from dataclasses import replace

from certify.recovery.microscopy.aberration import reunite
from certify.recovery.microscopy.detection import Detections, Detector, merged
from certify.recovery.microscopy.hills import level_hills
from certify.recovery.microscopy.lobes import drop_lobes
from certify.recovery.microscopy.relief import drop_relief
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.selection import propose, settle

# Spikes of SR-Lasso within this many σ start as one emitter. The fit may part them again.
MERGED = 1.5
# Each pass looks in the residual for emitters that brighter ones had hidden.
PASSES = 2


def analyse(scene: Scene, detector: Detector, closest: float) -> Detections:
    """Fill the scene with emitters, and return SR-Lasso's spikes on the frames themselves.

    The noise is learnt from the residual, so an unresolved pair would pass for noise. Splits are
    therefore tried first, with the noise of the background alone, and must then survive the rest.
    Side lobes go before the last fit, so that they do not pull on it, and again once the pieces
    of a spot are joined and its whole light is known.
    """
    raw = detector(scene)
    gap, radius = raw.gap, MERGED * scene.spot.sigma
    propose(scene, *merged(raw, radius), closest)
    level_hills(scene, fitted=False)
    settle(scene, closest, split=False)
    drop_relief(scene)
    scene.learn_widths(final=False)
    scene.learn_background()
    settle(scene, closest)
    for _ in range(PASSES):
        level_hills(scene)
        scene.learn_background()
        scene.learn_noise()
        scene.learn_widths(final=False)
        found = detector(scene)
        gap = max(gap, found.gap)
        propose(scene, *merged(found, radius), closest)
        settle(scene, closest)
    level_hills(scene)
    drop_relief(scene)
    scene.learn_background()
    drop_lobes(scene)
    scene.learn_widths(final=True)
    settle(scene, closest, final=True)
    reunite(scene, closest)
    drop_lobes(scene)
    return replace(raw, gap=gap)
