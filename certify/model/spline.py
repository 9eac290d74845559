"""Quintic B-splines on the integer lattice: four continuous derivatives from six taps an axis."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from certify import arithmetic
from certify.inputs import Array
from certify.model import taylor

DEGREE = 5
TAPS = DEGREE + 1
# Positions further out than this meet no sample, and must not overflow an integer.
FARTHEST = 2.0**40


def taps(q: Array, order: int) -> tuple[Array, Array]:
    """Return `first` (...) and ∂ᵏβ(first + m − q)/∂qᵏ (..., k, m): the B-splines that q touches."""
    cell = np.floor(np.clip(arithmetic.to_float(q), -FARTHEST, FARTHEST)).astype(np.int64)
    fraction = q - cell if arithmetic.is_ball(q) else np.clip(q - cell, 0, 1)
    powers = np.moveaxis(taylor.powers(fraction, DEGREE), 0, -1)
    weights = powers @ _pieces(order).astype(powers.dtype) / math.factorial(DEGREE)
    return cell - DEGREE // 2, weights.reshape(*q.shape, order + 1, TAPS)


def coefficients(values: Array) -> Array:
    """Return the coefficients of the spline through `values` that has none beyond them."""
    from scipy.linalg import solve_banded

    at_knots = taps(np.zeros(()), 0)[1][0, :DEGREE]
    for _ in range(values.ndim):
        bands = np.repeat(at_knots[:, None], len(values), axis=1)
        solved = solve_banded((DEGREE // 2,) * 2, bands, values.reshape(len(values), -1))
        values = np.moveaxis(solved.reshape(values.shape), 0, -1)
    return values


def filtered(array: Array, first: Array, size: Sequence[int], weights: Array, order: int) -> Array:
    """Return the jets Σₘ weights[i, α, m]·array[first[i] + t + m] for t in a box of this size.

    `first` is (n, d), `weights` (n, d, order + 1, taps), and the result (n, jet, *size). The
    array is 0 beyond its ends.
    """
    parts: dict[tuple[int, ...], Array] = {(): blocks(array, first, np.add(size, DEGREE))}
    for axis in range(array.ndim):
        parts = {
            (*alpha, k): np.einsum(
                "n...m,nm->n...", sliding_window_view(part, TAPS, axis + 1), weights[:, axis, k]
            )
            for alpha, part in parts.items()
            for k in range(order + 1 - sum(alpha))
        }
    return np.stack([parts[alpha] for alpha in taylor.multi_indices(array.ndim, order)], axis=1)


def on_axes(array: Array, first: Sequence[Array], weights: Sequence[Array], order: int) -> Array:
    """Return the spline's jets (*counts, jet) on a product of axes, given the `taps` of each."""
    parts: dict[tuple[int, ...], Array] = {(): array}
    for start, weight in zip(first, weights, strict=True):
        longer = {}
        for alpha, part in parts.items():
            index = start[:, None] + np.arange(TAPS)
            inside = (index >= 0) & (index < len(part))
            rows = part.take(index, axis=0, mode="clip")
            for k in range(order + 1 - sum(alpha)):
                longer[(*alpha, k)] = np.einsum("nm...,nm->...n", rows, weight[:, k] * inside)
        parts = longer
    return np.stack([parts[alpha] for alpha in taylor.multi_indices(array.ndim, order)], axis=-1)


def jet_at(coefficients: Array, u: Array, order: int) -> Array:
    """Return the spline's jet at one point."""
    first, weights = taps(u[None], order)
    return filtered(coefficients, first, [1] * len(u), weights, order).ravel()


def summit(coefficients: Array, brightest: Array) -> Array:
    """Return the spline's maximum beside its brightest sample, by Newton's method."""
    u, d = brightest.astype(float), len(brightest)
    for _ in range(50):
        jet = jet_at(coefficients, u, 2)
        curvatures, directions = np.linalg.eigh(-taylor.tensor(jet, d, 2))
        step = directions @ (taylor.tensor(jet, d, 1) @ directions / (np.abs(curvatures) + 1e-9))
        u = np.clip(u + np.clip(step, -0.25, 0.25), brightest - 1, brightest + 1)
        if np.abs(step).max() < 1e-13:
            break
    return u


