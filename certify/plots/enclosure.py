"""A slice of a function through its best point, under its proved bound."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from certify.inputs import Array
from certify.plots.style import BLUE, GREY, VERMILION, canvas, literal, short
from certify.proofs.enclosure import Enclosure
from certify.proofs.outward import ceiling_text

POINTS = 400
# An unbounded side is drawn this many times as far out as the best point, or as 1.
SHOWN_REACH = 4


def plot_enclosure(
    enclosure: Enclosure, function: Callable[..., float], along: str, ax: Axes | None
) -> Axes:
    """Draw the function along one variable, with the others held at the best point."""
    where = enclosure.where or {}
    x = _abscissae(*enclosure.box[along], where[along])
    y = [function(*{**where, along: float(at)}.values()) for at in x]
    held = ", ".join(f"{name} = {at:.6g}" for name, at in where.items() if name != along)
    with canvas(ax) as ax:
        ax.plot(x, y, color=BLUE, linestyle="-", label=literal(f"at {held}" if held else "f"))
        if math.isfinite(enclosure.upper):
            label = f"proved bound {ceiling_text(enclosure.upper, 8)}"
            ax.axhline(enclosure.upper, color=GREY, linestyle="--", label=label)
        if x[0] <= where[along] <= x[-1]:
            ax.plot(where[along], enclosure.lower, "o", color=VERMILION, label="best point")
        ax.set_xlabel(literal(along))
        ax.set_title(short(enclosure.formula))
        ax.legend()
    return ax


def _abscissae(low: float, high: float, best: float) -> Array:
    """Cover the side, and close in on the best point, whose peak may be very narrow."""
    ends = [abs(end) for end in (low, high) if math.isfinite(end)]
    reach = SHOWN_REACH * max([*ends, abs(best) if abs(best) < 1e11 else 0, 1])
    low, high = max(low, -reach), min(high, reach)
    near = (high - low) * np.geomspace(1e-12, 1e-2, POINTS // 8)
    x = np.concatenate([np.linspace(low, high, POINTS), best - near, [best], best + near])
    return np.unique(x[(low <= x) & (x <= high)])
