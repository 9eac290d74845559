"""`recover` for SR-Lasso, the Lasso and C-BP."""

import math
import warnings
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from certify.designs.base import Observation
from certify.designs.grid_design import GridDesign
from certify.display import point
from certify.errors import ConvergenceWarning, InputError
from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.recovery import noise
from certify.recovery.evidence import Evidence
from certify.recovery.plateau import find_plateau
from certify.recovery.polish import Polish, merged
from certify.recovery.result import DeferredRecovery, OnGridRecovery
from certify.recovery.scene import Scene
from certify.recovery.shifts import atom_norms, read_spikes
from certify.solvers.fit import Fit
from certify.solvers.gridless.signal import Samples, Signal, signal
from certify.solvers.group_lasso import GroupLassoSolution, minimize
from certify.threads import one_thread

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
# A background is looked for on a grid of at least this length, area or volume, in kernel widths.
PLATEAU_WIDTHS = 20
# Above this many deviations of the noise, spikes could imitate it only by merging into a carpet.
PLAIN_BACKGROUND = 10
# A background that leaves this many times the noise has counted an even row of spikes as noise.
NOISIER = 1.1


class Found(NamedTuple):
    """A fit, whether its search ended, and the constant that was taken from its data."""

    fit: Fit
    settled: bool
    background: float = 0.0


