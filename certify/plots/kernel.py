"""The functions K0, K1 and K2 of a kernel: the paper's Figure 3."""

import numpy as np
from matplotlib.axes import Axes

from certify.model.kernel import Kernel
from certify.plots.style import GREY, canvas, short

WIDTHS_SHOWN = 5


def plot_kernel(kernel: Kernel, tau: float, ax: Axes | None = None) -> Axes:
    """Draw K0, K1 and K2 over a few widths of the kernel, and at most one period."""
    reach = min(WIDTHS_SHOWN / kernel.curvature, (kernel.period or np.inf) / 2)
    x = np.linspace(-reach, reach, 801)
    with canvas(ax) as ax:
        for j, values in enumerate(kernel.K(x, tau)):
            ax.plot(x, values, label=f"$K_{j}$")
        for level in (0, 1):
            ax.axhline(level, color=GREY, linewidth=0.5, linestyle="-", zorder=0)
        ax.set(xlabel="distance from the spike, $x$", xlim=(-reach, reach))
        ax.set_title(f"{short(repr(kernel))}, τ = {tau:g}")
        ax.legend()
    return ax
