"""The outer loop: score every group, choose a working set, and solve on it."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from certify.designs.matrix import SparseDesign
from certify.inputs import Array
from certify.solvers.grouped.entrants import Entrants
from certify.solvers.grouped.problem import OBJECTIVE_NOISE, Point, Problem, Selection
from certify.solvers.grouped.restricted import WorkingSet

if TYPE_CHECKING:
    from certify.solvers.grouped.blocks import Blocks

MAX_PASSES = 1000
# After this many passes in a row that lower neither the objective nor the gap, rounding has won.
PATIENCE = 6
# Where the residual makes up the objective, a small gap still allows a missing group. So no score
# may exceed λ by more than this many tolerances either.
MAX_EXCESS = 10
# A pass aims at no less than this share of the highest score: a small λ on a poor working set fits
# the data with large opposite coefficients, which later passes must undo. Undoing is cheap on an
# incoherent design, and on one of few columns.
CAUTIOUS_STAGE, BOLD_STAGE, FEW_COLUMNS = 0.1, 0.015, 500
# While groups still enter, a working set is solved to this share of their violation.
ROUGH_TOL = {True: 0.15, False: 0.5}
# In the end it is solved to this share of the tolerance, which leaves the gap some room.
INNER_TOL = 0.3
# On more unlike columns than this, rounds of gradient steps come first. They find most of the
# zeros, and do for the whole pass if they reach this share of its tolerance.
GRADIENT_COLUMNS, GRADIENT_ROUNDS, GRADIENT_TOL = 200, 4, 0.15
# Working sets with more columns are split, where the design says which groups are near.
SPLIT_COLUMNS = 500


class Descent:
    """A solver that keeps its point and working set from one λ to the next.

    Attributes:
        origin: The minimiser for every λ from `origin.top` upwards.
    """

    def __init__(self, problem: Problem, start: Array | None = None) -> None:
        self.problem, self.origin = problem, problem.origin()
        self.working = WorkingSet(problem, self.origin.selection)
        self.entrants = Entrants(problem, self.origin.scores)
        local = self.entrants.grid is not None or isinstance(problem.design, SparseDesign)
        self._may_split = local and not len(problem.unpenalised)
        if len(problem.unpenalised):
            self._fit_unpenalised()
        self.point = self.origin
        if start is not None:
            members = np.union1d(problem.unpenalised, problem.groups.norms(start).nonzero()[0])
            selection = problem.select(members)
            self.point = problem.evaluate(selection, start[selection.columns].astype(problem.dtype))

    def distance(self, point: Point, lam: float, tol: float) -> float:
        """Return how many times its tolerance the point is from the minimum."""
        return max(self.problem.gap(point, lam), (point.top / lam - 1) / MAX_EXCESS) / tol

    def run(self, lam: float, tol: float, optimality: float | None = None) -> Point:
        """Descend until the gap, and the optimality residual if given, are met or cannot be."""
        problem, point = self.problem, self.point
        if lam >= self.origin.top or self.origin.objective(lam) < point.objective(lam):
            point = self.origin
        elif point is not self.origin and len(problem.unpenalised):
            point = self._step(point, lam, lam, tol)  # the gap assumes that they are fitted
        best, least, lowest, idle, stage = point, math.inf, math.inf, 0, math.inf
        cautious = self.entrants.coherent and problem.design.columns > FEW_COLUMNS
        share = CAUTIOUS_STAGE if cautious else BOLD_STAGE
        for _ in range(MAX_PASSES):
            distance = self.distance(point, lam, tol)
            if optimality is not None:
                distance = max(distance, problem.optimality(point, lam) / optimality)
            # The stage never rises, so the objective there falls until rounding stops it.
            stage = min(stage, max(lam, share * point.top))
            objective = point.objective(stage)
            idle = 0 if objective < lowest or distance < least else idle + 1
            if objective < lowest * (1 - OBJECTIVE_NOISE) or distance < least:
                best, least = point, distance
            lowest = min(lowest, objective)
            if distance <= 1 or idle == PATIENCE:
                break
            point = self._step(point, lam, stage, min(tol, optimality or tol))
        self.point = best
        return best

    def enlarge(self, point: Point, lam: float) -> tuple[Selection, Array, bool]:
        """Return the next groups to solve for, their z, and whether they are likely to be all.

        The working set moves to them, unless they are to be solved in blocks.
        """
        members, _, groups, weights = point.selection
        keep = ((point.sizes > 0) | (point.scores[members] > lam) | (weights == 0)).nonzero()[0]
        members = members[keep]
        new, final = self.entrants.choose(point, lam, members)
        if not len(new) and len(keep) == groups.count:
            selection, z = point.selection, point.z
        else:
            selection, kept = (
                self.problem.select(np.concatenate([members, new])),
                groups.columns(keep),
            )
            z = np.zeros(len(selection.columns), self.problem.dtype)
            z[: len(kept)] = point.z[kept]
        split = self._may_split and len(z) > SPLIT_COLUMNS and len(z) > self._blocks.limit
        if not split and selection is not self.working.selection:
            reusable = self.working.selection is point.selection
            self.working.move(keep if reusable else keep[:0], selection)
        return selection, z, final

    def _step(self, point: Point, lam: float, stage: float, tol: float) -> Point:
        """Make one pass, towards the minimiser for `stage`, on the way to that for λ."""
        working, coherent = self.working, self.entrants.coherent
        selection, z, final = self.enlarge(point, stage)
        if not len(z):
            return self.origin
        excess = min(point.top / lam - 1, 1)
        if working.selection is not selection:
            return self._blocks.step(point, selection, z, stage, INNER_TOL * tol, final)
        inner = max(0 if final and stage == lam else ROUGH_TOL[coherent] * excess, INNER_TOL * tol)
        form, done = working.form(z, point.c, point.residual), False
        if not coherent and len(z) > GRADIENT_COLUMNS:
            lams, aim = np.array([stage]), GRADIENT_TOL * inner
            (z,), (done,) = working.approach(form, z[None], lams, aim, GRADIENT_ROUNDS)
        if not done:
            z = working.solve(form, z, stage, inner)
        return self.problem.evaluate(selection, z, working.atoms)

    def _fit_unpenalised(self) -> None:
        problem, working = self.problem, self.working
        working.move(problem.unpenalised[:0], problem.select(problem.unpenalised))
        z = np.zeros(len(working.selection.columns), problem.dtype)
        for _ in range(3):  # the repeats refine what the normal equations lose
            z = working.solve(working.form(z, self.origin.c, self.origin.residual), z, 1.0, 0.0)
            self.origin = problem.evaluate(working.selection, z, working.atoms)

    @cached_property
    def _blocks(self) -> "Blocks":
        from certify.solvers.grouped.blocks import Blocks  # it loads SciPy's graphs and trees

        return Blocks(self.problem, self.entrants.grid)