class GridRecovery:
    """One data set on one design."""

    def __init__(
        self, design: GridDesign, y: object, false_alarm: float, noise_std: float | None
    ) -> None:
        self.design, self.false_alarm, operator = design, false_alarm, design.operator
        self.data, self.samples = signal(operator, y), None
        if isinstance(self.data, Samples):  # copied, as the refit may run after the caller goes on
            self.samples = self.data.values.copy()
            self.data = Samples(operator, self.samples)
        if isinstance(y, Spikes):
            self._check_spikes(y)
            noise_std = noise_std or 0.0
        self.noise_std, self._exact = noise_std, isinstance(y, Spikes)
        self.observation = design.observe(y if self.samples is None else self.samples)
        correlations = self.observation.correlations
        self.lam_max = float(self._scores(correlations).max())

        # Conjugate-symmetric Fourier data are real data in disguise: half as many numbers, each
        # with twice the variance.
        symmetric = np.abs(correlations.imag).max() <= 1e-9 * np.abs(correlations.real).max()
        self.parts = 2 if self.data.is_complex and not symmetric else 1
        self.std_ratio = math.sqrt((1 + self.data.is_complex) / self.parts)

    def run(self, lam: float | None, tol: float) -> OnGridRecovery:
        """Solve at `lam`, or at a λ chosen from the data, and polish the minimiser."""
        design = self.design
        if lam is not None:
            solution = minimize(design, self.observation, lam, tol=tol)
            fields = self._convex_fields(solution, tol)
            return DeferredRecovery(_estimate=partial(self._estimate, fields["raw"], lam), **fields)
        rough = cache(lambda: self._rough(self.observation))
        found = self._best(lambda: (read_spikes(design, rough().coef), rough().lam))
        fit, kept = found.fit, self.scene.reports(found.fit.x)
        lam = max(self._noise_lam(self._std(fit)), self._grid_lam(fit.x[kept], fit.c[kept]))
        if found.background:  # the convex problem has no term for it, so λ must hide it
            lam += float(self._scores(found.background * self._ones).max())
        start = None if found.background else rough()
        solution = minimize(design, self.observation, lam or 1.0, tol=tol, start=start)
        return OnGridRecovery(**self._convex_fields(solution, tol), **self._fit_fields(found, kept))

    @cached_property
    def scene(self) -> Scene:
        """Where spikes are looked for."""
        return Scene(self.design.operator, self.design.grid, positive=self.design.nonnegative)

    @cached_property
    def evidence(self) -> Evidence:
        """How much a spike must explain."""
        top = max(self.lam_max, 1e-3 * self.data.norm, 1e-100)
        rounding = 0 if self.design.rows else self.data.energy_rounding(2 * self.data.norm)
        size = self.parts * self._noisy_samples()
        unknowns, std = self.parts + self.design.operator.dimension, self.noise_std
        if std is None and size <= unknowns:  # one spike fits anything, so no noise can show
            std = 0.0
        return Evidence(
            threshold=self._threshold(self.scene.ruler.lengths, self.parts),
            size=size,
            unknowns=unknowns,
            floor=max(NOISE_FLOOR * top, math.sqrt(rounding)),
            std=None if std is None else std * self.std_ratio,
        )

    @cached_property
    def _first_std(self) -> float:
        if self.evidence.std is not None:
            return self.evidence.std
        assert self.samples is not None
        return noise.robust_noise_std(self.design.operator, self.samples) * self.std_ratio

    @property
    def _cell(self) -> float:
        """The diagonal of a grid cell, in kernel widths."""
        return float(np.linalg.norm(self.scene.grid_lengths / self.design.grid.intervals))

    def _std(self, fit: Fit) -> float:
        return self.evidence.noise_std(fit.residual.norm**2, len(fit))

    def _rough(self, observation: Observation) -> GroupLassoSolution:
        top = float(self._scores(observation.correlations).max())
        lam = max(self._noise_lam(self._first_std), FIRST_LAM_SHARE * top) or 1.0
        return minimize(self.design, observation, lam, tol=FIRST_TOL)

    def _polished(self, data: Signal, raw: Spikes, lam: float) -> Found:
        """Return the best fit found from the minimiser at `lam`."""
        polish = Polish(self.scene, self.evidence)
        radius = max(FIRST_MERGE, min(1.1 * self._cell, 2))
        least = self.evidence.threshold * self._first_std - lam
        fit = polish.run(merged(self.scene, data, raw, radius, least))
        settled = polish.settled
        if error := polish.own_error(fit):
            self.noise_std = error
            del self.evidence, self._first_std
            return self._polished(data, raw, lam)
        return Found(polish.unmasked(fit), settled)

    @cached_property
    def _ones(self) -> Array:
        """The correlations of constant data."""
        return self.design.observe(np.ones(self.design.rows or 0)).correlations

    def _on_background(self) -> Found | None:
        """Return the fit to the data less a constant, if they plainly stand on one."""
        design, y = self.design, self.samples
        if y is None or self._exact or self.data.is_complex:
            return None
        if self.scene.grid_lengths.prod() < PLATEAU_WIDTHS:
            return None
        values, ones = (c[:: design.width] for c in (self.observation.correlations, self._ones))
        plateau = find_plateau(values, ones, max(self._first_std, self.evidence.floor))
        if plateau is None:
            return None
        rough = self._rough(design.observe(y - plateau.level))
        data = Samples(design.operator, y - plateau.level)
        fit = self._polished(data, read_spikes(design, rough.coef), rough.lam).fit
        if not plateau.is_flat(2 * max(self._std(fit), self.evidence.floor)):
            return None  # the first estimate of the noise was too high
        assert isinstance(fit.residual, Samples)
        level = plateau.level + float(fit.residual.values.mean())
        polish = Polish(self.scene, self.evidence)
        fit = polish.run(Fit(Samples(design.operator, y - level), fit.x, fit.c))
        return Found(fit, polish.settled, level)

    def _best(self, start: Callable[[], tuple[Spikes, float]]) -> Found:
        """Return the better of the fit on a background, and that from a minimiser and its λ."""
        raised = self._on_background()
        if raised and abs(raised.background) > PLAIN_BACKGROUND * self._std(raised.fit):
            return raised
        plain = self._polished(self.data, *start())
        if raised is None or self._std(raised.fit) > NOISIER * self._std(plain.fit):
            return plain
        costs = [
            self.evidence.cost(found.fit.residual.norm**2, len(found.fit) + bool(found.background))
            for found in (plain, raised)
        ]
        return plain if costs[0] <= costs[1] else raised

    @one_thread
    def _estimate(self, raw: Spikes, lam: float) -> dict[str, Any]:
        """Return the fields of the best estimate, for a λ that the user gave."""
        found = self._best(lambda: (raw, lam))
        vouched = self._vouched(found.fit, raw, lam, VOUCHING + self._cell)
        return self._fit_fields(found, self.scene.reports(found.fit.x) & vouched)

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
        grid = self.design.grid
        inside = ((x >= grid.start) & (x <= grid.stop)).all()
        if not inside and (outside := ~self.scene.reports(x)).any():
            raise InputError(f"the spike at {point(x[outside][0])} lies outside the grid")

    def _fit_fields(self, found: Found, kept: Array) -> dict[str, Any]:
        std, fit = self._std(found.fit), found.fit if kept.all() else found.fit.only(kept)
        if self.design.nonnegative and self.data.is_complex and len(fit):
            fit = _with_positive_amplitudes(fit)
        return {
            "spikes": self.scene.spikes_of(fit),
            "residual_rms": fit.residual.norm / math.sqrt(self.design.rows or 1),
            "noise_std": std / self.std_ratio,
            "background": found.background,
            "settled": found.settled,
            "swarm": self.scene.is_swarm(fit.x),
        }

    def _convex_fields(self, solution: GroupLassoSolution, tol: float) -> dict[str, Any]:
        design = self.design
        if not solution.converged:
            warnings.warn(
                f"the solver stopped at a relative gap of {solution.gap:.2g}, above "
                f"tol = {tol:g}: raise λ or tol",
                ConvergenceWarning,
                stacklevel=4,
            )
        taus = design.tau.tolist()
        return {
            "raw": read_spikes(design, solution.coef),
            "lam": solution.lam,
            "gap": solution.gap,
            "converged": solution.converged,
            "method": design.method,
            "grid": design.grid,
            "tau": taus[0] if len(set(taus)) == 1 else tuple(taus),
            "_operator": design.operator,
            "_samples": self.samples,
        }


def _with_positive_amplitudes(fit: Fit) -> Fit:
    """Return the fit with the best real amplitudes at its positions, less any that are not > 0."""
    operator = fit.data.operator
    gram = operator.inner(fit.x, fit.x)[:, 0, :, 0].real
    a = np.linalg.lstsq(gram, fit.data.correlate(fit.x)[:, 0].real)[0]
    return Fit(fit.data, fit.x[a > 0], (a * atom_norms(operator, fit.x))[a > 0])
