import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.optimize import brentq

import certify as ct
from certify.certificates import ladder

KERNEL = ct.GaussianKernel(1.0)
BLUR = ct.GaussianBlur(np.linspace(0, 1, 30), 0.05)


@pytest.fixture(scope="module")
def limit():
    return ct.resolution_limit(KERNEL, max_separation=5)


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        (KERNEL, {"max_separation": 5, "amplitudes": [1, -1]}),
        (KERNEL, {"max_separation": 5, "shift": 0.4, "tau": 0.8}),
        (BLUR, {"method": "lasso", "amplitudes": [2, 1]}),
        (ct.Fourier(6), {"method": "cbp", "noise": 0.005}),
    ],
)
def test_random_pairs_past_the_limit_are_recovered_and_the_worst_is_not(operator, options):
    found = ct.resolution_limit(operator, **options)
    rng, grid, h = np.random.default_rng(0), found.grid, found.step
    node = grid.points[np.abs(grid.points - found.worst.positions[0]).argmin()]
    cells = np.c_[np.zeros(600), rng.integers(1, round(found.max_separation / h) + 1, 600)]
    positions = node + h * (cells + rng.uniform(-found.shift, found.shift, (600, 2)))
    positions = positions[np.diff(positions)[:, 0] >= found.separation]
    setting = {"method": found.method, "tau": found.tau}
    checks = ct.check_many(operator, positions, found.worst.amplitudes, grid, **setting)
    assert len(checks) > 100
    assert (checks.noise_radius > found.noise).all()
    assert not ct.check(operator, found.worst, grid, noise_norm=found.noise, **setting).recoverable
    assert found.separation - h < np.ptp(found.worst.positions) < found.separation


def test_closer_spikes_that_work_do_not_set_the_limit(limit):
    scan = limit.separations
    assert "yes" in scan.verdict[scan.values < 0.6 * limit.separation]
    assert set(scan.verdict[scan.values >= limit.separation]) == {"yes"}
    assert "islands" in repr(limit)
    assert scan.values[-1] == limit.max_separation <= 5


def test_the_largest_shift_is_the_lassos_closed_form():
    # One spike at t, with correlations a and b at its cell and the next, of coherence c.
    def radius(t):
        a, b, c = np.exp(-0.5 * np.array([t, 1 - t, 1]) ** 2)
        return (a - b) / (np.sqrt(1 - c**2) + 1 - c)

    found = ct.resolution_limit(KERNEL, method="lasso", step=1, noise=0.05, shift=0)
    assert found.largest_shift == pytest.approx(
        brentq(lambda t: radius(t) - 0.05, 0, 0.5), abs=1e-4
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_defaults_follow_the_units(limit, unit):
    found = ct.resolution_limit(
        ct.GaussianKernel(unit), amplitudes=[unit] * 2, max_separation=5 * unit
    )
    assert limit.noise == pytest.approx(0.01)
    assert (found.separation / unit, found.noise / unit, found.largest_shift) == pytest.approx(
        (limit.separation, limit.noise, limit.largest_shift), rel=1e-3
    )


def test_the_scan_goes_on_where_a_long_tail_still_matters():
    found = ct.resolution_limit(ct.SincKernel(1.0), tau=1, shift=0, noise=0.01)
    assert found.separation > 8 * found.width
    assert found.max_separation > 2 * found.separation


def test_too_much_noise_leaves_no_limit():
    found = ct.resolution_limit(KERNEL, noise=2, max_separation=5)
    assert found.separation is found.largest_shift is None
    assert "no limit" in repr(found)


def test_undecided_separations_are_said_to_be(monkeypatch):
    monkeypatch.setattr(ladder, "VERDICT_BUDGET", 0)
    found = ct.resolution_limit(KERNEL, ct.Grid(0, 1e-4, 6))
    assert found.separation is None
    assert set(found.to_frame().query("scan == 'separation'").recoverable) == {"undecided"}
    assert "undecided" in found.headline()


def test_a_default_noise_that_leaves_no_limit_retreats_and_says_so():
    found = ct.resolution_limit(ct.Fourier(10), shift=0)
    assert found.separation is not None
    assert found.noise == pytest.approx(1e-3 * np.sqrt(21))
    assert "0.1% of" in repr(found)


def test_blassos_limit_is_where_the_textbook_certificate_first_stays_below_one():
    def excess(separation):
        # η = α(κ(x − d) − κ(x + d)) + β(κ′(x − d) + κ′(x + d)), with η(d) = 1 and η′(d) = 0.
        d, x = separation / 2, np.linspace(0, 8, 8001)

        def basis(x):
            t = np.array([x - d, x + d])
            k, slope, bend = np.exp(-(t**2) / 2) * np.array([t**0, -t, t**2 - 1])
            return np.array(
                [[k[0] - k[1], slope[0] + slope[1]], [slope[0] - slope[1], bend[0] + bend[1]]]
            )

        return np.abs(np.linalg.solve(basis(d), [1, 0]) @ basis(x)[0]).max() - 1

    found = ct.resolution_limit(KERNEL, method="blasso", amplitudes=[1, -1], max_separation=4)
    assert excess(0.98 * found.separation) > 1e-6
    assert excess(1.002 * found.separation) < 1e-12
    assert "vanishing noise" in repr(found)
    plt.close(found.plot().figure)


def test_two_dimensions_and_three_spikes():
    operator = ct.Product(ct.GaussianKernel(1.0), ct.GaussianKernel(2.0))
    grid = ct.Grid((0, 0), (3, 30), (4, 16))
    found = ct.resolution_limit(
        operator, grid, method="lasso", amplitudes=[1, -1, 1], axis=1, shift=0
    )
    line = ct.resolution_limit(
        ct.GaussianKernel(2.0), ct.Grid(0, 30, 16), method="lasso", amplitudes=[1, -1, 1], shift=0
    )
    assert found.separation == pytest.approx(line.separation)
    assert found.width == pytest.approx(2)


def test_it_plots_and_exports(limit):
    ax = limit.plot()
    assert f"limit {limit.separation:.4g}" in ax.get_legend_handles_labels()[1]
    plt.close(ax.figure)
    assert (
        json.loads(json.dumps(limit.to_dict(), allow_nan=False))["separation"] == limit.separation
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"amplitudes": [1]}, "two amplitudes"),
        ({"shift": 0.7}, "shift"),
        ({"noise": -1}, "noise"),
        ({"noise": 0.1, "method": "blasso"}, "vanishing"),
        ({"step": 1e-5}, "the scan"),
        ({"max_separation": 1e100}, "the scan"),
        ({"method": "cbp", "amplitudes": [1, -1]}, "positive"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.resolution_limit(KERNEL, **options)
