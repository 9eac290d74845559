"""Simulated camera frames, written without the package."""

import numpy as np
from scipy import special


def gaussian(sigma, stretch=1.0):
    """A Gaussian integrated over each pixel; `stretch` makes it elliptical."""

    def along(u, s):
        return special.ndtr((u + 0.5) / s) - special.ndtr((u - 0.5) / s)

    return lambda u, v: along(u, sigma * stretch**0.5) * along(v, sigma / stretch**0.5)


def sampled(sigma):
    """A Gaussian read at the pixels' centres."""
    return lambda u, v: np.exp(-(u * u + v * v) / (2 * sigma**2)) / (2 * np.pi * sigma**2)


def airy(sigma):
    """The Airy pattern whose core a Gaussian of this σ fits."""
    k = 1.32 / sigma

    def pattern(u, v):
        r = np.maximum(k * np.hypot(u, v), 1e-9)
        return (special.j1(r) / r) ** 2 * k * k / np.pi

    return pattern


def light(shape, positions, photons, psf, reach=30):
    """Return the expected photons in each pixel."""
    image = np.zeros(shape)
    for at, count in zip(positions, np.broadcast_to(photons, len(positions)), strict=True):
        rows, columns = (
            np.arange(max(int(x) - reach, 0), min(int(x) + reach + 1, n))
            for x, n in zip(at, shape, strict=True)
        )
        image[np.ix_(rows, columns)] += count * psf(rows[:, None] - at[0], columns - at[1])
    return image


def expose(mean, rng, gain=1.0, offset=100.0, read=1.5, multiplied=False):
    """Return whole counts. `read` is in photons; `multiplied` adds an EMCCD's excess noise."""
    electrons = rng.poisson(mean).astype(float)
    if multiplied:
        electrons = rng.gamma(electrons)
    counts = offset + gain * (electrons + read * rng.normal(size=electrons.shape))
    return np.clip(np.rint(counts), 0, 65535).astype(np.uint16)


def hills(shape, rng, scale):
    """Return a smooth background between 0 and 1, with features about `scale` pixels wide."""
    rows, columns = np.indices(shape)
    centres = rng.uniform(0, shape, (max(3, rows.size // (4 * scale) ** 2), 2))
    total = sum(
        np.exp(-((rows - r) ** 2 + (columns - c) ** 2) / (2 * scale**2)) for r, c in centres
    )
    return total / total.max()


def elliptical(first, second, angle=0.0):
    """A Gaussian with these σ along turned axes, read at the pixels' centres."""
    c, s = np.cos(angle), np.sin(angle)
    return lambda u, v: (
        sampled(1)((c * u + s * v) / first, (c * v - s * u) / second) / first / second
    )


def aberrated(sigma, defocus=0.0, astigmatism=0.0, coma=0.0, spherical=0.0):
    """The image through a round pupil with these rms phase errors, in radians; else as `airy`."""
    axis = np.linspace(-1, 1, 41)
    y, x = axis[:, None], axis
    r2 = x * x + y * y
    phase = defocus * 3**0.5 * (2 * r2 - 1) + astigmatism * 6**0.5 * (x * x - y * y)
    phase += coma * 8**0.5 * (3 * r2 - 2) * x + spherical * 5**0.5 * (6 * r2 * r2 - 6 * r2 + 1)
    pupil, k = (r2 <= 1) * np.exp(1j * phase), 1.32 / sigma

    def pattern(u, v):
        down, across = (np.exp(1j * k * np.outer(w, axis)) for w in (u, v))
        return np.abs(down @ pupil @ across.T / (r2 <= 1).sum()) ** 2 * k * k / (4 * np.pi)

    return pattern
