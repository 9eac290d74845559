"""The far-region functions of Theorem 3, as in the paper's Figure 6."""

import sympy as sp
from matplotlib.axes import Axes

from certify.model.kernel import Kernel
from certify.plots.style import BLUE, GREY, SKY, VERMILION, canvas, short
from certify.proofs.hypotheses import far_curves
from certify.proofs.kernel_report import KernelConstants
from certify.proofs.outward import ceiling_text

SHOWN_WIDTHS, SHOWN_RADII = 5, 1.5


def plot_constants(
    constants: KernelConstants, kernel: Kernel, gamma: sp.Expr, ax: Axes | None
) -> Axes:
    """Draw the largest K0 + 2γ|K1| and K2 over τ, the near region, and the proved far bound."""
    radius = constants.radius
    end = max(SHOWN_WIDTHS / kernel.curvature, SHOWN_RADII * radius)
    x, k0, k2 = far_curves(kernel, constants.tau, gamma, end)
    level = max(constants.far_k0.upper, constants.far_k2.upper)
    verdict = {True: "proved", False: "refuted", None: "undecided"}[constants.holds]
    with canvas(ax) as ax:
        ax.axvspan(0, radius, color=SKY, alpha=0.2, linewidth=0, label=f"|x| ≤ r = {radius:.4g}")
        ax.plot(x, k0, color=BLUE, linestyle="-", label="K0 + 2γ|K1|")
        ax.plot(x, k2, color=VERMILION, linestyle="--", label="K2")
        label = f"proved bound {ceiling_text(level, 6)}"
        ax.hlines(level, radius, x[-1], color=GREY, linestyle=":", label=label)
        ax.set(xlim=(0, x[-1]), xlabel="x", ylabel="largest over τ")
        ax.set_title(f"{short(constants.kernel)}: hypotheses {verdict}")
        ax.legend(loc="center right")
    return ax
