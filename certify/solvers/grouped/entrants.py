"""Which groups should enter the working set."""

import itertools
from functools import cached_property

import numpy as np

from certify.designs.matrix import DenseDesign
from certify.inputs import Array
from certify.solvers.grouped.problem import Point, Problem
from certify.solvers.grouped.quadratic import unlike_earlier

# These choices change the speed alone; they were tuned on benchmarks/solver_problems.py.
# A pass may add this many groups, or this share of the working set.
LEAST_GROWTH, GROWTH = 25, 0.5
# Pivoting is slow on more single columns than rows, so a pass adds few beyond: this share of those.
SURPLUS = 0.05
# Neighbouring scores on a fine grid differ, in mean square, by less than this many variances.
# Independent scores differ by 2.
ROUGHNESS = 0.5
# A peak with this share of the highest is no side lobe, and enters whatever the quota.
PROMINENT = 0.5
# Of two peaks whose directions Γᵢcᵢ have a larger cosine, the higher is enough for now.
ALIKE = 0.9
FEW_PEAKS, MOST_PEAKS = 10, 500
# So few violators all enter, and are taken to be the last if the highest is this near to λ.
FEW_VIOLATORS, NEARLY_SOLVED = 12, 1.02
# On an incoherent design a few groups with this share of λ enter early, which saves a pass.
NEAR, EARLY = 0.7, 10


class Entrants:
    """Chooses among the groups whose score exceeds λ.

    On a fine grid the best scores all surround one spike, so only local maxima enter. On an
    incoherent design the best scores enter, and with them some that may soon exceed λ.

    Attributes:
        grid: The design's grid, if the groups are its points in order; else None.
        coherent: Whether neighbouring groups are alike.
    """

    def __init__(self, problem: Problem, scores: Array) -> None:
        self.problem, groups = problem, problem.groups
        grid = getattr(problem.design, "grid", None)
        fits = grid is not None and groups.order is None and groups.count % grid.size == 0
        self.grid = grid if fits else None
        steps, spread = scores[1:] - scores[:-1], scores - scores.sum() / len(scores)
        self.coherent = fits or steps.dot(steps) < ROUGHNESS * spread.dot(spread)

    def choose(self, point: Point, lam: float, members: Array) -> tuple[Array, bool]:
        """Return groups outside `members`, and whether no more are likely to be needed at λ."""
        reach = self._offsets[-1]
        padded = np.zeros(len(point.scores) + 2 * reach)
        scores = padded[reach:-reach]
        scores[:] = point.scores
        scores[members] = 0
        found = (scores > lam).nonzero()[0]
        if not len(found):
            return found, True
        quota = max(LEAST_GROWTH, int(GROWTH * len(members)))
        if not self.coherent:
            rows = self.problem.design.rows
            if rows and self.problem.groups.count == self.problem.design.columns:
                quota = min(quota, max(rows - len(members), int(SURPLUS * rows), LEAST_GROWTH))
            near = (scores > NEAR * lam).nonzero()[0]
            ranked = near[(-scores[near]).argsort()]
            return ranked[: min(quota, 2 * len(found) + EARLY)], len(found) <= quota
        if len(found) <= FEW_VIOLATORS:
            return found, point.top < NEARLY_SOLVED * lam
        for offset in self._offsets:
            own, before, after = scores[found], padded[reach - offset :], padded[reach + offset :]
            found = found[(own >= before[found]) & (own > after[found])]
        if len(found) <= FEW_PEAKS:
            return found, False
        found = found[(-scores[found]).argsort()]
        quota = max(quota, int(np.count_nonzero(scores[found] > PROMINENT * scores[found[0]])))
        if self.grid is None and isinstance(self.problem.design, DenseDesign):
            found = self._distinct(point, found[: min(3 * quota, MOST_PEAKS)])
        return found[:quota], False

    @cached_property
    def _offsets(self) -> list[int]:
        """How much later the following neighbours are numbered. Rows wrap round, harmlessly."""
        if self.grid is None:
            return [1]
        shape = (*self.grid.count, self.problem.groups.count // self.grid.size)
        strides = np.cumprod((1, *shape[:0:-1]))[::-1]
        moves = itertools.product(*[(-1, 0, 1) if length > 1 else (0,) for length in shape])
        return sorted({int(offset) for offset in np.array(list(moves)) @ strides if offset > 0})

    def _distinct(self, point: Point, ranked: Array) -> Array:
        """Drop the groups that are like a better one: a matrix does not say which are adjacent."""
        _, columns, groups, _ = self.problem.select(ranked)
        directions = groups.combine(point.c[columns], self.problem.design.atoms(columns))
        products = directions.conj() @ directions.T
        lengths = np.sqrt(products.diagonal().real)
        return ranked[unlike_earlier(products / lengths / lengths[:, None], ALIKE)]
