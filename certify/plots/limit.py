"""The worst noise radius against separation, with the resolution limit."""

from matplotlib.axes import Axes

from certify.certificates.report import METHOD_NAMES
from certify.plots import style
from certify.studies.limit import ResolutionLimit
from certify.studies.tables import NO, UNDECIDED, UNGUARANTEED, YES

LOOKS = {
    YES: ("o", style.BLUE, "guaranteed"),
    UNGUARANTEED: ("v", style.ORANGE, "noise past the radius"),
    NO: ("x", style.VERMILION, "no window of λ"),
}


def plot_limit(result: ResolutionLimit, ax: Axes | None = None) -> Axes:
    """Draw one marker a separation. Gaps are separations that the shift does not allow."""
    scan = result.separations
    with style.canvas(ax, (6.4, 4.2)) as ax:
        for word, (marker, colour, label) in LOOKS.items():
            where = scan.verdict == word
            if where.any():
                x, radius = scan.values[where], scan.noise_radius[where]
                ax.plot(x, radius, marker, ms=3.5, color=colour, label=label, clip_on=False)
        hidden = scan.values[scan.verdict == UNDECIDED]
        if len(hidden):
            spread = ax.get_xaxis_transform()
            ax.vlines(hidden, 0, 1, color=style.PURPLE, lw=0.7, transform=spread, label=UNDECIDED)
        ax.axhline(result.noise, color=style.GREY, ls="--", lw=1, label=f"noise {result.noise:.3g}")
        if result.separation is not None:
            label = f"limit {result.separation:.4g}"
            ax.axvline(result.separation, color=style.BLACK, ls="-", lw=1, label=label)
        largest = "none" if result.largest_shift is None else f"{result.largest_shift:.3g}"
        method = METHOD_NAMES[result.method]
        ax.set_title(f"{method}, shifts up to {result.shift:.3g} steps (largest shift: {largest})")
        ax.set(xlabel="separation", ylabel="worst guaranteed noise radius", xlim=0, ylim=0)
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3)
        return ax
