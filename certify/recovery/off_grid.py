"""`recover` for BLASSO, CBLasso and the Beurling minimal extrapolation."""

import math
import warnings
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.display import point
from certify.errors import ConvergenceWarning, InputError
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.recovery import feasibility, noise
from certify.recovery.default_grid import default_grid
from certify.recovery.masking import hidden_noise_std
from certify.recovery.off_grid_result import OffGridRecovery
from certify.recovery.pruning import pruned, refitted
from certify.recovery.rice import NoiseModel
from certify.solvers.descent import Fit
from certify.solvers.extrapolation import is_exact, minimise_concomitant
from certify.solvers.region import Region
from certify.solvers.scan import Scan
from certify.solvers.signal import Samples, signal
from certify.solvers.sliding import (
    INSERTED_SHARE,
    LONE_SHARE,
    Solution,
    minimise_by_stages,
    peaks_of,
)

DEFAULT_TOL = 1e-8
# BLASSO's default λ is at least this share of λ_max. Below it, a gap is lost in rounding.
# With no samples, ‖r‖² has half the digits.
LEAST_LEVEL, LEAST_KERNEL_LEVEL = 1e-6, 1e-5
FIRST_NOISELESS_LEVEL = 1e-2
# CBLasso's λ for noiseless data: below λ_min for up to a million separated spikes.
NOISELESS_LAM = 1e-3
# A lower λ is kept if it leaves less than this share of the noise's deviation.
UNMASKED_SHARE, MAX_UNMASKINGS = 0.8, 6
# A spike whose loss changes the fit by less than this share of the data is rounding error.
NEGLIGIBLE = 1e-9
# A minimiser's spike with less than this share of the data is on its way out.
VANISHING = 1e-12
# A refit of noisy data whose coefficients are this many times too large has run away.
RUNAWAY = 5


def recover_off_grid(
    operator: Operator,
    y: ArrayLike | Spikes,
    grid: Grid | None = None,
    *,
    method: str,
    lam: float | None = None,
    false_alarm: float = 0.05,
    noise_std: float | None = None,
    tol: float | None = None,
    rigorous: bool = False,
) -> OffGridRecovery:
    """Minimise ½‖r‖² + λ‖μ‖ (`blasso`), ‖r‖ + λ‖μ‖ (`cblasso`), or ‖μ‖ with r = 0 (`bme`).

    Here r = y − Φμ, and ‖μ‖ sums the moduli of the coefficients of unit-norm atoms. The arguments
    are those of `certify.recover`.
    """
    method = inputs.choice(method, "method", ("blasso", "cblasso", "bme"))
    if method == "bme" and lam is not None:
        raise InputError("the minimal extrapolation fits the data exactly, and takes no lam")
    lam = None if lam is None else inputs.positive(lam, "lam")
    std = None if noise_std is None else inputs.positive(noise_std, "noise_std", or_zero=True)
    problem = _Problem(operator, y, grid, false_alarm, tol)
    if rigorous:
        feasibility.check_provable(problem.scan, problem.data)
    std = 0.0 if std is None and isinstance(y, Spikes) else std

    if not problem.top:
        lam, solution = lam or 0.0, Solution(Fit.empty(problem.data), problem.data, 1, 1, 0.0)
    elif method == "bme":
        lam, solution = 0.0, problem.cblasso(0.0)
    elif method == "blasso":
        lam = lam or problem.level(problem.pilot[2] if std is None else std, std is not None)
        solution = problem.blasso(lam) if lam else problem.noiseless
        lam = solution.level
    elif lam is not None:
        solution = problem.cblasso(lam)
    else:
        lam, solution = problem.pilot[:2] if std is None else problem.matched(std, True)
    return problem.result(method, lam, solution, std, rigorous)


def lam_max(
    operator: Operator, y: ArrayLike | Spikes, grid: Grid | None = None, *, method: str = "cblasso"
) -> float:
    """Return the least λ at which the minimiser is 0.

    That is maxₓ |⟨φ(x), y⟩|/‖φ(x)‖ for `blasso`, and the same over ‖y‖ for `cblasso`.
    """
    return _Problem(operator, y, grid).lam_max(
        inputs.choice(method, "method", ("blasso", "cblasso"))
    )


