"""The worst noise radius against separation, with the resolution limit."""

import numpy as np
from matplotlib.axes import Axes

from certify.plots import style
from certify.studies.limit import ResolutionLimit
from certify.studies.tables import METHOD_NAMES, NO, UNDECIDED, UNGUARANTEED, YES

LOOKS = {
    YES: ("o", style.BLUE, "recovered"),
    UNGUARANTEED: ("v", style.ORANGE, "noise past the radius"),
    NO: ("x", style.VERMILION, "not recovered"),
}


def plot_limit(result: ResolutionLimit, ax: Axes | None = None) -> Axes:
    """Draw one marker a separation. BLASSO has no radius, so its heights are the verdicts."""
    scan, title = result.separations, METHOD_NAMES[result.method]
    heights = (scan.verdict == YES).astype(float) if result.shift is None else scan.noise_radius
    with style.canvas(ax, (6.4, 4.2)) as ax:
        for word, (marker, colour, label) in LOOKS.items():
            where = scan.verdict == word
            if where.any():
                x, y = scan.values[where], heights[where]
                ax.plot(x, y, marker, ms=3.5, color=colour, label=label, clip_on=False)
        hidden = scan.values[scan.verdict == UNDECIDED]
        if len(hidden):
            spread = ax.get_xaxis_transform()
            ax.vlines(hidden, 0, 1, color=style.PURPLE, lw=0.7, transform=spread, label=UNDECIDED)
        if result.separation is not None:
            label = f"limit {result.separation:.4g}"
            ax.axvline(result.separation, color=style.BLACK, ls="-", lw=1, label=label)
        if result.shift is None:
            ax.set_yticks(np.arange(2), [NO, YES])
            ax.set(title=f"{title}, for vanishing noise", ylim=(-0.3, 1.3))
        else:
            label = f"noise {result.noise:.3g}"
            ax.axhline(result.noise, color=style.GREY, ls="--", lw=1, label=label)
            title += f", shifts up to {result.shift:.3g} steps"
            if result.largest_shift is not None:
                title += f" (largest shift {result.largest_shift:.3g})"
            ax.set(title=title, ylabel="worst guaranteed noise radius", ylim=0)
        ax.set(xlabel="separation", xlim=(0, 1.03 * scan.values[-1]))
        style.legend_below(ax)
        return ax
