import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify as ct
from tests.reference_cases import check_case

GRID = ct.Grid(-10, 16, 27)
SAMPLES = np.linspace(0, 1, 20)


@given(
    shifts=st.lists(st.sampled_from([0, 0.5]) | st.floats(-0.49, 0.49), min_size=2, max_size=2),
    cells=st.integers(2, 7),
    second=st.sampled_from([1, -1, 0.3, 0.5j]),
    unit=st.sampled_from([1e-9, 0.07, 3e9]),
    gain=st.sampled_from([1e-9, -1, 1e9j, np.exp(0.7j)]),
    method=st.sampled_from(["sr-lasso", "lasso"]),
)
def test_verdicts_ignore_units_order_and_phase(shifts, cells, second, unit, gain, method):
    x, a = np.round(shifts, 3) + np.array([0, cells]), np.array([1, second])
    plain = ct.check(ct.GaussianKernel(1), ct.Spikes(x, a), GRID, method=method, tau=0.9)
    spikes, grid = ct.Spikes(x[::-1] * unit, a[::-1] * gain), ct.Grid(-10 * unit, 16 * unit, 27)
    moved = ct.check(ct.GaussianKernel(unit), spikes, grid, method=method, tau=0.9)
    assert (moved.recoverable, moved.ic.holds) == (plain.recoverable, plain.ic.holds)
    np.testing.assert_allclose(np.divide(moved.windows, abs(gain)), plain.windows, rtol=1e-6)


def test_moving_the_band_is_turning_the_amplitudes():
    x, a, grid = np.array([0.144, 0.598]), np.array([1 + 1j, 2]), ct.Grid(0, 1, 50, periodic=True)
    moved = ct.check(ct.Fourier(frequencies=np.arange(-10, 11) + 37), ct.Spikes(x, a), grid)
    turned = ct.check(ct.Fourier(10), ct.Spikes(x, a * np.exp(-2j * np.pi * 37 * x)), grid)
    assert moved.ic.value == pytest.approx(turned.ic.value, abs=1e-10)
    np.testing.assert_allclose(moved.windows, turned.windows, rtol=1e-7)
    assert moved.noise_radius == pytest.approx(turned.noise_radius, rel=1e-5)


def test_the_lasso_radius_is_the_distance_to_the_nearest_facet():
    blur, grid = ct.GaussianBlur(SAMPLES, 0.08), ct.Grid(0, 1, 12)
    spikes = ct.Spikes(grid.points[[3, 8]] + 0.005, [2, -3])
    report = ct.check(blur, spikes, grid, method="lasso")
    atoms = np.exp(-((SAMPLES[:, None] - grid.points) ** 2) / (2 * 0.08**2))
    atoms /= np.linalg.norm(atoms, axis=0)
    on, off, y = atoms[:, [3, 8]], np.delete(atoms, [3, 8], 1), blur.measure(spikes)
    dagger = np.linalg.pinv(on)

    def radius(lam):
        z = dagger @ y - lam * dagger @ dagger.T @ [1, -1]
        waking = (lam - abs(off.T @ (y - on @ z))) / np.linalg.norm(off - on @ dagger @ off, axis=0)
        return min(*waking, *(z * [1, -1] / np.linalg.norm(dagger, axis=1)))

    assert report.noise_radius == pytest.approx(radius(report.lam), rel=1e-8)
    assert report.noise_radius >= max(map(radius, np.linspace(*report.windows[0], 500))) * 0.9999


@pytest.mark.parametrize("name", ["figure-8-sr-lasso-30", "fourier-complex", "figure-8-cbp-10"])
def test_noise_inside_the_radius_keeps_the_support_and_the_breaking_noise_does_not(name):
    report, rng = check_case(name), np.random.default_rng(1)
    design = ct.design(report.operator, report.grid, method=report.method, tau=report.tau)
    y, matrix, worst = (
        report.operator.measure(report.spikes),
        design.toarray(),
        report.worst_noise(),
    )

    def cells(noise):
        coef = ct.group_lasso(design, y + noise, report.lam, tol=1e-12).coef
        return np.flatnonzero(coef.reshape(-1, 2).any(1)).tolist()

    assert np.linalg.norm(worst) == pytest.approx(report.breaking_noise)
    assert cells(1.001 * worst) != sorted(report.support)
    for spread in np.geomspace(1e-3, 10, 20):
        noise = worst + spread * report.noise_radius * matrix @ rng.normal(size=design.columns) / 10
        assert cells(noise * report.noise_radius / np.linalg.norm(noise) * 0.999) == sorted(
            report.support
        )


