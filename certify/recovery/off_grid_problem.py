"""One data set off the grid: its default λ, its minimisers and their refits."""

import math
from functools import cached_property

import numpy as np

from certify.display import point
from certify.errors import InputError
from certify.model.grid import Grid
from certify.model.spikes import Spikes
from certify.recovery import carpet, noise
from certify.recovery.evidence import NOISE_FLOOR, Evidence
from certify.recovery.polish import (
    FEW_SPIKES,
    FIRST_LAM_SHARE,
    FIRST_MERGE,
    FIRST_TOL,
    Polish,
    merged,
    pruned,
)
from certify.recovery.rice import NoiseModel
from certify.recovery.search_area import GridScene, Scene
from certify.solvers.gridless.descent import refit
from certify.solvers.gridless.extrapolation import is_exact, minimise_concomitant
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.scan import STEP_IN_WIDTHS, Scan
from certify.solvers.gridless.signal import Samples, signal
from certify.solvers.gridless.sliding import (
    INSERTED_SHARE,
    LONE_SHARE,
    Solution,
    minimise_by_stages,
    peaks_of,
)

# BLASSO's default λ is at least this share of λ_max. Below it, a gap is lost in rounding.
# With no samples, ‖r‖² has half the digits.
LEAST_LEVEL, LEAST_KERNEL_LEVEL = 1e-6, 1e-5
FIRST_NOISELESS_LEVEL = 1e-2
# CBLasso's λ for noiseless data: below λ_min for up to a million separated spikes.
NOISELESS_LAM = 1e-3
# More spikes are sought if part of the residual is below this share of its deviation, or if
# shrinking those found, and this many more, would take the last share of ‖r‖².
SUSPECT_SHARE, UNSEEN_SPIKES, CROWDED_SHARE = 0.7, 3, 0.5
# A lower λ is kept if it leaves less than this share of the noise's deviation.
UNMASKED_SHARE = 0.8
# A spike whose loss changes the fit by less than this share of the data is rounding error.
NEGLIGIBLE = 1e-9
# A refit of noisy data whose coefficients are this many times too large has run away.
RUNAWAY = 5
# Noise moves a spike by about σ/|c| widths. Within this many times that, it may be inside a wall.
WALL_DEVIATIONS = 4


