"""The refit and the search for peaks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

import certify as ct
from certify.solvers.gridless.descent import slide
from certify.solvers.gridless.fit import Fit, Penalty
from certify.solvers.gridless.peaks import find_peaks
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import signal

BLUR = ct.GaussianBlur(np.arange(12), 1.2)


def refit(operator, y, start, bounds=None):
    region = Region.of(operator, bounds)
    x = region.place(start.points)
    fit = Fit(signal(operator, y), x, start.amplitudes / operator.normalizer(x)[:, 0, 0])
    fit, _ = slide(fit, Penalty(), region, 1e-9)
    return ct.Spikes(fit.x, fit.amplitudes)


@pytest.mark.parametrize(
    ("operator", "x", "error"),
    [
        (ct.Fourier(10), [0.1, 0.17, 0.999], 0.008),
        (ct.Fourier(frequencies=np.arange(20) + 1000), [0.1, 0.2], 0.005),
        (ct.GaussianKernel(0.1), [0, 0.2], 0.03),
        (ct.Laplace(np.linspace(0, 3, 30)), [1, 3], 0.2),
        (ct.Product(BLUR, BLUR, BLUR), [[3, 4, 5], [5, 6, 6]], 0.4),
        (ct.DampedLines(64), [[0.1, 0.02], [0.13, 0.05]], 0.003),
    ],
)
@pytest.mark.parametrize("guess", [0.0, 1.0, -1e3])
def test_refit_finds_noiseless_spikes_from_any_amplitudes(operator, x, error, guess):
    truth = ct.Spikes(x, np.arange(len(x)) + 1.0)
    found = refit(operator, truth, ct.Spikes(truth.positions + error, np.full(len(x), guess)))
    np.testing.assert_allclose(found.positions, truth.positions, atol=1e-9)
    np.testing.assert_allclose(found.amplitudes, truth.amplitudes, rtol=1e-7)


def test_refit_within_bounds_agrees_with_scipy():
    t = np.arange(12.0)
    y = BLUR.measure(ct.Spikes([1.7, 6], [2, -1])) + 0.05 * np.random.default_rng(0).normal(size=12)
    found = refit(BLUR, y, ct.Spikes([2.5, 6.3], [1, -1]), bounds=[(2, 9)])
    reference = least_squares(
        lambda v: np.exp(-((t[:, None] - v[:2]) ** 2) / 2 / 1.2**2) @ v[2:] - y,
        [2.5, 6.3, 1, -1],
        bounds=([2, 2, -9, -9], 9),
        **dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15),
    )
    assert found.positions[0] == 2
    np.testing.assert_allclose(np.r_[found.positions, found.amplitudes], reference.x, atol=1e-7)


def test_refit_of_a_thousand_spikes():
    rng, line = np.random.default_rng(0), ct.GaussianBlur(np.arange(200), 1.0)
    x = ct.Grid((6, 6), 192, 32).points + rng.uniform(-1, 1, (1024, 2))
    operator, truth = ct.Product(line, line), ct.Spikes(x, rng.uniform(1, 3, 1024))
    found = refit(operator, truth, ct.Spikes(x + rng.uniform(-0.4, 0.4, x.shape)))
    np.testing.assert_allclose(found.positions, x, atol=1e-9)


@given(st.integers(0, 10_000), st.sampled_from(["fourier", "blur", "laplace", "damped"]))
def test_no_point_of_a_fine_grid_is_above_the_highest_peak(seed, kind):
    operator, grid = {
        "fourier": (ct.Fourier(12), ct.Grid(0, 1, 4000, periodic=True)),
        "blur": (ct.GaussianBlur(np.arange(20), 0.6), ct.Grid(-1, 20, 4000)),
        "laplace": (ct.Laplace(np.linspace(0, 9, 40)), ct.Grid(0, 30, 4000)),
        "damped": (ct.DampedLines(24), ct.Grid((-0.5, 0), (0.5, 0.5), (150, 40))),
    }[kind]
    r = np.random.default_rng(seed).normal(size=operator.shape)
    scan = Scan(operator, Region.of(operator, grid))
    peaks = find_peaks(scan, lambda x, order: operator.correlate(r, x, order))
    atoms = operator.jets(np.r_[peaks.points[:1], grid.at(np.arange(grid.size))])[:, 0]
    heights = np.abs(atoms.conj() @ r) / np.linalg.norm(atoms, axis=1)
    assert heights[0] == pytest.approx(peaks.top, rel=1e-12)
    assert heights.max() <= peaks.top * (1 + 1e-12)


def test_twin_peaks_within_one_step_are_both_found():
    kernel, x = ct.GaussianKernel(1.0), np.array([[-1.005], [1.005]])
    scan = Scan(kernel, Region.of(kernel, [(-4, 4)]))
    peaks = find_peaks(scan, lambda at, order: kernel.inner(at, x, order)[..., 0].sum(-1))
    where = np.sort(peaks.points[:2, 0])
    assert where[0] < -0.1 < 0.1 < where[1]
    np.testing.assert_allclose(where, 1.005 * np.tanh(1.005 * where), atol=1e-7)
