"""Emitters drawn on the frame in which they were found."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patheffects import withStroke

from certify import inputs
from certify.plots import style

if TYPE_CHECKING:
    from certify.recovery.localization import Localization

# The grey scale leaves out these percentiles, so that a hot or dead pixel does not set it.
SHOWN_PERCENTILES = (1, 99.9)


def plot_localization(result: "Localization", ax: Axes | None, frame: int | None) -> Axes:
    """Draw one frame, or the brightest value of each pixel, with a ring on each emitter."""
    (top, bottom), (left, right) = result._region
    frames, points = result._stack[:, top:bottom, left:right], result.spikes.points
    title = result.headline()
    if frame is not None:
        frame = inputs.whole(frame, "frame", most=result.frame_count - 1)
        frames, points = frames[frame : frame + 1], points[result.frames == frame]
        title = f"Frame {frame}: {len(points):,} found"
    image = frames.max(axis=0).astype(float)
    with style.canvas(ax, size=(6.0, 5.0)) as axes:
        shown = axes.imshow(
            image,
            cmap=style.IMAGE,
            norm=PowerNorm(0.6, *np.percentile(image, SHOWN_PERCENTILES)),
            extent=(left - 0.5, right - 0.5, bottom - 0.5, top - 0.5),
        )
        area = np.clip(8000 / max(len(points), 1), 2, 110)
        line = np.clip(area**0.5 / 7, 0.5, 1.5)
        axes.scatter(
            points[:, 1],
            points[:, 0],
            s=area,
            facecolors="none",
            edgecolors=style.ORANGE,
            linewidths=line,
            # A dark rim sets the ring off from bright pixels.
            path_effects=[withStroke(linewidth=2 * line, foreground=style.BLACK)],
        )
        axes.figure.colorbar(shown, ax=axes, label="counts")
        axes.set(xlabel="column", ylabel="row", title=title)
    return axes
