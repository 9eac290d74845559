"""`recover` for SR-Lasso, the Lasso and C-BP."""

import math
import warnings

import numpy as np

from certify.designs.grid_design import GridDesign
from certify.display import point
from certify.errors import ConvergenceWarning, InputError
from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.recovery import noise
from certify.recovery.evidence import Evidence
from certify.recovery.polish import Polish, merged
from certify.recovery.result import Recovery
from certify.recovery.scene import Scene
from certify.recovery.shifts import atom_norms, read_spikes
from certify.solvers.group_lasso import GroupLassoSolution, minimize
from certify.solvers.signal import Samples, signal
from certify.solvers.sliding import Fit

# Noise below this share of the highest correlation counts as none. It is single precision's
# rounding, and still leaves amplitude ratios of a million in view.
NOISE_FLOOR = 5e-8
# With no λ given, the search starts from a rough solution at no less than this share of λ_max.
FIRST_LAM_SHARE, FIRST_TOL = 0.05, 1e-3
# The chosen λ is at most this share of the weakest spike on account of the grid, and at least the
# second share of λ_max, below which a relative gap is lost in rounding.
WEAKEST_SHARE, LEAST_LAM_SHARE = 0.5, 1e-6
# In kernel widths: raw spikes this close start as one, and a raw spike vouches for a fitted one.
FIRST_MERGE, VOUCHING = 0.7, 2.0
# Zeros still count as samples up to this many, so that a very sharp spike can stand out.
FEW_SAMPLES = 32


