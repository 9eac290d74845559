"""The outer loop: score every group, choose a working set, and solve on it."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from certify.designs.matrix import SparseDesign
from certify.inputs import Array
from certify.solvers.grouped.entrants import Entrants
from certify.solvers.grouped.problem import Point, Problem
from certify.solvers.grouped.restricted import WorkingSet

if TYPE_CHECKING:
    from certify.solvers.grouped.blocks import Blocks

MAX_PASSES = 1000
# After this many passes that lower neither the objective nor the gap, rounding has won.
PATIENCE = 6
# A relative change of the objective below this may be rounding error.
OBJECTIVE_NOISE = 1e-13
# Each pass aims at no less than this share of the highest score. A small λ on a poor working set
# would fit the data with large coefficients of opposite signs, which later passes must undo.
CONTINUATION = 0.1
ROUGH_CONTINUATION = 0.01
# While groups still enter, a working set is solved to this share of their violation.
INNER_SHARE = 0.1
ROUGH_INNER = 0.5
# In the end a working set is solved to this share of the tolerance, which leaves the gap room.
INNER_TOL = 0.3
# Working sets with more columns are split, where the design says which groups are near.
SPLIT_COLUMNS = 300
MAX_HALVINGS = 8


class Descent:
    """A solver that keeps its point and working set from one λ to the next."""

    def __init__(self, problem: Problem, start: Array | None = None) -> None:
        self.problem, self.point = problem, problem.origin()
        self.working = WorkingSet(problem, self.point.selection)
        self.entrants = Entrants(problem, self.point.scores)
        local = self.entrants.on_grid or isinstance(problem.design, SparseDesign)
        self._may_split = local and not len(problem.unpenalised)
        if len(problem.unpenalised):
            self.working.move(problem.unpenalised[:0], problem.select(problem.unpenalised))
            z = np.zeros(len(self.working.selection.columns), problem.dtype)
            for _ in range(2):  # once more, to refine what the normal equations lost
                z = self.working.solve(
                    self.working.form(z, self.point.c, self.point.residual), z, 1.0, 0.0
                )
                self.point = problem.evaluate(self.working.selection, z)
        self._origin = self.point
        if start is not None:
            members = np.union1d(problem.unpenalised, problem.groups.norms(start).nonzero()[0])
            selection = problem.select(members)
            self.point = problem.evaluate(selection, start[selection.columns].astype(problem.dtype))

    @cached_property
    def _blocks(self) -> "Blocks":
        from certify.solvers.grouped.blocks import Blocks

        return Blocks(self.problem)

    def distance(self, point: Point, lam: float, tol: float) -> float:
        """Return how many times its tolerance the point is from the minimum.

        Where the residual makes up the objective, a small gap still allows a missing group. So
        no score may exceed λ by much more than `tol` either.
        """
        return max(self.problem.gap(point, lam), (point.top / lam - 1) / 10) / tol

    def run(self, lam: float, tol: float, optimality: float | None = None) -> Point:
        """Descend until the gap, and the optimality residual if given, are met or cannot be."""
        problem, point = self.problem, self.point
        if lam >= self._origin.top or self._origin.objective(lam) < point.objective(lam):
            point = self._origin
        elif point is not self._origin and len(problem.unpenalised):
            point = self._step(point, lam, tol)  # the gap assumes that they are fitted
        best, least, lowest, idle = point, math.inf, math.inf, 0
        for _ in range(MAX_PASSES):
            distance, objective = self.distance(point, lam, tol), point.objective(lam)
            if optimality is not None:
                distance = max(distance, problem.optimality(point, lam) / optimality)
            lower = objective < lowest * (1 - OBJECTIVE_NOISE)
            idle = 0 if objective < lowest or distance < 0.9 * least else idle + 1
            if lower or distance < least or distance <= 1:
                best, least = point, distance
            lowest = min(lowest, objective)
            if distance <= 1 or idle == PATIENCE:
                break
            point = self._step(point, lam, min(tol, optimality or tol))
        self.point = best
        return best

    def splits(self, columns: int) -> bool:
        """Return whether a working set with this many columns is solved in blocks."""
        return self._may_split and columns > SPLIT_COLUMNS and columns > self._blocks.limit

    def enlarge(self, point: Point, lam: float) -> tuple[Array, Array, Array]:
        """Return the places of the point's groups that stay, the entrants, and z for both."""
        members, _, groups, weights = point.selection
        keep = ((point.sizes > 0) | (point.scores[members] > lam) | (weights == 0)).nonzero()[0]
        new = self.entrants.choose(point, lam, members[keep])
        selection = self.problem.select(np.concatenate([members[keep], new]))
        z, kept = np.zeros(len(selection.columns), self.problem.dtype), groups.columns(keep)
        z[: len(kept)] = point.z[kept]
        if not self.splits(len(z)):
            self.working.move(
                keep if self.working.selection is point.selection else keep[:0], selection
            )
        return selection, len(new), z

    def _step(self, point: Point, lam: float, tol: float) -> Point:
        problem, working = self.problem, self.working
        smooth = self.entrants.smooth
        stage = max(lam, (CONTINUATION if smooth else ROUGH_CONTINUATION) * point.top)
        selection, entered, z = self.enlarge(point, stage)
        excess = min(point.top / lam - 1, 1)
        if not len(z):
            return self._origin
        if working.selection is selection:
            inner = max(
                (INNER_SHARE if smooth else ROUGH_INNER) * excess
                if entered and not (self.entrants.complete and stage == lam)
                else 0,
                INNER_TOL * tol,
            )
            z = working.solve(working.form(z, point.c, point.residual), z, stage, inner)
            return problem.evaluate(selection, z, working.atoms)
        solved = self._blocks.solve(selection, z, point, stage, max(1e-3 * excess, INNER_TOL * tol))
        for halvings in range(MAX_HALVINGS):
            trial = problem.evaluate(selection, solved)
            if trial.objective(stage) <= point.objective(stage) * (1 + OBJECTIVE_NOISE):
                break
            solved = (solved + z) / 2
        slow = not entered and problem.gap(trial, lam) > 0.2 * problem.gap(point, lam)
        if halvings or slow:
            self._blocks.coarsen()
        return trial
