"""Where |η_V| is largest away from the spikes: a search of the whole region, not a proof."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates.columns import ULPS_AN_ENTRY
from certify.certificates.off_grid.vanishing import Vanishing
from certify.inputs import Array
from certify.solvers.gridless.peaks import find_peaks
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import Samples

# Between close spikes η_V varies on the scale of their distance, so it is sampled on every scale.
RADII_AN_OCTAVE = {1: 12, 2: 2, 3: 1}
OUTER_RADIUS = 1.5
# The rings begin at this share of a width, or of the distance to the next spike if that is less.
OWN_SHARE = 1 / 16
# They begin nearer still if det 𝔤 changes by this share on the way there, beyond its rounding.
STEADY_CHANGE, VOLUME_ROUNDING, MAX_SHRINKS = 0.2, 1e-13, 50
# Peaks come highest first, and only the highest are examined in full precision.
MAX_PEAKS_A_SPIKE = 20
# Peaks are located in float64, which leaves their height this uncertain.
PEAK_ACCURACY = 1e-12
# Only where |η_V| is this near to 1 can it be too flat for a climb in float64.
STALLED_MARGIN = 1e-9
# A peak between two rings is narrowed by a factor of 4 a zoom, which settles its height.
ZOOMS, ZOOM_POINTS = 12, 7
# Unit atoms overlap this much at a quarter of a width.
ALIAS_OVERLAP = 0.97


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
    x, region = certificate.x, scan.region
    gaps = np.where(np.eye(len(x), dtype=bool), np.inf, _widths_apart(certificate, region, x))
    steady = _steady_widths(certificate, region)
    own = np.minimum(gaps.min(-1), steady) * OWN_SHARE  # within this, the curvature speaks
    rings = region.place(_rings(x, own, certificate.speed))
    rings = rings[(_widths_apart(certificate, region, rings) >= 0.99 * own).all(-1)]
    ring_margins, ring_errors = certificate.margins(rings)

    # In one dimension the rings are dense. In more, a ridge may pass between them: climb from them.
    highest = rings[ring_margins == ring_margins.min(initial=0)][:1]  # only if |η_V| ≥ 1 there
    peaks = _peaks(certificate, scan, seeds=rings if x.shape[1] > 1 else highest)
    if x.shape[1] == 1 and (steady < 1).any():
        peaks = np.concatenate([peaks, _crests(certificate, rings, ring_margins)])
    distances = _widths_apart(certificate, region, peaks)
    margins, errors = certificate.margins(peaks)
    other = (distances >= own).all(-1)
    stalled = other & (margins < STALLED_MARGIN) & (distances < OUTER_RADIUS).any(-1)
    if x.shape[1] == 1 and stalled.any():
        # On a spike's flat top a climb stops anywhere. That is no peak, and the rings cover it.
        nearest = x[distances[stalled].argmin(-1)]
        inward = nearest + OWN_SHARE * region.offset(peaks[stalled], nearest)
        other[stalled] = certificate.margins(inward)[0] > margins[stalled]
    other |= margins < -errors
    errors = np.where(margins < 0, errors, errors + PEAK_ACCURACY)

    over = ring_margins < ring_errors
    points = np.concatenate([peaks[other], rings[over]])
    margins = np.concatenate([margins[other], ring_margins[over]])
    errors = np.concatenate([errors[other], ring_errors[over]])
    if not len(points):
        return Summit(1.0, None, True)
    worst = margins.argmin()
    sure = margins[worst] < -2 * errors[worst] or (margins > 2 * errors).all()
    return Summit(float(margins[worst]), points[worst], bool(sure))


def has_aliases(certificate: Vanishing, region: Region) -> bool:
    """Say whether distant spikes have nearly the same atom: each may hide a peak of the other."""
    operator, x = certificate.p.operator, certificate.x
    overlaps = np.abs(operator.inner(x, x)[:, 0, :, 0])
    norms, apart = np.sqrt(overlaps.diagonal()), _widths_apart(certificate, region, x)
    alike = overlaps / norms / norms[:, None] > ALIAS_OVERLAP
    return bool((alike & (np.minimum(apart, apart.T) > OUTER_RADIUS)).any())


def _widths_apart(certificate: Vanishing, region: Region, points: Array) -> Array:
    """Return the distances (n, s) from the points to the spikes, in each spike's widths."""
    offsets = region.offset(points[:, None], certificate.x)
    return np.asarray(np.linalg.norm(offsets * certificate.speed, axis=-1))