class GridRecovery:
    """One data set on one design."""

    def __init__(
        self, design: GridDesign, y: object, false_alarm: float, noise_std: float | None
    ) -> None:
        self.design, self.false_alarm, operator = design, false_alarm, design.operator
        self.data = signal(operator, y)
        self.samples = self.data.values if isinstance(self.data, Samples) else None
        self.scene = Scene(operator, design.grid, positive=design.nonnegative)
        if isinstance(y, Spikes):
            self._check_spikes(y)
            noise_std = noise_std or 0.0
        self.observation = design.observe(y if self.samples is None else self.samples)
        correlations = self.observation.correlations
        self.lam_max = float(self._scores(correlations).max())

        # Conjugate-symmetric Fourier data are real data in disguise: half as many numbers, each
        # with twice the variance.
        symmetric = np.abs(correlations.imag).max() <= 1e-9 * np.abs(correlations.real).max()
        self.parts = 2 if self.data.is_complex and not symmetric else 1
        self.std_ratio = math.sqrt((1 + self.data.is_complex) / self.parts)
        top = max(self.lam_max, 1e-3 * self.data.norm, 1e-100)
        rounding = 0 if design.rows else self.data.energy_rounding(2 * self.data.norm)
        self.evidence = Evidence(
            threshold=self._threshold(self.scene.ruler.lengths, self.parts),
            size=self.parts * self._noisy_samples(),
            unknowns=self.parts + operator.dimension,
            floor=max(NOISE_FLOOR * top, math.sqrt(rounding)),
            std=None if noise_std is None else noise_std * self.std_ratio,
        )
        self.polish = Polish(self.scene, self.evidence)

    def run(self, lam: float | None, tol: float) -> Recovery:
        """Solve at `lam`, or at a λ chosen from the data, and polish the minimiser."""
        design, evidence = self.design, self.evidence
        std = evidence.std
        if std is None:
            assert self.samples is not None
            std = noise.robust_noise_std(design.operator, self.samples) * self.std_ratio
        first_lam = lam or max(self._noise_lam(std), FIRST_LAM_SHARE * self.lam_max) or 1.0
        solution = minimize(design, self.observation, first_lam, tol=tol if lam else FIRST_TOL)
        raw = read_spikes(design, solution.coef)

        cell = float(np.linalg.norm(self.scene.grid_lengths / design.grid.intervals))
        least = evidence.threshold * std - first_lam
        start = merged(self.scene, self.data, raw, max(FIRST_MERGE, min(1.1 * cell, 2)), least)
        fit = self.polish.run(start)
        std = evidence.noise_std(fit.residual.norm**2, len(fit))

        kept = self.scene.reports(fit.x)
        if lam is None:
            lam = max(self._noise_lam(std), self._grid_lam(fit.x[kept], fit.c[kept])) or 1.0
            solution = minimize(design, self.observation, lam, tol=tol, start=solution)
            raw = read_spikes(design, solution.coef)
        else:
            kept &= self._vouched(fit, raw, lam, VOUCHING + cell)
        fit = fit if kept.all() else fit.only(kept)
        if design.nonnegative and self.data.is_complex and len(fit):
            fit = _with_positive_amplitudes(fit)
        return self._result(fit, raw, solution, std, tol)

    def _noisy_samples(self) -> float:
        """Return the number of samples that show the noise: exact zeros are padding or rounding."""
        if self.samples is None:
            return math.inf
        return min(max(int(np.count_nonzero(self.samples)), FEW_SAMPLES), self.samples.size)

    def _scores(self, correlations: Array) -> Array:
        """Return what must stay below λ for z = 0 to be the minimiser, by group."""
        if self.design.nonnegative:
            return np.maximum(correlations.real, 0)
        return np.linalg.norm(correlations.reshape(-1, self.design.width), axis=1)

    def _threshold(self, lengths: Array, freedom: int, points: float = math.inf) -> float:
        rate = self.false_alarm
        if self.design.nonnegative:  # only positive real parts count
            rate = min(2 * rate, (1 + rate) / 2)
        return noise.threshold(lengths, self.design.grid.periodic, freedom, rate, points)

    def _noise_lam(self, std: float) -> float:
        """Return the λ at which noise alone makes `raw` non-empty at the false-alarm rate."""
        design, lengths = self.design, self.scene.grid_lengths
        if design.nonnegative:
            column_norm = math.hypot(1, lengths[0] / design.grid.intervals[0] / 2)
            return std * column_norm * self._threshold(lengths, 1, design.columns)
        level = self._threshold(lengths, self.parts * design.width, design.grid.size)
        return std * max(1.0, float(design.tau.max())) * level

    def _grid_lam(self, x: Array, c: Array) -> float:
        """Return the λ that hides what the grid cannot fit, unless that would hide a spike.

        A spike u widths from its grid point leaves a remainder of about |c|·u for the Lasso, and
        |c|·u² where the shift is modelled.
        """
        grid = self.design.grid
        if not len(x):
            return 0.0
        steps = (x - grid.start) / grid.step
        u = (steps - np.rint(steps)) * grid.step / self.scene.ruler.widths(x)
        remainder = np.abs(c) * np.linalg.norm(u, axis=1) ** (1 + self.design.order)
        hiding = min(remainder.max(), WEAKEST_SHARE * np.abs(c).min())
        return float(max(hiding, LEAST_LAM_SHARE * self.lam_max))

    def _vouched(self, fit: Fit, raw: Spikes, lam: float, reach: float) -> Array:
        """Say which spikes the user's λ lets through: those above it, or nearest a raw spike."""
        if not len(fit) or not len(raw):
            return np.zeros(len(fit), bool)
        vouched = np.abs(fit.c) > lam
        distances, nearest = self.scene.ruler.nearest(raw.points, fit.x, 1)
        vouched[nearest[distances < reach]] = True
        return vouched

    def _check_spikes(self, spikes: Spikes) -> None:
        a, x = spikes.amplitudes, self.design.operator.points_of(spikes)
        if self.design.nonnegative and (a.imag.any() or (a.real < 0).any()):
            raise InputError("C-BP needs real, positive amplitudes")
        outside = ~self.scene.reports(x)
        if outside.any():
            raise InputError(f"the spike at {point(x[outside][0])} lies outside the grid")

    def _result(
        self, fit: Fit, raw: Spikes, solution: GroupLassoSolution, std: float, tol: float
    ) -> Recovery:
        design = self.design
        if not solution.converged:
            warnings.warn(
                f"the solver stopped at a relative gap of {solution.gap:.2g}, above "
                f"tol = {tol:g}: raise λ or tol",
                ConvergenceWarning,
                stacklevel=4,
            )
        taus = design.tau.tolist()
        return Recovery(
            spikes=self.scene.spikes_of(fit),
            raw=raw,
            lam=solution.lam,
            gap=solution.gap,
            converged=solution.converged,
            residual_rms=fit.residual.norm / math.sqrt(design.rows or 1),
            noise_std=std / self.std_ratio,
            settled=self.polish.settled,
            method=design.method,
            grid=design.grid,
            tau=taus[0] if len(set(taus)) == 1 else tuple(taus),
            _operator=design.operator,
            _samples=self.samples,
        )


def _with_positive_amplitudes(fit: Fit) -> Fit:
    """Return the fit with the best real amplitudes at its positions, less any that are not > 0."""
    operator = fit.data.operator
    gram = operator.inner(fit.x, fit.x)[:, 0, :, 0].real
    a = np.linalg.lstsq(gram, fit.data.correlate(fit.x)[:, 0].real)[0]
    return Fit(fit.data, fit.x[a > 0], (a * atom_norms(operator, fit.x))[a > 0])