class Problem:
    """One data set on one region."""

    def __init__(self, scan: Scan, y: object, false_alarm: float = 0.05, tol: float = 1e-8) -> None:
        self.scan, self.scene, operator = scan, Scene(scan), scan.operator
        self.rate, self.tol = false_alarm, tol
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

    @cached_property
    def covers_samples(self) -> bool:
        """Whether the region takes in the operator's whole extent."""
        region, operator = self.scan.region, self.scan.operator
        low, high = np.array([span or (np.nan, np.nan) for span in operator.extent]).T
        return bool((region.wraps | ((region.start <= low) & (region.stop >= high))).all())

    def refuse_vast_carpet(self, std: float | None) -> None:
        """Raise if a background would make the search for λ endless."""
        assert self.samples is not None
        if std is None:
            std = noise.robust_noise_std(self.scan.operator, self.samples)
        carpet.refuse_vast_carpet(
            self.scan, self.scan.region, self.data, self._rough_level(std), std
        )

    def touches_wall(self, fit: Fit) -> bool:
        """Say whether the region's end holds a spike back."""
        return bool(((fit.x <= self.scan.region.low) | (fit.x >= self.scan.region.high)).any())

    def widened(self, grid: Grid) -> Problem:
        """Return the problem on all that the samples show around the grid."""
        try:
            scene = GridScene(self.scan.operator, grid)
        except InputError:  # too large to scan, which is why the user gave a region
            return self
        return Problem(scene.scan, self.data, self.rate, self.tol)

    def doubt(self, fit: Fit) -> float:
        """Return the norm of a change in the fit that noise or rounding could cause."""
        return float(np.fmax(WALL_DEVIATIONS * self.std(fit), NEGLIGIBLE * self.data.norm))

    def inside(self, grid: Grid, std: float | None) -> Problem:
        """Return the problem with the sources outside the grid taken from the data.

        They would otherwise count as noise, or be imitated by false spikes at the border.
        """
        operator, region = self.scan.operator, self.scan.region
        if self.covers_samples or not any(operator.extent) or not self.top:
            return self
        whole = self.widened(grid)
        fit = whole.best("blasso", *whole.solve("blasso", None, std))
        offset = whole.scan.region.offset(fit.x, (region.start + region.stop) / 2)
        beyond = (np.abs(offset) - (region.stop - region.start) / 2) * ~region.wraps
        widths = (beyond / whole.scan.step(fit.x)).max(1) * STEP_IN_WIDTHS[operator.dimension]
        outsiders = fit.only((widths > 1) | (widths * np.abs(fit.c) > whole.doubt(fit)))
        if not len(outsiders):
            return self
        rest = self.data.zero() if is_exact(outsiders) else outsiders.residual
        own = Problem(self.scan, rest, self.rate, self.tol)
        own.noise = self.noise.after(len(outsiders))
        return own

    def solve(self, method: str, lam: float | None, std: float | None) -> tuple[float, Solution]:
        """Return λ, as given or chosen for noise of deviation `std`, and the solution there."""
        if not self.top:
            return lam or 0.0, Solution(Fit.empty(self.data), self.data, 1, 1, 0.0)
        if method == "bme":
            return 0.0, self.cblasso(0.0)
        if method == "blasso":
            lam = lam or self.level(self.pilot[2] if std is None else std, std is not None)
            solution = self.blasso(lam) if lam else self.noiseless
            return solution.level, solution
        if lam is not None:
            return lam, self.cblasso(lam)
        return self.pilot[:2] if std is None else self.matched(std, True)

    def best(self, method: str, lam: float, solution: Solution) -> Fit:
        """Return the best estimate that this solution, or one on the way to it, leads to."""
        fit = self.estimate(solution)
        if method != "blasso" or not len(solution.fit):
            return fit
        # A small λ may split close spikes into a swarm, where a refit on the way did not.
        fits = self._estimates.values()
        return min(fits, key=lambda fit: fit.residual.norm**2 + lam**2 * len(fit))

    def lam_max(self, method: str) -> float:
        return self.top if method == "blasso" or not self.top else self.top / self.data.norm

    def blasso(self, lam: float, start: Fit | None = None, tol: float | None = None) -> Solution:
        start = start or Fit.empty(self.data)
        return minimise_by_stages(self.scan, start, lam, tol or self.tol, self.peaks)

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
        while solution.level > self.least_level / 2:
            if is_exact(fit := self.estimate(solution)) or self._is_carpet(fit):
                break
            if solution.level < 2 * self.least_level and self._hidden_std(fit) is None:
                break  # only a spike left in the residual is worth a step below the least level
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

        At the Rice bound, shrinking s spikes takes the share sλ² of ‖r‖², which hides weaker ones,
        and more than 1/λ² equal spikes pass one another off as noise. Where either may have
        happened, the search goes on, and λ is lowered to suit the noise that it leaves.
        """
        lam, solution = self.rice, self.cblasso(self.rice)
        fit = self.estimate(solution)
        std, quiet = self.std(fit), self._hidden_std(fit, SUSPECT_SHARE)
        crowded = std > 0 and (len(fit) + UNSEEN_SPIKES) * lam**2 > CROWDED_SHARE
        if (quiet is None and not crowded) or self._is_carpet(fit):
            return lam, solution, std
        trial = self._searched(fit if quiet is None else self._rough(quiet))
        # Rounding, or a background that the atoms cannot fit, also leaves quiet parts.
        better = self.std(trial) < UNMASKED_SHARE * std or (crowded and 0 < len(fit) < len(trial))
        if better and not self._is_carpet(trial):
            fit, (lam, solution) = trial, self.matched(self.std(trial), False)
            self._estimates[solution.fit] = fit
        return lam, solution, self.std(fit)

    def _rough_level(self, std: float) -> float:
        return max(self.level(std, False), FIRST_LAM_SHARE * self.top)

    def _rough(self, std: float) -> Fit:
        """Return the start that the grid methods would take, for noise of about this deviation."""
        raw = self.blasso(self._rough_level(std), tol=FIRST_TOL).fit.spikes()
        return merged(self.scene, self.data, raw, FIRST_MERGE, 0.0)

    def searched_afresh(self, std: float | None) -> Fit:
        """Return the fit that the grid methods would find, for noise of this deviation."""
        level = None if std is None else std * math.sqrt(self.noise.copies)
        return self._searched(self._rough(std or 0.0), level)

    def _searched(self, start: Fit, std: float | None = None) -> Fit:
        """Return the fit that the search of the grid methods finds."""
        model, floor = self.noise, NOISE_FLOOR * self.top
        size, threshold = model.size, self.deviations(True) / math.sqrt(model.copies)
        if self.samples is None:
            size, floor = math.inf, math.sqrt(self.data.energy_rounding(2 * self.data.norm))
        polish = Polish(self.scene, Evidence(threshold, size, model.unknowns, floor, std))
        return polish.unmasked(polish.run(start))

    def _hidden_std(self, fit: Fit, share: float = noise.MASKED_SHARE) -> float | None:
        std = self.std(fit)
        return noise.hidden_noise_std(fit.residual, self.noise, std, share) if std > 0 else None

    def _is_carpet(self, fit: Fit) -> bool:
        """Say whether the fit imitates a background, which a lower λ would only do more closely."""
        return len(fit) > FEW_SPIKES and self.scene.is_carpet(len(fit))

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
            fit = solution.fit
            if self.samples is None or self.noise.freedom(len(fit)) > 0:
                fit, _ = refit(fit, self.scan.region)
                std = self.std(fit)
                least = min(solution.level, std * self.deviations(False)) if std > 0 else 0.0
                rounding = math.sqrt(fit.residual.energy_rounding(fit.scale)) * is_exact(fit)
                fit = pruned(self.scene, fit, max(least, NEGLIGIBLE * self.data.norm, rounding))
                # Fitted to noise, two spikes may close in on each other and grow without bound.
                wild = RUNAWAY * (solution.fit.mass + self.data.norm * math.sqrt(len(fit)))
                if fit.mass > wild and std > 0:
                    fit = pruned(self.scene, fit, std * self.deviations(False))
                    fit = solution.fit if fit.mass > wild else fit
            self._estimates[solution.fit] = fit
        return self._estimates[solution.fit]