def autocorrelation(array: Array) -> Array:
    """Return Σₖ array[k]·array[k + δ] for each δ from −5 to 5 along each axis."""
    windows = sliding_window_view(np.pad(array, DEGREE), array.shape)
    axes = "ijk"[: array.ndim]
    return np.einsum(f"...{axes},{axes}->...", windows, array)


def correlations(
    boxes: Array, array: Array, low: Array, high: Array
) -> tuple[Iterator[Array], Array]:
    """Return Σₜ box[t]·array[t − j] for each box, and the least shift j that is returned.

    The shifts cover the taps that start from `low` to `high`, but for those that give 0. Only
    the part of a box that they reach is transformed.
    """
    from scipy import fft

    shape, last = np.array(array.shape), np.array(boxes.shape[1:]) - 1
    low, high = np.clip(low, 1 - shape, last), np.clip(high + DEGREE, 1 - shape, last)
    start, end = np.maximum(low, 0), np.minimum(high + shape, last + 1)
    # The transform is circular, and so long that no wanted shift wraps round.
    lengths = np.max([end - low, high - start + shape, shape], axis=0)
    lengths = [fft.next_fast_len(int(n), real=True) for n in lengths]
    spectrum = fft.rfftn(array, lengths).conj()
    wanted = np.ix_(*map(np.arange, low - start, high - start + 1, strict=True))

    def table(box: Array) -> Array:
        if np.iscomplexobj(box):
            return table(box.real) + 1j * table(box.imag)
        return fft.irfftn(fft.rfftn(box, lengths) * spectrum, lengths)[wanted]

    return map(table, boxes[:, *map(slice, start, end, strict=True)]), low


def energies(lags: Array, weights: Array, order: int) -> Array:
    """Return the Gram matrices (n, jet, jet) of `filtered` over all t, from `autocorrelation`."""
    count, dimension = weights.shape[:2]
    shifted = sliding_window_view(np.pad(weights, [(0, 0)] * 3 + [(DEGREE, DEGREE)]), TAPS, axis=3)
    pairs = np.einsum("ndam,ndblm->dnabl", weights, shifted)
    indices = np.array(taylor.multi_indices(dimension, order))
    sums = lags.reshape(1, 1, 1, -1)
    for pair, k in zip(pairs, indices.T, strict=True):
        chosen = pair[:, k[:, None], k, None]
        sums = (chosen @ sums.reshape(*sums.shape[:3], 2 * DEGREE + 1, -1))[..., 0, :]
    return sums.reshape(count, len(indices), len(indices))


def boxes(first: Array, size: Sequence[int] | Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """Return the flat indices (n, *size) of boxes in an array, and which of them are inside it."""
    flat, inside = np.zeros(len(first), np.int64), np.ones(len(first), bool)
    for axis, (length, limit) in enumerate(zip(size, shape, strict=True)):
        index = (first[:, axis, None] + np.arange(length)).reshape(-1, *[1] * axis, length)
        flat = flat[..., None] * limit + np.clip(index, 0, limit - 1)
        inside = inside[..., None] & ((index >= 0) & (index < limit))
    return flat, inside


def blocks(array: Array, first: Array, size: Sequence[int] | Array) -> Array:
    """Return the boxes (n, *size) of the array that start at `first`, with 0 beyond its ends."""
    flat, inside = boxes(first, size, array.shape)
    return np.where(inside, array.take(flat), 0)


@cache
def _pieces(order: int) -> Array:
    """Return 5! times the taps and their derivatives, as integer polynomials in the fraction."""
    pieces = np.zeros((TAPS, order + 1, TAPS), np.int64)
    for m in range(TAPS):
        for j in range(TAPS - m):  # β is a sum of truncated powers
            for power in range(TAPS):
                term = math.comb(TAPS, j) * math.comb(DEGREE, power)
                pieces[power, 0, m] += (-1) ** j * term * (DEGREE - m - j) ** (DEGREE - power)
    for k in range(order):
        pieces[:-1, k + 1] = pieces[1:, k] * np.arange(1, TAPS)[:, None]
    return pieces.reshape(TAPS, -1)
