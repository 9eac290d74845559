"""BLASSO, CBLasso and the minimal extrapolation, against the SDP, closed forms and simulation."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

import certify as ct
from certify.recovery.feasibility import prove_feasible
from certify.recovery.result import UNRELIABLE

CASES = json.loads((Path(__file__).parents[1] / "cases" / "off_grid.json").read_text())
DEMO = ct.Spikes([0.5 - 3 / 80, 0.5, 0.5 + 6 / 80], [1, 1, -1])
BLUR = ct.GaussianBlur(np.linspace(0, 1, 60), 0.04)
LINE = ct.GaussianBlur(np.arange(12), 1.2)
SCENES = {
    "fourier": (ct.Fourier(20), ct.Spikes([0.0004, 0.3, 0.42], [1, 1j, -2]), None),
    "blur": (BLUR, ct.Spikes([0.2, 0.33, 0.7], [1, 2, -1]), None),
    "complex blur": (BLUR, ct.Spikes([0.2, 0.6], [1j, 2]), None),
    "laplace": (ct.Laplace(np.linspace(0, 3, 50)), ct.Spikes([1, 6]), ct.Grid(0.1, 20, 10)),
    "lines": (ct.Lines(40, 8.0, sign=-1, start=0.3), ct.Spikes([-3.95, 1.2], [1, 2j]), None),
    "damped": (ct.DampedLines(64), ct.Spikes([[-0.1, 0.02], [0.15, 0.05]], [1j, 2]), None),
    "volume": (ct.Product(LINE, LINE, LINE), ct.Spikes([[3, 4, 5], [6, 8, 6]]), None),
}


def noise(rng, shape, is_complex=True):
    return rng.normal(size=(*shape, 2)) @ [1, 1j if is_complex else 0]


def small_problem(seed=0):
    operator = ct.Fourier(6)
    y = operator.measure(ct.Spikes([0.2, 0.6], [1, -1j]))
    return operator, y + 0.2 * noise(np.random.default_rng(seed), y.shape)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_cases(case):
    y, expected = np.array(case["y"]) @ [1, 1j], case["expected"]
    result = ct.recover(ct.Fourier(case["fc"]), y, method=case["method"], lam=case["lam"])
    amplitudes = np.array(expected["amplitudes"]) @ [1, 1j]
    np.testing.assert_allclose(result.raw.positions, expected["positions"], rtol=0, atol=1e-8)
    np.testing.assert_allclose(result.raw.amplitudes, amplitudes, rtol=0, atol=1e-7)
    assert result.residual_rms == pytest.approx(expected["residual_rms"], abs=1e-8)


@pytest.mark.parametrize(("method", "lam"), [("cblasso", 0.42), ("blasso", 0.3), ("bme", None)])
def test_agrees_with_the_semidefinite_programme(method, lam):
    sdp = pytest.importorskip("theory_checks.sdp")
    operator, y = small_problem()
    ours, theirs = ct.recover(operator, y, method=method, lam=lam), sdp.solve(y, lam or 0, method)
    np.testing.assert_allclose(ours.raw.positions, theirs.positions, atol=1e-5)
    np.testing.assert_allclose(ours.raw.amplitudes, theirs.amplitudes, atol=1e-4)
    t = np.linspace(0, 1, 50)
    np.testing.assert_allclose(ours.dual_polynomial(t), sdp.polynomial(theirs.c, t), atol=2e-3)
    if method == "bme":
        assert ct.lam_min(operator, y) == pytest.approx(
            1 / 13**0.5 / np.linalg.norm(theirs.c), 1e-5
        )


@pytest.mark.parametrize("method", ["blasso", "cblasso"])
@pytest.mark.parametrize("scene", SCENES)
def test_defaults_find_the_spikes_and_raw_is_optimal(scene, method):
    operator, truth, grid = SCENES[scene]
    clean = operator.measure(truth)
    y = clean + 1e-3 * noise(np.random.default_rng(1), clean.shape, np.iscomplexobj(clean))
    result = ct.recover(operator, y, grid, method=method, false_alarm=0.01)
    np.testing.assert_allclose(result.spikes.positions, truth.positions, atol=0.05)
    np.testing.assert_allclose(result.spikes.amplitudes, truth.amplitudes, atol=0.02)
    assert result.noise_std == pytest.approx(1e-3, rel=0.3)
    assert result.misfit is None

    r = (y - operator.measure(result.raw)).ravel()
    level = result.lam * (np.linalg.norm(r) if method == "cblasso" else 1)
    box = result.region
    anywhere = np.random.default_rng(2).uniform(box.start, box.stop, (1000, operator.dimension))
    atoms = operator.jets(np.r_[result.raw.points, anywhere])[:, 0]
    p = atoms.conj() @ r / np.linalg.norm(atoms, axis=1) / level
    np.testing.assert_allclose(p[: len(result.raw)], np.sign(result.raw.amplitudes), atol=1e-7)
    assert np.abs(p).max() <= 1 + 1e-7


@pytest.mark.parametrize("method", ["blasso", "cblasso", "bme"])
@pytest.mark.parametrize("operator", [ct.Fourier(20), BLUR, ct.GaussianKernel(0.05)], ids=repr)
def test_noiseless_data_give_the_spikes(operator, method):
    truth = ct.Spikes([0.2, 0.3, 0.7], [1, 2, -1e-3])
    for y in [truth] + ([operator.measure(truth)] if operator.shape else []):
        result = ct.recover(operator, y, method=method)
        np.testing.assert_allclose(result.spikes.positions, truth.positions, atol=1e-8)
        np.testing.assert_allclose(result.spikes.amplitudes, truth.amplitudes, rtol=1e-7)
        assert result.noise_std == 0
        assert result.status == ("regular" if method == "blasso" else "exact")


@pytest.mark.parametrize("method", ["blasso", "cblasso"])
@pytest.mark.parametrize("std", [0, 1e-10])
def test_a_spike_a_million_times_weaker_is_found(method, std):
    operator, truth = ct.Fourier(25), ct.Spikes([0.2, 0.5, 0.8], [1, 1e-3, 1e-6])
    y = operator.measure(truth) + std * noise(np.random.default_rng(0), (51,))
    found = ct.recover(operator, y, method=method).spikes
    np.testing.assert_allclose(found.amplitudes, truth.amplitudes, rtol=1e-3)


@given(st.integers(0, 10_000))
def test_the_minimiser_vanishes_at_lam_max(seed):
    operator, y = small_problem(seed)
    top = np.abs(np.fft.fft(y, 2**16)).max() / math.sqrt(13)
    for method, expected in ("blasso", top), ("cblasso", top / np.linalg.norm(y)):
        lam = ct.lam_max(operator, y, method=method)
        assert lam == pytest.approx(expected, rel=1e-6)
        assert ct.recover(operator, y, method=method, lam=1.000001 * lam).status == "empty"
        assert len(ct.recover(operator, y, method=method, lam=0.999999 * lam).raw) == 1


def test_overfitting_starts_at_lam_min():
    operator, y = small_problem()
    lam = ct.lam_min(operator, y)
    below, above = (ct.recover(operator, y, method="cblasso", lam=k * lam) for k in (0.99, 1.01))
    assert (below.status, below.residual_rms) == ("overfitting", 0)
    assert "OVERFITS" in repr(below)
    assert math.isnan(below.noise_std)
    np.testing.assert_allclose(operator.measure(below.raw), y, atol=1e-9)
    assert above.status == "regular"
    assert above.residual_rms > 0


def test_a_dual_polynomial_of_constant_modulus():
    operator, y, t = ct.Fourier(10), np.eye(21)[10], np.linspace(0, 1, 33)
    assert ct.lam_min(operator, y) == pytest.approx(21**-0.5, rel=1e-6)
    for lam, modulus, status in (0.1, 1, "overfitting"), (0.5, 2 / 21**0.5, "empty"):
        result = ct.recover(operator, y, method="cblasso", lam=lam)
        assert result.status == status
        np.testing.assert_allclose(np.abs(result.dual_polynomial(t)), modulus, atol=1e-6)


@pytest.mark.parametrize(("fc", "rate"), [(5, 0.2), (80, 0.05), (10_000, 1e-6)])
def test_rice_bound_in_closed_form(fc, rate):
    lam, n = ct.rice_lam(ct.Fourier(fc), rate), 2 * fc + 1
    factor = 2 * math.sqrt(math.pi * fc * (fc + 1) / 3) * math.exp(gammaln(n) - gammaln(n - 0.5))
    bound = (1 - lam**2) ** (n - 1) + factor * lam * (1 - lam**2) ** (n - 1.5)
    assert bound == pytest.approx(rate, rel=2e-3)


@pytest.mark.parametrize(
    ("operator", "counts", "real"),
    [
        (ct.Fourier(80), 2000, False),
        (ct.Lines(100), 1500, True),
        (BLUR, 300, True),
        (BLUR, 300, False),
        (ct.Product(LINE, LINE), 50, True),
        (ct.DampedLines(32), (200, 25), False),
    ],
    ids=repr,
)
def test_false_alarm_rate(operator, counts, real):
    grid = ct.Grid(*np.transpose(operator.extent), counts)
    atoms = operator.jets(grid.at(np.arange(grid.size)))[:, 0]
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    draws = noise(np.random.default_rng(0), (atoms.shape[1], 2000), not real)
    highest = np.abs(atoms @ draws).max(0) / np.linalg.norm(draws, axis=0)
    assert np.mean(highest > ct.rice_lam(operator, real=real)) == pytest.approx(0.05, abs=0.02)


def test_default_lam_on_noise_and_on_the_demonstration():
    operator, rng = ct.Fourier(80), np.random.default_rng(0)
    alone = [ct.recover(operator, noise(rng, (161,)), method="cblasso") for _ in range(1000)]
    assert np.mean([len(r.spikes) > 0 for r in alone]) == pytest.approx(0.05, abs=0.02)
    draws = operator.measure(DEMO) + noise(rng, (100, 161)) / math.sqrt(2)
    stds = [ct.recover(operator, y, method="cblasso").noise_std for y in draws]
    assert np.median(stds) == pytest.approx(2**-0.5, rel=0.02)


def test_many_equal_spikes_do_not_hide_one_another():
    operator, rng = ct.Fourier(80), np.random.default_rng(0)
    truth = ct.Spikes((np.arange(30) + rng.uniform(0.1, 0.5, 30)) / 30)
    y = operator.measure(truth) + 0.05 * noise(rng, (161,))
    found = ct.recover(operator, y, method="cblasso").spikes
    np.testing.assert_allclose(found.positions, truth.positions, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_crowded_spikes_are_not_overfitted(seed):
    operator, rng = ct.Fourier(20), np.random.default_rng(seed)
    positions = (np.arange(12) + rng.uniform(0, 0.8, 12)) / 12
    truth = ct.Spikes(positions, np.exp(2j * np.pi * rng.random(12)))
    y = operator.measure(truth) + 0.01 * noise(rng, (41,))
    result = ct.recover(operator, y, method="cblasso", false_alarm=0.01)
    assert ct.match(result.spikes, truth, 1e-3, 1).jaccard == 1


@pytest.mark.parametrize("method", ["blasso", "cblasso"])
@pytest.mark.parametrize(
    ("operator", "count"),
    [(ct.Fourier(5), 3), (ct.Fourier(12), 6), (ct.GaussianBlur(np.linspace(0, 1, 30), 0.04), 5)],
)
def test_weak_spikes_of_a_short_record_are_not_counted_as_noise(operator, count, method):
    rng = np.random.default_rng(0)
    for _ in range(4):
        positions = (np.arange(count) + rng.uniform(0.3, 0.7, count)) / count
        truth = ct.Spikes(positions, np.geomspace(1, 0.2, count) * rng.choice([-1, 1], count))
        y = operator.measure(truth) + 0.02 * noise(rng, operator.shape, operator.is_complex)
        result = ct.recover(operator, y, method=method, false_alarm=0.01)
        assert ct.match(result.spikes, truth, 0.02).jaccard == 1
        assert result.noise_std == pytest.approx(0.02, rel=0.6)


def test_a_multiplet_of_sharp_lines_is_no_imitation():
    operator = ct.DampedLines(256)
    truth = ct.Spikes(np.c_[0.02 * np.arange(10), np.full(10, 0.005)])
    y = operator.measure(truth) + 0.1 * noise(np.random.default_rng(0), (256,))
    result = ct.recover(operator, y, method="cblasso", false_alarm=0.01)
    assert ct.match(result.spikes, truth, 0.002).jaccard == 1
    assert result.misfit not in UNRELIABLE


def test_noiseless_spikes_that_the_data_cannot_determine_are_flagged():
    rng = np.random.default_rng(0)
    truth = ct.Spikes(rng.random(20), noise(rng, (20,)))
    assert "more spikes than" in ct.recover(ct.Fourier(5), truth, method="bme").misfit


@pytest.mark.parametrize(("length", "height"), [(1e9, 1e-9), (1e-9, 1e9)])
def test_units_do_not_matter(length, height):
    y = BLUR.measure(SCENES["blur"][1]) + 0.02 * np.random.default_rng(0).normal(size=60)
    plain = ct.recover(BLUR, y, method="cblasso").raw
    scaled = ct.GaussianBlur(BLUR.samples * length, BLUR.sigma * length)
    raw = ct.recover(scaled, y * height, method="cblasso").raw
    np.testing.assert_allclose(raw.positions / length, plain.positions, atol=1e-9)
    np.testing.assert_allclose(raw.amplitudes / height, plain.amplitudes, atol=1e-8)


@pytest.mark.parametrize("scene", ["fourier", "blur", "kernel"])
def test_feasibility_is_proved_and_a_false_bound_refuted(scene):
    operator, y = {
        "fourier": small_problem(),
        "blur": (LINE, ct.Spikes([3, 7], [1, -1])),
        "kernel": (ct.GaussianKernel(1.0), ct.Spikes([3, 7], [1, -1])),
    }[scene]
    result = ct.recover(operator, y, method="blasso", lam=0.3, rigorous=True)
    assert result.proved is True
    assert prove_feasible(result._scan, result._residual, result._bound * (1 - 1e-7)) is False


def test_assumptions_plots_and_pickling():
    operator = ct.Fourier(80)
    y = operator.measure(DEMO) + noise(np.random.default_rng(0), (161,)) / math.sqrt(2)
    result = pickle.loads(pickle.dumps(ct.recover(operator, y, method="cblasso")))
    facts = result.assumptions
    assert facts.separation.value == pytest.approx(3 / 80, rel=0.05)
    assert facts.sampling_rate.value == pytest.approx(3 * result.lam, rel=0.15)
    assert facts.separation.holds
    assert not facts.holds
    assert json.loads(json.dumps(result.to_dict()))["status"] == "regular"
    assert result.plot_dual().lines[0].get_ydata().max() == pytest.approx(1, abs=0.01)


def test_check_takes_damped_lines():
    spikes, grid = ct.Spikes([[0.125, 0.1]]), ct.Grid((0, 0.05), (0.25, 0.15), (5, 3))
    floats, balls = (
        ct.check(ct.DampedLines(16), spikes, grid, tau=0.9, rigorous=r) for r in (False, True)
    )
    assert balls.ic.value == pytest.approx(floats.ic.value, rel=1e-9)


@pytest.mark.parametrize(
    ("operator", "y", "options", "cause"),
    [
        (BLUR, np.ones(59), {}, "shape"),
        (BLUR, np.full(60, np.nan), {}, "finite"),
        (BLUR, np.full(60, 1e200), {}, "rescale"),
        (BLUR, np.ones(60), {"lam": 0}, "lam"),
        (BLUR, np.ones(60), {"false_alarm": 1}, "false_alarm"),
        (BLUR, np.ones(60), {"method": "bme", "lam": 1}, "no lam"),
        (BLUR, np.ones(60), {"grid": ct.Grid((0, 0), 1, 5)}, "axes"),
        (BLUR, ct.Spikes([2.0]), {}, "outside"),
        (ct.Laplace([1, 2]), np.ones(2), {}, "give a grid"),
        (ct.GaussianKernel(1), np.ones(2), {"grid": ct.Grid(0, 1, 5)}, "no samples"),
        (ct.Lines(10), np.ones(10), {"grid": ct.Grid(0, 0.5, 9, periodic=True)}, "period"),
        (ct.DampedLines(8), np.ones(8), {"rigorous": True}, "one dimension"),
        (ct.Fourier(1000), np.ones(2001), {"rigorous": True}, "limited"),
    ],
)
def test_bad_input(operator, y, options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.recover(operator, y, **({"method": "cblasso"} | options))


@pytest.mark.parametrize(("fc", "count"), [(4, 2), (10, 4), (10, 6), (20, 12)])
@pytest.mark.parametrize("std", [0, 1e-3])
def test_spikes_in_a_short_record_do_not_hide_one_another(fc, count, std):
    operator, rng = ct.Fourier(fc), np.random.default_rng(0)
    truth = ct.Spikes((np.arange(count) + rng.uniform(0.3, 0.5, count)) / count)
    y = operator.measure(truth) + std * noise(rng, operator.shape)
    found = ct.recover(operator, y, method="cblasso", false_alarm=0.01).spikes
    np.testing.assert_allclose(found.positions, truth.positions, atol=1e-9 + std)


def test_a_lam_lost_in_rounding_warns():
    operator, y = ct.Fourier(5), ct.Spikes([0.2, 0.6])
    with pytest.warns(ct.ConvergenceWarning):
        assert not ct.recover(operator, y, method="blasso", lam=1e-30).converged
    assert ct.recover(operator, y, method="cblasso", lam=1e-300).status == "exact"


def test_a_spline_is_refused_a_proof():
    psf = ct.MeasuredPSF(np.exp(-(np.arange(-12, 13) ** 2) / 8), shape=(40,))
    with pytest.raises(ct.InputError, match="one smooth formula"):
        ct.recover(psf, ct.Spikes([12.0]), method="blasso", lam=0.01, rigorous=True)


@pytest.mark.parametrize("method", ["blasso", "cblasso"])
@pytest.mark.parametrize("std", [0, 0.05])
@pytest.mark.parametrize(
    ("operator", "inside", "outside", "grid"),
    [
        (ct.Fourier(40), [-0.03], [0.1, 0.3, 0.8], ct.Grid(-0.05, 0.05, 2)),
        (ct.GaussianBlur(np.arange(100), 2), [45, 55], [10, 30, 63], ct.Grid(45, 60, 20)),
    ],
)
def test_sources_outside_the_region_are_not_noise(operator, inside, outside, grid, method, std):
    y = operator.measure(ct.Spikes(inside + outside, [0.5] * len(inside) + [5] * len(outside)))
    y = y + std * noise(np.random.default_rng(0), y.shape, operator.is_complex)
    result = ct.recover(operator, y, grid, method=method)
    assert result.spikes.positions == pytest.approx(inside, rel=0.01)
    assert result.noise_std == pytest.approx(std, rel=0.2)
    again = ct.recover(operator, y, grid, method=method, lam=result.lam)
    assert result.converged
    assert again.residual_rms == pytest.approx(result.residual_rms)


@pytest.mark.parametrize("method", ["blasso", "cblasso"])
def test_a_source_just_beyond_the_samples_leaves_no_ghost(method):
    y = BLUR.measure(ct.Spikes([-0.02, 0.6])) + 0.01 * np.random.default_rng(1).normal(size=60)
    result = ct.recover(BLUR, y, method=method)
    assert result.spikes.positions == pytest.approx([-0.02, 0.6], abs=0.005)
    assert result.noise_std == pytest.approx(0.01, rel=0.25)


def test_a_grid_that_leaves_out_its_last_step_is_the_whole_circle():
    y = ct.Fourier(20).measure(ct.Spikes([0.3, 0.99]))
    result = ct.recover(ct.Fourier(20), y, ct.Grid(0, 0.98, 50), method="blasso")
    assert result.spikes.positions == pytest.approx([0.3, 0.99])


@pytest.mark.parametrize("method", ["bme", "cblasso"])
@pytest.mark.parametrize(("scene", "kind"), [("fourier", np.complex64), ("blur", np.float32)])
def test_single_precision_data_are_exact(scene, kind, method):
    operator, spikes, _ = SCENES[scene]
    result = ct.recover(operator, operator.measure(spikes).astype(kind), method=method)
    assert (result.converged, result.status) == (True, "exact")
    assert result.spikes.positions == pytest.approx(spikes.positions, abs=1e-7)


def test_a_region_serves_where_the_circle_is_too_large_to_scan():
    operator = ct.Fourier(frequencies=np.random.default_rng(0).integers(0, 10**9, 30))
    y = operator.measure(ct.Spikes([4e-9]))
    result = ct.recover(operator, y, ct.Grid(0, 1e-8, 2), method="blasso")
    assert result.spikes.positions == pytest.approx([4e-9], rel=1e-6, abs=0)


@pytest.mark.parametrize("operator", [ct.GaussianBlur(np.linspace(0, 1, 100), 0.03), None])
def test_blasso_finds_a_cluster_that_its_least_lam_would_merge(operator):
    truth = ct.Spikes([0.487, 0.502, 0.517], [1, 2, 1])
    y = operator.measure(truth) if operator else truth
    result = ct.recover(operator or ct.GaussianKernel(0.0424), y, method="blasso")
    np.testing.assert_allclose(result.spikes.positions, truth.positions, atol=1e-5)
    assert result.misfit is None
