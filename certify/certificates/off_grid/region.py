"""Where BLASSO may put a spike, and so where η_V must stay below 1."""

import numpy as np

from certify.certificates.off_grid.vanishing import Vanishing
from certify.designs import frames
from certify.display import point
from certify.errors import InputError
from certify.model.grid import Grid
from certify.model.kernel import Kernel
from certify.model.laplace import Laplace
from certify.model.operator import factors
from certify.solvers.gridless.region import Region

# A kernel's η_V is sampled this far, in widths, along a few lines. It must have died down in the
# first quarter of the way.
FAR_WIDTHS = np.arange(0.5, 2000, 0.5)
FAR_LINES = 6
# It is faint below this share of 1, or of its height beside the spikes if that is more.
FAINT = 0.3
LEAST_MARGIN = 4.0
# Sampled atoms are followed outward, in strides that grow, until they stop changing or vanish.
STRIDE_GROWTH = 1.3
MAX_STRIDES = 40


def region_of(certificate: Vanishing, grid: Grid | None) -> tuple[Region, bool]:
    """Return where spikes may lie, and whether η_V has died down beyond its open sides.

    It is the grid's span, or else the operator's extent, or else as far as the spikes are felt.
    """
    operator, x, width = certificate.p.operator, certificate.x, 1 / certificate.speed.min(0)
    extent = operator.extent
    if grid is not None:
        region = Region.of(operator, grid)
        outside = (np.abs(region.offset(region.place(x), x)) > 1e-9 * width).any(-1)
        if outside.any():
            raise InputError(f"the spike at x = {point(x[outside][0])} lies outside {grid!r}")
        extent = tuple(zip(region.start.tolist(), region.stop.tolist(), strict=True))
    ends, quiet = [], True
    for axis, (known, factor) in enumerate(zip(extent, factors(operator), strict=True)):
        if known is None and isinstance(factor, Kernel):
            (low, left), (high, right) = (_last_lobe(certificate, axis, s) for s in (-1, 1))
            known, quiet = (low, high), quiet and left and right
        elif known is None:
            decays = isinstance(factor, Laplace) and x[:, axis].min() >= 0
            known = (
                0.0 if decays else _last_change(certificate, axis, -1),
                _last_change(certificate, axis, 1),
            )
        if operator.periods[axis] is None:  # η_V's conditions are for spikes off the walls
            room = 0.01 * min(width[axis], known[1] - known[0] or np.inf)  # a fold's is huge
            known = min(known[0], x[:, axis].min() - room), max(known[1], x[:, axis].max() + room)
        ends.append(known)
    return Region.of(operator, ends), quiet


def _last_lobe(certificate: Vanishing, axis: int, side: int) -> tuple[float, bool]:
    """Return the point beyond which η_V stays faint along a kernel's axis, and whether it does."""
    x = certificate.x
    edge, speed = side * (side * x[:, axis]).max(), certificate.speed[0, axis]
    lines = np.unique(np.where(np.arange(x.shape[1]) == axis, edge, x), axis=0)[:FAR_LINES]
    points = lines[:, None] + np.outer(side * FAR_WIDTHS / speed, np.eye(x.shape[1])[axis])
    near = points[:, FAR_WIDTHS <= LEAST_MARGIN].reshape(-1, x.shape[1])
    faint = FAINT * max(1, certificate.modulus(near, error=FAINT / 10).max())
    heights = np.max([certificate.modulus(line, error=faint / 10) for line in points], axis=0)
    loud = FAR_WIDTHS[heights > faint].max(initial=0)
    limit = FAR_WIDTHS[-1] / 4
    return float(edge + side * (min(loud, limit) + LEAST_MARGIN) / speed), bool(loud < limit)


def _last_change(certificate: Vanishing, axis: int, side: int) -> float:
    """Return the point beyond which the sampled atom keeps its shape, or is lost."""
    operator, x, least = certificate.p.operator, certificate.x, certificate.speed[:, axis].min()
    edge, stride, trial = side * (side * x[:, axis]).max(), 1 / least, x.copy()
    for _ in range(MAX_STRIDES):
        trial[:, axis] = edge + side * stride
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                local = frames.geometry(operator, trial)
        except InputError:
            return float(edge)
        speed = np.sqrt(np.abs(local.metric[:, axis, axis]).max())
        if speed < 1e-3 * least or frames.metric_share(local).min() < 1e-10:
            return float(edge)
        edge, stride = trial[0, axis], stride * STRIDE_GROWTH
    raise InputError(
        f"{operator!r} does not say where spikes may lie, and its atoms may recur anywhere: "
        "give a grid, whose span is then the region"
    )
