"""Which groups should enter the working set."""

import itertools
from functools import cached_property

import numpy as np

from certify.designs.matrix import DenseDesign
from certify.inputs import Array
from certify.solvers.grouped.problem import Point, Problem
from certify.solvers.grouped.quadratic import unlike_earlier

LEAST_GROWTH = 20
GROWTH = 0.5
ROUGH_GROWTH = 0.5
ROUGH_LEAST = 30
# Scores whose neighbours differ by less than this share of their spread come from a fine grid.
# Independent scores give 2.
ROUGHNESS = 1.0
# A peak with this share of the highest is no side lobe.
PROMINENT = 0.5
# Of two candidates whose directions Γᵢcᵢ have a larger cosine, the better is enough for now.
ALIKE = 0.9
NEAR = 0.7
EXTRA = 10
COMPLETE = 1


class Entrants:
    """Chooses among the groups whose score exceeds λ.

    On a fine grid the best scores all surround one spike, so only local maxima enter. On an
    incoherent design the best scores enter, and with them those that may soon exceed λ.
    """

    def __init__(self, problem: Problem, scores: Array) -> None:
        self.problem = problem
        grid = getattr(problem.design, "grid", None)
        native = grid is not None and problem.groups.labels is None
        self.shape = (problem.groups.count,)
        self.on_grid = native and problem.groups.count % grid.size == 0
        if self.on_grid:
            self.shape = (*grid.count, problem.groups.count // grid.size)
        self._scores, self.complete = scores, False

    @cached_property
    def smooth(self) -> bool:
        """Whether neighbouring groups are alike."""
        if self.on_grid:
            return True
        scores, steps = self._scores, self._scores[1:] - self._scores[:-1]
        return steps.dot(steps) < ROUGHNESS * (scores.dot(scores) - scores.sum() ** 2 / len(scores))

    @cached_property
    def _offsets(self) -> list[int]:
        """How much later the following neighbours are numbered. Rows wrap round, harmlessly."""
        if not self.on_grid:
            return [1]
        strides = np.cumprod((1, *self.shape[:0:-1]))[::-1]
        moves = itertools.product(*[(-1, 0, 1) if n > 1 else (0,) for n in self.shape])
        return sorted({int(offset) for offset in np.array(list(moves)) @ strides if offset > 0})

    def choose(self, point: Point, lam: float, members: Array) -> Array:
        """Return some groups outside `members`, with the best among them if it exceeds λ."""
        reach = self._offsets[-1]
        padded = np.zeros(len(point.scores) + 2 * reach)
        scores = padded[reach:-reach]
        scores[:] = point.scores
        scores[members] = 0
        found = (scores > lam).nonzero()[0]
        if len(found) and not self.smooth:
            wanted = max(ROUGH_LEAST, int(ROUGH_GROWTH * len(members)))
            self.complete = len(found) <= wanted * COMPLETE
            wanted = min(wanted, EXTRA + 2 * len(found))
            found = (scores > NEAR * lam).nonzero()[0]
            return found[(-scores[found]).argsort()[:wanted]]
        for offset in self._offsets:
            own = scores[found]
            found = found[
                (own >= padded[reach - offset :][found]) & (own > padded[reach + offset :][found])
            ]
        wanted = max(LEAST_GROWTH, int(GROWTH * len(members)))
        if len(found) <= LEAST_GROWTH // 2:
            return found
        found = found[(-scores[found]).argsort()]
        wanted = max(wanted, np.count_nonzero(scores[found] > PROMINENT * scores[found[0]]))
        if self.on_grid or not isinstance(self.problem.design, DenseDesign):
            return found[:wanted]
        return self._distinct(point, found[: min(3 * wanted, 500)])[:wanted]

    def _distinct(self, point: Point, ranked: Array) -> Array:
        """Drop the groups that are like a better one: a matrix does not say which are adjacent."""
        _, columns, groups, _ = self.problem.select(ranked)
        directions = groups.combine(point.c[columns], self.problem.design.atoms(columns))
        products = directions.conj() @ directions.T
        lengths = np.sqrt(products.diagonal().real)
        return ranked[unlike_earlier(products / lengths / lengths[:, None], ALIKE)]
