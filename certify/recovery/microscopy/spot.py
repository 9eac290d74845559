"""The image of one emitter, in a form that is quick on many small windows at once."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model import spline
from certify.model.measured_psf import MeasuredPSF

# An emitter is a row of four numbers. Its width is the logarithm of a magnification of the PSF.
AMPLITUDE, ROW, COLUMN, WIDTH = range(4)
POSITION = slice(ROW, WIDTH)
PARAMETERS = 4
# Two more numbers e may follow, which stretch it: its axes then have the ratio exp(2·asinh‖e‖).
STRETCH = slice(PARAMETERS, PARAMETERS + 2)

SIGMA_RANGE = (0.3, 12.0)
# Linear interpolation in tables this fine is right to 1e-6 of the peak.
STEPS_PER_SIGMA = 400
# Separable terms below this share of the first are dropped.
LEAST_TERM, MOST_TERMS = 1e-3, 12
GAUSSIAN_REACH = 6.0
# In σ: diffraction rings stay level out to the first distance, and are ignored past the second.
HALO, HALO_END = 4.0, 20.0


@dataclass(frozen=True)
class Spot:
    """h(u, v) = Σₘ fₘ(u)·gₘ(v), of unit sum, with u and v in pixels from the emitter.

    Attributes:
        tables: (value or slope, axis, knot, m): f and g at evenly spaced knots, 0 at both ends.
        reach: The knots span ±reach.
        sigma: The width of the Gaussian that is as sharp as h.
        nominal: The σ to report for an emitter of the stated width: before pixels widen it.
    """

    tables: Array
    reach: float
    sigma: float
    nominal: float

    @property
    def peak(self) -> float:
        """The share of the light in the brightest pixel, if h were Gaussian."""
        return 1 / (2 * math.pi * self.sigma**2)

    def images(self, emitters: Array, corners: Array, size: int) -> Array:
        """Return the emitters (..., 4) on the windows whose first pixels are `corners` (..., 2)."""
        u, shrink = _offsets(emitters, corners, size)
        factors = self._factors(u)[0] * shrink[..., None]
        f, g = factors[..., 0, :, :], factors[..., 1, :, :]
        return emitters[..., AMPLITUDE, None, None] * f @ g.swapaxes(-1, -2)

    def jacobians(self, emitters: Array, corners: Array, size: int) -> Array:
        """Return the derivatives (..., 4, size, size) of `images` in each parameter.

        Stretched emitters (..., 6) have six.
        """
        if emitters.shape[-1] > PARAMETERS:
            return self._stretched_jacobians(emitters, corners, size)
        u, shrink = (part[..., None] for part in _offsets(emitters, corners, size))
        value, slope = self._factors(u[..., 0]) * shrink
        (f, g), (f_shift, g_shift), (f_width, g_width) = (
            (both[..., 0, :, :], both[..., 1, :, :].swapaxes(-1, -2))
            for both in (value, -slope * shrink, -value - u * slope)
        )
        a = emitters[..., AMPLITUDE, None, None]
        terms = [f @ g, a * f_shift @ g, a * f @ g_shift, a * f_width @ g + a * f @ g_width]
        return np.stack(terms, axis=-3)

    def centred(self, half: int) -> Array:
        """Return `jacobians` for a unit emitter in the middle of 2·half + 1 pixels."""
        return self.jacobians(np.array([1.0, half, half, 0]), np.zeros(2), 2 * half + 1)

    def _stretched_jacobians(self, emitters: Array, corners: Array, size: int) -> Array:
        """Differentiate a·s²·h(s·M·(pixel − position)), where det M = 1 and s = exp(−width)."""
        a, row, column, width, plus, cross = np.moveaxis(emitters, -1, 0)[..., None, None]
        y = corners[..., :1, None] + np.arange(size)[:, None] - row
        x = corners[..., 1:, None] + np.arange(size) - column
        s, even = np.exp(-width), np.sqrt(1 + plus**2 + cross**2)
        u, v = s * ((even - plus) * y - cross * x), s * ((even + plus) * x - cross * y)
        (f, df), (g, dg) = np.moveaxis(self._factors(np.stack([u, v], axis=-2)), -3, 0)
        h, du, dv = (np.einsum("...m,...m->...", *pair) for pair in [(f, g), (df, g), (f, dg)])
        h, du, dv = s**2 * h, a * s**3 * du, a * s**3 * dv
        outward = (du * y + dv * x) / even
        terms = [
            h,
            cross * dv - (even - plus) * du,
            cross * du - (even + plus) * dv,
            -2 * a * h - (du * u + dv * v) / s,
            plus * outward - du * y + dv * x,
            cross * outward - du * x - dv * y,
        ]
        return np.stack(terms, axis=-3)

    def _factors(self, u: Array) -> Array:
        """Return the factors and their slopes (2, ..., axis, n, m) at u (..., axis, n)."""
        _, count, terms = self.tables.shape[1:]
        knot = np.clip((u / self.reach + 1) * ((count - 1) / 2), 0, count - 1)
        below = np.minimum(knot.astype(int), count - 2)
        table, index = self.tables.reshape(2, -1, terms), below + np.array([[0], [count]])
        low, high = table.take(index, axis=1), table.take(index + 1, axis=1)
        return low + (knot - below)[..., None] * (high - low)


def _offsets(emitters: Array, corners: Array, size: int) -> tuple[Array, Array]:
    """Return u (..., axis, size) at a window's rows and columns, and the factor that shrank it."""
    shrink = np.exp(-emitters[..., WIDTH, None, None])
    return ((corners - emitters[..., POSITION])[..., None] + np.arange(size)) * shrink, shrink


