"""From camera frames to emitters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.display import progress_bar
from certify.errors import InputError, warn_short
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.measured_psf import MeasuredPSF
from certify.model.spikes import Spikes
from certify.recovery.localization import Localization
from certify.recovery.microscopy import detection
from certify.recovery.microscopy.analysis import analyse
from certify.recovery.microscopy.patches import bright_patches
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.spot import AMPLITUDE, POSITION, WIDTH, Spot, spot_of
from certify.threads import one_thread

LEAST_SIDE, MOST_PIXELS = 5, 4096**2
# Fourth powers of the counts must neither overflow nor underflow.
MOST_MAGNITUDE = 1e40
# Small frames are analysed together up to this many pixels, which spreads the cost of each call.
BATCH_PIXELS = 2**18
# In σ. A pair this close widens a spot by 10% (or 4%) one way, as an imperfect lens would.
CLOSEST_GAUSSIAN, CLOSEST_MEASURED = 0.9, 0.6
# A region is analysed with this many σ of its surroundings, whose emitters shine into it.
CONTEXT = 12.0

type Region = Sequence[Sequence[int] | slice]


@one_thread
def localize(
    image: ArrayLike,
    psf: float | MeasuredPSF,
    *,
    gain: float | None = None,
    offset: float | None = None,
    region: Region | None = None,
    saturation: float | None = None,
    closest: float | None = None,
    progress: bool | None = None,
) -> Localization:
    """Find the emitters in a camera frame, or in each frame of a stack.

    SR-Lasso proposes them. A maximum-likelihood fit under shot noise then places them, and keeps,
    merges or splits each by what it explains. The background, the noise and the bad pixels are
    learnt from each frame alone.

    Args:
        image: Counts of any real type, with shape (rows, columns) or (frames, rows, columns).
        psf: The σ in pixels of a Gaussian spot, or a `MeasuredPSF` of one plane, sampled at the
            camera's pixels.
        gain: Counts a photon. With it amplitudes are photons, and without it total counts.
        offset: The count in the dark. It is taken off the reported backgrounds.
        region: `((first row, end row), (first column, end column))`, or two slices. Only emitters
            in it are found, and they keep the frame's coordinates.
        saturation: The count from which pixels are lower bounds. By default a flat top is noticed.
        closest: The least distance in pixels at which two equal emitters are reported apart,
            however bright: 0.9σ for a Gaussian and 0.6σ for a measured PSF. It also sets how
            readily a pair under 2σ is taken for one elliptical spot. Lower it only if the PSF is
            exact, as an error in its shape looks like a close pair.
        progress: Whether to show a progress bar. By default, for a long stack on a terminal.
    """
    stack, spot = _stack(image), spot_of(psf)
    gain = None if gain is None else inputs.positive(gain, "gain")
    dark = 0.0 if offset is None else inputs.real(offset, "offset")
    saturation = None if saturation is None else inputs.real(saturation, "saturation")
    least = closest_in_sigmas(closest, psf, spot)
    wanted = _region(region, stack.shape[1:])
    margin = math.ceil(CONTEXT * spot.sigma)
    seen = np.clip(wanted + np.array([-margin, margin]), 0, np.array(stack.shape[1:])[:, None])
    crop = stack[:, slice(*seen[0]), slice(*seen[1])]
    if crop[0].size > MOST_PIXELS:
        raise InputError(
            f"a frame has at most {MOST_PIXELS:,} pixels: take it in parts, by region="
        )
    # An emitter at the frame's own edge may be placed a little outside it.
    bounds = wanted - 0.5 + (wanted == seen) * np.array([-1, 1]) * spot.sigma

    detector = detection.Detector(spot, crop.shape)
    length = max(1, BATCH_PIXELS // crop[0].size)
    parts = []
    progress = None if progress is None else inputs.switch(progress, "progress")
    with progress_bar("Localising", math.ceil(len(crop) / length), progress) as advance:
        for first in range(0, len(crop), length):
            frames = inputs.reals(crop[first : first + length], "the image")
            scene = Scene(frames, spot, gain, saturation)
            parts.append(_summary(scene, analyse(scene, detector, least), first))
            advance()
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    spikes, kept = _reported(found["emitters"], found["frames"], seen[:, 0], bounds, gain)
    raw, raw_kept = _reported(found["raw"], found["raw_frames"], seen[:, 0], bounds, gain)
    patches = found["patches"] + [0, *seen[:, 0]]
    gap = float(found["gap"].max())
    if gap > detection.TOLERANCE:
        warn_short(f"SR-Lasso stopped at a gap of {gap:.2g}")
    cells = np.maximum(np.ceil(np.diff(seen)[:, 0] / detector.step), 2)
    return Localization(
        spikes=spikes,
        raw=raw,
        lam=detection.LAM,
        gap=gap,
        converged=gap <= detection.TOLERANCE,
        residual_rms=float(np.sqrt(found["squares"].mean())),
        noise_std=float(np.sqrt(found["variance"].mean())),
        method="sr-lasso",
        grid=Grid(seen[:, 0], seen[:, 0] + (cells - 1) * detector.step, cells),
        tau=detection.TAU,
        frames=found["frames"][kept],
        uncertainty=found["errors"][kept],
        widths=spot.nominal * np.exp(found["emitters"][kept, WIDTH]),
        backgrounds=(found["backgrounds"][kept] - dark) / (gain or 1),
        raw_frames=found["raw_frames"][raw_kept],
        frame_count=len(stack),
        unit="photons" if gain else "counts",
        bad_pixels=int(found["bad"].sum()),
        saturated_pixels=int(found["saturated"].sum()),
        patches=patches[_within(patches[:, 1:], bounds)],
        _operator=MeasuredPSF(
            spot.centred(math.ceil(spot.reach))[0], shape=seen[:, 1], background=0
        ),
        _stack=stack,
        _region=tuple(map(tuple, wanted.tolist())),
        _gain=gain or 1.0,
    )


def closest_in_sigmas(closest: float | None, psf: object, spot: Spot) -> float:
    """Return the user's `closest`, or its default, in units of the spot's σ."""
    if closest is None:
        return CLOSEST_MEASURED if isinstance(psf, MeasuredPSF) else CLOSEST_GAUSSIAN
    return inputs.positive(closest, "closest") / spot.sigma


def _stack(image: ArrayLike) -> Array:
    """Return the frames (f, rows, columns) in their own type: a long stack is never copied."""
    native = isinstance(image, np.ndarray) and image.dtype.kind in "iuf"
    stack = (
        np.asarray(image)
        if native and not np.ma.is_masked(image)
        else inputs.reals(image, "the image")
    )
    if stack.ndim not in (2, 3) or not len(stack):
        raise InputError(
            f"the image's shape must be (rows, columns) or (frames, rows, columns): {stack.shape}"
        )
    if min(stack.shape[-2:]) < LEAST_SIDE:
        colour = ": take one colour channel" * (stack.ndim == 3 and stack.shape[-1] in (3, 4))
        raise InputError(
            f"a frame needs {LEAST_SIDE} pixels a side, not shape {stack.shape[-2:]}{colour}"
        )
    if stack.dtype.kind == "f":  # the extremes show any NaN before the work starts
        largest = np.abs(inputs.reals([stack.min(), stack.max()], "the image")).max()
        if largest and not 1 / MOST_MAGNITUDE <= largest <= MOST_MAGNITUDE:
            raise InputError(f"the image's values reach {largest:.2g}: rescale them towards 1")
    return stack if stack.ndim == 3 else stack[None]


def _region(region: Region | None, shape: tuple[int, ...]) -> Array:
    """Return the first and end pixels (axis, 2) of the region."""
    whole = np.array([(0, length) for length in shape])
    if region is None:
        return whole
    if isinstance(region, tuple | list) and len(region) == len(shape):
        region = [
            (side.start or 0, length if side.stop is None else side.stop)
            if isinstance(side, slice) and side.step is None
            else side
            for side, length in zip(region, shape, strict=True)
        ]
    ends = inputs.reals(region, "region")
    if ends.shape != whole.shape or (ends % 1).any():
        raise InputError("region must be ((first row, end row), (first column, end column))")
    if (ends[:, 0] < 0).any() or (ends[:, 1] > shape).any() or (np.diff(ends) <= 0).any():
        raise InputError(
            f"region {ends.astype(int).tolist()} is empty or leaves the frame of shape {shape}"
        )
    return ends.astype(int)


def _summary(scene: Scene, raw: detection.Detections, first: int) -> dict[str, Array]:
    """Return what is reported of a batch whose first frame has this number."""
    return {
        "emitters": scene.emitters,
        "errors": scene.errors[:, POSITION],
        "frames": scene.frame + first,
        "backgrounds": scene.backgrounds(),
        "patches": bright_patches(scene) + np.array([first, 0, 0]),
        "raw": raw.spikes,
        "raw_frames": raw.frame + first,
        "gap": np.array([raw.gap]),
        "squares": np.mean(scene.misfit() ** 2, axis=(1, 2)),
        "variance": scene.dark_variance(),
        "bad": (~scene.valid).sum((1, 2)),
        "saturated": scene.saturated.sum((1, 2)),
    }


def _within(positions: Array, bounds: Array) -> Array:
    return np.all((positions >= bounds[:, 0]) & (positions < bounds[:, 1]), axis=1)


def _reported(
    emitters: Array, frames: Array, origin: Array, bounds: Array, gain: float | None
) -> tuple[Spikes, Array]:
    """Return the emitters within the bounds, sorted and in the frame's coordinates, and which."""
    positions = emitters[:, POSITION] + origin
    order = np.lexsort((positions[:, 1], positions[:, 0], frames))
    kept = order[_within(positions[order], bounds)]
    return Spikes(positions[kept], emitters[kept, AMPLITUDE] / (gain or 1)), kept
