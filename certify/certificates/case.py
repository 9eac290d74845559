"""One configuration: what a report needs to evaluate its certificate and run the solver."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from certify import arithmetic
from certify.certificates.analysis import Analysis
from certify.certificates.columns import GridColumns
from certify.certificates.functions import DualVector
from certify.certificates.ladder import Ladder
from certify.certificates.placement import Placement
from certify.designs.base import Observation
from certify.designs.grid_design import GridDesign
from certify.errors import InputError
from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.solvers.group_lasso import GroupLassoSolution, minimize


@dataclass(frozen=True)
class Noise:
    """A noise w of unit norm: Γ*w, Re⟨w, y⟩ for the noiseless data, and its samples if any."""

    correlations: Array
    overlap: float
    samples: Array | None


@dataclass(frozen=True)
class Case:
    """Spikes on a design. `placement` has their one row."""

    design: GridDesign
    spikes: Spikes
    placement: Placement

    @property
    def cells(self) -> Array:
        """The cell of each spike."""
        return self.placement.cells[0]

    @cached_property
    def ladder(self) -> Ladder:
        """The precisions at hand."""
        return Ladder(self.design, len(self.spikes), np.iscomplexobj(self.placement.amplitudes))

    @cached_property
    def _analyses(self) -> dict[int, Analysis]:
        return {}

    @contextmanager
    def analysis(self, bits: int) -> Iterator[Analysis]:
        """Work at this precision, on the configuration's analysis in it."""
        if self.placement.shares_a_cell[0]:
            raise InputError("two spikes share a cell, so there is no certificate")
        with arithmetic.precision(bits) as lift:
            if bits not in self._analyses:
                self._analyses[bits] = self.ladder.analyse(self.placement, bits, lift)
            yield self._analyses[bits]

    @cached_property
    def observation(self) -> Observation:
        """The noiseless data."""
        return self.design.observe(Spikes(self.spikes.positions, self.placement.amplitudes[0]))

    @property
    def lam_max(self) -> float:
        """The least λ at which the solution is 0."""
        return float(self.scores(self.observation.correlations).max(initial=0))

    def scores(self, correlations: Array) -> Array:
        """Return what each cell sets against λ."""
        cells = correlations.reshape(-1, self.design.width)
        return cells.real.max(-1) if self.design.nonnegative else np.linalg.norm(cells, axis=-1)

    def with_noise(self, noise: Noise, norm: float) -> Observation:
        """Return the data with this noise added, at this norm."""
        clean = self.observation
        if clean.samples is not None and noise.samples is not None:
            return self.design.observe(clean.samples + norm * noise.samples)
        energy = clean.energy + 2 * norm * noise.overlap + norm**2
        return Observation(clean.correlations + norm * noise.correlations, energy)

    def solve(self, observation: Observation, lam: float, optimality: float) -> GroupLassoSolution:
        """Run the full solver on the whole grid. The solution's `support` lists cells."""
        solution = minimize(self.design, observation, lam, optimality=optimality)
        active = solution.coef.reshape(-1, self.design.width).any(-1)
        return replace(solution, support=np.flatnonzero(active))

    def __getstate__(self) -> dict[str, object]:
        """Leave out the caches, which may hold balls."""
        return {"design": self.design, "spikes": self.spikes, "placement": self.placement}


def dual_vector(analysis: Analysis) -> DualVector:
    """Return p0 of the analysis' one row."""
    return combination(
        analysis.columns, analysis.supports.cells[0], analysis.certificate.coefficients
    )


def combination(columns: GridColumns, cells: Array, coefficients: Array) -> DualVector:
    """Return Γ[:, cells] @ coefficients, for real coefficients, in terms of φ and ∇φ."""
    native = columns.native_vectors(coefficients.reshape(len(cells), -1))
    weights = np.einsum("sjw,sw->sj", columns.frames[cells], native)
    return DualVector(columns.design.operator, columns.points[cells], weights, columns.design.order)
