"""The figure of `check(method="blasso")`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from certify.certificates.report import VERDICTS
from certify.inputs import Array
from certify.plots.style import (
    BLACK,
    BLUE,
    GREY,
    VERMILION,
    as_image,
    canvas,
    coordinate,
    legend_below,
)
from certify.solvers.gridless.region import Region

if TYPE_CHECKING:
    from certify.certificates.off_grid.report import OffGridReport

CURVE_POINTS, IMAGE_POINTS = 1500, 80
SPIKES: dict[str, Any] = {"marker": "o", "color": BLACK, "linestyle": "none", "label": "spikes"}
WORST: dict[str, Any] = SPIKES | {"marker": "x", "color": VERMILION, "label": "worst point"}


def plot_off_grid_report(report: "OffGridReport", ax: Axes | None = None) -> Axes:
    """Draw η_V in 1-D. In more dimensions, draw |η_V| on the plane through its worst point."""
    with canvas(ax) as ax:
        ax.set_title(f"BLASSO for vanishing noise: {VERDICTS[report.recoverable].lower()}")
        if report.p0 is None:
            ax.text(0.5, 0.5, report.reason, ha="center", wrap=True, transform=ax.transAxes)
            ax.set_axis_off()
            return ax
        (_curve if len(report.region) == 1 else _image)(report, ax)
        legend_below(ax)
    return ax


def _spikes(report: "OffGridReport") -> Array:
    """Return the spikes' points, wrapped into the region."""
    return Region.of(report.operator, report.region).place(report.spikes.points)


def _curve(report: "OffGridReport", ax: Axes) -> None:
    low, high = report.region[0]
    spikes = _spikes(report)[:, 0]
    x = np.union1d(np.linspace(low, high, CURVE_POINTS), spikes)
    eta = report.eta(x)
    is_real = np.abs(eta.imag).max() < 1e-9
    shown = np.real if is_real else np.abs
    ax.plot(x, shown(eta), color=BLUE, label="η_V" if is_real else "|η_V|")
    for level in (1, -1) if shown(eta).min() < -0.5 else (1,):
        ax.axhline(level, color=GREY, linewidth=0.8, linestyle=":")
    ax.plot(spikes, shown(report.eta(spikes)), **SPIKES)
    if report.ic.worst is not None:
        ax.plot(report.ic.worst, shown(report.eta(report.ic.worst)), **WORST)
    ax.set(xlabel="x", ylabel="η_V(x), not squared")


def _image(report: "OffGridReport", ax: Axes) -> None:
    spikes = _spikes(report)
    through = spikes[0] if report.ic.worst is None else np.array(report.ic.worst)
    first, second = (np.linspace(*ends, IMAGE_POINTS) for ends in report.region[:2])
    points = np.tile(through, (IMAGE_POINTS, IMAGE_POINTS, 1))
    points[..., 0], points[..., 1] = first[:, None], second
    mesh = ax.pcolormesh(second, first, np.abs(report.eta(points)), vmin=0)
    plane = f" at {coordinate(2)} = {through[2]:.4g}" if len(through) > 2 else ""
    ax.figure.colorbar(mesh, ax=ax, label=f"|η_V|{plane}")
    ax.plot(spikes[:, 1], spikes[:, 0], markerfacecolor="none", **SPIKES)
    if report.ic.worst is not None:
        ax.plot(through[1], through[0], **WORST)
    as_image(ax)
