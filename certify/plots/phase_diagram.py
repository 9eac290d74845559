"""A phase diagram: a curve over one parameter, a heat map over two."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, TwoSlopeNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.plots import style
from certify.studies.phase_diagram import PENDING, PhaseDiagram
from certify.studies.tables import METHOD_NAMES, NO, UNDECIDED, UNGUARANTEED, YES

LABELS = {
    "separation": "separation",
    "shift": "shift, in steps",
    "tau": "τ",
    "step": "grid step",
    "ratio": "amplitude ratio",
    "noise": "noise norm",
    "lam": "λ",
    "margin": "(IC) margin",
    "noise_radius": "guaranteed noise radius",
}
NO_COLOUR = "#E4E4E4"
DOUBT_COLOURS = {UNDECIDED: style.PURPLE, PENDING: style.SKY}
# Margins past this percentile share the end colour, lest a few wild ones wash out the rest.
MARGIN_PERCENTILE = 95
GAUGE_HEIGHT = 0.07


def plot_phase_diagram(
    result: PhaseDiagram, ax: Axes | None = None, show: str | None = None
) -> Axes:
    """Draw the margin or the noise radius, the boundary, and any success rates."""
    if show is None:
        show = "margin" if result.noise_radius is None else "noise_radius"
    if inputs.choice(show, "show", ("margin", "noise_radius")) == "margin":
        values, verdict = np.where(result.ic_decided, result.ic_margin, np.nan), result.ic_verdict
    elif result.noise_radius is None:
        raise InputError("this diagram has no noise radius: sweep with windows")
    else:
        values, verdict = result.noise_radius, result.verdict
    with style.canvas(ax, (6.4, 4.2 if len(result.axes) == 1 else 5.2)) as ax:
        axes, orders = zip(
            *(np.unique(x, return_index=True) for x in result.axes.values()), strict=True
        )
        order = np.ix_(*orders)
        for name, x, axis in zip(result.axes, axes, "xy", strict=False):
            scale = "log" if _is_geometric(x) else "linear"
            ax.set(**{f"{axis}label": LABELS[name], f"{axis}scale": scale})
        draw = _draw_curve if len(axes) == 1 else _draw_map
        rates = None if result.trials is None else [r[order] for r in result.success_rate()]
        keys = draw(ax, axes, values[order], verdict[order], show, rates)
        if len(axes) == 2 and show != "margin":
            keys += _outline(ax, axes, result.ic_verdict[order], "(IC) boundary", style.BLACK, "--")
        fixed = ", ".join(f"{LABELS[k].split(',')[0]} {v:.3g}" for k, v in result.fixed.items())
        method = METHOD_NAMES.get(result.problem["method"], result.problem["method"])
        ax.set_title(style.literal(f"{method}: {fixed}"), wrap=True)
        if keys:
            style.legend_below(ax, 2, handles=keys)
        return ax


def _draw_curve(
    ax: Axes, axes: tuple[Array, ...], values: Array, verdict: Array, show: str, rates: Any
) -> list[Artist]:
    (x,), keys = axes, []
    edges = _edges(x)
    ax.plot(x, values, "-" if len(x) > 1 else "o", color=style.BLUE)
    ax.axhline(0, color=style.BLACK, lw=0.5)
    ax.set(ylabel=LABELS[show], xlim=edges[[0, -1]])
    yes = "(IC) holds" if show == "margin" else "recovery guaranteed"
    colours = {YES: style.GREEN, UNGUARANTEED: style.ORANGE, NO: style.GREY} | DOUBT_COLOURS
    for word, colour in colours.items():
        where = verdict == word
        if where.any():
            alpha = 0.6 if word in DOUBT_COLOURS else 0.2
            band: dict[str, Any] = {"color": colour, "alpha": alpha, "lw": 0}
            height = ax.get_xaxis_transform()
            ax.fill_between(edges.repeat(2)[1:-1], 0, where.repeat(2), transform=height, **band)
            keys.append(Patch(label=yes if word == YES else word, **band))
    if rates is None:
        return list(keys)
    rate, low, high = rates
    twin = ax.twinx()
    twin.spines["right"].set_visible(True)
    twin.set(ylim=(-0.05, 1.05), ylabel="solver's success rate")
    label = "solver's success, 95% interval"
    bars = twin.errorbar(
        x, rate, [rate - low, high - rate], fmt="o", ms=3, color=style.VERMILION, label=label
    )
    return [*keys, bars]  # type: ignore[list-item]


def _draw_map(
    ax: Axes, axes: tuple[Array, ...], values: Array, verdict: Array, show: str, rates: Any
) -> list[Artist]:
    edges, keys = [_edges(x) for x in axes], []
    flat = {NO: NO_COLOUR} | DOUBT_COLOURS
    if show == "margin":
        # A margin that holds is often far smaller than one that fails, so each sign has its scale.
        norm: Normalize = TwoSlopeNorm(0, -_reach(-values), _reach(values))
        colours, blank = style.DIVERGING, np.isnan(values)
    else:
        norm = Normalize(0, np.nan_to_num(values).max() or 1)
        colours, blank = style.SEQUENTIAL, ~(values > 0)
    mesh = ax.pcolormesh(
        *edges, np.ma.array(values, mask=blank).T, cmap=colours, norm=norm, rasterized=True
    )
    extend = "both" if show == "margin" else "neither"
    bar = ax.figure.colorbar(mesh, ax=ax, label=LABELS[show], extend=extend)
    if show == "margin":
        bar.set_ticks(np.ravel(norm.inverse(np.linspace(0, 1, 5))).tolist())
        bar.ax.yaxis.set_major_formatter("{x:.2g}")
    for word, colour in flat.items():
        where = blank & (verdict == word)
        if where.any():
            cells = np.ma.array(where, mask=~where).T
            ax.pcolormesh(*edges, cells, cmap=ListedColormap([colour]), rasterized=True)
            no = "two spikes in a cell" if show == "margin" else "not recoverable"
            keys.append(Patch(color=colour, label=no if word == NO else word))
    label = "(IC) boundary" if show == "margin" else "edge of the guarantee"
    outline = _outline(
        ax, axes, verdict, label, style.VERMILION if show != "margin" else style.BLACK, "-"
    )
    return [*keys, *outline, *([] if rates is None else _draw_gauges(ax, axes, *rates))]


def _reach(margins: Array) -> float:
    """Return the end of the colour scale for the positive ones."""
    sizes = margins[np.isfinite(margins) & (margins > 0)]
    return min(float(np.percentile(sizes, MARGIN_PERCENTILE)), 1) if sizes.size else 1


def _outline(
    ax: Axes, axes: tuple[Array, ...], verdict: Array, label: str, colour: str, dashes: Any
) -> list[Artist]:
    """Draw the border of the yeses, except where it meets what is undecided or pending."""
    holds = np.ma.array(verdict == YES, mask=np.isin(verdict, list(DOUBT_COLOURS))).astype(float)
    if len(np.unique(np.ma.compressed(holds))) < 2:
        return []
    # With each verdict at its cell's four corners, the line follows the sides and cuts no cell.
    corners = [_edges(x).repeat(2)[1:-1] for x in axes]
    holds = holds.T.repeat(2, axis=0).repeat(2, axis=1)
    lines = ax.contour(*corners, holds, [0.5], colors=colour, linestyles=dashes, linewidths=1.2)
    lines.set_path_effects([withStroke(linewidth=2.8, foreground="white")])  # shows on any colour
    return [Line2D([], [], color=colour, linestyle=dashes, label=label)]


def _draw_gauges(
    ax: Axes, axes: tuple[Array, ...], rate: Array, low: Array, high: Array
) -> list[Artist]:
    """Draw at each point a gauge that is filled up to the rate, with the interval as a line."""
    ran = np.nonzero(~np.isnan(rate))
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    points = np.stack([x[i] for x, i in zip(axes, ran, strict=True)], axis=-1)
    x, y = (ax.transScale + ax.transLimits).transform(points).T
    height = min(GAUGE_HEIGHT, 0.7 / max(len(np.unique(y)), 1))
    layers = [(-0.04, 1.04, style.BLACK, 7), (0, 1, "white", 5.5), (0, rate[ran], style.GREEN, 5.5)]
    for bottom, top, colour, width in [*layers, (low[ran], high[ran], style.BLACK, 1.2)]:
        start, stop = (y + height * (np.asarray(end) - 0.5) for end in (bottom, top))
        ax.vlines(x, start, stop, colour, "solid", lw=width, transform=ax.transAxes, zorder=3)
    label = "solver's success (full: 100%), with 95% interval"
    return [Line2D([], [], color=style.GREEN, marker="|", ls="", mew=5.5, ms=10, label=label)]


def _is_geometric(x: Array) -> bool:
    """Say whether increasing values are spread more evenly on a logarithmic axis."""
    if len(x) < 3 or x[0] <= 0 or x[-1] < 8 * x[0]:
        return False
    linear, logarithmic = (np.diff(v).max() / np.ptp(v) for v in (x, np.log(x)))
    return bool(logarithmic < linear)


def _edges(x: Array) -> Array:
    """Return the borders of cells centred on these increasing values."""
    if len(x) == 1:
        return x + np.array([-0.05, 0.05]) * (abs(x[0]) or 1)
    t = np.log(x) if _is_geometric(x) else x
    padded = np.pad(t, 1, "reflect", reflect_type="odd")
    middles = (padded[:-1] + padded[1:]) / 2
    return np.exp(middles) if _is_geometric(x) else middles
