"""Distances between points, some of whose axes wrap around."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from certify.inputs import Array

if TYPE_CHECKING:
    from scipy.spatial import KDTree


def period_array(periods: Sequence[float | None]) -> Array:
    """Return the periods with 0 for an axis that has none, as this module takes them."""
    return np.array([period or 0.0 for period in periods])


def wrapped(points: Array, periods: Array, start: Array | float = 0.0) -> Array:
    """Return the points with their periodic coordinates in [start, start + period)."""
    outside = (periods > 0) & ((points < start) | (points >= start + periods))
    turned = start + (points - start) % np.where(periods > 0, periods, 1.0)
    # The remainder of a tiny negative number rounds up to the period itself.
    return np.where(outside, np.where(turned < start + periods, turned, start), points)


def shortest(offsets: Array, periods: Array) -> Array:
    """Return the offsets taken the short way round."""
    return offsets - periods * np.round(offsets / np.where(periods > 0, periods, 1.0))


def tree(points: Array, periods: Array) -> "KDTree":
    """Return a search tree of the points (s, d)."""
    from scipy.spatial import KDTree

    return KDTree(wrapped(points, periods), boxsize=periods if periods.any() else None)
