"""The outer loop of the group-Lasso solver: score every group, choose a working set, solve on it."""

import math
from typing import NamedTuple

import numpy as np

from certify.inputs import Array
from certify.solvers.grouped.restricted import Problem, WorkingSet

EPSILON = float(np.finfo(float).eps)
MAX_PASSES = 1000
# Passes in a row that improve neither the objective nor the gap: rounding has stopped the descent.
PATIENCE = 5
LEAST_GROWTH = 20
CONTINUATION = 0.1
INNER = 0.1


class Point(NamedTuple):
    """Coefficients z, with what one pass over Γ says about them at any λ."""

    z: Array
    residual: Array | None
    c: Array
    energy: float
    scores: Array


class Standing(NamedTuple):
    """How far a point is from the minimum at one λ."""

    objective: float
    gap: float
    top: float


class Descent:
    """A solver that keeps its point and working set from one λ to the next."""

    def __init__(self, problem: Problem, start: Array | None = None) -> None:
        self.problem, self.working = problem, WorkingSet(problem)
        self.passes = 0
        design, observation = problem.design, problem.observation
        self._scales = 1 / np.where(problem.weights > 0, problem.weights, np.inf)
        self._grid = getattr(design, "grid", None)
        z = np.zeros(design.columns, problem.dtype)
        c = observation.correlations
        self.point = Point(z, observation.samples, c, observation.energy, self._scores(c))
        members = problem.unpenalised
        if start is not None:
            members = np.union1d(members, problem.groups.norms(start).nonzero()[0])
        if len(members):
            self.working.update(members[:0], members)
            if start is not None:
                self.point = self._evaluate(start.astype(problem.dtype))

    def run(self, lam: float, tol: float, optimality: float | None = None) -> Standing:
        """Descend until the gap, and the optimality residual if given, are met or cannot be."""
        problem, working = self.problem, self.working
        finest = 0.3 * min(tol, optimality or tol)
        lowest, least, idle = math.inf, math.inf, 0
        best = None
        for passes in range(MAX_PASSES):
            point = self.point
            standing = self.standing(lam)
            distance = standing.gap / tol
            if optimality is not None and distance <= 1:
                distance = self.optimality(lam) / optimality
                if distance > 1:
                    distance = 1 + 1e-3 * math.log(distance)
            if distance <= 1 and (passes or not len(problem.unpenalised)):
                return standing
            if distance < least:
                best = point
            progress = distance < least or standing.objective < lowest * (1 - 1e-14)
            idle = 0 if progress else idle + 1
            lowest, least = min(lowest, standing.objective), min(least, distance)
            if idle == PATIENCE:
                break
            stage = max(lam, CONTINUATION * standing.top * lam)
            members = working.members
            active = working.groups.norms(point.z[working.columns]) > 0
            keep = active | (point.scores[members] > stage) | (problem.weights[members] == 0)
            keep = keep.nonzero()[0]
            new = self._violators(stage, members[keep], max(LEAST_GROWTH, len(keep) // 2))
            working.update(keep, new)
            inner = max(INNER * min(standing.top - 1, 1) if len(new) else 0, finest)
            z = np.zeros(len(point.z), problem.dtype)
            if len(working.members):
                z[working.columns] = working.solve(point.z, point.c, point.residual, stage, inner)
            self.point = self._evaluate(z)
        if best is not None and least < 1e5:
            self.point = best
            missing = np.setdiff1d(problem.groups.norms(best.z).nonzero()[0], working.members)
            working.update(np.arange(len(working.members)), missing)
        return self.standing(lam)

    def standing(self, lam: float) -> Standing:
        """Return the objective and the relative gap to the residual, scaled to be dual feasible."""
        point, working = self.point, self.working
        z = point.z[working.columns]
        penalty = lam * float(working.groups.norms(z).dot(self.problem.weights[working.members]))
        top = float(point.scores.max()) / lam
        shrink = 1 / max(top, 1)
        objective = 0.5 * point.energy + penalty
        alignment = float(np.vdot(z, point.c[working.columns]).real)
        gap = 0.5 * (1 - shrink) ** 2 * point.energy + abs(penalty - shrink * alignment)
        return Standing(objective, gap / objective if gap else 0.0, top)

    def optimality(self, lam: float) -> float:
        """Return the largest distance from a cᵢ to the subdifferential of the penalty, over λ."""
        problem, point, working = self.problem, self.point, self.working
        z, c = point.z[working.columns], point.c[working.columns]
        c = c.real if problem.nonnegative else c
        norms, bounds = working.groups.norms(z), lam * problem.weights[working.members]
        active = norms > 0
        pull = working.groups.spread(bounds / np.where(active, norms, 1)) * z
        inside = working.groups.norms(c - pull)[active].max(initial=0)
        outside = (self._norms(point.c) - lam * problem.weights).max()
        return float(max(inside, outside)) / lam

    def _norms(self, c: Array) -> Array:
        return self.problem.groups.norms(np.maximum(c.real, 0) if self.problem.nonnegative else c)

    def _scores(self, c: Array) -> Array:
        return self._norms(c) * self._scales

    def _evaluate(self, z: Array) -> Point:
        design, observation = self.problem.design, self.problem.observation
        self.passes += 1
        if not np.count_nonzero(z[self.working.columns]):
            c = observation.correlations
            return Point(z, observation.samples, c, observation.energy, self._scores(c))
        if observation.samples is None:
            active, residual = z.nonzero()[0], None
            c = observation.correlations - design.correlate(active, z[active])
            fit = np.vdot(z[active], (observation.correlations + c)[active]).real
            energy = max(observation.energy - fit, 0)
        else:
            residual = observation.samples - self.working.apply(z)
            c, energy = design.adjoint(residual), np.vdot(residual, residual).real
        return Point(z, residual, c, float(energy), self._scores(c))

    def _violators(self, lam: float, members: Array, wanted: int) -> Array:
        scores = self.point.scores.copy()
        scores[members] = 0
        peak = scores > lam
        peak[1:] &= scores[1:] >= scores[:-1]
        peak[:-1] &= scores[:-1] > scores[1:]
        new = peak.nonzero()[0]
        return new[np.argsort(-scores[new])[:wanted]]
