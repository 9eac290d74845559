"""Sums over the few samples where an atom lives, one factor of a product at a time.

These are the float paths of `GaussianBlur` and `Product`. Their cost follows the size of an atom's
window, not of the data.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from certify.inputs import Array
from certify.model import taylor
from certify.model.grid import Grid
from certify.model.operator import CHUNK_ENTRIES, Operator

# A grid's atoms are kept between calls up to this many numbers (128 MB if real).
MAX_TABLE_ENTRIES = 2**24
# Grid points share a window in runs that span about this share of one, so that BLAS can be used.
RUN_SHARE = 0.25
# A product summed pair by pair costs about this many summed by BLAS.
PAIRWISE_COST = 20
# Atoms that are used once are formed this many numbers at a time, to stay in the processor's cache.
CACHED_ENTRIES = 2**14


class Windows(NamedTuple):
    """Atoms on the samples that matter.

    Attributes:
        samples: (n, width) the samples of each window, or None if each holds them all.
        jets: (n, m, jet, width) the atoms of the m points that share each window.
    """

    samples: Array | None
    jets: Array


class Compact(Operator):
    """A sampled 1-D operator whose atoms are negligible outside a window."""

    def window_width(self, x: Array, order: int) -> int:
        """Return about how many samples `windows` will use for the points x (n, 1)."""
        raise NotImplementedError

    def windows(self, x: Array, order: int) -> Windows:
        """Return the atoms at x (n, m, 1). What is left out is below their rounding error."""
        raise NotImplementedError


class Separable:
    """The product of sampled operators, applied factor by factor."""

    def __init__(self, factors: Sequence[Operator]) -> None:
        self.factors = factors
        ends = np.cumsum([0, *(factor.dimension for factor in factors)]).tolist()
        self.axes = list(map(slice, ends[:-1], ends[1:], strict=True))
        self.dimension = ends[-1]
        self.sizes = [math.prod(factor.shape or ()) for factor in factors]

    def entries(self, order: int) -> list[list[int]]:
        """Return, by factor, the entry of its own jet in each entry of the product's jet."""
        return [jet_entries(self.dimension, axes.start, axes.stop, order) for axes in self.axes]

    def correlate(self, y: Array, x: Array, order: int) -> Array:
        """Return `Operator.correlate`."""
        parts = []
        for rows in self._batches(x, order):
            index, jets = self._patches(x[rows], order)
            sums = y[None] if index is None else y[index]
            for atoms in jets:  # each step turns a factor's samples into a trailing jet axis
                sums = sums.reshape(len(sums), atoms.shape[-1], -1)
                sums = (atoms.conj() @ sums).swapaxes(1, 2)
            sums = sums.reshape(len(sums), *(atoms.shape[1] for atoms in jets))
            parts.append(np.moveaxis(sums, 0, -1)[tuple(self.entries(order))].T)
        return np.concatenate(parts)

    def combine(self, x: Array, weights: Array, order: int) -> Array:
        """Return `Operator.combine`."""
        kind = complex if any(factor.is_complex for factor in self.factors) else float
        samples = np.zeros(math.prod(self.sizes), np.result_type(weights, kind))
        for rows in self._batches(x, order):
            index, jets = self._patches(x[rows], order)
            first, *others = (a[:, own] for a, own in zip(jets, self.entries(order), strict=True))
            rest = weights[rows, :, None]
            for atoms in others:
                rest = (rest[..., None] * atoms[..., None, :]).reshape(*rest.shape[:2], -1)
            if index is None:
                samples += np.tensordot(first, rest, ((0, 1), (0, 1))).ravel()
            else:
                np.add.at(samples, index.ravel(), (first.swapaxes(1, 2) @ rest).ravel())
        return samples

    def correlate_grid(self, y: Array, grid: Grid, order: int) -> Array:
        """Return `Operator.correlate_grid`."""
        entries = list(zip(*self.entries(order), strict=True))
        partial: dict[tuple[int, ...], Array] = {(): y}
        for k, (factor, axes) in enumerate(zip(self.factors, self.axes, strict=True)):
            wanted = {entry[: k + 1] for entry in entries}
            done: dict[tuple[int, ...], Array] = {}
            for prefix, sums in partial.items():  # a factor's samples become a trailing grid axis
                depth = 1 + max(entry[k] for entry in wanted if entry[:k] == prefix)
                block = _along(factor, sums.reshape(self.sizes[k], -1), grid, axes, order, depth)
                done |= {(*prefix, j): block[:, j].T for j in range(depth)}
            partial = done
        return np.stack([partial[entry].ravel() for entry in entries], axis=1)

    def _batches(self, x: Array, order: int) -> list[slice]:
        if len(x) * math.prod(self.sizes) <= CHUNK_ENTRIES:
            return [slice(None)]
        widths = [_width(f, x[:, a], order) for f, a in zip(self.factors, self.axes, strict=True)]
        length = max(1, CHUNK_ENTRIES // (math.prod(widths) * taylor.size(self.dimension, order)))
        return [slice(start, start + length) for start in range(0, len(x), length)]

    def _patches(self, x: Array, order: int) -> tuple[Array | None, list[Array]]:
        """Return each point's flat samples (None for all), and its atoms there by factor."""
        pairs = zip(self.factors, self.axes, strict=True)
        windows = [_windows(factor, x[:, None, axes], order) for factor, axes in pairs]
        jets = [window.jets[:, 0] for window in windows]
        if all(window.samples is None for window in windows):
            return None, jets
        index = np.zeros((len(x), 1), int)
        for window, size in zip(windows, self.sizes, strict=True):
            own = np.arange(size) if window.samples is None else window.samples[:, None]
            index = (index[..., None] * size + own).reshape(len(x), -1)
        return index, jets


def shifted_inner(left: Array, right: Array, starts: Array, other_starts: Array) -> Array:
    """Return `Operator.inner` for real atoms (point, jet, width) on runs of consecutive samples.

    The runs begin at `starts` (..., n) and `other_starts` (..., n′).
    """
    jet, other_jet, width = left.shape[1], right.shape[1], left.shape[2]
    shifts = starts[..., :, None] - other_starts[..., None, :]
    meet = np.abs(shifts) < width
    count = np.count_nonzero(meet)
    first = min(starts.min(), other_starts.min())
    span = max(starts.max(), other_starts.max()) + width - first
    fits = (left.size + right.size) * span < 4 * CHUNK_ENTRIES * width
    if meet.ndim == 2 and fits and PAIRWISE_COST * count * width > meet.size * span:
        rows = _padded(left, starts - first, span).reshape(-1, span)
        columns = _padded(right, other_starts - first, span).reshape(-1, span)
        return (rows @ columns.T).reshape(len(left), jet, len(right), other_jet)

    slid = sliding_window_view(_padded(right, width, 3 * width), width, axis=-1)
    i = np.arange(len(left)).reshape(starts.shape)[..., :, None]
    j = np.arange(len(right)).reshape(other_starts.shape)[..., None, :]
    i, j, shifts = (np.broadcast_to(a, meet.shape)[meet] for a in (i, j, shifts + width))
    products = np.empty((count, jet, other_jet))
    length = max(1, CACHED_ENTRIES // width)
    for part in (slice(start, start + length) for start in range(0, count, length)):
        products[part] = left[i[part]] @ slid[j[part], :, shifts[part]].swapaxes(1, 2)
    pairs = np.zeros((*meet.shape[:-1], jet, meet.shape[-1], other_jet))
    pairs.swapaxes(-3, -2)[meet] = products
    return pairs


def _padded(atoms: Array, starts: Array | int, length: int) -> Array:
    """Return the atoms (point, jet, width) set into rows of zeros at `starts`."""
    rows = np.zeros((*atoms.shape[:2], length))
    slid = sliding_window_view(rows, atoms.shape[2], axis=-1, writeable=True)
    slid[np.arange(len(atoms)), :, starts] = atoms
    return rows


@cache
def jet_entries(dimension: int, start: int, stop: int, order: int) -> list[int]:
    """Return, for each entry of a product's jet, the entry of the factor on axes start..stop."""
    own = taylor.multi_indices(stop - start, order)
    return [own.index(alpha[start:stop]) for alpha in taylor.multi_indices(dimension, order)]


def _width(factor: Operator, x: Array, order: int) -> int:
    if isinstance(factor, Compact):
        return factor.window_width(x, order)
    return math.prod(factor.shape or ())


def _windows(factor: Operator, x: Array, order: int) -> Windows:
    if isinstance(factor, Compact):
        return factor.windows(x, order)
    return Windows(None, factor.jets(x, order))


# A solver correlates with one grid many times. Held here, the atoms are not pickled with their
# operator, and go when it does.
_TABLES: WeakKeyDictionary[Operator, dict[int, tuple[tuple, Iterable[Windows]]]] = (
    WeakKeyDictionary()
)


def _along(factor: Operator, y: Array, grid: Grid, axes: slice, order: int, depth: int) -> Array:
    """Return ⟨∂^αφ(x), y[:, k]⟩ as (x, α < depth, k), for the grid's points on these axes."""
    key, table = _TABLES.get(factor, {}).get(axes.start, (None, []))
    if key != (grid, order):
        x = np.stack(np.meshgrid(*grid.axes[axes], indexing="ij"), axis=-1)
        x = x.reshape(-1, factor.dimension)
        entries = _width(factor, x, order) * taylor.size(factor.dimension, order)
        table = _table(factor, x, order, entries)
        if len(x) * entries <= MAX_TABLE_ENTRIES:
            table = [Windows(index, np.ascontiguousarray(jets)) for index, jets in table]
            _TABLES.setdefault(factor, {})[axes.start] = (grid, order), table
    blocks = []
    for index, jets in table:
        atoms = jets[:, :, :depth].conj().reshape(len(jets), -1, jets.shape[-1])
        blocks.append((atoms @ (y if index is None else y[index])).reshape(-1, depth, y.shape[1]))
    return np.concatenate(blocks)[: math.prod(grid.count[axes])]


def _table(factor: Operator, x: Array, order: int, entries: int) -> Iterable[Windows]:
    """Yield the atoms at the points x, of `entries` numbers each, padded to whole runs."""
    length = max(1, CHUNK_ENTRIES // entries)
    share = entries / taylor.size(factor.dimension, order) / math.prod(factor.shape or ())
    run = min(length, len(x) if share == 1 else math.ceil(RUN_SHARE * share * len(x)))
    runs = x[np.minimum(np.arange(math.ceil(len(x) / run) * run), len(x) - 1)]
    runs = runs.reshape(-1, run, factor.dimension)
    for start in range(0, len(runs), length // run):
        yield _windows(factor, runs[start : start + length // run], order)
