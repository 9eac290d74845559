"""The dual polynomial of a recovery off the grid."""

import numpy as np
from matplotlib.axes import Axes

from certify.model.grid import Grid
from certify.plots import style
from certify.recovery.off_grid_result import OffGridRecovery
from certify.recovery.result import METHOD_NAMES

# A curve has three points for each of the scan's, within these limits.
CURVE_POINTS = (800, 60_000)


def plot_dual_polynomial(result: OffGridRecovery, ax: Axes | None = None) -> Axes:
    """Draw p in 1-D (its modulus, if complex), and the map of |p| otherwise."""
    dimension = result._operator.dimension
    with style.canvas(ax) as ax:
        (_draw_curve if dimension == 1 else _draw_map)(ax, result)
        ax.set_title(f"{METHOD_NAMES[result.method]}: the dual polynomial")
        style.legend_below(ax)
        return ax


def _draw_curve(ax: Axes, result: OffGridRecovery) -> None:
    count = np.clip(3 * result._scan.shape[0], *CURVE_POINTS)
    grid, spikes = Grid(result.region.start, result.region.stop, count), result.raw.positions
    x = grid.axes[0]
    unit = result._operator.normalizer(x[:, None])[:, 0, 0]
    p = result._residual.correlate_grid(grid) * unit / result._bound
    is_complex = np.iscomplexobj(p)
    shown, name = (np.abs, "|p(x)|") if is_complex else (np.real, "p(x)")
    ax.plot(x, shown(p), color=style.BLUE, lw=1, label=name)
    ax.hlines(
        [1] if is_complex else [-1, 1], x[0], x[-1], style.GREY, "dashed", label="bound", lw=1
    )
    ax.plot(spikes, shown(result.dual_polynomial(spikes)), "o", c=style.VERMILION, label="raw")
    ax.set(xlabel="x", ylabel=name)


def _draw_map(ax: Axes, result: OffGridRecovery) -> None:
    scan = result._scan
    heights = scan.heights(result._residual.correlate_grid) / result._bound
    image = heights.reshape(*scan.shape[:2], -1).max(axis=-1)
    mesh = ax.pcolormesh(
        *scan.axes[1::-1], image, vmin=0, vmax=1, shading="gouraud", rasterized=True
    )
    label = "|p|" if heights.ndim == 2 else f"|p|, largest over {style.coordinate(2)}"
    ax.figure.colorbar(mesh, ax=ax, label=label)
    x = result.raw.points.reshape(-1, heights.ndim)
    ax.plot(x[:, 1], x[:, 0], "x", color=style.VERMILION, label="raw")
    style.as_image(ax)
