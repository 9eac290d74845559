import math

import numpy as np
import pytest
from scipy import optimize, stats

import certify as ct
from certify.recovery import noise, rice
from certify.recovery.default_grid import default_grid
from certify.recovery.ruler import Ruler


def test_the_threshold_on_a_circle_is_rices():
    fc, rate = 80, 1e-3
    factor = math.sqrt(2 * math.pi * fc * (fc + 1) / 3)
    exact = optimize.brentq(lambda v: factor * v * math.exp(-v * v / 2) - rate, 2, 10)
    level = rice.threshold(Ruler(ct.Fourier(fc), [0], [1]).lengths, (True,), 2, rate)
    assert level == pytest.approx(exact, rel=1e-3)


def test_a_few_points_need_only_the_union_bound():
    level = rice.threshold(np.array([1e4]), (False,), 3, 0.05, points=10)
    assert level == pytest.approx(stats.chi.isf(0.005, 3), rel=1e-3)


def test_the_threshold_on_an_image_has_the_stated_rate():
    blur = ct.GaussianBlur(np.arange(32), 1.5)
    image, grid = ct.Product(blur, blur), ct.Grid(0, 31, (125, 125))
    lam = rice.threshold(Ruler(image, grid.start, grid.stop).lengths, grid.periodic, 1, 0.1)
    atoms = blur.jets(grid.axes[0][:, None])[:, 0]
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    draws = np.random.default_rng(0).normal(size=(1500, 32, 32))
    alarms = [np.abs(atoms @ draw @ atoms.T).max() > lam for draw in draws]
    assert np.mean(alarms) == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize(
    "operator",
    [ct.Fourier(500), ct.GaussianBlur(np.linspace(0, 1, 2000), 0.02), ct.Laplace(np.arange(2000))],
    ids=repr,
)
def test_the_robust_estimate_ignores_strong_spikes(operator):
    rng = np.random.default_rng(0)
    y = operator.measure(ct.Spikes(rng.uniform(0.01, 1, 8), rng.uniform(20, 100, 8)))
    y = y + rng.normal(size=y.shape) + (1j * rng.normal(size=y.shape) if operator.is_complex else 0)
    assert noise.robust_noise_std(operator, y) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_default_step_follows_the_kernels_width(unit):
    grid = default_grid(ct.GaussianBlur(unit * np.linspace(2, 3, 400), unit * 0.01))
    assert grid.step[0] == pytest.approx(0.7 * math.sqrt(2) * 0.01 * unit, rel=0.02)
    assert (grid.start, grid.stop) == ((2 * unit,), (3 * unit,))
