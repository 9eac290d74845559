"""`recover` on a grid: the minimiser against independent solutions, the estimate against truth."""

import copy
import dataclasses
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import certify as ct
from certify.recovery import polish
from certify.recovery.shifts import read_spikes
from tests.scenes import BLUR, THREE, assert_same, blur, noisy

PLANE = [[0.21, 0.33], [0.62, 0.71], [0.8, 0.18]]
# An operator, a grid (None for the default) and the truth.
PROBLEMS = {
    "blur": (BLUR, None, ct.Spikes(THREE.positions, [1, -2, 0.7])),
    "complex data, real atoms": (BLUR, None, ct.Spikes(THREE.positions, [1j, 2 - 1j, -0.7])),
    "at the border": (BLUR, None, ct.Spikes([-0.01, 0.5, 1.0], [1, 1, 2])),
    "coarse grid": (BLUR, ct.Grid(0, 1, 12), THREE),
    "wrap-around": (ct.Fourier(15), None, ct.Spikes([0.9993, 0.08, 0.5], [1, -1j, 2])),
    "off-centre band": (ct.Fourier(frequencies=np.arange(100, 140)), None, THREE),
    "laplace": (
        ct.Laplace(np.linspace(0, 10, 60)),
        ct.Grid(0.1, 4, 50),
        ct.Spikes([0.33, 2.1], [1, 2]),
    ),
    "image": (ct.Product(blur(24, 0.05), blur(30, 0.04)), None, ct.Spikes(PLANE, [1, -2, 1])),
    "torus": (ct.Product(ct.Fourier(6), ct.Fourier(8)), None, ct.Spikes(PLANE, [1j, -2, 1])),
    "volume": (
        ct.Product(blur(10, 0.1), blur(10, 0.1), ct.Laplace([0, 1])),
        ct.Grid(0, 1, (20, 20, 5)),
        ct.Spikes(np.c_[PLANE, [0.2, 0.9, 0.55]], [1, 2, 1.5]),
    ),
}


