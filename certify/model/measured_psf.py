"""A measured point-spread function."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model import bead, spline
from certify.model.grid import MAX_DIMENSION, coordinates
from certify.model.operator import MAX_SAMPLES
from certify.model.shifted_spline import ShiftedSpline

STACKS = ("volume", "plane", "depth")
LEAST_LENGTH = 3
# Slices invented at each end of a depth stack, so that the spline does not bend towards 0 there.
DEPTH_MARGIN = 8


class MeasuredPSF(ShiftedSpline):
    """Atoms h(t − x), where h is a measured PSF: smooth, centred on its peak, of unit sum.

    The background is taken off, the wings are faded out where they sink into the noise, and a
    quintic spline passes through the rest. Amplitudes are then photons. Sample i of the data
    lies at t = i·spacing.

    Args:
        values: The picture of one bead, with 1 to 3 axes. The bead may lie anywhere in it.
        spacing: The distance between its samples, and the data's: one number, or one an axis.
        stack: What a picture with 3 axes (z, row, column) stands for. It has no default.
            `"volume"`: the data are stacks too, and positions are (z, row, column).
            `"plane"`: the data are one plane with sources in focus, at (row, column).
            `"depth"`: the data are one plane, and a source at (z, row, column) looks like the
            slice z beyond the brightest. The sum is 1 at z = 0.
        shape: The shape of the data. It defaults to that of the picture, or of one slice.
        background: The level to take off. It defaults to the median far from the bead.

    Attributes:
        peak: Where the peak lies in `values`, in samples.
        background: The level that was taken off.
        noise: The standard deviation of `values` far from the bead.
    """

    accuracy = 1e-3  # the spline's, at about two samples a width

    def __init__(
        self,
        values: ArrayLike,
        spacing: ArrayLike = 1.0,
        *,
        stack: str | None = None,
        shape: int | Sequence[int] | None = None,
        background: float | None = None,
    ) -> None:
        picture, steps = _picture(values, spacing, stack)
        self.stack = stack if picture.ndim == MAX_DIMENSION else None
        depth = self.stack == "depth"
        lengths = _data_shape(shape, picture.shape[depth:])
        level = None if background is None else inputs.real(background, "background")
        found = bead.clean(picture, level)
        self.background, self.noise = found.background, found.noise
        margin = np.array([DEPTH_MARGIN * depth] + [0] * (picture.ndim - 1))
        padded = np.pad(found.values, np.c_[margin, margin], "reflect", reflect_type="odd")
        coefficients = spline.coefficients(padded / padded.max())
        centre = spline.summit(coefficients, found.brightest + margin)
        self.peak = centre - margin + found.corner
        self._slices = len(picture)
        if depth:
            total = spline.jet_at(coefficients.sum((1, 2)), centre[:1], 0)[0]
            coefficients = coefficients[::-1]
            centre[0] = len(coefficients) - 1 - centre[0]
        else:
            total = coefficients.sum()
        if not total > 0:
            raise InputError("the PSF less its background has no positive sum: give background=")
        super().__init__(coefficients / total, centre, steps, lengths)

    @property
    def extent(self) -> tuple[tuple[float, float], ...]:
        spans = [(0.0, n - 1.0) for n in self._lattice]
        if self.stack == "depth":
            spans[0] = (-self.peak[0], self._slices - 1 - self.peak[0])
        return tuple(
            (float(a * h), float(b * h)) for (a, b), h in zip(spans, self.spacing, strict=True)
        )

    def __repr__(self) -> str:
        stack = f", stack={self.stack!r}" if self.stack else ""
        support = "×".join(map(str, self.coefficients.shape))
        return (
            f"MeasuredPSF({support} values, spacing={self.spacing.tolist()}{stack}, "
            f"shape={self.shape})"
        )


def _picture(values: ArrayLike, spacing: ArrayLike, stack: str | None) -> tuple[Array, Array]:
    """Return the checked picture and its spacing by axis; for `plane`, those of its best slice."""
    picture = inputs.reals(values, "the PSF")
    if stack is not None:
        inputs.choice(stack, "stack", STACKS)
    if not 1 <= picture.ndim <= MAX_DIMENSION or not 1 <= picture.size <= MAX_SAMPLES:
        raise InputError(
            f"the PSF must have 1 to {MAX_DIMENSION} axes and at most {MAX_SAMPLES:,} values, "
            f"not shape {picture.shape}"
        )
    if picture.ndim == MAX_DIMENSION and stack is None:
        raise InputError(
            "the PSF is a stack, so say what the data are: stack='volume' (stacks too), 'plane' "
            "(one plane, with sources in focus) or 'depth' (one plane, with sources at any z)"
        )
    if picture.ndim < MAX_DIMENSION and stack in ("volume", "depth"):
        raise InputError(f"stack={stack!r} needs a PSF with 3 axes, not shape {picture.shape}")
    steps = coordinates(spacing, "spacing")
    allowed = {1, picture.ndim}
    if picture.ndim == MAX_DIMENSION and stack == "plane":
        picture = picture[bead.brightest_pixel(picture)[0]]
        allowed.add(picture.ndim)
    if steps.ndim > 1 or steps.size not in allowed or (steps <= 0).any():
        raise InputError(
            f"spacing must be positive: one number, or one an axis; got {inputs.shown(spacing)}"
        )
    if min(picture.shape) < LEAST_LENGTH:
        raise InputError(
            f"the PSF needs {LEAST_LENGTH} values or more along each axis, not {picture.shape}"
        )
    return picture, inputs.frozen(np.broadcast_to(steps.ravel()[-picture.ndim :], picture.ndim))


def _data_shape(shape: object, default: tuple[int, ...]) -> tuple[int, ...]:
    lengths = np.atleast_1d(inputs.reals(default if shape is None else shape, "shape"))
    if lengths.shape not in ((1,), (len(default),)):
        raise InputError(f"shape must have one entry for each of the data's {len(default)} axes")
    lengths = np.broadcast_to(lengths, len(default))
    checked = tuple(inputs.whole(n, "shape", least=1, most=MAX_SAMPLES) for n in lengths)
    if math.prod(checked) > MAX_SAMPLES:
        raise InputError(f"an operator has at most {MAX_SAMPLES:,} samples")
    return checked
