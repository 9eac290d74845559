"""Sums of exp(2πikx) over a set of frequencies k, in float64 and accurate at large k·x."""

import math
from collections.abc import Iterator

import numpy as np

from certify.inputs import Array
from certify.model import taylor
from certify.model.operator import CHUNK_ENTRIES

# From this many equally spaced frequencies on, two tables of √n waves beat one of n.
LEAST_FACTORED = 1024
# A chirp transform costs about as much as the direct sum at this many points.
LEAST_TRANSFORMED = 16
MAX_KEPT = 2**16
# Veltkamp's constant: it splits a float into halves whose products are exact.
SPLITTER = 2.0**27 + 1
EPSILON = float(np.finfo(float).eps)


def waves(x: Array, k: Array) -> Array:
    """Return exp(2πikx), broadcast. Whole turns are removed before they cost any digit."""
    x_high, k_high = _high_half(x), _high_half(k)
    turns = x_high * k_high
    turns -= np.rint(turns)
    turns += (x - x_high) * k_high + x * (k - k_high)
    return np.exp(2j * np.pi * turns)


class Harmonics:
    """The frequencies k, and the sums over them that an operator needs.

    A long progression is laid out as a table k = coarse + fine. Its waves are then products of
    two short tables, and each sum is a matrix product.

    Attributes:
        step: The spacing of the frequencies if they are a progression, or None.
    """

    def __init__(self, k: Array) -> None:
        self.k = k
        step = (k[-1] - k[0]) / max(len(k) - 1, 1)
        drift = np.abs(k - (k[0] + step * np.arange(len(k)))).max()
        self.step = float(step) if step and drift <= 4 * EPSILON * np.abs(k).max() else None
        self._coarse, self._fine = np.zeros(1), k
        self._last: tuple[bytes, Array] = (b"", np.zeros((0, len(k)), complex))
        if self.step and len(k) >= LEAST_FACTORED:
            half = math.isqrt(len(k)) // 2
            self._fine = step * np.arange(-half, half + 1)
            self._coarse = k[0] + step * np.arange(half, len(k) + half, len(self._fine))

    def atoms(self, x: Array) -> Array:
        """Return exp(−2πikx) with shape (..., k), for x of shape (..., 1)."""
        fine = waves(-x, self._fine)
        if len(self._coarse) == 1:
            return fine
        table = waves(-x, self._coarse)[..., None] * fine[..., None, :]
        return table.reshape(*x.shape[:-1], self._coarse.size * self._fine.size)[..., : len(self.k)]

    def analyse(self, rows: Array, x: Array) -> Array:
        """Return Σₖ rows[j, k]·exp(2πikxᵢ) with shape (i, j)."""
        coarse, fine = self._coarse, self._fine
        if len(coarse) == 1:
            return np.concatenate([self._table(x[part]) @ rows.T for part in self._parts(x)])
        table = np.zeros((len(rows), len(coarse) * len(fine)), complex)
        table[:, : len(self.k)] = rows
        sums = []
        for part in self._parts(x):
            inside = table.reshape(-1, len(fine)) @ waves(x[part], fine[:, None])
            outside = waves(x[part], coarse[:, None])
            sums.append(np.einsum("jci,ci->ij", inside.reshape(len(rows), *outside.shape), outside))
        return np.concatenate(sums)

    def synthesise(self, weights: Array, x: Array) -> Array:
        """Return Σᵢ weights[i, j]·exp(−2πikxᵢ) with shape (j, k)."""
        total: Array | int = 0
        for part in self._parts(x):
            outside = weights[part].T[:, None]
            if len(self._coarse) > 1:
                outside = outside * waves(-x[part], self._coarse[:, None])
            sums = outside @ self._table(x[part]).conj()
            total = total + sums
        return np.reshape(total, (weights.shape[1], -1))[:, : len(self.k)]

    def moments(self, x: Array, other: Array, degree: int) -> Array:
        """Return Σₖ kʲ·exp(2πik(xᵢ − otherₗ)) for j ≤ degree, with shape (j, ..., i, l)."""
        if len(self._coarse) == 1:
            if other is not x or x.ndim > 1 or x.size * len(self.k) > MAX_KEPT:
                return _moments(self.k, x, other, degree)
            table, powers = self._table(x), np.vander(self.k, degree + 1, increasing=True)
            return (table * powers.T[:, None]) @ table.conj().T
        full = len(self.k) // len(self._fine)
        coarse = _moments(self._coarse[:full], x, other, degree)
        fine = _moments(self._fine, x, other, degree)
        total = _moments(self.k[full * len(self._fine) :], x, other, degree)
        for j, left, right, weight in taylor.leibniz(1, degree):  # the binomial theorem
            total[j] += weight * coarse[left] * fine[right]
        return total

    def analyse_grid(self, rows: Array, start: float, step: float, count: int) -> Array:
        """Return `analyse` at the points start + step·(0, 1, …), by FFT for a progression."""
        index = np.arange(count)
        if self.step is None or min(count, len(self.k)) < LEAST_TRANSFORMED:
            return self.analyse(rows, start + step * index)
        # k·x = k·start + k₀·step·i + turn·i·m, for the m-th frequency and the i-th point.
        turn = self.step * step
        rows = rows * waves(np.array(start), self.k) if start else rows
        length = round(min(1 / abs(turn), 2.0**62))
        if length > 8 * (count + len(self.k)) or abs(length * abs(turn) - 1) > 4 * EPSILON:
            return (_chirp_transform(rows, turn, count) * waves(step * index, self.k[:1])).T
        offset = self.k[0] / self.step
        shift = round(offset) if abs(offset - round(offset)) <= EPSILON * abs(offset) else 0
        sums = _folded_transform(rows, shift, int(math.copysign(length, turn)))
        sums = sums[:, :count] if count <= length else sums[:, index % length]
        return (sums * waves(step * index, self.k[:1]) if offset and not shift else sums).T

    def _table(self, x: Array) -> Array:
        """Return the fine waves (i, k). A Newton step asks three times, so the last are kept."""
        key, table = self._last
        if key != x.tobytes() or not len(x):
            table = waves(x[:, None], self._fine)
            if table.size <= MAX_KEPT:
                self._last = x.tobytes(), table
        return table

    def _parts(self, x: Array) -> Iterator[slice]:
        length = max(1, CHUNK_ENTRIES // (4 * len(self._coarse) + len(self._fine)))
        return (slice(start, start + length) for start in range(0, max(len(x), 1), length))


def _high_half(x: Array) -> Array:
    scaled = x * SPLITTER
    return scaled - (scaled - x)


def _moments(k: Array, x: Array, other: Array, degree: int) -> Array:
    total = np.zeros((degree + 1, *np.broadcast(x[..., None], other[..., None, :]).shape), complex)
    length = max(1, CHUNK_ENTRIES // max(x.size + other.size, 1))
    for start in range(0, len(k), length):
        part = k[start : start + length]
        left = waves(x[..., None], part)
        right = (left if other is x else waves(other[..., None], part)).conj().swapaxes(-1, -2)
        for j in range(degree + 1):
            total[j] += left @ right
            left = left * part
    return total


def _folded_transform(rows: Array, shift: int, length: int) -> Array:
    """Return Σₘ rows[:, m]·exp(2πi(m + shift)i/length) for i < |length|, by one FFT."""
    size = abs(length)
    folded = np.zeros((len(rows), size), complex)
    for start in range(-(shift % size), rows.shape[1], size):
        part = rows[:, max(start, 0) : start + size]
        folded[:, max(-start, 0) :][:, : part.shape[1]] += part
    if length < 0:
        return np.fft.fft(folded, out=folded)
    return np.fft.ifft(folded, norm="forward", out=folded)


def _chirp_transform(rows: Array, turn: float, count: int) -> Array:
    """Return Σₘ rows[:, m]·exp(2πi·turn·m·i) for i < count, by Bluestein's convolution."""
    from scipy import fft

    n = rows.shape[1]
    chirp = waves(np.array(turn / 2), np.arange(max(n, count), dtype=float) ** 2)
    length = fft.next_fast_len(n + count - 1)
    response = fft.fft(np.concatenate([chirp[n - 1 : 0 : -1], chirp[:count]]).conj(), length)
    convolved = fft.ifft(fft.fft(rows * chirp[:n], length) * response, overwrite_x=True)
    return np.asarray(convolved[:, n - 1 : n - 1 + count] * chirp[:count])
