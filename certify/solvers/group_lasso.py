"""The group Lasso: its public verbs and their result."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.designs.base import Design, Observation
from certify.designs.groups import as_groups
from certify.designs.matrix import as_design
from certify.display import Result
from certify.errors import InputError, warn_short
from certify.inputs import Array
from certify.solvers.grouped.descent import Descent
from certify.solvers.grouped.path import follow
from certify.solvers.grouped.problem import Point, Problem
from certify.threads import one_thread

MAX_PATH_POINTS = 100_000
# Values of λ times rows and columns. A path keeps about four numbers for each.
MAX_PATH_ENTRIES = 50_000_000
# Newton's method forms products of the order of ‖y‖²‖Γ‖⁴, which must not overflow or underflow.
SCALES = (1e-45, 1e45)
SHOWN_GROUPS = 20


@dataclass(frozen=True, repr=False, eq=False)
class GroupLassoSolution(Result):
    """A minimiser z of ½‖y − Γz‖² + λ Σ wᵢ‖zᵢ‖, with the evidence that it is one.

    Attributes:
        coef: z, one entry a column. Inactive groups are exact zeros.
        support: The active groups, sorted: their labels, or their numbers from 0.
        dual: p = (y − Γz)/λ, shrunk if need be so that every ‖Γᵢ*p‖ ≤ wᵢ. None without samples.
        gap: The duality gap between z and p, over the objective.
        converged: Whether the gap is within the tolerance.
        lam: λ.
        correlations: Γ*(y − Γz), one entry a column. Real parts, for a non-negative problem.
        residual_norm: ‖y − Γz‖.
        optimality: The largest violation of a group's optimality condition, over λ.
    """

    coef: Array
    support: Array
    dual: Array | None
    gap: float
    converged: bool
    lam: float
    correlations: Array
    residual_norm: float
    optimality: float

    def headline(self) -> str:
        state = "Solved" if self.converged else "Not converged"
        count = len(self.support)
        return f"{state} at λ = {self.lam:.6g}: {count} active group{'s' * (count != 1)}."

    def rows(self) -> list[tuple[str, str]]:
        shown = ", ".join(map(str, self.support[:SHOWN_GROUPS].tolist())) or "empty"
        return [
            ("support", shown + ", …" * (len(self.support) > SHOWN_GROUPS)),
            ("residual", f"{self.residual_norm:.6g}"),
            ("gap", f"{self.gap:.2g} (relative)"),
        ]


@one_thread
def group_lasso(
    matrix: object,
    y: object,
    lam: float,
    groups: object = None,
    *,
    weights: object = None,
    tol: float = 1e-8,
    start: ArrayLike | GroupLassoSolution | None = None,
    nonnegative: bool = False,
) -> GroupLassoSolution:
    """Minimise ½‖y − Γz‖² + λ Σ wᵢ‖zᵢ‖ over z, real or complex.

    Args:
        matrix: Γ: an array, a sparse array, a `LinearOperator`, a `Gram` or a `design`.
        y: The data. For a `Gram`, the pair (Γ*y, ‖y‖²); for a kernel's design, `Spikes`.
        lam: λ > 0.
        groups: A group size, or one label a column in any order. By default the design's own
            groups, or else one column a group: the Lasso.
        weights: wᵢ ≥ 0, in the sorted order of the labels or as a mapping from them. 1 by
            default; 0 leaves a group unpenalised.
        tol: The relative duality gap at which to stop.
        start: Coefficients or an earlier solution to start from.
        nonnegative: Whether z is real and ≥ 0. It needs one column a group.

    Warns:
        ConvergenceWarning: If the gap is not reached. The result has `converged=False`.
    """
    lam, tol = inputs.positive(lam, "lam"), inputs.positive(tol, "tol")
    design = as_design(matrix, scan=False)
    problem = _problem(design, design.observe(y), groups, weights, nonnegative)
    solution = _solution(problem, Descent(problem, _start(start, problem)).run(lam, tol), lam, tol)
    _warn_if_short([solution], tol)
    return solution


@one_thread
def group_lasso_path(
    matrix: object,
    y: object,
    lams: ArrayLike | None = None,
    groups: object = None,
    *,
    weights: object = None,
    tol: float = 1e-8,
    start: ArrayLike | GroupLassoSolution | None = None,
    nonnegative: bool = False,
    count: int = 100,
    ratio: float = 0.01,
) -> tuple[GroupLassoSolution, ...]:
    """Solve `group_lasso` at many λ, each from its neighbour, and return one solution a λ.

    `lams` may be in any order, which the result keeps. By default they are `count` values in
    geometric progression from λ_max, where every penalised group is 0, down to `ratio`·λ_max.
    """
    tol = inputs.positive(tol, "tol")
    design = as_design(matrix, scan=False)
    problem = _problem(design, design.observe(y), groups, weights, nonnegative)
    if lams is None:
        count = inputs.whole(count, "count", least=1, most=MAX_PATH_POINTS)
        if inputs.positive(ratio, "ratio") > 1:
            raise InputError(f"ratio must be at most 1, not {ratio:g}")
        lams = _lam_max(problem) * np.geomspace(1, ratio, count)
    values = np.atleast_1d(inputs.reals(lams, "lams"))
    if values.ndim > 1 or not 1 <= len(values) <= MAX_PATH_POINTS or values.min() <= 0:
        raise InputError(f"lams must be a vector of 1 to {MAX_PATH_POINTS:,} positive numbers")
    inputs.positive(values.min(), "each of lams")
    if len(values) * (design.columns + (design.rows or 0)) > MAX_PATH_ENTRIES:
        raise InputError(f"the path would hold over {MAX_PATH_ENTRIES:,} numbers: use fewer λ")
    falling = np.unique(values)[::-1].tolist()
    points = follow(Descent(problem, _start(start, problem)), falling, tol)
    solved = {
        lam: _solution(problem, point, lam, tol) for lam, point in zip(falling, points, strict=True)
    }
    path = tuple(solved[lam] for lam in values.tolist())
    _warn_if_short(list(path), tol)
    return path


@one_thread
def minimize(
    design: Design,
    observation: Observation,
    lam: float,
    *,
    tol: float = 1e-8,
    optimality: float | None = None,
    start: ArrayLike | GroupLassoSolution | None = None,
) -> GroupLassoSolution:
    """Solve `group_lasso` on a design's own groups, for callers in the package. It never warns.

    With `optimality`, go on until that residual is met too, or rounding prevents it. `converged`
    speaks of the gap alone: compare the result's `optimality` with what you need.
    """
    problem = _problem(design, observation, None, None, False)
    point = Descent(problem, _start(start, problem)).run(lam, tol, optimality)
    return _solution(problem, point, lam, tol)


def _problem(
    design: Design, observation: Observation, groups: object, weights: object, nonnegative: bool
) -> Problem:
    partition = as_groups(groups, design)
    nonnegative = inputs.switch(nonnegative, "nonnegative") or design.nonnegative
    if nonnegative and partition.count != design.columns:
        raise InputError("a non-negative problem needs one column a group")
    checked = None if weights is None else partition.weights(weights)
    largest, norm = float(np.abs(observation.correlations).max()), observation.energy**0.5
    low, high = SCALES
    if largest and not (low < norm < high and low < largest / norm < high):
        raise InputError(f"y and Γ's columns need norms from {low:g} to {high:g}: rescale them")
    return Problem(design, observation, partition, checked, nonnegative)


def _start(start: ArrayLike | GroupLassoSolution | None, problem: Problem) -> Array | None:
    if start is None:
        return None
    convert = inputs.numbers if problem.is_complex else inputs.reals
    z = convert(start.coef if isinstance(start, GroupLassoSolution) else start, "start")
    if z.shape != (problem.design.columns,):
        raise InputError(
            f"start needs one entry a column ({problem.design.columns}), not shape {z.shape}"
        )
    return np.maximum(z, 0) if problem.nonnegative else z


def _lam_max(problem: Problem) -> float:
    """Return the least λ at which every penalised group is 0; or 1, if that is so at every λ."""
    return Descent(problem).origin.top or 1.0


def _solution(problem: Problem, point: Point, lam: float, tol: float) -> GroupLassoSolution:
    gap, active = problem.gap(point, lam), point.selection.members[point.sizes > 0]
    active.sort()
    return GroupLassoSolution(
        coef=problem.expand(point),
        support=problem.groups.names(active),
        dual=None if point.residual is None else point.residual / max(point.top, lam),
        gap=gap,
        converged=gap <= tol,
        lam=lam,
        correlations=np.array(point.c.real if problem.nonnegative else point.c),
        residual_norm=point.energy**0.5,
        optimality=problem.optimality(point, lam),
    )


def _warn_if_short(solutions: list[GroupLassoSolution], tol: float) -> None:
    short = [solution for solution in solutions if not solution.converged]
    if short:
        worst = max(short, key=lambda solution: solution.gap)
        others = f" and {len(short) - 1} other λ" * (len(short) > 1)
        warn_short(
            f"the group Lasso stopped at a relative gap of {worst.gap:.2g}, above tol = {tol:g}, "
            f"at λ = {worst.lam:g}{others}: raise λ or tol"
        )
