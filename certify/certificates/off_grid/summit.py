"""Where |η_V| is largest away from the spikes: a search of the whole region, not a proof."""

import itertools
from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates.off_grid.vanishing import Vanishing
from certify.inputs import Array
from certify.solvers.gridless.peaks import find_peaks
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import Samples

# Between close spikes η_V varies on the scale of their distance, so it is sampled on every scale.
RADII_AN_OCTAVE = {1: 12, 2: 2, 3: 1}
OUTER_RADIUS = 1.5
# Peaks come highest first, and only the highest are examined in full precision.
MAX_PEAKS_A_SPIKE = 20
# Peaks are located in float64, which leaves their height this uncertain.
PEAK_ACCURACY = 1e-12


@dataclass(frozen=True)
class Summit:
    """The least 1 − |η_V| found off the spikes, where, and whether its sign is sure."""

    margin: float
    where: Array | None
    sure: bool


def summit(certificate: Vanishing, scan: Scan) -> Summit:
    """Return the highest |η_V| at a peak other than the spikes, or above 1 beside one."""
    if not certificate.exists:
        return Summit(np.nan, None, sure=bool(certificate.impossible))
    p, x, region = certificate.p, certificate.x, scan.region

    def widths_apart(points: Array) -> Array:
        return np.asarray(
            np.linalg.norm(region.offset(points[:, None], x) * certificate.speed, axis=-1)
        )

    # Samples of p are small however large its coefficients are, so floats can search them.
    on_grid = None
    if p.operator.shape is not None:
        samples = Samples(p.operator, to_float(p.samples))
        correlate, on_grid = samples.correlate, samples.correlate_grid
    else:

        def correlate(x: Array, order: int = 0) -> Array:
            return to_float(p.correlate(arithmetic.like(p.centres, x), order))

    gaps = np.where(np.eye(len(x), dtype=bool), np.inf, widths_apart(x)).min(-1)
    own = np.minimum(gaps, 1) / 16
    around = region.place(_rings(x, own, certificate.speed))
    around = around[(widths_apart(around) >= 0.99 * own).all(-1)]
    ring_margins, ring_errors = certificate.margins(around)
    # In one dimension the rings are dense. In more, a ridge may pass between them: climb from them.
    seeds = around if x.shape[1] > 1 else around[ring_margins < 0]
    found = [find_peaks(scan, correlate, on_grid)]
    if len(seeds):
        found.append(find_peaks(scan, correlate, on_grid, known=seeds, above=np.inf))
    peaks = np.concatenate([top.points[: MAX_PEAKS_A_SPIKE * (len(x) + 1)] for top in found])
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
