"""The rate at which two emitters are told apart, against their brightness."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from certify.plots import style
from certify.studies.statistics import CONFIDENCE, binomial_interval

if TYPE_CHECKING:
    from certify.studies.resolve import Resolvability


def plot_resolvability(result: "Resolvability", ax: Axes | None) -> Axes:
    """Draw every brightness that was tried, the user's own, and the target."""
    photons, successes, trials = result.curve.T
    rates = successes / trials
    bars = np.abs(np.array(binomial_interval(successes, trials)) - rates)
    with style.canvas(ax) as axes:
        label = f"both found, with {CONFIDENCE:.0%} interval"
        axes.errorbar(photons, rates, bars, fmt="o-", color=style.BLUE, ms=4, label=label)
        axes.plot(
            result.photons, result.success, "s", color=style.BLACK, label="as given", zorder=3
        )
        if result.target is not None:
            axes.axhline(result.target, color=style.GREY, ls=":", label="target")
        if result.photons_needed is not None:
            axes.axvline(result.photons_needed, color=style.VERMILION, ls="--", label="needed")
        axes.set(xscale="log", xlabel="photons from each emitter", ylabel="share of frames")
        axes.set(ylim=(-0.03, 1.03), title=f"Two emitters {result.separation:g} apart")
        axes.legend(loc="center right")
    return axes