@pytest.mark.parametrize("method", ["sr-lasso", "lasso"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_noiseless_data_give_the_truth(name, method):
    operator, grid, truth = PROBLEMS[name]
    result = ct.recover(operator, operator.measure(truth), grid, method=method)
    assert_same(result.spikes, truth, 1e-7, 1e-6, operator.periods)
    assert result.converged
    assert result.noise_std < 1e-8


@pytest.mark.parametrize("name", PROBLEMS)
def test_noisy_data_give_the_truth_and_the_noise(name):
    operator, grid, truth = PROBLEMS[name]
    y = noisy(operator, truth, 0.003)
    result = ct.recover(operator, y, grid, false_alarm=1e-3)
    assert_same(result.spikes, truth, 0.03, 0.05, operator.periods)
    assert result.noise_std == pytest.approx(0.003, rel=0.25)
    assert result.misfit is None
    residual = y - operator.measure(result.spikes)
    assert result.residual_rms == pytest.approx(np.sqrt(np.mean(np.abs(residual) ** 2)))


@pytest.mark.parametrize("operator", [BLUR, ct.Fourier(15)], ids=repr)
@pytest.mark.parametrize("std", [0, 0.01])
def test_cbp_gives_real_positive_spikes(operator, std):
    result = ct.recover(operator, noisy(operator, THREE, std), method="cbp", false_alarm=1e-3)
    assert_same(result.spikes, THREE, 1e-7 + std, 1e-6 + 3 * std)
    for spikes in (result.spikes, result.raw):
        assert spikes.amplitudes.dtype == float
        assert (spikes.amplitudes > 0).all()


@pytest.mark.parametrize("method", ["sr-lasso", "lasso", "cbp"])
def test_raw_is_the_conic_solvers_minimiser(method):
    cp = pytest.importorskip("cvxpy")
    t, x, sigma, tau, lam = np.linspace(0, 1, 40), np.linspace(0, 1, 21), 0.05, 0.9, 0.2

    def unit_atoms(at):
        atoms = np.exp(-((t[:, None] - at) ** 2) / (2 * sigma**2))
        return atoms / np.linalg.norm(atoms, axis=0), np.linalg.norm(atoms, axis=0)

    atoms, slopes = unit_atoms(x)[0], (unit_atoms(x + 1e-6)[0] - unit_atoms(x - 1e-6)[0]) / 2e-6
    speeds = np.linalg.norm(slopes, axis=0)
    y = noisy(blur(40, sigma), ct.Spikes([0.062, 0.49, 0.81], [1, 2, 1.5]), 0.01)
    a, moment = cp.Variable(21), cp.Variable(21)  # the moment is a·t
    fit = cp.sum_squares(y - atoms @ a - slopes @ moment) / 2
    penalty, limits = {
        "sr-lasso": (cp.sum(cp.norm(cp.vstack([a, cp.multiply(speeds / tau, moment)]), 2, 0)), []),
        "lasso": (cp.norm1(a), [moment == 0]),
        "cbp": (cp.sum(a), [cp.abs(moment) <= 0.025 * a]),
    }[method]
    cp.Problem(cp.Minimize(fit + lam * penalty), limits).solve("CLARABEL")
    on = np.abs(a.value) > 1e-4
    positions = x[on] + moment.value[on] / a.value[on]

    raw = ct.recover(blur(40, sigma), y, ct.Grid(0, 1, 21), method=method, lam=lam, tau=tau).raw
    np.testing.assert_allclose(raw.positions, positions, atol=1e-4)
    np.testing.assert_allclose(raw.amplitudes, a.value[on] / unit_atoms(positions)[1], atol=2e-4)


def test_raw_follows_the_band_and_a_global_phase():
    grid, shift = ct.Grid(0, 1, 40, periodic=True), 57
    centred, moved = ct.Fourier(10), ct.Fourier(frequencies=np.arange(-10, 11) + shift)
    y = noisy(centred, THREE, 0.02)
    first = ct.recover(centred, y, grid, lam=0.5).raw
    second = ct.recover(moved, 1j * y, grid, lam=0.5).raw
    np.testing.assert_allclose(second.positions, first.positions, atol=1e-7)
    turned = 1j * first.amplitudes * np.exp(2j * np.pi * shift * first.positions)
    np.testing.assert_allclose(second.amplitudes, turned, atol=1e-5)


def test_a_shift_is_cut_to_one_step_where_the_amplitude_vanishes():
    design, z = ct.design(BLUR, ct.Grid(0, 1, 21)), np.zeros((21, 2))
    z[5], z[10], z[15] = (0, 1), (1e-300, 1), (-1e-9, 1)
    raw = read_spikes(design, z.ravel())
    np.testing.assert_allclose(raw.positions, [0.25, 0.55, 0.7])
    assert np.abs(raw.amplitudes).max() < 1e-9


def test_counts_rounded_to_whole_numbers_breed_no_spikes():
    truth = ct.Spikes(THREE.positions, 100 * THREE.amplitudes)
    assert_same(ct.recover(BLUR, BLUR.measure(truth).round().astype(int)).spikes, truth, 1e-3, 0.01)


def test_a_faint_neighbour_below_lam_is_not_cut_from_the_fit():
    truth = ct.Spikes([0.5, 0.55], [1, 0.1])
    result = ct.recover(BLUR, noisy(BLUR, truth, 1e-3), lam=0.5, false_alarm=1e-3)
    assert_same(result.spikes, truth, 0.002, 0.1)


@pytest.mark.parametrize("method", ["sr-lasso", "cblasso"])
@pytest.mark.parametrize(
    ("operator", "kind"), [(ct.Lines(400), float), (blur(400, 0.02), complex)], ids=repr
)
def test_real_noise_has_its_own_level_whatever_the_types(operator, kind, method):
    y = np.random.default_rng(0).normal(size=400)
    result = ct.recover(operator, y.astype(kind), method=method, false_alarm=1e-3)
    assert result.noise_std == pytest.approx(np.sqrt(np.mean(y**2)))
    assert result.noise_norm == pytest.approx(np.linalg.norm(y))


@pytest.mark.parametrize("count", [2, 3, 4, 8])
def test_as_many_real_spikes_as_frequencies(count):
    rng, operator = np.random.default_rng(count), ct.Fourier(count)
    positions = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    truth = ct.Spikes(positions, rng.uniform(0.7, 1.5, count))
    assert_same(ct.recover(operator, operator.measure(truth)).spikes, truth, 1e-6, 1e-5)


def test_two_samples_give_one_spike():
    operator, truth = ct.Laplace([0, 1]), ct.Spikes([0.43], [2])
    result = ct.recover(operator, operator.measure(truth), ct.Grid(0, 1, 10))
    assert_same(result.spikes, truth, 1e-6, 1e-5)


def test_with_a_lam_the_refit_waits_until_it_is_needed(monkeypatch):
    y = BLUR.measure(THREE)
    with monkeypatch.context() as patch:
        patch.delattr(polish.Polish, "run")
        result = ct.recover(BLUR, y, lam=0.01)
        assert result.converged
        assert len(result.raw) >= 3
    y[:] = 0
    assert_same(result.spikes, THREE, 1e-6, 1e-5)
    assert copy.deepcopy(result).to_dict() == result.to_dict()
    assert dataclasses.replace(result, lam=1).spikes is result.spikes


def test_a_crowded_line_of_spikes():
    operator, rng = blur(2000, 0.002), np.random.default_rng(0)
    positions = (np.arange(100) + rng.uniform(0.1, 0.9, 100)) / 100
    truth = ct.Spikes(positions, rng.uniform(0.5, 2, 100))
    result = ct.recover(operator, noisy(operator, truth, 1e-3), false_alarm=1e-3)
    assert_same(result.spikes, truth, 2e-4, 0.1)


@pytest.mark.parametrize("dimension", [1, 2])
def test_a_kernel_with_no_samples_is_refitted_from_inner_products(dimension):
    kernel = (
        ct.Product(*[ct.GaussianKernel(0.07)] * 2) if dimension == 2 else ct.GaussianKernel(0.07)
    )
    truth = ct.Spikes(np.array(PLANE)[:, :dimension], [1, -2, 0.5])
    result = ct.recover(kernel, truth)
    assert_same(result.spikes, truth, 1e-7, 1e-6)
    assert result.noise_std == 0
    assert ct.mmd(result.raw, truth) > 1e-4  # the minimiser itself is biased


@pytest.mark.parametrize("std", [0, 1e-8])
def test_a_spike_a_hundred_thousand_times_weaker_is_found(std):
    truth = ct.Spikes([0.3071, 0.42, 0.8], [1, 1e-5, -1e-3])
    result = ct.recover(BLUR, noisy(BLUR, truth, std), false_alarm=1e-3)
    assert_same(result.spikes, truth, 1e-3, 0.01)


@pytest.mark.parametrize("second", [1, 0.3, -1, 1j])
@pytest.mark.parametrize("lam", [None, 0.05])
def test_a_true_pair_within_one_cell_stays_apart(second, lam):
    truth = ct.Spikes([0.49, 0.515], [1, second])
    result = ct.recover(
        BLUR, noisy(BLUR, truth, 1e-4), ct.Grid(0, 1, 21), lam=lam, false_alarm=1e-3
    )
    assert_same(result.spikes, truth, 0.002, 0.1)


@pytest.mark.parametrize("operator", [blur(100, 0.03), ct.Fourier(7)], ids=repr)
@pytest.mark.parametrize(
    ("places", "amplitudes"),
    [
        ([-0.26, 0.01, 0.25], [1.3, 1.8, 0.9]),
        ([-0.45, 0, 0.45], [2, 1.9, 0.8]),
        ([-1.7, -0.6, 0.5, 1.8], [1.4, 0.7, 0.6, 1.1]),
        ([-2.4, -1.1, 0, 1.05, 2.4], [1.9, -2, -0.9, 1.7, 0.6]),
    ],
)
def test_a_tight_noiseless_cluster_gives_the_truth(operator, places, amplitudes):
    truth = ct.Spikes(0.503 + 0.04 * np.array(places), amplitudes)  # both widths are about 0.04
    assert_same(ct.recover(operator, operator.measure(truth)).spikes, truth, 1e-5, 1e-3)


@pytest.mark.parametrize("lam", [1e-2, 1e-4])
def test_a_small_lam_lets_no_noise_into_the_estimate(lam):
    operator, rng = blur(700, 4 / 700), np.random.default_rng(0)
    truth = ct.Spikes((np.arange(40) + rng.uniform(0.2, 0.8, 40)) / 40, rng.uniform(0.5, 1.5, 40))
    y = noisy(operator, truth, 0.01)
    result = ct.recover(operator, y, method="lasso", lam=lam, false_alarm=1e-3)
    assert len(result.raw) > 100
    assert_same(result.spikes, truth, 1e-3, 0.2)


def test_a_spike_split_by_a_border_is_merged():
    truth = ct.Spikes([0.525], [1])
    result = ct.recover(BLUR, noisy(BLUR, truth, 0.01), ct.Grid(0, 1, 21), lam=0.1)
    assert len(result.raw) > 1
    assert_same(result.spikes, truth, 0.002, 0.02)


def test_many_equal_spikes_are_not_taken_for_noise():
    rng = np.random.default_rng(3)
    positions = (np.arange(13) + rng.uniform(0, 0.4, 13)) / 13
    truth, fourier = ct.Spikes(positions, np.exp(2j * np.pi * rng.uniform(size=13))), ct.Fourier(20)
    result = ct.recover(fourier, noisy(fourier, truth, 0.05), false_alarm=1e-3)
    assert_same(result.spikes, truth, 0.003, 0.1, 1)


@pytest.mark.parametrize("seed", [23, 424])
def test_a_collapsed_pair_gives_way_to_the_spike_that_it_imitates(seed):
    rng, fourier = np.random.default_rng(seed), ct.Fourier(20)
    positions = np.cumsum(0.014 + 0.832 * rng.dirichlet(np.ones(12))) % 1
    truth = ct.Spikes(positions, rng.uniform(0.5, 2, 12) * np.exp(2j * np.pi * rng.random(12)))
    y = fourier.measure(truth) + 0.01 * (rng.normal(size=41) + 1j * rng.normal(size=41))
    assert_same(ct.recover(fourier, y).spikes, truth, 0.002, 0.3, 1)


def test_a_large_lam_drops_weak_spikes_without_calling_them_noise():
    y = noisy(BLUR, THREE, 0.01)
    norm = np.linalg.norm(BLUR.measure(ct.Spikes([0.5])))
    for level, count in [(0.5, 3), (1.5, 1), (2.5, 0)]:
        result = ct.recover(BLUR, y, lam=level * norm)
        assert len(result.spikes) == count
        assert result.noise_std == pytest.approx(0.01, rel=0.2)


def test_a_source_outside_the_grid_is_neither_reported_nor_imitated():
    result = ct.recover(BLUR, BLUR.measure(THREE), ct.Grid(0.25, 0.72, 15))
    assert_same(result.spikes, ct.Spikes([0.5049], [2]), 1e-7, 1e-6)


@pytest.mark.parametrize(
    ("kind", "method"),
    [("real", "sr-lasso"), ("complex", "cbp"), ("complex", "sr-lasso"), ("symmetric", "lasso")],
)
def test_pure_noise_raises_alarms_at_the_stated_rate(kind, method):
    operator, rng = BLUR if kind == "real" else ct.Fourier(20), np.random.default_rng(1)
    alarms = np.zeros(2)
    for _ in range(60):
        y = rng.normal(size=operator.shape)
        if kind == "complex":
            y = y + 1j * rng.normal(size=41)
        elif kind != "real":
            y = np.fft.fftshift(np.fft.fft(y))
        result = ct.recover(operator, y, method=method, false_alarm=0.3)
        alarms += len(result.spikes) > 0, len(result.raw) > 0
    assert (np.abs(alarms - 18) <= 10.6).all()  # three binomial deviations


@pytest.mark.parametrize("method", ["sr-lasso", "lasso", "cbp"])
@pytest.mark.parametrize("y", [np.zeros(80), ct.Spikes([])], ids=["samples", "spikes"])
def test_zero_data_give_no_spikes(y, method):
    result = ct.recover(BLUR, y, method=method)
    assert (len(result.spikes), len(result.raw), result.noise_std, result.gap) == (0, 0, 0, 0)
    assert "no spikes" in repr(result)


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([1e-9, 1e9]), st.sampled_from([1e-9, 1e9]))
def test_units_do_not_matter(seed, length, mass):
    y = noisy(BLUR, THREE, 0.02, seed)
    plain, scaled = ct.recover(BLUR, y), ct.recover(blur(80, 0.03, length), mass * y)
    assert scaled.lam == pytest.approx(mass * plain.lam, rel=1e-3)
    expected = ct.Spikes(length * plain.spikes.positions, mass * plain.spikes.amplitudes)
    assert_same(scaled.spikes, expected, 1e-5 * length, 1e-3)


def test_a_given_noise_level_sets_lam():
    y = noisy(BLUR, THREE, 0.05)
    low, high = (ct.recover(BLUR, y, noise_std=std) for std in (0.05, 0.1))
    assert (low.noise_std, high.noise_std) == (0.05, 0.1)
    assert high.lam == pytest.approx(2 * low.lam)


def test_an_unreachable_tolerance_warns():
    with pytest.warns(ct.ConvergenceWarning):
        result = ct.recover(BLUR, noisy(BLUR, THREE, 0.01), tol=1e-30)
    assert not result.converged
    assert "NOT converge" in repr(result)


def test_the_result_checks_its_own_estimate():
    grid, truth = ct.Grid(0, 1, 21), ct.Spikes([0.21, 0.705], [1, 2])
    report = ct.recover(BLUR, truth, grid, tau=0.9).check()
    assert report.ic.value == pytest.approx(ct.check(BLUR, truth, grid, tau=0.9).ic.value)


@pytest.mark.parametrize("name", ["blur", "wrap-around", "image", "volume"])
def test_the_result_pickles_prints_and_plots(name):
    import matplotlib.pyplot as plt

    operator, grid, truth = PROBLEMS[name]
    result = pickle.loads(pickle.dumps(ct.recover(operator, truth, grid)))
    assert len(json.loads(json.dumps(result.to_dict()))["spikes"]["positions"]) == 3
    for shown in (result, ct.recover(operator, ct.Spikes([]), grid)):
        lines = {line.get_label(): line for line in shown.plot().lines}
        assert len(lines["raw"].get_xdata()) == len(shown.raw)
    plt.close("all")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"y": np.full(80, np.nan)}, "finite"),
        ({"y": np.zeros(79)}, "shape"),
        ({"y": ct.Spikes([3.0])}, "outside the grid"),
        ({"operator": "blur"}, "Operator"),
        ({"operator": ct.GaussianKernel(1), "grid": ct.Grid(0, 1, 9)}, "no samples"),
        ({"operator": ct.Laplace(np.arange(80))}, "give a grid"),
        ({"operator": ct.GaussianBlur(np.arange(80), 1e-4)}, "grid"),
        ({"grid": ct.Grid(0, 1, (4, 4))}, "axes"),
        ({"method": "omp"}, "method"),
        ({"lam": 0}, "lam"),
        ({"tau": -1}, "tau"),
        ({"false_alarm": 1}, "false_alarm"),
        ({"noise_std": -1}, "noise_std"),
        ({"rigorous": True}, "rigorous"),
        ({"y": ct.Spikes([0.5], [-1]), "method": "cbp"}, "positive"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.recover(**({"operator": BLUR, "y": np.ones(80)} | changes))
