"""A recovery's spikes, drawn over the data's correlation with the atoms."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.plots import style
from certify.recovery.default_grid import default_grid
from certify.recovery.result import METHOD_NAMES, Recovery
from certify.recovery.shifts import atom_norms

# The backdrop has at least this many points an axis, by dimension.
BACKDROP_POINTS = {1: 600, 2: 120, 3: 40}
LARGEST_MARKER = 120


def plot_recovery(result: Recovery, ax: Axes | None = None) -> Axes:
    """Draw stems in 1-D, and markers over an image otherwise. A third axis becomes colour."""
    operator = result._operator
    with style.canvas(ax, None if operator.dimension == 1 else (5.8, 4.8)) as ax:
        (_draw_stems if operator.dimension == 1 else _draw_markers)(ax, result)
        ax.set_title(f"{METHOD_NAMES.get(result.method, result.method)} at λ = {result.lam:.3g}")
        style.legend_below(ax)
        return ax


def _draw_stems(ax: Axes, result: Recovery) -> None:
    amplitudes = np.r_[result.spikes.amplitudes, result.raw.amplitudes]
    is_real = np.allclose(amplitudes.imag, 0, atol=1e-6 * np.abs(amplitudes).max(initial=0))
    shown = np.real if is_real else np.abs
    if backdrop := _backdrop(result):
        grid, values = backdrop
        ax.plot(grid.axes[0], shown(values), "-", color=style.GREY, lw=1, label="⟨φ(x), y⟩/‖φ(x)‖²")
    elif result.grid is not None:
        ax.set_xlim(result.grid.start[0], result.grid.stop[0])
    ax.axhline(0, color=style.BLACK, lw=0.5)
    x, height = result.spikes.positions, shown(result.spikes.amplitudes)
    ax.vlines(x, 0, height, color=style.BLUE)
    ax.plot(x, height, "o", color=style.BLUE, label="spikes")
    ax.plot(result.raw.positions, shown(result.raw.amplitudes), "x", c=style.VERMILION, label="raw")
    ax.set(xlabel="x", ylabel="amplitude" if is_real else "|amplitude|")


def _draw_markers(ax: Axes, result: Recovery) -> None:
    dimension = result._operator.dimension
    if backdrop := _backdrop(result):
        grid, values = backdrop
        image = np.abs(values).reshape(*grid.count[:2], -1).max(axis=-1)
        low, high = np.array(grid.start) - grid.step / 2, grid.at(np.array(grid.size - 1))
        high = high + grid.step / 2
        box = (low[1], high[1], high[0], low[0])
        ax.imshow(image, extent=box, aspect="auto", cmap=style.IMAGE + "_r", alpha=0.6)
    x, raw = (spikes.points.reshape(-1, dimension) for spikes in (result.spikes, result.raw))
    size = np.abs(result.spikes.amplitudes)
    area = LARGEST_MARKER * (0.25 + 0.75 * size / (size.max(initial=0) or 1))
    area *= min(1, 10 / np.sqrt(max(len(x), 1)))
    look: dict[str, Any] = {"facecolors": "none", "edgecolors": style.BLUE}
    if dimension == 3:
        look = {"c": x[:, 2], "edgecolors": style.BLACK}
    markers = ax.scatter(x[:, 1], x[:, 0], area, label="spikes", **look)
    if dimension == 3 and len(x):
        ax.figure.colorbar(markers, ax=ax, label=style.coordinate(2))
    ax.plot(raw[:, 1], raw[:, 0], "x", color=style.VERMILION, markersize=4, label="raw")
    style.as_image(ax)


def _backdrop(result: Recovery) -> tuple[Grid, Array] | None:
    """Return the amplitude of the one spike that fits y best, at each point of a fine grid."""
    operator: Operator = result._operator
    if result._samples is None or (result.grid is None and None in operator.extent):
        return None
    coarse = result.grid or default_grid(operator)
    counts = np.maximum(coarse.count, BACKDROP_POINTS[operator.dimension])
    if operator.dimension > 1 and counts.prod() > 4 * max(coarse.size, 40**3):
        counts = np.array(coarse.count)
    grid = Grid(coarse.start, coarse.stop, counts, coarse.periodic)
    norms = atom_norms(operator, grid.at(np.arange(grid.size)))
    values = operator.correlate_grid(result._samples, grid)[:, 0]
    return grid, values / np.where(norms > 0, norms**2, np.inf)
