"""The one look of every figure: Okabe and Ito's colours, doubled by line style for print."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
from cycler import cycler
from matplotlib.axes import Axes

from certify.errors import InputError

BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, GREY, BLACK = "#E69F00", "#56B4E9", "#777777", "#000000"
SEQUENTIAL, DIVERGING, IMAGE = "cividis", "PuOr", "gray"
TITLE_LENGTH = 55

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY])
    + cycler(linestyle=["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1))]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.figsize": (6.4, 3.8),
    "image.cmap": SEQUENTIAL,
    "legend.fontsize": "small",
    "legend.frameon": False,
}


def plot_style() -> dict[Any, Any]:
    """Return the package's Matplotlib settings, for `plt.rcParams.update` or `plt.rc_context`."""
    return dict(STYLE)


@contextmanager
def canvas(ax: Axes | None, size: tuple[float, float] | None = None) -> Iterator[Axes]:
    """Draw in the package's style on `ax`, or on a new figure, leaving the user's settings be."""
    if not isinstance(ax, Axes | None):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    if ax is None:  # loads the backend, whose own settings `rc_context` would otherwise undo
        plt.draw_if_interactive()
    with plt.rc_context(STYLE):
        yield plt.subplots(figsize=size)[1] if ax is None else ax


def coordinate(axis: int) -> str:
    """Return the name of an axis. Names count from 1, as in files of spikes."""
    return "x" + "₁₂₃"[axis]


def as_image(ax: Axes, first: int = 0) -> None:
    """Lay a plane out as an array is: its first axis runs down, and the next one across."""
    ax.yaxis.set_inverted(True)
    ax.set(xlabel=coordinate(first + 1), ylabel=coordinate(first))


def legend_below(ax: Axes, ncols: int = 3, **options: Any) -> None:
    """Put the legend under the axes, where it hides nothing."""
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=ncols, **options)


def literal(text: str) -> str:
    """Return a user's text so that Matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def short(text: str) -> str:
    """Return a user's text, cut to fit in a title."""
    return literal(text if len(text) <= TITLE_LENGTH else text[: TITLE_LENGTH - 1] + "…")