def lam_min(operator: Operator, y: ArrayLike | Spikes, grid: Grid | None = None) -> float:
    """Return the λ at and below which CBLasso fits y exactly: 1/‖p‖ for the extrapolation's dual p.

    Warns:
        ConvergenceWarning: If the extrapolation is not found, as for noise under a smooth blur.
    """
    problem = _Problem(operator, y, grid)
    if not problem.top:
        return 0.0
    solution = problem.cblasso(0.0)
    problem.warn_if_short(solution)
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
    is_real = not operator.is_complex if real is None else real
    example = np.full(math.prod(operator.shape), 1.0 if is_real else 1j)
    model = NoiseModel(_scan(operator, example, grid), example)
    return model.lam(noise.false_alarm_rate(false_alarm))


def _scan(operator: Operator, y: object, grid: Grid | None) -> Scan:
    if grid is not None:
        inputs.instance(grid, "grid", Grid)
    elif all(span and span[0] < span[1] for span in operator.extent):
        return Scan(operator, Region.of(operator, np.array(operator.extent)))
    grid = grid or default_grid(operator, y if isinstance(y, Spikes) else None)
    return Scan(operator, Region.of(operator, grid))


class _Problem:
    """One data set on one region."""

    def __init__(
        self,
        operator: Operator,
        y: object,
        grid: Grid | None,
        false_alarm: float = 0.05,
        tol: float | None = None,
    ) -> None:
        inputs.instance(operator, "operator", Operator)
        self.rate = noise.false_alarm_rate(false_alarm)
        self.tol = DEFAULT_TOL if tol is None else inputs.positive(tol, "tol")
        self.scan, self.grid = _scan(operator, y, grid), grid
        if isinstance(y, Spikes):
            x, region = operator.points_of(y), self.scan.region
            if (outside := ((x < region.low) | (x > region.high)).any(1)).any():
                raise InputError(f"the spike at {point(x[outside][0])} lies outside the region")
        self.data = signal(operator, y)
        self.samples = self.data.values if isinstance(self.data, Samples) else None
        self.noise = NoiseModel(self.scan, self.samples)
        # Pure noise has thousands of peaks below this height. If they matter, they come later.
        count = math.prod(operator.shape or ())
        crowd = self.data.norm * math.sqrt(math.log(count) / count)
        self.peaks = peaks_of(
            self.scan, self.data, above=crowd, share=INSERTED_SHARE, lone_share=LONE_SHARE
        )
        self.top = self.peaks.top
        self.least_level = self.top * (LEAST_LEVEL if operator.shape else LEAST_KERNEL_LEVEL)
        self._estimates: dict[Fit, Fit] = {}

    def lam_max(self, method: str) -> float:
        return self.top if method == "blasso" or not self.top else self.top / self.data.norm

    def blasso(self, lam: float, start: Fit | None = None) -> Solution:
        return minimise_by_stages(
            self.scan, start or Fit.empty(self.data), lam, self.tol, self.peaks
        )

    def cblasso(self, lam: float, start: Fit | None = None) -> Solution:
        start = start or Fit.empty(self.data)
        return minimise_concomitant(self.scan, start, lam, self.tol, self.peaks)

    @cached_property
    def rice(self) -> float:
        return self.noise.lam(self.rate)

    def deviations(self, known: bool) -> float:
        """Return how many deviations, known or estimated, the noise's correlation may reach."""
        if known:
            return self.noise.deviations(self.rate)
        return self.rice * math.sqrt(self.noise.size * self.noise.copies)

    def level(self, std: float, known: bool) -> float:
        """Return BLASSO's λ for this noise, or 0 if there is as good as none."""
        level = std * self.deviations(known)
        return level if level > self.least_level else 0.0

    @cached_property
    def noiseless(self) -> Solution:
        """BLASSO at the first of some falling λ whose refit is exact.

        Lower down, close spikes of unlike signs would give way to a swarm of smaller norm.
        """
        solution = self.blasso(FIRST_NOISELESS_LEVEL * self.top)
        while solution.level > 2 * self.least_level and not is_exact(self.estimate(solution)):
            solution = self.blasso(solution.level / 10, solution.fit)
        return solution

    def matched(self, std: float, known: bool) -> tuple[float, Solution]:
        """Return the λ at which CBLasso agrees with BLASSO for this noise, and the solution."""
        level = self.level(std, known)
        solution = self.blasso(level) if level else self.noiseless
        fit, lam = solution.fit, NOISELESS_LAM
        if level or len(fit) > len(self.estimate(solution)):
            lam = solution.level / fit.residual.norm
        return lam, self.cblasso(lam, fit)

    @cached_property
    def pilot(self) -> tuple[float, Solution, float]:
        """CBLasso's default λ, its solution, and the noise's deviation.

        At the Rice bound, more than about 1/λ² equal spikes pass one another off as noise. The
        residual is then far from white, and λ is lowered to suit the noise that lies under it.
        """
        lam, solution = self.rice, self.cblasso(self.rice)
        for _ in range(MAX_UNMASKINGS):
            fit = self.estimate(solution)
            std = self.std(fit)
            quiet = hidden_noise_std(fit.residual, self.noise, std) if std > 0 else None
            if quiet is None:
                break
            # Rounding, or a background that the atoms cannot fit, also leaves quiet parts.
            level = self.level(max(quiet, std / 30), False)
            trial = self.estimate(self.blasso(level) if level else self.noiseless)
            if not self.std(trial) < UNMASKED_SHARE * std:
                break
            lam, solution = self.matched(self.std(trial), False)
        return lam, solution, self.std(self.estimate(solution))

    def determines(self, fit: Fit) -> bool:
        """Say whether the data are enough to pin down this many spikes."""
        count = len(fit)
        return self.samples is None or (
            self.noise.freedom(count) > 0 and 2 * count <= len(self.samples)
        )

    def std(self, fit: Fit) -> float:
        """Return the noise's deviation from a least-squares fit."""
        if self.samples is None or is_exact(fit):
            return 0.0 if self.determines(fit) else math.nan
        return self.noise.std(fit.residual.norm, len(fit))

    def estimate(self, solution: Solution) -> Fit:
        """Return the refit, less the spikes that fall below both the level and the noise."""
        if solution.fit not in self._estimates:
            fit, region = solution.fit, self.scan.region
            if self.samples is None or self.noise.freedom(len(fit)) > 0:
                fit = refitted(fit, region)
                std = self.std(fit)
                least = min(solution.level, std * self.deviations(False)) if std > 0 else 0.0
                rounding = math.sqrt(fit.residual.energy_rounding(fit.scale)) * is_exact(fit)
                fit = pruned(fit, region, max(least, NEGLIGIBLE * self.data.norm, rounding))
                # Fitted to noise, two spikes may close in on each other and grow without bound.
                wild = RUNAWAY * (solution.fit.mass + self.data.norm * math.sqrt(len(fit)))
                if fit.mass > wild and std > 0:
                    fit = pruned(fit, region, std * self.deviations(False))
                    fit = solution.fit if fit.mass > wild else fit
            self._estimates[solution.fit] = fit
        return self._estimates[solution.fit]

    def warn_if_short(self, solution: Solution) -> None:
        if math.isinf(solution.gap):
            why = "no measure on the region was found to fit the data exactly: use a larger λ"
        elif solution.gap > self.tol:
            why = f"the solver stopped at a relative gap of {solution.gap:.2g}: raise λ or tol"
        else:
            return
        warnings.warn(why, ConvergenceWarning, stacklevel=5)

    def result(
        self, method: str, lam: float, solution: Solution, std: float | None, rigorous: bool
    ) -> OffGridRecovery:
        self.warn_if_short(solution)
        raw, fit, operator = solution.fit, self.estimate(solution), self.scan.operator
        if method == "blasso" and len(raw):
            # A small λ may split close spikes into a swarm, where a refit on the way did not.
            fit = min(
                self._estimates.values(),
                key=lambda fit: fit.residual.norm**2 + lam**2 * len(fit),
            )
        status = "regular" if len(raw) else "empty"
        if len(raw) and method != "blasso" and is_exact(raw):
            status = "exact" if self.determines(fit) else "overfitting"
        if status in ("exact", "overfitting"):
            rms = 0.0
            kept = np.abs(raw.c) > VANISHING * self.data.norm
            raw = raw if kept.all() else raw.only(kept)
        else:
            rms = raw.residual.norm / math.sqrt(math.prod(operator.shape or ()))
        proved = None
        if rigorous:
            proved = feasibility.prove_feasible(self.scan, solution.residual, solution.bound)
        return OffGridRecovery(
            spikes=fit.spikes(),
            raw=raw.spikes(),
            lam=lam,
            gap=solution.gap,
            converged=solution.gap <= self.tol and proved is not False,
            residual_rms=rms,
            noise_std=self.std(fit) if std is None else std,
            method=method,
            grid=self.grid,
            status=status,
            lam_max=self.lam_max(method),
            rigorous=rigorous,
            proved=proved,
            _operator=operator,
            _samples=self.samples,
            _scan=self.scan,
            _residual=solution.residual,
            _bound=solution.bound,
        )
