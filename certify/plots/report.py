"""A report of `check`: the certificate over the grid, its top magnified, and the windows of λ."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from certify.certificates.report import METHOD_NAMES, VERDICTS, Report, describe_windows
from certify.display import point
from certify.inputs import Array
from certify.plots import style
from certify.recovery import neighbours

SIZE = (7.2, 6.0)
# The panels' boxes, as shares of the axes that is given.
WHOLE, ZOOM, WINDOWS = (0, 0.62, 1, 0.38), (0, 0.25, 1, 0.29), (0, 0, 1, 0.07)
MAP, MAP_SCALE, MAP_ZOOM = (0, 0.25, 0.5, 0.73), (0.52, 0.25, 0.02, 0.73), (0.72, 0.25, 0.28, 0.73)
BARE = (0, 0.25, 1, 0.73)  # with no certificate to show
CURVE_POINTS, MAP_SIDE = 600, 101
# A map reaches this many steps past the support.
MAP_MARGIN = 15
# Light enough at its top for the markers to show.
PALE = LinearSegmentedColormap.from_list("pale", ["white", style.SKY])
# Grid points past this many are thinned, but never those near a spike or near the worst one.
MOST_CELLS, NEAR_CELLS = 2500, 2
MOST_DOTS = 300
# Below this the zoom would show rounding, not the certificate.
LEAST_ZOOM = 1e-11

LEGEND: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 0.98), "ncols": 4}
ON_GRID: dict[str, Any] = {"color": style.BLUE, "marker": "o", "markersize": 3, "linestyle": ""}
SUPPORT: dict[str, Any] = {"color": style.GREEN, "marker": "s", "fillstyle": "none", "ls": ""}
WORST: dict[str, Any] = {"color": style.VERMILION, "marker": "X", "linestyle": ""}


def plot_report(report: Report, ax: Axes | None = None) -> Axes:
    """Draw the panels inside `ax`, as its `child_axes`, and return it."""
    with style.canvas(ax, SIZE) as ax:
        ax.set_axis_off()
        tau = f", τ = {point(report.tau)}" if report.method == "sr-lasso" else ""
        title = f"{METHOD_NAMES[report.method]}{tau}: {VERDICTS[report.recoverable].lower()}"
        ax.set_title(f"{title}; {report.ic.headline().split(':')[0]}", pad=24)
        cells = _shown_cells(report)
        values = None if report.p0 is None else _certificate(report, report.grid.at(cells))
        first = (_draw_line if report.grid.dimension == 1 else _draw_map)(report, ax, cells, values)
        handles = dict(zip(*first.get_legend_handles_labels()[::-1], strict=True))
        ax.legend(handles.values(), handles, **LEGEND)
        _draw_windows(report, ax.inset_axes(WINDOWS))
    return ax


def _name(report: Report) -> str:
    return r"$\eta_V$" if report.method == "cbp" else "$f_0$ (squared)"


def _certificate(report: Report, points: Array) -> Array:
    return report.certificate(points[..., 0] if report.grid.dimension == 1 else points)


def _shown_cells(report: Report) -> Array:
    grid = report.grid
    stride = int(np.ceil((grid.size / MOST_CELLS) ** (1 / grid.dimension)))
    thinned = np.meshgrid(*(np.arange(0, n, stride) for n in grid.count))
    centres = np.stack(np.unravel_index(report.support, grid.count))
    if report.ic.worst is not None:
        worst = np.rint((np.ravel(report.ic.worst) - grid.start) / grid.step).astype(int)
        centres = np.column_stack([centres, worst])
    offsets = np.indices((2 * NEAR_CELLS + 1,) * grid.dimension).reshape(grid.dimension, 1, -1)
    near = centres[..., None] + offsets - NEAR_CELLS
    parts = [np.ravel_multi_index(tuple(i), grid.count, mode="clip") for i in (thinned, near)]
    return np.union1d(*parts)


def _draw_line(report: Report, ax: Axes, cells: Array, values: Array | None) -> Axes:
    grid, x = report.grid, report.grid.at(cells)[:, 0]
    positions = _wrapped_spikes(report)[:, 0]
    whole = ax.inset_axes(WHOLE if values is not None else BARE)
    panels = [whole] if values is None else [whole, ax.inset_axes(ZOOM)]
    is_support = np.isin(cells, report.support)
    heights = np.zeros(len(x)) if values is None else values
    if values is not None:
        fine = grid.at(report.support) + grid.step * np.linspace(-1.5, 1.5, 31)
        dense = np.linspace(grid.start[0], grid.stop[0], CURVE_POINTS)
        dense = np.union1d(np.r_[dense, x], np.clip(fine, grid.start[0], grid.stop[0]))
        curve = report.certificate(dense)
    for panel in panels:
        for position in positions:
            panel.axvline(position, color=style.ORANGE, linestyle="-", lw=1, label="spike")
        if values is not None:
            panel.axhline(1, color=style.GREY, linestyle="--", linewidth=0.8)
            panel.plot(dense, curve, color=style.BLUE, linestyle="-", linewidth=1)
        if len(x) <= MOST_DOTS or panel is not whole:
            panel.plot(x, heights, label="grid", **ON_GRID)
        panel.plot(x[is_support], heights[is_support], label="support", **SUPPORT)
        if values is not None and report.ic.worst is not None:
            worst = report.ic.worst
            panel.plot(
                worst, report.certificate(worst), label=f"worst of {report.ic.name}", **WORST
            )
    panels[-1].set_xlabel("x")
    if values is None:
        _say_absent(report, whole)
        whole.set(ylim=(-0.1, 1), yticks=[])
    else:
        whole.set_ylabel(_name(report))
        floor = _zoom(panels[1], values[~is_support], report.certificate(positions))
        high = x[is_support | (values >= floor)]
        panels[1].set_xlim(high.min() - 2 * grid.step[0], high.max() + 2 * grid.step[0])
    return whole


def _draw_map(report: Report, ax: Axes, cells: Array, values: Array | None) -> Axes:
    """Draw the last two axes as an image; in 3-D, the plane through the worst grid point."""
    grid, picture = report.grid, ax.inset_axes(MAP if values is not None else BARE)
    support = grid.at(report.support)
    worst = None if report.ic.worst is None else np.array(report.ic.worst)
    marked = support if worst is None else np.vstack([support, worst])
    low = np.maximum(grid.start, marked.min(axis=0) - MAP_MARGIN * grid.step)
    high = np.minimum(grid.stop, marked.max(axis=0) + MAP_MARGIN * grid.step)
    rows, columns = np.linspace(low[-2:], high[-2:], MAP_SIDE).T
    picture.set(xlim=(columns[0], columns[-1]), ylim=(rows[-1], rows[0]))
    style.as_image(picture, grid.dimension - 2)
    spikes = _wrapped_spikes(report)
    picture.plot(*spikes.T[:-3:-1], "+", color=style.ORANGE, label="spike", zorder=3)
    picture.plot(*support.T[:-3:-1], label="support", **SUPPORT)
    if values is None:
        _say_absent(report, picture)
        return picture
    plane = (support[0] if worst is None else worst)[:-2]
    mesh = np.stack(np.meshgrid(*plane, rows, columns, indexing="ij"), axis=-1)
    heights = report.certificate(mesh).reshape(len(rows), len(columns))
    scale = Normalize(0, max(1.0, heights.max()))
    shown = picture.pcolormesh(columns, rows, heights, norm=scale, cmap=PALE, rasterized=True)
    where = f" at {style.coordinate(0)} = {plane[0]:.4g}" if len(plane) else ""
    ax.figure.colorbar(shown, cax=ax.inset_axes(MAP_SCALE))
    picture.text(0.02, 0.98, _name(report) + where, transform=picture.transAxes, va="top")

    zoom, is_support = ax.inset_axes(MAP_ZOOM), np.isin(cells, report.support)
    distances = _distances(report, grid.at(cells))
    zoom.axhline(1, color=style.GREY, linestyle="--", linewidth=0.8)
    zoom.plot(distances, values, **ON_GRID)
    zoom.plot(distances[is_support], values[is_support], **SUPPORT)
    picture.plot([], [], label="grid", **ON_GRID)
    if worst is not None:
        picture.plot(*worst[:-3:-1], label=f"worst of {report.ic.name}", **WORST)
        zoom.plot(_distances(report, worst[None]), report.certificate(worst), **WORST)
    floor = _zoom(zoom, values[~is_support], np.ones(1))
    reach = distances[values >= floor].max(initial=1) + 1
    zoom.set(xlim=(-0.1 * reach, reach), xlabel="steps from the support")
    return picture


def _wrapped_spikes(report: Report) -> Array:
    """Return the spikes, moved by whole periods to where their cells are."""
    cells = report.grid.at(report.support)
    return np.asarray(cells + _shortest(report, report.spikes.points - cells))


def _shortest(report: Report, offsets: Array) -> Array:
    return neighbours.shortest(offsets, neighbours.period_array(report.operator.periods))


def _distances(report: Report, points: Array) -> Array:
    offsets = _shortest(report, points[:, None] - report.grid.at(report.support))
    return np.asarray(np.linalg.norm(offsets / report.grid.step, axis=-1).min(axis=1))


def _zoom(panel: Axes, off_support: Array, peaks: Array) -> float:
    """Frame the level 1 with the highest point off the support, and return the lower limit."""
    highest = off_support.max() if off_support.size else 0.9
    reach = min(max(abs(1 - highest), LEAST_ZOOM), 0.25)
    above = np.clip(max(highest, peaks.max()) - 1, 0, 2 * reach)
    panel.set(ylim=(1 - 2 * reach, 1 + above + reach / 2), ylabel="zoom near 1")
    panel.yaxis.set_major_locator(MaxNLocator(4))
    if reach < 1e-3:
        panel.yaxis.set_major_formatter(lambda y, _: f"1{y - 1:+.2g}" if y != 1 else "1")
    return float(1 - 2 * reach)


def _say_absent(report: Report, panel: Axes) -> None:
    shared = len(set(report.support.tolist())) < len(report.support)
    why = "two spikes share a cell" if shared else "it is lost in rounding"
    panel.text(0.02, 0.98, f"No certificate:\n{why}", transform=panel.transAxes, va="top")


def _draw_windows(report: Report, panel: Axes) -> None:
    for low, high in report.windows:
        panel.axvspan(low, high, facecolor=(style.GREEN, 0.35), edgecolor=style.GREEN, lw=1)
    panel.axvline(report.lam_max, color=style.BLACK, linestyle="--", linewidth=1)
    marks = [rf"$\lambda_\max$ = {report.lam_max:.4g} (dashed)"]
    if report.lam is not None:
        panel.axvline(report.lam, color=style.PURPLE, linestyle="-", linewidth=2)
        marks.insert(0, f"recommended λ = {report.lam:.4g} (solid)")
    panel.set(xlim=(0, 1.03 * report.lam_max or 1), yticks=[], xlabel=", ".join(marks))
    panel.spines["left"].set_visible(False)
    windows = "undecided" if report.recoverable is None and not report.windows else None
    windows = windows or describe_windows(report.windows)
    panel.set_title(f"λ windows: {windows}", fontsize="small", loc="left", pad=3)
