"""A sweep: the configuration at each of its points, and the figures of a chunk of points."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from certify.certificates.batch import verdicts
from certify.certificates.fixed_lam import at_lams
from certify.certificates.placement import place
from certify.designs.grid_design import GridDesign
from certify.display import plain
from certify.inputs import Array
from certify.studies.batch import chunk_rows
from certify.studies.layout import Layout, nearest_node
from certify.studies.monte_carlo import successes
from certify.studies.parameters import DESIGN_PARAMETERS
from certify.studies.store import BLANK, Figures, blank_figures

# A new design costs as much as this share of a chunk, however few rows it has.
DESIGN_SHARE = 1 / 16
SOLVES_A_CHUNK = 500
MAX_SPIKES_A_CHUNK = 2**17
FINGERPRINT_PROBES = 4


@dataclass(frozen=True)
class Sweep:
    """Points are numbered in C order over `axes`.

    Attributes:
        axes, fixed: The values of the swept parameters, and of the others that have one.
        trials: The solver's runs at each point that has any.
        trial_points: The most values on an axis at which the solver runs.
    """

    layout: Layout
    method: str
    axes: dict[str, Array]
    fixed: dict[str, float]
    windows: bool
    trials: int
    trial_points: int
    seed: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of values on each axis."""
        return tuple(map(len, self.axes.values()))

    def values(self, name: str, points: Array) -> Array:
        """Return a parameter at these points; NaN if it has no value."""
        if name not in self.axes:
            return np.full(len(points), self.fixed.get(name, np.nan))
        return self.axes[name][np.unravel_index(points, self.shape)[list(self.axes).index(name)]]

    def chunks(self) -> list[Array]:
        """Return every point once, in chunks of like cost, refusing any that cannot be checked."""
        points = np.arange(math.prod(self.shape))
        slow = self._design_values(points)[::-1]
        noises = len(self.axes.get("noise", [0]))
        places = np.unravel_index(points, self.shape)
        others = [i for name, i in zip(self.axes, places, strict=True) if name != "noise"]
        points = np.lexsort([points, *others[::-1], *slow])
        cost = self._trials_at(points) / SOLVES_A_CHUNK
        amplitudes = self.layout.pattern.amplitudes
        most = MAX_SPIKES_A_CHUNK // len(amplitudes)
        for run, design in self._runs(points):
            rows = chunk_rows(design, amplitudes, self.windows)
            for part in np.array_split(points[run], -(-len(cost[run]) // most)):
                place(design, *self._spikes(part))
            cost[run] += 1 / min(noises * rows, most)
            if (whole := cost[run].sum()) <= 1:  # a design that fits in a chunk is not split
                cost[run] = 0
                cost[run.stop - 1] = whole
            cost[run.stop - 1] += DESIGN_SHARE
        return np.split(points, np.flatnonzero(np.diff(np.floor(cost.cumsum() - cost))) + 1)

    def compute(self, points: Array) -> Figures:
        """Return the figures of these points."""
        figures = blank_figures(len(points))
        for run, design in self._runs(points):
            for name, values in self._figures(design, points[run]).items():
                figures[name][run] = values
        return figures

    def description(self) -> dict[str, Any]:
        """Return, in JSON's values, all that the figures depend on."""
        layout, operator = self.layout, self.layout.operator
        # An operator's text leaves out its samples, so its inner products stand for them.
        shares = (np.arange(FINGERPRINT_PROBES) * (math.sqrt(5) - 1) / 2)[:, None]
        probes = layout.centre + np.minimum(layout.widths, layout.grid.step) * shares
        products = operator.inner(probes, probes).ravel()
        cells = np.unique(np.linspace(0, layout.grid.size - 1, 4096).astype(int))
        squares = operator.self_inner(layout.grid.at(cells), 0, 0).real.ravel()
        mean = np.average(squares, weights=np.arange(len(cells)) + len(cells))
        return plain(
            {
                "operator": repr(operator),
                "fingerprint": np.r_[products.real, products.imag, mean],
                "samples": operator.shape,
                "grid": layout.grid,
                "whole_grid": layout.is_whole,
                "method": self.method,
                "pattern": layout.pattern,
                "origin": layout.origin,
                "axis": layout.axis,
                "axes": self.axes,
                "fixed": self.fixed,
                "windows": self.windows,
                "trials": [self.trials, self.trial_points, self.seed] if self.trials else None,
            }
        )

    def _runs(self, points: Array) -> Iterator[tuple[slice, GridDesign]]:
        """Yield the stretches of `points` that share a design, with that design."""
        steps, taus = self._design_values(points)
        changes = np.flatnonzero((np.diff(steps) != 0) | (np.diff(taus) != 0)) + 1
        layout = self.layout
        for start, stop in pairwise([0, *changes, len(points)]):
            grid = layout.with_step(steps[start])
            widest = layout.pattern.at(self._first()[None], self._widest()[None])
            grid = layout.near(grid, widest + grid.step * np.array([-1, 1])[:, None, None])
            yield slice(start, stop), GridDesign(layout.operator, grid, self.method, taus[start])

    def _design_values(self, points: Array) -> list[Array]:
        return [np.nan_to_num(self.values(name, points)) for name in DESIGN_PARAMETERS]

    def _widest(self) -> Array:
        return np.max(self.axes.get("separation", self.fixed.get("separation", 0.0)))

    def _first(self) -> Array:
        return self.layout.first_spike(float(self._widest()))

    def _spikes(self, points: Array) -> tuple[Array, Array]:
        """Return the positions and amplitudes at points that share a design."""
        layout, shift = self.layout, self.values("shift", points)
        first = np.tile(self._first(), (len(points), 1))
        if not np.isnan(shift[0]):
            grid = layout.with_step(self.values("step", points)[0])
            if layout.pattern.first is None:
                first = nearest_node(grid, first)
            node = nearest_node(grid, first[0])[layout.axis]
            first[:, layout.axis] = node + shift * grid.step[layout.axis]
        amplitudes = np.tile(layout.pattern.amplitudes, (len(points), 1))
        amplitudes[:, -1] *= np.nan_to_num(self.values("ratio", points), nan=1)
        separations = np.nan_to_num(self.values("separation", points))
        return layout.pattern.at(first, separations), amplitudes

    def _trials_at(self, points: Array) -> Array:
        chosen = np.ones(len(points), bool)
        for index, length in zip(np.unravel_index(points, self.shape), self.shape, strict=True):
            count = min(self.trial_points, length)
            chosen &= np.isin(index, ((np.arange(count) + 0.5) * length / count).astype(int))
        return self.trials * chosen

    def _figures(self, design: GridDesign, points: Array) -> Figures:
        positions, amplitudes = self._spikes(points)
        lam = self.values("lam", points)
        chosen_lam = not np.isnan(lam[0])
        # Points that differ only in their noise or λ are one configuration.
        names = ("separation", "shift", "ratio", "lam")
        keys = np.nan_to_num(np.stack([self.values(name, points) for name in names], 1))
        _, once, back = np.unique(keys[:, :3], axis=0, return_index=True, return_inverse=True)
        search = self.windows and not chosen_lam
        found = verdicts(design, positions[once], amplitudes[once], windows=search)
        figures = {name: getattr(found, name)[back.ravel()] for name in BLANK if "ic_" in name}
        if not self.windows:
            return figures
        window, decided, radius = found.recoverable, found.decided, found.noise_radius
        if chosen_lam:
            _, once, back = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            there = at_lams(design, positions[once], amplitudes[once], lam[once, None])
            window, decided = there.right[:, 0], there.decided[:, 0]
            radius = there.noise_radius[:, 0]
        back = back.ravel()
        figures |= {
            "window": window[back],
            "window_decided": decided[back],
            "lam": lam if chosen_lam else found.lam[back],
            "noise_radius": np.where(decided, radius, np.nan)[back],
            "trials": self._trials_at(points),
            "successes": np.zeros(len(points), int),
        }
        noise = self.values("noise", points)
        for i in np.flatnonzero(figures["trials"]):
            rng = np.random.default_rng([self.seed, points[i]])
            figures["successes"][i], figures["trials"][i] = successes(
                design, positions[i], amplitudes[i], figures["lam"][i], noise[i], self.trials, rng
            )
        return figures
