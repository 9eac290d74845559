"""`recover` for BLASSO, CBLasso and the Beurling minimal extrapolation."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.errors import InputError, warn_short
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.recovery import feasibility, neighbours, noise
from certify.recovery.default_grid import default_grid
from certify.recovery.misfit import misfit
from certify.recovery.off_grid_problem import FIRST_NOISELESS_LEVEL, Problem
from certify.recovery.off_grid_result import OffGridRecovery
from certify.recovery.result import TOO_MANY, UNRELIABLE
from certify.recovery.rice import NoiseModel
from certify.solvers.gridless.extrapolation import is_exact
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.sliding import Solution
from certify.threads import one_thread

# A minimiser's spike with less than this share of the data is on its way out.
VANISHING = 1e-12
# A grid with no more points than this only marks a box, and its cells mean nothing.
BOX_POINTS = 5


def recover_off_grid(
    operator: Operator,
    y: ArrayLike | Spikes,
    grid: Grid | None,
    method: str,
    lam: float | None,
    false_alarm: float,
    std: float | None,
    tol: float,
    rigorous: bool,
) -> OffGridRecovery:
    """Minimise ½‖r‖² + λ‖μ‖ (`blasso`), ‖r‖ + λ‖μ‖ (`cblasso`), or ‖μ‖ with r = 0 (`bme`).

    Here r = y − Φμ, and ‖μ‖ sums the moduli of the coefficients of unit-norm atoms. The arguments
    are those of `recover`.
    """
    if method == "bme" and lam is not None:
        raise InputError("the minimal extrapolation fits the data exactly, and takes no lam")
    problem = Problem(_scan(operator, y, grid), y, false_alarm, tol)
    if rigorous:
        feasibility.check_provable(problem.scan, problem.data)
    std = 0.0 if std is None and isinstance(y, Spikes) else std

    may_spill = method != "bme" and not isinstance(y, Spikes)
    if may_spill and lam is None:
        problem.refuse_vast_carpet(std)
    own = problem.inside(grid, std) if may_spill and grid is not None else problem
    used, solution = own.solve(method, lam, std)
    fit, judge = own.best(method, used, solution), own
    if may_spill and problem.covers_samples and problem.touches_wall(fit):
        # A source just beyond the samples still shows in them.
        whole = problem.widened(grid or default_grid(operator, None))
        freer = whole.best(method, *whole.solve(method, lam, std))
        gain = fit.residual.norm**2 - freer.residual.norm**2
        if gain > whole.doubt(freer) ** 2 * (-1 if len(freer) < len(fit) else 1):
            fit, judge = freer, whole
    if own is not problem and lam is None and problem.top:
        # Lower down, `raw` would imitate the sources outside with a swarm.
        used = max(solution.level, FIRST_NOISELESS_LEVEL * problem.top)
        solution = problem.blasso(used)
        if method == "cblasso":
            used /= solution.fit.residual.norm
            solution = problem.cblasso(used, solution.fit)
    elif own is not problem:
        used, solution = problem.solve(method, lam, std)
    doubt_of = partial(misfit, judge.scene, judge.noise, noiseless=isinstance(y, Spikes))
    doubt = doubt_of(fit)
    searched = method == "cblasso" and std is None  # in choosing λ
    improvable = doubt == TOO_MANY or (doubt and not is_exact(fit))
    if improvable and lam is None and method != "bme" and not searched:
        # Close spikes need not be the measure of least norm, which a small λ approaches.
        trial = judge.searched_afresh(std)
        trial_doubt = doubt_of(trial)
        exact = is_exact(trial) and trial_doubt not in UNRELIABLE
        if exact or (not trial_doubt and len(trial) < len(fit)):
            fit, doubt = trial, trial_doubt
    std = judge.std(fit) if std is None else std
    return _result(problem, grid, method, used, solution, fit, std, doubt, rigorous)


@one_thread
def lam_max(
    operator: Operator, y: ArrayLike | Spikes, grid: Grid | None = None, *, method: str = "cblasso"
) -> float:
    """Return the least λ at which the minimiser is 0.

    That is maxₓ |⟨φ(x), y⟩|/‖φ(x)‖ for `blasso`, and the same over ‖y‖ for `cblasso`.
    """
    method = inputs.choice(method, "method", ("blasso", "cblasso"))
    return Problem(_scan(operator, y, grid), y).lam_max(method)


@one_thread
def lam_min(operator: Operator, y: ArrayLike | Spikes, grid: Grid | None = None) -> float:
    """Return the λ at and below which CBLasso fits y exactly: 1/‖p‖ for the extrapolation's dual p.

    Warns:
        ConvergenceWarning: If the extrapolation is not found, as for noise under a smooth blur.
    """
    problem = Problem(_scan(operator, y, grid), y)
    if not problem.top:
        return 0.0
    solution = problem.cblasso(0.0)
    _warn_if_short(solution, problem.tol)
    # ‖p‖ errs in proportion to the level, and the gap only to its square.
    solution = problem.blasso(min(solution.level, problem.least_level), solution.fit)
    return solution.bound / solution.residual.norm


def rice_lam(
    operator: Operator,
    false_alarm: float = 0.05,
    *,
    grid: Grid | None = None,
    real: bool | None = None,
) -> float:
    """Return the λ at which CBLasso finds a spike in white noise with probability `false_alarm`.

    Args:
        operator: What is measured.
        false_alarm: The probability.
        grid: The region to search; by default, the operator's extent.
        real: Whether the noise is real; by default, if the atoms are.
    """
    inputs.instance(operator, "operator", Operator)
    if operator.shape is None:
        raise InputError(f"{operator!r} has no samples, and so no noise")
    is_real = not operator.is_complex if real is None else inputs.switch(real, "real")
    example = np.full(math.prod(operator.shape), 1.0 if is_real else 1 + 1j)
    model = NoiseModel(_scan(operator, example, grid), example)
    return model.lam(noise.false_alarm_rate(false_alarm))


def _scan(operator: Operator, y: object, grid: Grid | None) -> Scan:
    inputs.instance(operator, "operator", Operator)
    if grid is not None:
        inputs.instance(grid, "grid", Grid)
        grid = _closed(operator, grid)
    elif all(span and span[0] < span[1] for span in operator.extent):
        return Scan(operator, Region.of(operator, np.array(operator.extent)))
    grid = grid or default_grid(operator, y if isinstance(y, Spikes) else None)
    return Scan(operator, Region.of(operator, grid))


def _closed(operator: Operator, grid: Grid) -> Grid:
    """Return the grid made periodic where it lacks only the last step of a period."""
    if grid.dimension != operator.dimension:
        return grid  # `Region` refuses it
    count, periods = np.array(grid.count), neighbours.period_array(operator.periods)
    rounds = (count > BOX_POINTS) & np.isclose(count * grid.step, periods, rtol=1e-9, atol=0)
    stop = np.where(rounds, grid.start + periods, grid.stop)
    return Grid(grid.start, stop, count, rounds | grid.periodic)


def _warn_if_short(solution: Solution, tol: float) -> None:
    if math.isinf(solution.gap):
        why = "no measure on the region was found to fit the data exactly: use a larger λ"
    elif solution.gap > tol:
        why = f"the solver stopped at a relative gap of {solution.gap:.2g}: raise λ or tol"
    else:
        return
    warn_short(why)


def _result(
    problem: Problem,
    grid: Grid | None,
    method: str,
    lam: float,
    solution: Solution,
    fit: Fit,
    std: float,
    doubt: str | None,
    rigorous: bool,
) -> OffGridRecovery:
    _warn_if_short(solution, problem.tol)
    raw, operator = solution.fit, problem.scan.operator
    status = "regular" if len(raw) else "empty"
    if len(raw) and method != "blasso" and is_exact(raw):
        # With noise, few spikes may be a good estimate while `raw` still needs many.
        status = "exact" if problem.determines(fit if is_exact(fit) else raw) else "overfitting"
    if status in ("exact", "overfitting"):
        rms = 0.0
        kept = np.abs(raw.c) > VANISHING * problem.data.norm
        raw = raw if kept.all() else raw.only(kept)
    else:
        rms = raw.residual.norm / math.sqrt(math.prod(operator.shape or ()))
    proved = None
    if rigorous:
        proved = feasibility.prove_feasible(problem.scan, solution.residual, solution.bound)
    return OffGridRecovery(
        spikes=fit.spikes(),
        raw=raw.spikes(),
        lam=lam,
        gap=solution.gap,
        converged=solution.gap <= problem.tol and proved is not False,
        residual_rms=rms,
        noise_std=std,
        method=method,
        grid=grid,
        misfit=doubt,
        status=status,
        lam_max=problem.lam_max(method),
        rigorous=rigorous,
        proved=proved,
        _operator=operator,
        _samples=problem.samples,
        _scan=problem.scan,
        _residual=solution.residual,
        _bound=solution.bound,
    )
