"""From the picture of a bead to a clean PSF: no background, and no noise in the wings."""

from dataclasses import dataclass

import numpy as np

from certify.errors import InputError
from certify.inputs import Array

# A peak below this many noise deviations could be noise itself.
LEAST_PEAK = 6.0
# Wings are cut where they are below both of these: most of each pixel is then noise, and little
# light is lost.
WING_DEVIATIONS, WING_SHARE = 3.0, 1e-3
# Wings without noise are cut at this share of the peak.
NEGLIGIBLE_SHARE = 1e-9
TAPER_PIXELS = 3
MAD_TO_STD = 1.4826


@dataclass(frozen=True)
class Bead:
    """A PSF on its support.

    Attributes:
        values: The cleaned values, cropped to the support.
        corner: The index of `values[0]` in the picture.
        brightest: The index of the brightest pixel in `values`.
        background: The level that was taken off.
        noise: The standard deviation of a pixel far from the bead.
    """

    values: Array
    corner: Array
    brightest: Array
    background: float
    noise: float


def brightest_pixel(values: Array) -> tuple[int, ...]:
    """Return the index of the peak, passing over pixels whose neighbours are dark."""
    from scipy import ndimage

    ranks = ndimage.rank_filter(values, -2, size=3, mode="constant", cval=values.min())
    candidates = np.where(ranks == ranks.max(), values, -np.inf)
    around = ndimage.maximum_filter(np.isfinite(candidates), size=3)
    return tuple(
        map(int, np.unravel_index(np.where(around, values, -np.inf).argmax(), values.shape))
    )


def clean(values: Array, background: float | None) -> Bead:
    """Take the background off a 1-D to 3-D picture of a bead, and fade its wings out.

    The support is a disc in the last two axes, through every slice of a stack.
    """
    peak = brightest_pixel(values)
    lateral = zip(values.shape[-2:], peak[-2:], strict=True)
    radius = np.sqrt(sum(u * u for u in np.ix_(*(np.arange(n) - at for n, at in lateral))))
    slices = values.reshape(-1, radius.size)
    level, noise = _far_field(slices[:, np.argsort(-radius, axis=None, kind="stable")])
    if background is not None:
        level = background
    elif _is_bare(values):
        level, noise = 0.0, 0.0
    height = values[peak] - level
    if not height > LEAST_PEAK * noise:
        raise InputError("the PSF has no peak that stands out from its background and noise")

    ring = np.rint(radius).astype(int).ravel()
    count = np.maximum(np.bincount(ring), 1)
    profile = np.max([np.abs(np.bincount(ring, s - level)) / count for s in slices], axis=0)
    faint = max(min(WING_DEVIATIONS * noise, WING_SHARE * height), NEGLIGIBLE_SHARE * height)
    lit = profile > np.maximum(faint, WING_DEVIATIONS * noise / np.sqrt(count))
    # A dark ring does not end the PSF: the next half of the radius must be dark too.
    edge = next(r for r in range(1, len(lit) + 1) if not lit[r : r + r // 2 + 2].any())
    taper = np.cos(np.pi / 2 * np.clip((radius - edge) / TAPER_PIXELS, 0, 1)) ** 2
    kept = np.broadcast_to(radius < edge + TAPER_PIXELS, values.shape)
    box = tuple(slice(index.min(), index.max() + 1) for index in np.nonzero(kept))
    corner = np.array([side.start for side in box])
    return Bead(((values - level) * taper)[box], corner, peak - corner, level, noise)


def _is_bare(values: Array) -> bool:
    """Say whether this is a computed picture whose rim is only its own tail, cut short.

    Its logarithm is then concave along every axis. Noise breaks that, and so does a background.
    """
    if values.min() <= 0:
        return False
    logs = np.log(values)
    return all((np.diff(logs, 2, axis) < 0).all() for axis in range(values.ndim))


def _far_field(far_first: Array) -> tuple[float, float]:
    """Return the level and the noise of the largest outer part into which no light spills."""
    count = max(far_first.shape[1] // 2, 1)
    while True:
        part = far_first[:, :count]
        level, outer = np.median(part), np.median(part[:, : (count + 1) // 2])
        noise = MAD_TO_STD * np.median(np.abs(part - level))
        # Noise alone moves the median of the outer half by much less than its own size.
        if count <= 2 or level - outer <= noise / 4:
            return float(level), float(noise if part.size > 4 else 0.0)
        count = (count + 1) // 2
