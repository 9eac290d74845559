"""Where |η_V| is largest away from the spikes: a search of the whole region, not a proof."""

import itertools
from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates.vanishing import Vanishing
from certify.designs import frames
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.solvers.peaks import find_peaks
from certify.solvers.region import Region
from certify.solvers.scan import Scan

# An open side is followed outward, in strides that grow, until the spikes' atoms no longer reach.
STRIDE_GROWTH = 1.3
MAX_STRIDES = 30
FAINT = 0.05
QUIET_STRIDES = 3
# Between close spikes η_V varies on the scale of their distance, so it is sampled on every scale.
RADII_AN_OCTAVE = {1: 12, 2: 2, 3: 1}
OUTER_RADIUS = 1.5
# Peaks are located in float64, which leaves their height this uncertain.
PEAK_ACCURACY = 1e-12


@dataclass(frozen=True)
class Summit:
    """The least 1 − |η_V| found off the spikes, where, and whether its sign is sure."""

    margin: float
    where: Array | None
    sure: bool


def region_of(certificate: Vanishing, x: Array, grid: Grid | None) -> tuple[Region, bool]:
    """Return where spikes may lie, and whether that is all that matters of an unbounded side.

    It is the grid's span, or else the operator's extent, or else as far as the spikes are felt.
    """
    operator, width = certificate.p.operator, 1 / certificate.speed.min(0)
    if grid is not None:
        region = Region.of(operator, grid)
        outside = (np.abs(region.offset(region.place(x), x)) > 1e-9 * width).any(-1)
        if outside.any():
            raise InputError(f"the spike at x = {point(x[outside][0])} lies outside {grid!r}")
    ends, closed = [], True
    for axis, known in enumerate(operator.extent):
        low, high = x[:, axis].min(), x[:, axis].max()
        if grid is not None:
            known = region.start[axis], region.stop[axis]
        if known is None:
            (low, ended), (high, also) = (_reach(certificate, x, axis, side) for side in (-1, 1))
            ends.append((low, high))
            closed &= ended and also
        elif operator.periods[axis] is not None:
            ends.append(known)
        else:  # η_V's conditions are those of spikes inside the region, not on its wall
            room = 0.01 * width[axis]
            ends.append((min(known[0], low - room), max(known[1], high + room)))
    return Region.of(operator, ends), closed


def _reach(certificate: Vanishing, x: Array, axis: int, side: int) -> tuple[float, bool]:
    """Walk outward until η_V has died down, or the atom has stopped changing or vanished."""
    operator: Operator = certificate.p.operator
    edge = float(side * (side * x[:, axis]).max())
    stride, quiet = 1 / certificate.speed[:, axis].min(), 0
    for _ in range(MAX_STRIDES):
        trial = x.copy()
        trial[:, axis] = edge + side * stride
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                local = frames.geometry(operator, trial)
        except InputError:
            return edge + side * stride / 1000, True
        speed = np.sqrt(np.abs(local.metric[:, axis, axis]).max())
        if (
            speed < 1e-3 * certificate.speed[:, axis].min()
            or frames.metric_share(local).min() < 1e-10
        ):
            return edge + side * stride / 1000, True
        eta = to_float(certificate.p.eta(arithmetic.like(certificate.p.centres, trial), 1))
        envelope = np.hypot(np.abs(eta[:, 0]), np.abs(eta[:, 1 + axis]) / speed).max()
        edge, stride = trial[0, axis], stride * STRIDE_GROWTH
        quiet = quiet + 1 if envelope < FAINT else 0
        if quiet == QUIET_STRIDES:
            return float(edge), True
    return float(edge), False


def summit(certificate: Vanishing, x: Array, scan: Scan) -> Summit:
    """Return the highest |η_V| at a peak other than the spikes x, or above 1 beside one."""
    p, region = certificate.p, scan.region

    def widths_apart(points: Array) -> Array:
        return np.asarray(
            np.linalg.norm(region.offset(points[:, None], x) * certificate.speed, axis=-1)
        )

    def correlate(points: Array, order: int) -> Array:
        return to_float(p.correlate(arithmetic.like(p.centres, points), order))

    gaps = np.where(np.eye(len(x), dtype=bool), np.inf, widths_apart(x)).min(-1)
    own = np.minimum(gaps, 1) / 16
    around = region.place(_rings(x, own, certificate.speed))
    around = around[(widths_apart(around) >= 0.99 * own).all(-1)]
    ring_margins, ring_errors = certificate.margins(around)
    # In one dimension the rings are dense. In more, a ridge may pass between them: climb from them.
    seeds = around if x.shape[1] > 1 else around[ring_margins < 0]
    found = [find_peaks(scan, correlate).points]
    if len(seeds):
        found.append(find_peaks(scan, correlate, known=seeds, above=np.inf).points)
    peaks = np.concatenate(found)
    distances = widths_apart(peaks)
    margins, errors = certificate.margins(peaks)
    ringed = (distances < OUTER_RADIUS).any(-1) & (x.shape[1] == 1)
    errors = np.where(ringed | (margins < 0), errors, errors + PEAK_ACCURACY)
    other = (distances >= own).all(-1) | (margins < -errors)

    over = ring_margins < ring_errors
    points = np.concatenate([peaks[other], around[over]])
    margins = np.concatenate([margins[other], ring_margins[over]])
    errors = np.concatenate([errors[other], ring_errors[over]])
    if not len(points):
        return Summit(1.0, None, True)
    worst = margins.argmin()
    sure = margins[worst] < -2 * errors[worst] or (margins > 2 * errors).all()
    return Summit(float(margins[worst]), points[worst], bool(sure))


def _rings(x: Array, inner: Array, speed: Array) -> Array:
    """Return points around each spike, at radii in geometric progression from `inner` widths."""
    dimension = x.shape[1]
    rays = np.array([ray for ray in itertools.product((-1, 0, 1), repeat=dimension) if any(ray)])
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    rings = []
    for centre, least, rate in zip(x, inner, speed, strict=True):
        count = int(np.log2(OUTER_RADIUS / least) * RADII_AN_OCTAVE[dimension]) + 2
        moves = np.geomspace(least, OUTER_RADIUS, count)[:, None, None] * rays / rate
        rings.append(centre + moves.reshape(-1, dimension))
    return np.concatenate(rings)