def test_the_error_is_linear_in_lambda_under_ic_and_n():
    report = check_case("on-grid")
    target = np.zeros((27, 2))
    target[report.support, 0] = 1
    lams = np.geomspace(1e-6, 1e-2, 5)
    errors = [np.linalg.norm(report.solve(lam).coef - target.ravel()) for lam in lams]
    assert np.polyfit(np.log(lams), np.log(errors), 1)[0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "name", ["lasso-off-grid", "figure-5-tau-1.0", "figure-8-cbp-10", "on-grid"]
)
def test_a_noise_norm_gets_yes_no_or_undecided(name):
    clean = check_case(name)
    radius = clean.noise_radius
    assert check_case(name, noise_norm=0.99 * radius).recoverable is True
    assert check_case(name, noise_norm=1.01 * radius).recoverable is not True
    for norm in (2 * clean.breaking_noise, 100.0):
        refused = check_case(name, noise_norm=norm)
        assert (refused.recoverable, refused.confirmed) == (False, True)


def test_the_lasso_leaves_no_room_between_yes_and_no():
    radius = check_case("lasso-off-grid").noise_radius
    assert check_case("lasso-off-grid", noise_norm=1.001 * radius).recoverable is False
    between = check_case("one-spike", noise_norm=1.05 * check_case("one-spike").noise_radius)
    assert between.recoverable is None


def test_two_spikes_in_one_cell():
    report = ct.check(ct.GaussianKernel(1), ct.Spikes([0.1, 0.3]), GRID)
    assert (report.recoverable, report.ic.holds, report.windows) == (False, False, ())
    assert "share a cell" in report.reason


def test_a_tie_is_reported_and_either_cell_counts():
    kernel = ct.GaussianKernel(1)
    alone = ct.check(kernel, ct.Spikes([0.5]), GRID)
    assert (alone.recoverable, alone.ties) == (False, (0,))  # by symmetry both cells enter at once
    assert "tie" in str(alone)
    right = ct.check(kernel, ct.Spikes([0.5, 3], [1, 1]), GRID, method="lasso")
    left = ct.check(kernel, ct.Spikes([-0.5, -3], [1, 1]), GRID, method="lasso")
    assert right.recoverable is left.recoverable is True
    np.testing.assert_allclose(right.windows, left.windows, rtol=1e-9)


def test_more_columns_than_samples():
    report = ct.check(ct.Fourier(1), ct.Spikes([0.11, 0.52]), ct.Grid(0, 1, 10, periodic=True))
    matrix = ct.design(report.operator, report.grid).toarray()[:, [2, 3, 10, 11]]
    assert np.linalg.matrix_rank(matrix) == 3
    assert report.ic.holds is False
    assert "kernel" in report.notes[0]
    assert report.confirmed is True


def test_rigorous_proves_the_conditions():
    report = check_case("figure-8-cbp-30", rigorous=True)
    assert (report.ic.holds, report.ic.proved, report.nullspace.proved) == (False, True, True)
    assert not check_case("figure-8-cbp-30").ic.proved


@pytest.mark.parametrize("name", ["fourier-complex", "float64-cannot-see-margin"])
def test_reports_survive_json_and_pickle(name):
    report = check_case(name)
    assert (
        json.loads(json.dumps(report.to_dict(), allow_nan=False))["ic"]["value"] == report.ic.value
    )
    assert pickle.loads(pickle.dumps(report)).certificate(0.0) == report.certificate(0.0)


