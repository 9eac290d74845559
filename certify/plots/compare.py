"""Each method's spikes against the truth."""

import numpy as np
from matplotlib.axes import Axes

from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.plots import style
from certify.recovery import neighbours
from certify.studies.compare import NOT_APPLICABLE, Comparison
from certify.studies.tables import METHOD_NAMES

LOOKS = {
    "lasso": (style.ORANGE, "s"),
    "cbp": (style.GREEN, "^"),
    "sr-lasso": (style.BLUE, "o"),
    "blasso": (style.PURPLE, "D"),
}
# The tallest stem's share of the distance between two methods' lanes.
STEM_HEIGHT = 0.42
MARGIN_IN_STEPS = 2
MOST_GRID_LINES = 80


def plot_comparison(result: Comparison, ax: Axes | None = None) -> Axes:
    """Draw one lane of stems a method in 1-D, and the first two coordinates otherwise."""
    with style.canvas(ax, (6.8, 4.6)) as ax:
        (_draw_lanes if result.grid.dimension == 1 else _draw_plane)(ax, result)
        ax.set_title(result.headline(), wrap=True)
        style.legend_below(ax)
        return ax


def _draw_lanes(ax: Axes, result: Comparison) -> None:
    truth, grid = result.spikes, result.grid
    shown = np.abs if np.iscomplexobj(truth.amplitudes) else np.real
    unit = STEM_HEIGHT / np.abs(truth.amplitudes).max()
    drawn = [_points(result, truth)]
    for lane, method in enumerate(result.entries):
        ax.axhline(-lane, color=style.GREY, lw=0.5, ls="-")
        if method not in result.recoveries:
            continue
        found, first = result.recoveries[method], len(drawn) == 1
        layers = (
            (truth, "_", style.BLACK, 16, "truth"),
            (found.spikes, "o", style.BLUE, 7, "final estimate"),
            (found.raw, "x", style.VERMILION, 5, "raw minimiser"),
        )
        for spikes, marker, colour, size, label in layers:
            drawn.append(_points(result, spikes))
            x, tops = drawn[-1][:, 0], -lane + np.clip(unit * shown(spikes.amplitudes), -0.55, 0.55)
            if spikes is not found.spikes:
                ax.vlines(x, -lane, tops, color=colour, lw=0.8 if spikes is truth else 1.6)
            ax.plot(
                x, tops, marker, color=colour, ms=size, mfc="none", label=label if first else None
            )
    x, margin = np.concatenate(drawn), MARGIN_IN_STEPS * grid.step[0]
    low, high = x.min() - margin, x.max() + margin
    nodes = grid.axes[0][(grid.axes[0] >= low) & (grid.axes[0] <= high)]
    if len(nodes) <= MOST_GRID_LINES:
        height = ax.get_xaxis_transform()
        ax.vlines(nodes, 0, 1, "#E4E4E4", lw=0.6, transform=height, zorder=0, label="grid")
    labels = [_label(result, method, "\n") for method in result.entries]
    ax.set_yticks(-np.arange(len(labels)), labels)
    ax.set(xlabel="x", xlim=(low, high), ylim=(0.4 - len(labels), 0.6))


def _draw_plane(ax: Axes, result: Comparison) -> None:
    ax.plot(*_points(result, result.spikes).T[1::-1], "+", color=style.BLACK, ms=14, label="truth")
    for method in result.entries:
        found = result.recoveries.get(method)
        raw = _points(result, found.raw) if found else np.zeros((0, 2))
        colour, marker = LOOKS[method]
        ax.plot(*raw.T[1::-1], marker, color=colour, mfc="none", label=_label(result, method, ", "))
    style.as_image(ax)
    ax.set_xlabel(f"{ax.get_xlabel()} (markers are the raw minimisers)")


def _points(result: Comparison, spikes: Spikes) -> Array:
    """Return the points (s, d), on a circle in the turn that the grid covers."""
    grid = result.grid
    periods = np.subtract(grid.stop, grid.start) * grid.periodic
    return neighbours.wrapped(
        spikes.points.reshape(-1, grid.dimension), periods, grid.start - grid.step / 2
    )


def _label(result: Comparison, method: str, between: str) -> str:
    word = result.entries[method].recoverable
    return METHOD_NAMES[method] + between + ("does not apply" if word == NOT_APPLICABLE else word)
