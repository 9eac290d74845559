import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import certify as ct
from certify.studies.resolve import _crossing
from tests.camera import expose, gaussian, light

QUICK = {"trials": 30, "target": None}


def test_far_bright_emitters_meet_the_shot_noise_bound():
    result = ct.resolve(1.5, 10, 4000, trials=50, target=None)
    alone = np.sqrt((1.5**2 + 1 / 12) / 4000)
    assert result.position_crb == pytest.approx(alone, rel=0.01)
    assert result.separation_crb == pytest.approx(2**0.5 * alone, rel=0.01)
    assert result.separation_rmse == pytest.approx(result.separation_crb, rel=0.3)
    assert (result.success, result.false_split) == (1, 0)
    assert result.success_interval == pytest.approx((0.025 ** (1 / 50), 1))


def test_the_photons_needed_hold_on_independent_frames():
    result = ct.resolve(1.2, 2.0, 500, 20, 1.5, target=0.5, trials=50)
    rng = np.random.default_rng(3)
    arms = np.exp(1j * rng.uniform(0, 7, 100))[:, None] * [1, -1]
    pairs = np.stack([arms.real, arms.imag], axis=-1) + rng.uniform(15, 16, (100, 1, 2))
    means = [light((32, 32), pair, result.photons_needed, gaussian(1.2)) + 20 for pair in pairs]
    found = ct.localize(expose(np.array(means), rng), 1.2, gain=1)
    assert np.mean(np.bincount(found.frames, minlength=100) == 2) == pytest.approx(0.5, abs=0.2)
    assert json.loads(json.dumps(result.to_dict()))["curve"] == result.curve.tolist()
    assert result.plot().lines[0].get_xdata() == pytest.approx(result.curve[:, 0])


@pytest.mark.parametrize("start", [0.01, 700, 1e9])
def test_the_search_finds_a_known_crossing(start):
    assert _crossing(lambda n: n / (n + 100), start, 0.9) == pytest.approx(900, rel=0.01)
    assert _crossing(lambda n: 0.5, start, 0.9) is None


def test_workers_do_not_change_the_result():
    options = {"trials": 55, "target": None, "rng": 4}
    with ThreadPoolExecutor(3) as pool:
        shared = ct.resolve(1.0, 1.8, 250, 10, executor=pool, **options)
    assert 0 < shared.success < 1
    assert shared.to_dict() == ct.resolve(1.0, 1.8, 250, 10, **options).to_dict()


def test_lengths_follow_the_psfs_spacing():
    values = light((21, 21), [(10, 10)], 1, gaussian(1.3))
    pixels = ct.resolve(ct.MeasuredPSF(values), 2.5, 3000, 10, **QUICK)
    metres = ct.resolve(ct.MeasuredPSF(values, 1e-7), 2.5e-7, 3000, 10, **QUICK)
    assert metres.success == pixels.success == 1
    assert metres.separation_crb == pytest.approx(1e-7 * pixels.separation_crb)
    assert metres.separation_rmse == pytest.approx(1e-7 * pixels.separation_rmse, rel=1e-3)


def test_a_pair_closer_than_the_psf_is_trusted_says_so():
    cautious = ct.resolve(1.5, 1.0, 1e6, 10, **QUICK)
    assert cautious.success == 0
    assert "lower closest=" in " ".join(repr(cautious).split())
    assert ct.resolve(1.5, 1.0, 1e6, 10, closest=0.3, **QUICK).success > 0.9


def test_a_pair_that_may_be_one_elliptical_spot_says_so():
    cautious = ct.resolve(1.2, 1.5, 8000, 10, **QUICK)
    assert "elliptical" in repr(cautious)
    assert ct.resolve(1.2, 1.5, 8000, 10, closest=0.4, **QUICK).success > cautious.success + 0.1


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((1, 0, 100), {}, "separation"),
        ((1, 300, 100), {}, "in pixels"),
        ((1, 2, 0), {}, "photons"),
        ((1, 2, 1e30), {}, "photons"),
        ((1, 2, 100, -1), {}, "background"),
        ((1, 2, 100, 1, np.nan), {}, "read_noise"),
        ((1, 2, 100), {"target": 90}, "target"),
        ((1, 2, 100), {"trials": 0}, "trials"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.resolve(*arguments, **options)
