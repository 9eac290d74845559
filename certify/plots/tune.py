"""The settings that `tune` tried."""

from matplotlib.axes import Axes

from certify.plots import style
from certify.studies.tables import METHOD_NAMES
from certify.studies.tune import Tuning


def plot_tuning(result: Tuning, ax: Axes | None = None) -> Axes:
    """Draw the objective as colour over τ and the step, or as a curve where only one varies."""
    columns = result.columns()
    objective, label = ("share", "share guaranteed")
    if result.objective == "radius":
        objective, label = ("mean_radius", "mean noise radius")
    varied = sorted(result._searched)
    x, y = varied if len(varied) == 2 else (*(varied or ["step"]), objective)
    labels = {"step": "grid step", "tau": "τ", objective: label}
    with style.canvas(ax, (6.4, 4.4)) as ax:
        if y == objective:
            ax.plot(columns[x], columns[y], "o", color=style.BLUE, label="tried")
        else:
            dots = ax.scatter(
                columns[x], columns[y], 110, columns[objective], edgecolors=style.GREY
            )
            ax.figure.colorbar(dots, ax=ax, label=label)
        doubt = columns["undecided"] > 0
        if doubt.any():
            place = columns[x][doubt], columns[y][doubt]
            ax.plot(*place, "+", color=style.PURPLE, label="some undecided")
        marks = [(result.usual, "s", style.BLACK, "usual")]
        marks += [(result._best, "o", style.VERMILION, "best")] * (result.lam is not None)
        for setting, marker, colour, name in marks:
            pair = setting.tau, setting.step
            tried = next(c for c in result.candidates if (c.tau, c.step) == pair)
            place = getattr(tried, x), getattr(tried, y)
            text = f"{name}: {setting.name()}"
            ax.plot(*place, marker, ms=16, mfc="none", mew=1.5, color=colour, label=text)
        ax.margins(0.08)
        ax.set(xlabel=labels[x], ylabel=labels[y])
        ax.set_title(f"{METHOD_NAMES[result.method]} under noise of norm {result.noise:.3g}")
        style.legend_below(ax, 1, labelspacing=1.2)
        return ax