def halo(distances: Array) -> Array:
    """Return how diffraction rings fade, from 1, at these distances in σ."""
    return (HALO / np.maximum(distances, HALO)) ** 3


def spot_of(psf: object) -> Spot:
    """Return the spot for a user's `psf`: a σ in pixels, or a `MeasuredPSF` of one plane."""
    if isinstance(psf, MeasuredPSF):
        return _measured(psf)
    if not isinstance(psf, int | float | np.number | np.ndarray) or np.ndim(psf):
        raise InputError("psf must be one σ in pixels, or a certify.MeasuredPSF")
    return _gaussian(_checked_sigma(inputs.positive(psf, "psf")))


def _checked_sigma(sigma: float) -> float:
    low, high = SIGMA_RANGE
    if not low <= sigma <= high:
        raise InputError(
            f"the PSF's σ must be from {low:g} to {high:g} pixels, not {sigma:g}: "
            "give it in pixels, and bin frames that are sampled more finely"
        )
    return sigma


def _gaussian(sigma: float) -> Spot:
    """Return a Gaussian integrated over each pixel."""
    reach = GAUSSIAN_REACH * sigma + 0.5
    edges = (_knots(reach, sigma) + np.array([[-0.5], [0.5]])) / sigma
    value = np.diff(special.ndtr(edges), axis=0)
    slope = np.diff(np.exp(-(edges**2) / 2), axis=0) / (sigma * math.sqrt(2 * math.pi))
    tables = np.stack([value, slope])[..., None].repeat(2, axis=1)
    tables[:, :, [0, -1]] = 0
    return Spot(tables, reach, math.sqrt(sigma**2 + 1 / 12), sigma)


def _measured(psf: MeasuredPSF) -> Spot:
    if psf.dimension != 2:
        raise InputError(
            "frames need the PSF of one plane: a 2-D picture, or a stack with stack='plane'. "
            "certify.recover fits positions in 1-D and 3-D"
        )
    sigma = _checked_sigma(_core_sigma(psf))
    left, strengths, right = np.linalg.svd(psf.coefficients, full_matrices=False)
    terms = min(np.count_nonzero(strengths > LEAST_TERM * strengths[0]), MOST_TERMS)
    left, right = (left * strengths)[:, :terms], right.T[:, :terms]
    reach = np.maximum(psf.centre, psf.coefficients.shape - psf.centre).max() + spline.TAPS / 2
    tables = []
    for factors, centre in zip((left, right), psf.centre, strict=True):
        first, weights = spline.taps(centre + _knots(reach, sigma), 1)
        columns = [spline.on_axes(factor, [first], [weights], 1) for factor in factors.T]
        tables.append(np.stack(columns, axis=-1))
    return Spot(np.array(tables).transpose(2, 0, 1, 3).copy(), float(reach), sigma, sigma)


def _core_sigma(psf: MeasuredPSF) -> float:
    """Return σ from ‖∇h‖²/‖h‖² = 1/σ², which wings and rings hardly change."""
    knots = [spline.taps(np.arange(n, dtype=float), 1) for n in psf.coefficients.shape]
    first, weights = zip(*knots, strict=True)
    jets = spline.on_axes(psf.coefficients, first, weights, 1)
    return float(np.linalg.norm(jets[..., 0]) / np.linalg.norm(jets[..., 1:]))


def _knots(reach: float, sigma: float) -> Array:
    return np.linspace(-reach, reach, 2 * math.ceil(reach / sigma * STEPS_PER_SIGMA) + 1)
