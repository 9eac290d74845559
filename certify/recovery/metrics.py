"""How far an estimate is from the truth."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certify import inputs
from certify.display import Result
from certify.errors import InputError
from certify.inputs import Array
from certify.model.parts import in_parts
from certify.model.spikes import Spikes
from certify.recovery import neighbours

# Beyond one dimension, `mmd` visits every pair of spikes: about a minute at this many.
MAX_MMD_SPIKES = 100_000
MAX_CANDIDATE_PAIRS = 10_000_000


def mmd(first: Spikes, second: Spikes) -> float:
    """Return ‖first − second‖ₖ² = Σᵢⱼ wᵢ w̄ⱼ exp(−‖xᵢ − xⱼ‖), the paper's discrepancy D.

    The weights w are the first measure's amplitudes and minus the second's, real or complex.
    Distances are Euclidean, in the units of the positions, and do not wrap around.
    """
    points = np.concatenate(_points(first, second))
    w = np.concatenate([first.amplitudes, -second.amplitudes])
    return _mmd_on_a_line(points[:, 0], w) if points.shape[1] == 1 else _mmd_by_pairs(points, w)


def _mmd_on_a_line(x: Array, w: Array) -> float:
    """Return Σₖ (1 − exp(−2(xₖ₊₁ − xₖ)))·|Sₖ|² for sorted x, where Sₖ = Σᵢ≤ₖ wᵢ exp(xᵢ − xₖ)."""
    order = np.argsort(x)
    gaps = np.diff(x[order], prepend=-np.inf, append=np.inf) if len(x) else np.zeros(1)
    terms = zip(np.exp(-gaps[:-1]).tolist(), w[order].tolist(), strict=True)
    sums = itertools.accumulate(terms, lambda total, term: total * term[0] + term[1], initial=0.0)
    return float(np.abs(list(sums)) ** 2 @ -np.expm1(-2 * gaps))


def _mmd_by_pairs(points: Array, w: Array) -> float:
    from scipy.spatial.distance import cdist

    if len(points) > MAX_MMD_SPIKES:
        raise InputError(
            f"beyond one dimension, mmd takes at most {MAX_MMD_SPIKES:,} spikes, "
            f"not {len(points):,}"
        )
    # With k = 1 + expm1(−distance), nearly equal measures do not cancel to rounding error.
    total = abs(w.sum()) ** 2
    for rows in in_parts(np.arange(len(w)), len(w)):
        total += np.vdot(w[rows], np.expm1(-cdist(points[rows], points)) @ w).real
    return max(float(total), 0.0)


@dataclass(frozen=True, repr=False, eq=False)
class Matching(Result):
    """Found spikes paired with true ones.

    Attributes:
        jaccard: pairs / (found + true − pairs); 1 where both sets are empty.
        rmse: The root mean squared distance within the pairs; NaN where there are none.
        pairs: Shape (p, 2): an index into the found spikes, then one into the true spikes.
        distances: The distance within each pair.
        spurious: The indices of found spikes with no partner.
        missed: The indices of true spikes with no partner.
    """

    jaccard: float
    rmse: float
    pairs: Array
    distances: Array
    spurious: Array
    missed: Array

    def headline(self) -> str:
        return f"Jaccard index {self.jaccard:.4g}, RMSE {self.rmse:.4g}"

    def rows(self) -> list[tuple[str, str]]:
        counts = {"matched": self.pairs, "spurious": self.spurious, "missed": self.missed}
        return [(label, f"{len(indices):,}") for label, indices in counts.items()]


def match(
    found: Spikes,
    truth: Spikes,
    radius: float,
    period: float | Sequence[float | None] | None = None,
) -> Matching:
    """Pair as many spikes as possible within `radius`, at the least sum of squared distances.

    Args:
        found: The estimate. Amplitudes play no part.
        truth: The true spikes.
        radius: The largest Euclidean distance within a pair.
        period: Where positions wrap around: one number, or one an axis with None for an axis
            that does not. `operator.periods` has this form.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    here, there = _points(found, truth)
    radius = inputs.positive(radius, "radius")
    periods = _periods(period, here.shape[1])
    trees = neighbours.tree(here, periods), neighbours.tree(there, periods)
    if trees[0].count_neighbors(trees[1], radius) > MAX_CANDIDATE_PAIRS:
        raise InputError(f"over {MAX_CANDIDATE_PAIRS:,} pairs lie within the radius: reduce it")
    near = trees[0].sparse_distance_matrix(trees[1], radius, output_type="ndarray")

    # Each found spike may instead take a stand-in of its own, dearer than all real pairs together.
    # Costs are whole numbers from 1, as the sparse solver drops zeros and can cycle on rounding.
    n, own = len(here), np.arange(len(here))
    unit = 2.0**50 // (n + 2) ** 2
    costs = 1 + np.round(unit * (near["v"] / (near["v"].max(initial=0) or 1)) ** 2)
    places = np.r_[near["i"], own].astype("i4"), np.r_[near["j"], len(there) + own].astype("i4")
    graph = coo_array((np.r_[costs, np.full(n, unit * (n + 2))], places), (n, len(there) + n))
    pairs = np.stack(min_weight_full_bipartite_matching(graph.tocsr()), axis=1).astype(int)
    pairs = pairs[pairs[:, 1] < len(there)]

    offsets = neighbours.shortest(here[pairs[:, 0]] - there[pairs[:, 1]], periods)
    distances = np.linalg.norm(offsets, axis=1)
    union = n + len(there) - len(pairs)
    return Matching(
        jaccard=len(pairs) / union if union else 1.0,
        rmse=math.sqrt(np.mean(distances**2)) if len(pairs) else math.nan,
        pairs=pairs,
        distances=distances,
        spurious=np.setdiff1d(own, pairs[:, 0]),
        missed=np.setdiff1d(np.arange(len(there)), pairs[:, 1]),
    )


def _points(first: Spikes, second: Spikes) -> tuple[Array, Array]:
    """Return both sets of points (s, d). An empty set takes the other's dimension."""
    for spikes in (first, second):
        inputs.instance(spikes, "each measure", Spikes)
    if len(first) and len(second) and first.dimension != second.dimension:
        raise InputError(f"the measures have {first.dimension} and {second.dimension} coordinates")
    dimension = first.dimension if len(first) else second.dimension
    return first.points.reshape(-1, dimension), second.points.reshape(-1, dimension)


def _periods(period: object, dimension: int) -> Array:
    given = np.atleast_1d(np.asarray(period, dtype=object))
    if given.shape not in ((1,), (dimension,)):
        raise InputError(f"period must be one number or one an axis ({dimension})")
    checked = [None if p is None else inputs.positive(p, "period") for p in given]
    return np.broadcast_to(neighbours.period_array(checked), dimension).copy()
