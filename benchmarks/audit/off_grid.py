"""Hold `check(method="blasso")` against the reference's η_V and the off-grid solver."""

import itertools

import numpy as np
from scipy.ndimage import maximum_filter1d

import certify as ct
from benchmarks.audit import reference
from benchmarks.audit.atoms import exact
from benchmarks.audit.findings import TOLERANCE

# Points of the mesh along an axis, by dimension.
MESH = {1: 1200, 2: 40, 3: 12}
RING_RADII = np.geomspace(1e-4, 2, 28)
# A kernel's η_V is followed this many widths past the region that the report searched.
OVERSHOOT = 10
# The most points in doubt that are settled in 120 digits.
PRECISE_POINTS = 24
RIGOROUS_SHARE = 0.05
# The solver tells a yes from a no only at a λ above this share of λ_max.
LEAST_LAM = 1e-6


def compare(findings, problem, report, rng):
    try:
        truth = reference.Vanishing(problem)
    except reference.Singular:
        findings.expect("no η_V is never a yes", not report.recoverable)
        return
    findings.expect("η_V exists", report.p0 is not None, report.reason)
    bend = truth.curvature()
    findings.expect_condition("η_V's curvature", report.curvature, bend)
    least = reference.least_singular_value(truth.gram)
    findings.expect_condition("η_V's injectivity", report.nullspace, least)
    if report.ic.holds is not None:
        _compare_heights(findings, problem, report, truth, rng)
    if report.recoverable is None:
        return
    findings.expect(
        "BLASSO's verdict", report.recoverable == bool(report.ic.holds and min(bend, least) > 0)
    )
    _compare_solver(findings, problem, report, truth)
    if problem.grid.dimension == 1 and rng.random() < RIGOROUS_SHARE:
        proof = problem.check(rigorous=True)
        findings.expect("rigorous keeps BLASSO's verdict", proof.recoverable == report.recoverable)


def _compare_heights(findings, problem, report, truth, rng):
    """The worst point is as high as the report says, and no point is higher."""
    if report.ic.worst is not None and report.ic.margin:
        margin = float(1 - truth.modulus(exact(np.reshape(report.ic.worst, (1, -1))))[0])
        findings.expect_condition("|η_V| at its worst point", report.ic, margin)

    points = _sample_points(problem, report, truth)
    heights = truth.modulus(points)
    if report.recoverable and points.shape[1] == 1:
        _compare_peaks(findings, problem, report, truth, points[: MESH[1], 0], heights[: MESH[1]])
    excess = max(-report.ic.margin, 0) * (1 + TOLERANCE)
    doubtful = np.flatnonzero(~(heights + truth.float_error < 1 + excess))
    if len(doubtful):
        ranked = doubtful[np.argsort(-heights[doubtful])]
        chosen = np.r_[ranked[:2], rng.permutation(ranked[2:])][:PRECISE_POINTS]
        over = (truth.modulus(exact(points[chosen])) - 1).astype(float)
        agrees = over.max() <= excess + 1e-60
        detail = f"1 + {over.max():.9g} at {points[chosen[over.argmax()]]}; {report.ic.summary()}"
    else:
        agrees, detail = True, ""
    scope = "a full scan" if len(doubtful) <= PRECISE_POINTS else "a part of the scan"
    findings.expect(f"sup |η_V| on {scope}", agrees, detail)


def _compare_peaks(findings, problem, report, truth, mesh, heights):
    """After a yes in one dimension, no other peak that tops a width around it is above `value`."""
    (low, high), period = report.region[0], problem.operator.periods[0] or np.inf
    step, distances = mesh[1] - mesh[0], abs(mesh[:, None] - problem.spikes.positions) % period
    apart = np.minimum(distances, period - distances).min(-1) > 2 * step
    around = maximum_filter1d(heights, 3 + 2 * int(truth.widths.max() / step), mode="wrap")
    is_peak = (heights == around) & apart & (low <= mesh) & (mesh <= high)
    if truth.float_error < TOLERANCE:
        is_above = is_peak & (heights > report.ic.value + truth.float_error)
        # Rounding ripples a flat top, so a peak that contradicts the report is redone.
        higher = [
            heights[i]
            for i in 1 + np.flatnonzero(is_above[1:-1])
            if truth.modulus(exact(mesh[i - 1 : i + 2, None])).argmax() == 1
        ]
        findings.expect("η_V's highest other peak", not higher, f"{higher}; {report.ic.summary()}")


def _sample_points(problem, report, truth):
    """Return a mesh of the region, and rings at every scale around each spike."""
    (low, high), x = np.transpose(report.region), problem.spikes.points
    dimension, periods = len(low), np.array([p or np.inf for p in problem.operator.periods])
    if problem.gridless and problem.operator.shape is None and dimension == 1:
        low, high = low - OVERSHOOT * truth.widths[0], high + OVERSHOOT * truth.widths[0]
    mesh = np.stack(np.meshgrid(*np.linspace(low, high, MESH[dimension]).T), axis=-1)
    rays = np.array([ray for ray in itertools.product((-1, 0, 1), repeat=dimension) if any(ray)])
    moves = (RING_RADII[::dimension, None, None] * rays).reshape(-1, 1, dimension)
    rings = (x + moves * truth.widths).reshape(-1, dimension)
    inside = ((rings >= low) & (rings <= high) | (high - low >= periods)).all(-1)
    return np.concatenate([mesh.reshape(-1, dimension), rings[inside]])


def _compare_solver(findings, problem, report, truth):
    """From the data alone, at a small λ, the solver returns as many spikes only after a yes."""
    margin = min(abs(report.ic.margin), abs(report.curvature.margin), 1)
    lam = 0.003 * truth.sizes.min() * margin * report.nullspace.margin**3
    if lam < LEAST_LAM * report.lam_max:
        return
    region = ct.Grid(*np.transpose(report.region), 2)
    found = ct.recover(problem.operator, problem.spikes, region, method="blasso", lam=lam)
    if found.converged:
        agrees = (len(found.raw) == len(problem.spikes)) == report.recoverable
        findings.expect("BLASSO from a cold start", agrees, f"{len(found.raw)} spikes at λ = {lam}")
        findings.expect_close("BLASSO's λ_max", report.lam_max, found.lam_max)
