"""A partition of the columns into groups."""

from functools import cached_property

import numpy as np

from certify import inputs
from certify.designs.base import Design
from certify.errors import InputError
from certify.inputs import Array


class Groups:
    """Groups numbered from 0, in the sorted order of their labels.

    A *packed* vector lists the entries of group 0, then those of group 1, and so on. `norms`,
    `sums` and `spread` also take one vector a row.

    Attributes:
        count: The number of groups.
        size: The size that all groups share, or an array with one size a group.
        order: The columns in packed order, or None if that is their own order.
        labels: The user's name of each group, or None if the names are the numbers.
    """

    def __init__(
        self, count: int, size: int | Array, order: Array | None = None, labels: Array | None = None
    ) -> None:
        self.count, self.size, self.order, self.labels = count, size, order, labels
        self._ones = np.ones(size) if isinstance(size, int) else None

    @cached_property
    def sizes(self) -> Array:
        """The size of each group."""
        return np.broadcast_to(self.size, self.count)

    @cached_property
    def starts(self) -> Array:
        """Where each group starts in a packed vector."""
        return np.cumsum(self.sizes) - self.sizes

    def names(self, which: Array) -> Array:
        """Return the user's labels of the groups numbered `which`."""
        return which if self.labels is None else self.labels[which]

    def columns(self, which: Array) -> Array:
        """Return the columns of the groups numbered `which`, group after group."""
        if not isinstance(self.size, int):
            chosen = self.subset(which)
            shifts = chosen.spread(self.starts[which] - chosen.starts)
            packed = shifts + np.arange(len(shifts))
        elif self.size == 1:
            packed = which
        else:
            packed = (which[:, None] * self.size + np.arange(self.size)).ravel()
        return packed if self.order is None else self.order[packed]

    def subset(self, which: Array, parts: int = 1) -> Groups:
        """Return the partition of `columns(which)`, with `parts` adjacent entries a column."""
        size = self.size if isinstance(self.size, int) else self.size[which]
        return Groups(len(which), size * parts)

    def norms(self, values: Array) -> Array:
        """Return each group's Euclidean norm, for real or complex values in the columns' order."""
        if values.shape[-1] == self.count and self.order is None:
            return np.abs(values)
        squares = (values.conj() * values).real
        return np.sqrt(self.sums(squares if self.order is None else squares[..., self.order]))

    def sums(self, packed: Array) -> Array:
        """Return each group's sum of a packed vector."""
        if self._ones is None:
            return np.add.reduceat(packed, self.starts, -1)
        sums = packed.reshape(-1, len(self._ones)).dot(self._ones)
        return sums if packed.ndim == 1 else sums.reshape(len(packed), -1)

    def spread(self, values: Array) -> Array:
        """Return the packed vector that repeats each group's value."""
        return values.repeat(self.size, -1)

    def combine(self, packed: Array, rows: Array) -> Array:
        """Return Σ packed[k]·rows[k] over each group: one row a group."""
        if not isinstance(self.size, int):
            return np.add.reduceat(packed[:, None] * rows, self.starts)
        shape = self.count, self.size, rows.shape[1]
        return (packed.reshape(self.count, 1, self.size) @ rows.reshape(shape))[:, 0]

    def weights(self, weights: object) -> Array:
        """Return checked weights, given one a group in order, or as a mapping from the labels."""
        if hasattr(weights, "keys"):  # a pandas Series too
            named = dict(weights)  # type: ignore[call-overload]
            names = self.names(np.arange(self.count)).tolist()
            if set(named) != set(names):
                raise InputError("the keys of weights must be exactly the groups' labels")
            weights = [named[name] for name in names]
        checked = inputs.reals(weights, "weights")
        if checked.shape != (self.count,):
            raise InputError(f"weights needs one entry a group ({self.count}), not {checked.shape}")
        if (checked < 0).any():
            raise InputError("weights must be 0 or more")
        return checked


def as_groups(groups: object, design: Design) -> Groups:
    """Return the partition given by a group size, or by one label a column in any order.

    None stands for the design's own groups, or for one column a group if it has none.
    """
    columns = design.columns
    if groups is None:
        return Groups(columns // (design.groups or 1), design.groups or 1)
    try:
        given = inputs.as_array(groups, "groups")
    except InputError:
        raise InputError("groups must be a group size, or one label a column") from None
    if given.ndim == 0:
        size = inputs.whole(groups, "the group size", least=1, most=columns)
        if columns % size:
            raise InputError(f"{columns} columns do not divide into groups of {size}")
        return Groups(columns // size, size)
    if given.shape != (columns,):
        raise InputError(f"groups needs one label a column ({columns}), not shape {given.shape}")
    try:
        if (given != given).any():
            raise InputError("a label in groups is NaN")
        labels, numbers, sizes = np.unique(given, return_inverse=True, return_counts=True)
    except TypeError:
        raise InputError("the labels in groups must be all numbers or all strings") from None
    order = np.argsort(numbers, kind="stable") if (np.diff(numbers) < 0).any() else None
    return Groups(len(labels), int(sizes[0]) if (sizes == sizes[0]).all() else sizes, order, labels)