@np.errstate(divide="ignore", invalid="ignore")
def _steady_widths(certificate: Vanishing, region: Region) -> Array:
    """Return the share of a width, at most 1, over which each spike's width stays about the same.

    Where the atoms fold back, as cos(tx) does at 0, a width is huge and an alias lies within it.
    """
    x, d = certificate.x, certificate.x.shape[1]
    moves = np.r_[np.zeros((1, d)), np.eye(d), -np.eye(d)][:, None] * OWN_SHARE / certificate.speed
    shares = np.ones(len(x))
    for _ in range(MAX_SHRINKS):
        points = region.place((x + moves * shares[:, None]).reshape(-1, d))
        pairs = certificate.p.operator.self_inner(points, 1, 1)
        pairs = (pairs / pairs[:, :1, :1]).reshape(-1, len(x), 1 + d, 1 + d)
        slopes = pairs[..., 1:, 1:]
        # The metric is real: over the complex numbers, two slopes may be parallel everywhere.
        volumes = np.linalg.det((slopes - pairs[..., 1:, :1] * pairs[..., :1, 1:]).real)
        rounding = VOLUME_ROUNDING * np.einsum("sii->si", slopes[0]).real.prod(-1)
        changes = (np.abs(volumes - volumes[0]) > STEADY_CHANGE * volumes[0] + rounding).any(0)
        if not changes.any():
            break
        shares[changes] /= 4
    return shares


def _crests(certificate: Vanishing, rings: Array, margins: Array) -> Array:
    """Return the peaks that the rings show in one dimension, however narrow against the mesh."""
    x = np.r_[certificate.x, rings][:, 0]
    order = x.argsort()
    x, margins = x[order], np.r_[np.full(len(certificate.x), -np.inf), margins][order]
    inner = margins[1:-1]
    tops = np.flatnonzero(np.isfinite(inner) & (inner < np.minimum(margins[:-2], margins[2:])))
    low, high, rows = x[tops], x[tops + 2], np.arange(len(tops))
    for _ in range(ZOOMS if len(tops) else 0):
        trials = np.linspace(low, high, ZOOM_POINTS + 2, axis=1)
        found = certificate.margins(trials[:, 1:-1].reshape(-1, 1))[0]
        best = found.reshape(-1, ZOOM_POINTS).argmin(-1)
        low, high = trials[rows, best], trials[rows, best + 2]
    return np.asarray((low + high)[:, None] / 2)


def _peaks(certificate: Vanishing, scan: Scan, seeds: Array) -> Array:
    """Return the highest peaks of |η_V|: those that the mesh shows, and those above the seeds."""
    p, on_grid = certificate.p, None
    if p.operator.shape is not None:
        # Samples of p are small however large its coefficients are, so floats can search them.
        samples = Samples(p.operator, to_float(p.samples))
        correlate, on_grid = samples.correlate, samples.correlate_grid
    else:
        if ULPS_AN_ENTRY * np.finfo(float).eps * certificate.mass < PEAK_ACCURACY:
            p = replace(p, centres=certificate.x, weights=to_float(p.weights))

        def correlate(x: Array, order: int = 0) -> Array:
            return to_float(p.correlate(arithmetic.like(p.centres, x), order))

    found = [find_peaks(scan, correlate, on_grid)]
    if len(seeds):
        found.append(find_peaks(scan, correlate, on_grid, known=seeds, above=np.inf))
    most = MAX_PEAKS_A_SPIKE * (len(certificate.x) + 1)
    return np.concatenate([peaks.points[:most] for peaks in found])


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
