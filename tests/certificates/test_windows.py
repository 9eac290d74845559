"""The search for windows, against a dense scan of λ."""

import numpy as np
import pytest

import certify as ct
from certify.certificates.batch import verdicts
from certify.certificates.fixed_lam import at_lams
from certify.certificates.ladder import Ladder
from certify.certificates.placement import place

SHARES = np.r_[np.linspace(0.02, 1, 200), np.geomspace(1e-4, 0.02, 20)]


@pytest.mark.parametrize(("method", "rows"), [("cbp", 1500), ("lasso", 300), ("sr-lasso", 600)])
@pytest.mark.parametrize(("spikes", "step"), [(3, 0.6), (4, 0.8)])
def test_no_window_hides_between_samples(method, rows, spikes, step):
    rng, grid = np.random.default_rng(spikes), ct.Grid(0, 13 * step, 14)
    cells = np.argsort(rng.random((rows, 14)))[:, :spikes]
    x = step * (cells + rng.uniform(-0.5, 0.5, cells.shape) * rng.choice([1, 0.4], (rows, 1)))
    a = rng.uniform(0.5, 2, cells.shape) * rng.choice(
        [1, 1, 1 if method == "cbp" else -1], cells.shape
    )
    design = ct.design(ct.GaussianKernel(1), grid, method=method, tau=0.8)
    analysis = Ladder(design, spikes, False).analyse(place(design, x[..., None], a), 53, np.asarray)
    windows, lam = analysis.recovery.windows, np.outer(analysis.span[1], SHARES)
    predicted = np.zeros(lam.shape, bool)
    for row, low, high in zip(windows.row, windows.low, windows.high, strict=True):
        predicted[row] |= (lam[row] > low) & (lam[row] < high)
    probe = analysis.path.probe(np.arange(rows), lam)
    right, wrong = (probe.margins > probe.errors).all(-1), (probe.margins < -probe.errors).any(-1)
    assert windows.complete.mean() > 0.98  # the other rows would be redone with more bits
    assert right.any()
    assert not np.where(predicted, wrong, right)[windows.complete].any()


def test_either_cell_of_a_tie_is_right_at_a_given_lam():
    """These neighbours give the tied spike to one cell at small λ, and to the other at large λ."""
    design = ct.design(ct.GaussianKernel(1), ct.Grid(-10, 16, 27), tau=0.8)
    spikes, lams = ct.Spikes([0.5, 2.21, -1.29], [1, 1.2, -1.7]), np.linspace(0.1, 1.1, 11)
    found = at_lams(design, spikes.points[None], spikes.amplitudes[None], lams[None])
    supports = [ct.group_lasso(design, spikes, lam).support.tolist() for lam in lams]
    nearest = [9, 10, 12], [9, 11, 12]
    assert all(cells in supports for cells in nearest)
    assert found.decided.all()
    assert found.right[0].tolist() == [support in nearest for support in supports]


def test_a_spike_that_vanishes_beside_another_needs_no_more_precision():
    spikes = ct.Spikes([1.1 * 0.429, 1.1 * 0.91], [0.7, 1.9])
    report = ct.check(ct.GaussianKernel(2), spikes, ct.Grid(-5.5, 5.5, 11), tau=0.8)
    assert report.bits == 53
    high = report.windows[-1][1]
    assert [len(report.solve(high * step).support) for step in (1 - 1e-6, 1 + 1e-6)] == [2, 1]


@pytest.mark.parametrize("step", [0.43, 0.67, 0.85, 1.0])
def test_the_recommended_lam_has_about_the_largest_radius(step):
    design = ct.design(ct.GaussianKernel(1), ct.Grid(0, 19 * step, 20), tau=0.7)
    x = np.linspace(9.02, 9.45, 12)[:, None, None] * step
    best = verdicts(design, x, np.ones((12, 1)), windows=True).noise_radius
    scan = at_lams(design, x, np.ones((12, 1)), np.tile(np.linspace(0.01, 1, 100), (12, 1)))
    assert (best > 0.97 * scan.noise_radius.max(-1)).all()
