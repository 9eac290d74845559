"""`recover` on data that are not a few spikes in white noise, or that do not determine them."""

import numpy as np
import pytest

import certify as ct
from certify.recovery import polish
from tests.scenes import BLUR, THREE, assert_same, blur, noisy


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(polish, "WORK", 5)
    result = ct.recover(blur(80, 0.036), BLUR.measure(THREE))
    assert not result.settled
    assert "may not be sparse" in repr(result)


@pytest.mark.parametrize("method", ["sr-lasso", "lasso", "cbp"])
@pytest.mark.parametrize(("level", "std"), [(0.3, 0), (-0.3, 0.01), (0.04, 0.01)])
@pytest.mark.parametrize("lam", [None, 0.1])
def test_a_constant_background_is_not_fitted_with_spikes(method, level, std, lam):
    operator, truth = blur(200, 0.01), ct.Spikes([0.213, 0.505, 0.76], [1, 2, 0.7])
    y = operator.measure(truth) + level + std * np.random.default_rng(0).normal(size=200)
    result = ct.recover(operator, y, method=method, lam=lam)
    assert_same(result.spikes, truth, 1e-3, 0.03)
    assert result.background == pytest.approx(level, abs=0.003)
    assert "background" in repr(result)


def test_an_even_row_of_spikes_is_no_background():
    operator, truth = blur(200, 0.01), ct.Spikes(np.linspace(0.02, 0.98, 24), np.ones(24))
    y = operator.measure(truth) + 0.1 * np.random.default_rng(0).normal(size=200)
    result = ct.recover(operator, y)
    assert (result.background, len(result.spikes), result.swarm) == (0, 24, False)


def test_a_kernel_that_is_too_narrow_is_suspected():
    y = blur(100, 0.03).measure(ct.Spikes([0.213, 0.505, 0.76], [1, 2, -0.7]))
    result = ct.recover(blur(100, 0.02), y + 0.01 * np.random.default_rng(0).normal(size=100))
    assert result.swarm
    assert "too narrow" in " ".join(repr(result).split())


@pytest.mark.parametrize("method", ["sr-lasso", "cblasso"])
@pytest.mark.parametrize(
    ("sigma", "added", "reason"),
    [
        (0.01, 0.03 * np.linspace(0, 1, 200), "background"),
        (0.01, 0.1 * np.linspace(0, 1, 200), "background"),
        (0.011, 0, "crowd"),
        (0.01, 0.01 * (-1.0) ** np.arange(200), "not white"),
        (0.01, 0.1 * np.eye(200)[20], "not white"),
    ],
    ids=["faint slope", "slope", "kernel 10% wider", "hum", "hot sample"],
)
def test_data_that_do_not_follow_the_model_are_flagged(sigma, added, reason, method):
    y = noisy(blur(200, sigma), THREE, 0.01) + added
    result = ct.recover(blur(200, 0.01), y, method=method)
    assert reason in result.misfit
    assert "may NOT fit" in repr(result)


def test_a_row_too_dense_to_resolve_is_flagged():
    operator = blur(200, 0.01)
    assert ct.recover(operator, noisy(operator, ct.Spikes(np.arange(0.5, 45) / 45), 0.01)).misfit


@pytest.mark.parametrize("method", ["sr-lasso", "cblasso"])
@pytest.mark.parametrize("seed", range(6))
def test_the_amplitudes_of_a_cancelling_pair_are_right_or_flagged(method, seed):
    truth = ct.Spikes([0.2, 0.5, 0.51], [1, 2, -2])
    rough, fine = (
        ct.recover(BLUR, noisy(BLUR, truth, std, seed), method=method, false_alarm=1e-3)
        for std in (0.01, 1e-5)
    )
    assert 1 < np.abs(rough.spikes.amplitudes).max() < 3 or "cancel" in rough.misfit
    assert_same(fine.spikes, truth, 1e-4, 0.01)
    assert fine.misfit is None


@pytest.mark.parametrize("method", ["sr-lasso", "blasso"])
def test_spikes_that_do_not_reproduce_a_kernels_data_are_flagged(method, monkeypatch):
    truth = ct.Spikes([0, 0.2, 0.42, 0.6, 0.84], [1, -2, 1.5, 1, -1])
    assert ct.recover(ct.GaussianKernel(0.04), truth, method=method).misfit is None
    monkeypatch.setattr(polish, "WORK", 5)
    result = ct.recover(ct.GaussianKernel(1), truth, method=method, lam=0.5)
    assert len(result.spikes) < 5
    assert "do not reproduce" in result.misfit


def hill(*shape):
    t = np.arange(shape[-1]) / shape[-1]
    return 60 + 40 * t + np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("method", ["sr-lasso", "cblasso"])
@pytest.mark.parametrize("shape", [(30_000,), (100, 100)])
def test_a_vast_uneven_background_is_refused(method, shape):
    operator = ct.Product(*(ct.GaussianBlur(np.arange(length), 1) for length in shape))
    with pytest.raises(ct.InputError, match=r"smooth background.*subtract it"):
        ct.recover(operator, hill(*shape), method=method)


def test_a_vast_constant_background_is_not_refused():
    operator, truth = ct.Product(*[blur(100, 0.01)] * 2), ct.Spikes([[0.3, 0.6]], [2])
    result = ct.recover(operator, 5 + noisy(operator, truth, 0.01), false_alarm=1e-3)
    assert_same(result.spikes, truth, 1e-3, 0.02)


def test_a_vast_row_of_overlapping_spikes_is_no_background():
    operator, truth = ct.GaussianBlur(np.arange(21_000), 1.2), ct.Spikes(np.arange(3, 21_000, 7))
    result = ct.recover(operator, noisy(operator, truth, 1e-3), false_alarm=1e-3)
    assert_same(result.spikes, truth, 0.02, 0.01)
