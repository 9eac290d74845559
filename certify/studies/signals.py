"""A random sample of a class of signals, which can be laid on a grid of any step."""

from dataclasses import dataclass

import numpy as np

from certify.designs.grid_design import GridDesign
from certify.inputs import Array
from certify.model.grid import Grid
from certify.studies.layout import Layout, nearest_node

LEAST_CELLS = 4


@dataclass(frozen=True)
class Signals:
    """A sample of a class of signals, the same for every grid step.

    Attributes:
        places: (rows, d) the first spike's offset from a grid point, in steps.
        separations: (rows,).
        strengths: (rows,) the factor on the pattern's amplitudes.
        widest: The largest separation of the class.
        shift: The distance from a grid point to which every spike is drawn in, in steps.
    """

    layout: Layout
    places: Array
    separations: Array
    strengths: Array
    widest: float
    shift: float
    noise: float

    @classmethod
    def draw(
        cls,
        layout: Layout,
        separation: tuple[float, float],
        spread: float,
        shift: float,
        noise: float,
        rng: np.random.Generator,
        count: int,
        *,
        even: bool,
    ) -> Signals:
        """Draw independent signals; or, if `even`, a Latin hypercube, which varies less."""
        shares = rng.random((2 + layout.operator.dimension, count))
        if even:
            shares = rng.permuted((np.arange(count) + shares) / count, axis=1)
        low, high = separation
        apart, strengths = low + shares[0] * (high - low), spread ** shares[1]
        return cls(layout, shares[2:].T - 0.5, apart, strengths, high, shift, noise)

    def coarsest_step(self) -> float:
        """Return the largest step at which the signals surely stay on the grid."""
        layout, grid = self.layout, self.layout.grid
        points = self._extremes()
        spare = np.minimum(points.min(0) - grid.start, grid.stop - points.max(0))
        spare = np.where(grid.periodic, np.subtract(grid.stop, grid.start) / LEAST_CELLS, spare)
        return layout.step * max(1.0, np.where(layout.bounded, spare / grid.step, np.inf).min())

    def whole_grid(self, step: float) -> Grid:
        """Return the grid with this step over the whole region; with none, around the signals."""
        grid = self.layout.with_step(step)
        return grid if self.layout.bounded.all() else self.layout.near(grid, self._extremes())

    def on_grid(self, method: str, tau: float, step: float) -> tuple[GridDesign, Array]:
        """Return the design, and the signals' positions (rows, s, d) on its grid."""
        layout = self.layout
        grid = layout.with_step(step)
        first = nearest_node(grid, layout.first_spike(self.widest)) + self.places * grid.step
        positions = layout.pattern.at(first, self.separations)
        nodes = nearest_node(grid, positions)
        design = GridDesign(layout.operator, layout.near(grid, self._extremes()), method, tau)
        return design, nodes + 2 * self.shift * (positions - nodes)

    def _extremes(self) -> Array:
        first = self.layout.first_spike(self.widest)
        return self.layout.pattern.at(first[None], np.array([self.widest]))[0]
