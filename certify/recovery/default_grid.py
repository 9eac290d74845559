"""The grid that `recover` uses when it is given none."""

import math
from collections.abc import Sequence

import numpy as np

from certify import inputs
from certify.designs import frames
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import MAX_POINTS, Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes

# The step in widths 1/√𝔤 (a kernel's σ). Half a step off, a Gaussian atom's first-order
# expansion still holds 99.7% of its energy.
STEP_IN_WIDTHS = 0.7
LEAST_COUNT = 8
# The width is sampled at this many points an axis.
PROBES = 9
# Spikes given as data get this many widths of room on each side.
MARGIN_IN_WIDTHS = 4

type Spans = Sequence[tuple[float, float]]


def default_grid(operator: Operator, around: Spikes | None = None) -> Grid:
    """Return a grid over `operator.extent` whose step is 0.7 of the kernel's width.

    Args:
        operator: What is measured.
        around: Where the operator has no samples and no extent, the spikes to cover.
    """
    inputs.instance(operator, "operator", Operator)
    spans = _spans(operator, around)
    starts, stops = np.transpose(spans)
    wraps = np.array([period is not None for period in operator.periods])
    steps = np.ceil((stops - starts) * np.median(sharpness(operator, spans), 0) / STEP_IN_WIDTHS)
    counts = np.maximum(steps + ~wraps, LEAST_COUNT)
    if math.prod(counts) > MAX_POINTS:
        raise InputError(
            f"the kernel is so narrow that a grid needs over {MAX_POINTS:,} points: "
            "give a grid of the region of interest"
        )
    return Grid(starts, stops, counts, wraps)


def sharpness(operator: Operator, spans: Spans) -> Array:
    """Return √𝔤 by axis, the inverse of the kernel's width, at points along the box's diagonal."""
    starts, stops = np.transpose(spans)
    # Irrational spacing keeps the probes from all falling on samples, or all between them.
    shares = (0.5 + np.arange(PROBES) * (math.sqrt(5) - 1) / 2) % 1
    metric = frames.geometry(operator, starts + shares[:, None] * (stops - starts)).metric
    return np.sqrt(np.maximum(np.diagonal(metric, axis1=-2, axis2=-1), 0))


def _spans(operator: Operator, around: Spikes | None) -> Spans:
    known = [span for span in operator.extent if span is not None and span[0] < span[1]]
    if len(known) == operator.dimension:
        return known
    if operator.shape is not None or around is None or not len(around):
        raise InputError(
            f"{operator!r} does not say where the spikes may lie: "
            "give a grid, such as Grid(start, stop, count)"
        )
    points = operator.points_of(around)
    hull = np.stack([points.min(0), points.max(0)], axis=1)
    margins = MARGIN_IN_WIDTHS / sharpness(operator, hull.tolist()).min(0)
    return [
        span or (low - margin, high + margin)
        for span, (low, high), margin in zip(operator.extent, hull, margins, strict=True)
    ]
