"""Splitting a large working set into blocks that hardly interact, as in an image of many spots."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from certify.designs.matrix import SparseDesign
from certify.inputs import Array
from certify.model.grid import Grid
from certify.solvers.grouped.problem import OBJECTIVE_NOISE, Point, Problem, Selection
from certify.solvers.grouped.restricted import MAX_ENTRIES, WorkingSet

# Groups whose cosine is below this are left to the outer passes, which gain as much each time.
WEAK_COSINE = 1e-3
NEIGHBOURS = 12
# Columns in a cluster of linked groups: at first, and at most, as a share of what can be factored.
FIRST_LIMIT, MAX_LIMIT_SHARE = 250, 0.6
# Small clusters are solved together, up to this share of the limit, to save calls.
BUNDLE_SHARE = 0.4
# Clusters below this share of the limit join even a full one: a cut beside them would be strong.
STRAY_SHARE = 0.125
# A cluster is left alone while its violation is below this share of the worst.
SETTLED = 1e-3
# Shares of the gap that a step may leave: once no group is missing, and while some still move.
SLOW, STUCK = 0.2, 0.95
MAX_HALVINGS = 8


class Blocks:
    """Solves all blocks from the same point, as in Jacobi's method.

    Every step is measured on the true objective, so a link that was wrongly cut costs passes and
    never accuracy. Blocks double in size whenever a step gains too little.
    """

    def __init__(self, problem: Problem, grid: Grid | None) -> None:
        self.problem, self.grid, self.limit = problem, grid, FIRST_LIMIT
        self._max_limit = int(MAX_LIMIT_SHARE * MAX_ENTRIES**0.5 / (1 + problem.is_complex))

    def step(
        self, point: Point, selection: Selection, z: Array, lam: float, tol: float, final: bool
    ) -> Point:
        """Return a better point than this one, whose coefficients on the selection are z.

        `final` says that the selection lacks no group, so that only the cut links remain.
        """
        problem = self.problem
        solved = self._solve(
            point, selection, z, lam, max(SETTLED * min(point.top / lam - 1, 1), tol)
        )
        overshot = False
        for _ in range(MAX_HALVINGS):
            trial = problem.evaluate(selection, solved)
            if trial.objective(lam) <= point.objective(lam) * (1 + OBJECTIVE_NOISE):
                break
            solved, overshot = (solved + z) / 2, True
        left = problem.gap(trial, lam) / (problem.gap(point, lam) or 1.0)
        growing = np.count_nonzero(trial.sizes) > np.count_nonzero(point.sizes)
        if overshot or (final and left > SLOW) or (not growing and left > STUCK):
            self.limit = min(2 * self.limit, self._max_limit)
        return trial

    def _solve(self, point: Point, selection: Selection, z: Array, lam: float, tol: float) -> Array:
        """Return z with each block solved, unless it is within `tol` of optimal already."""
        problem = self.problem
        due = problem.violations(selection, z, point.c, lam) > tol * selection.weights
        solved = z.copy()
        for places in self._bundles(self._clusters(selection), due, selection.groups.sizes):
            block = WorkingSet(problem, selection)
            block.move(places[:0], problem.select(selection.members[places]))
            entries = selection.groups.columns(places)
            form = block.form(z[entries], point.c, point.residual)
            solved[entries] = block.solve(form, z[entries], lam, tol / 10)
        return solved

    def _bundles(self, clusters: Array, due: Array, sizes: Array) -> Iterator[Array]:
        """Yield the places of the clusters that hold a due group, several clusters at a time."""
        places = np.flatnonzero(np.isin(clusters, clusters[due]))
        places = places[np.argsort(clusters[places], kind="stable")]
        firsts = np.unique(clusters[places], return_index=True)[1]
        before = (np.cumsum(sizes[places]) - sizes[places])[firsts]
        cuts = np.unique(before // (BUNDLE_SHARE * self.limit), return_index=True)[1]
        yield from np.split(places, firsts[cuts])[1:]

    def _clusters(self, selection: Selection) -> Array:
        """Join groups along the shortest links first, up to the limit. Return one label a group."""
        links = self._gram_links(selection) if self.grid is None else self._grid_links(selection)
        tree = minimum_spanning_tree(links).tocoo()
        order = np.argsort(tree.data)
        labels, sizes = list(range(len(selection.members))), selection.groups.sizes.tolist()
        clusters = [[place] for place in labels]
        for i, j in zip(tree.row[order].tolist(), tree.col[order].tolist(), strict=True):
            small, large = sorted((labels[i], labels[j]), key=sizes.__getitem__)
            if sizes[small] + sizes[large] <= self.limit or sizes[small] < STRAY_SHARE * self.limit:
                sizes[large] += sizes[small]
                clusters[large] += clusters[small]
                for place in clusters[small]:
                    labels[place] = large
        return np.array(labels)

    def _gram_links(self, selection: Selection) -> coo_array:
        """Return links between groups that are the shorter, the more their columns overlap."""
        design, count = self.problem.design, len(selection.members)
        assert isinstance(design, SparseDesign)
        gram = design.sparse_gram(selection.columns, selection.columns).tocoo()
        owner = selection.groups.spread(np.arange(count))
        pairs = owner[gram.row], owner[gram.col]
        overlaps = coo_array((np.abs(gram.data), pairs), (count, count)).tocsr()
        norms, links = np.sqrt(overlaps.diagonal()), overlaps.tocoo()
        strong = links.data > WEAK_COSINE * norms[links.row] * norms[links.col]
        row, col = links.row[strong], links.col[strong]
        return coo_array((norms[row] * norms[col] / links.data[strong], (row, col)), links.shape)

    def _grid_links(self, selection: Selection) -> coo_array:
        """Return links to each group's nearest neighbours, in units of the atoms' reach."""
        grid, count = self.grid, len(selection.members)
        assert grid is not None
        cells = selection.members // (self.problem.groups.count // grid.size)
        reach = self._reach * (self.limit / FIRST_LIMIT) ** 0.5
        points = np.stack(np.unravel_index(cells, grid.count), axis=-1) / reach
        box = np.array(grid.count) * np.where(grid.periodic, 1, 2) / reach
        lengths, others = KDTree(points, boxsize=box).query(
            points, NEIGHBOURS, distance_upper_bound=1
        )
        own, rank = np.isfinite(lengths).nonzero()
        return coo_array((1 + lengths[own, rank], (own, others[own, rank])), (count, count))

    @cached_property
    def _reach(self) -> Array:
        """The number of cells, along each axis, beyond which the middle atom's links are weak."""
        design, grid = self.problem.design, self.grid
        assert grid is not None
        width, middle, reach = design.columns // grid.size, np.array(grid.count) // 2, []
        for axis, half in enumerate(middle):
            steps = np.unique(np.geomspace(1, half + 1, 60).round().astype(int)) - 1
            indices = middle - np.outer(steps, np.arange(grid.dimension) == axis)
            cells = np.ravel_multi_index(tuple(indices.T), grid.count)
            columns = (cells[:, None] * width + np.arange(width)).ravel()
            overlaps = np.abs(design.gram(columns, columns[:width])).reshape(len(cells), -1).max(1)
            reach.append(1 + steps[overlaps >= WEAK_COSINE * overlaps[0]].max())
        return np.array(reach)
