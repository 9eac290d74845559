"""The best estimate of the spikes behind one data set on a grid, with noise and background."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from certify.designs.base import Observation
from certify.designs.grid_design import GridDesign
from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.recovery import rice
from certify.recovery.carpet import refuse_vast_carpet
from certify.recovery.evidence import NOISE_FLOOR, Evidence
from certify.recovery.noise import robust_noise_std
from certify.recovery.plateau import find_plateau
from certify.recovery.polish import FIRST_LAM_SHARE, FIRST_MERGE, FIRST_TOL, Polish, merged
from certify.recovery.search_area import GridScene
from certify.recovery.shifts import read_spikes
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.signal import Samples, Signal, signal
from certify.solvers.group_lasso import GroupLassoSolution, minimize

# Raw spikes within a cell start as one, up to this many kernel widths.
WIDEST_MERGE = 2.0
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


class Estimator:
    """One data set on one design. Its deviations are those of a correlation with a unit atom."""

    def __init__(
        self, design: GridDesign, y: object, false_alarm: float, noise_std: float | None
    ) -> None:
        self.design, self.false_alarm, operator = design, false_alarm, design.operator
        self.data, self.samples = signal(operator, y), None
        if isinstance(self.data, Samples):  # copied, as the refit may run after the caller goes on
            self.samples = self.data.values.copy()
            self.data = Samples(operator, self.samples)
        self.is_noiseless = isinstance(y, Spikes)
        self._noise_std = (noise_std or 0.0) if self.is_noiseless else noise_std
        self.observation = design.observe(y if self.samples is None else self.samples)

    def best(self, raw: Spikes | None = None, lam: float = 0.0) -> Found:
        """Return the better of the fits with and without a background.

        The minimiser `raw` at `lam` is the start, unless so low a λ may have filled it with noise.
        """
        raised = self._on_background()
        if raised and abs(raised.background) > PLAIN_BACKGROUND * self.std(raised.fit):
            return raised
        if raw is None or lam < self._rough_lam(self.observation):
            raw, lam = read_spikes(self.design, self.rough.coef), self.rough.lam
        plain = self._polished(self.data, raw, lam)
        if raised is None or self.std(raised.fit) > NOISIER * self.std(plain.fit):
            return plain
        return min(plain, raised, key=self._cost)

    @cached_property
    def rough(self) -> GroupLassoSolution:
        """A minimiser that is good enough to start from."""
        return self._rough(self.data, self.observation)

    def std(self, fit: Fit) -> float:
        """Return the noise's deviation, as given or as the fit shows it."""
        return self.evidence.noise_std(fit.residual.norm**2, len(fit))

    def lam_max(self, correlations: Array) -> float:
        """Return the least λ at which z = 0 is the minimiser for data with these correlations."""
        if self.design.nonnegative:
            return float(correlations.real.max(initial=0))
        return float(np.linalg.norm(correlations.reshape(-1, self.design.width), axis=1).max())

    def noise_lam(self, std: float) -> float:
        """Return the λ at which noise alone makes `raw` non-empty at the false-alarm rate."""
        design, lengths = self.design, self.scene.grid_lengths
        if design.nonnegative:
            column_norm = math.hypot(1, lengths[0] / design.grid.intervals[0] / 2)
            return std * column_norm * self._threshold(lengths, 1, design.columns)
        level = self._threshold(lengths, self._parts * design.width, design.grid.size)
        return std * max(1.0, float(design.tau.max())) * level

    @cached_property
    def scene(self) -> GridScene:
        """Where spikes are looked for."""
        return GridScene(self.design.operator, self.design.grid, positive=self.design.nonnegative)

    @cached_property
    def noise(self) -> rice.NoiseModel:
        """The kind of noise that the data carry."""
        return rice.NoiseModel(self.scene.scan, self.samples)

    @property
    def std_ratio(self) -> float:
        """A deviation here, over that of one real component of a sample."""
        return math.sqrt(self.noise.copies / (1 + self.noise.mirrored))

    @cached_property
    def ones(self) -> Array:
        """The correlations of constant data."""
        return self.design.observe(np.ones(self.design.rows or 0)).correlations

    @cached_property
    def evidence(self) -> Evidence:
        """How much a spike must explain."""
        top = max(self.lam_max(self.observation.correlations), 1e-3 * self.data.norm, 1e-100)
        rounding = 0 if self.design.rows else self.data.energy_rounding(2 * self.data.norm)
        size = self._parts * self._noisy_samples()
        unknowns, std = self._parts + self.design.operator.dimension, self._noise_std
        if std is None and size <= unknowns:  # one spike fits anything, so no noise can show
            std = 0.0
        return Evidence(
            threshold=self._threshold(self.scene.ruler.lengths, self._parts),
            size=size,
            unknowns=unknowns,
            floor=max(NOISE_FLOOR * top, math.sqrt(rounding)),
            std=None if std is None else std * self.std_ratio,
        )

    @property
    def _parts(self) -> int:
        """The real numbers in the noise's correlation with an atom."""
        return 1 + self.noise.turns

    @cached_property
    def _first_std(self) -> float:
        if self.evidence.std is not None:
            return self.evidence.std
        assert self.samples is not None
        samples = self.samples if self.samples.imag.any() else self.samples.real
        return robust_noise_std(self.design.operator, samples) * self.std_ratio

    def _noisy_samples(self) -> float:
        """Return the number of samples that show the noise: exact zeros are padding or rounding."""
        if self.samples is None:
            return math.inf
        return min(max(int(np.count_nonzero(self.samples)), FEW_SAMPLES), self.samples.size)

    def _threshold(self, lengths: Array, freedom: int, points: float = math.inf) -> float:
        rate = self.false_alarm
        if self.design.nonnegative:  # only positive real parts count
            rate = min(2 * rate, (1 + rate) / 2)
        return rice.threshold(lengths, self.design.grid.periodic, freedom, rate, points)

    def _rough_lam(self, observation: Observation) -> float:
        least = FIRST_LAM_SHARE * self.lam_max(observation.correlations)
        return max(self.noise_lam(self._first_std), least) or 1.0

    def _rough(self, data: Signal, observation: Observation) -> GroupLassoSolution:
        lam = self._rough_lam(observation)
        if not self.is_noiseless:
            refuse_vast_carpet(self.scene.scan, self.design.grid, data, lam, self._first_std)
        return minimize(self.design, observation, lam, tol=FIRST_TOL)

    def _cost(self, found: Found) -> float:
        count = len(found.fit) + bool(found.background)
        return self.evidence.cost(found.fit.residual.norm**2, count)

    def _polished(self, data: Signal, raw: Spikes, lam: float) -> Found:
        """Return the best fit found from the minimiser at `lam`."""
        polish = Polish(self.scene, self.evidence)
        radius = float(np.clip(1.1 * self.scene.cell, FIRST_MERGE, WIDEST_MERGE))
        least = self.evidence.threshold * self._first_std - lam
        fit = polish.run(merged(self.scene, data, raw, radius, least))
        settled = polish.settled
        if error := polish.own_error(fit):
            self._noise_std = error
            del self.evidence, self._first_std
            return self._polished(data, raw, lam)
        return Found(polish.unmasked(fit), settled)

    def _on_background(self) -> Found | None:
        """Return the fit to the data less a constant, if they plainly stand on one."""
        design, y = self.design, self.samples
        if y is None or self.is_noiseless or self.data.is_complex:
            return None
        if self.scene.grid_lengths.prod() < PLATEAU_WIDTHS:
            return None
        values, ones = (c[:: design.width] for c in (self.observation.correlations, self.ones))
        plateau = find_plateau(values, ones, max(self._first_std, self.evidence.floor))
        if plateau is None:
            return None
        data = Samples(design.operator, y - plateau.level)
        rough = self._rough(data, design.observe(data.values))
        fit = self._polished(data, read_spikes(design, rough.coef), rough.lam).fit
        if not plateau.is_flat(2 * max(self.std(fit), self.evidence.floor)):
            return None  # the first estimate of the noise was too high
        assert isinstance(fit.residual, Samples)
        level = plateau.level + float(fit.residual.values.mean())
        polish = Polish(self.scene, self.evidence)
        fit = polish.run(Fit(Samples(design.operator, y - level), fit.x, fit.c))
        return Found(fit, polish.settled, level)