@pytest.mark.parametrize(
    ("spikes", "options", "message"),
    [
        (ct.Spikes([17]), {}, "outside"),
        (ct.Spikes([]), {}, "no spikes"),
        (ct.Spikes([1, 5], [1, 0]), {}, "amplitude is 0"),
        (ct.Spikes([1], [-1]), {"method": "cbp"}, "positive amplitudes"),
        (ct.Spikes([[1, 2]]), {}, "2 coordinates"),
        (ct.Spikes([1]), {"tau": -1}, "tau must be"),
        (ct.Spikes([1]), {"tau": [1, 1]}, "one an axis"),
        (ct.Spikes([1]), {"method": "lars"}, "method must be"),
        (ct.Spikes([1]), {"noise_norm": np.nan}, "finite"),
        (ct.Spikes([1]), {"grid": None}, "needs a grid"),
        (ct.Spikes([1]), {"grid": ct.Grid(0, 5, 9, periodic=True)}, "no period"),
        (ct.Spikes([1]), {"grid": ct.Grid(0, 5, 10_000_000)}, "too many"),
        (ct.Spikes([1]), {"grid": ct.Grid(0, 5, 40_000_000)}, "fewer cells"),
        (ct.Spikes([1]), {"method": "blasso", "tau": -1}, "tau must be"),
        ([1.0], {}, "must be a certify.Spikes"),
    ],
)
def test_bad_input_is_named(spikes, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.check(ct.GaussianKernel(1), spikes, **{"grid": GRID, **options})


def test_the_breaking_noise_of_a_fine_grid_is_summed_before_it_is_rounded():
    blur, grid = ct.GaussianBlur(np.linspace(-5, 5, 21), 1), ct.Grid(-0.003, 0.003, 7)
    report = ct.check(blur, ct.Spikes([0.0002]), grid, method="cbp")
    assert np.linalg.norm(report.worst_noise()) == pytest.approx(report.breaking_noise, rel=1e-12)


def test_a_coarse_grid_has_its_window_far_below_the_amplitudes():
    kernel, grid = ct.GaussianKernel(1), ct.Grid(0, 200, 3)
    report = ct.check(kernel, ct.Spikes([7, 100]), grid, method="lasso")
    np.testing.assert_allclose(report.windows, [(0, np.exp(-(7**2) / 2))], rtol=1e-9)
    assert ct.check(kernel, ct.Spikes([27, 100]), grid, method="lasso").recoverable is None


def test_many_ties_never_give_a_wrong_no():
    def check(pairs):
        x = (20 * np.arange(pairs)[:, None] + [0.5, 3.5]).ravel()
        return ct.check(ct.GaussianKernel(1), ct.Spikes(x), ct.Grid(-5, 100, 106), method="lasso")

    assert check(4).recoverable is True
    assert check(5).recoverable is None


def test_a_weak_spike_vanishes_before_the_strong_ones_remainder():
    spikes = ct.Spikes([0.1, 10.3], [1e-3, 1])
    assert "x = 0.1 vanishes before" in ct.check(ct.GaussianKernel(1), spikes, GRID).reason


def test_amplitudes_beyond_the_solvers_range_keep_their_verdict():
    report = ct.check(ct.GaussianKernel(1), ct.Spikes([0.1, 5.1], [1e60, 1e60]), GRID)
    assert report.recoverable is True


def test_a_false_spike_that_appears_only_as_a_true_one_dies_ends_the_window():
    spikes = ct.Spikes([3.1794286, 5.3507811], [0.955193, 1.04802])
    grid = ct.Grid(2.3740648, 6.0811334, 11)
    report = ct.check(ct.GaussianKernel(1), spikes, grid, method="cbp")
    for lam in np.linspace(1.0, 1.08, 41):
        inside = any(low < lam < high for low, high in report.windows)
        assert inside == (report.solve(lam).support.tolist() == [2, 8])


def test_blurred_edges_are_sharpened_or_else_drawn_in(monkeypatch):
    scene = ct.GaussianKernel(1), ct.Spikes([1e-5, 5]), GRID
    ((low, high),) = ct.check(*scene, tau=0.9).windows
    monkeypatch.setattr("certify.certificates.check.DIGITS_BUDGET", 0)
    np.testing.assert_allclose(ct.check(*scene, tau=0.9).windows, [(low, high)], rtol=1e-9)
    monkeypatch.setattr("certify.certificates.ladder.VERDICT_BUDGET", 0)
    rough = ct.check(*scene, tau=0.9)
    assert low < rough.windows[0][0] < 1e-4 < 0.99 < rough.windows[0][1] < high
    assert "blurs" in rough.notes[0]
