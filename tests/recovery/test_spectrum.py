"""`line_spectrum`, on signals in closed form and on a measured decay."""

import numpy as np
import pytest

import certify as ct

F, D, A = np.array([31.0, 120.0, 141.0]), np.array([5.0, 30.0, 0.0]), np.array([1, 2j, -0.5 + 0.2j])


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(("count", "sign", "damped"), [(200, 1, 1), (201, -1, 1), (128, -1, 0)])
def test_lines_are_found_in_hertz(count, sign, damped, real):
    t = 0.0037 + np.arange(count) / 500
    y = np.exp(np.outer(t, sign * 2j * np.pi * F - D * damped)) @ A
    y = y + 0.01 * np.random.default_rng(0).normal(size=(count, 2)) @ [1, 1j]
    y = y.real if real else y
    found = ct.line_spectrum(y, 500, sign=sign, start=0.0037, damped=bool(damped))
    np.testing.assert_allclose(found.frequencies, F, atol=0.1)
    np.testing.assert_allclose(found.dampings, D * damped, atol=0.6)
    np.testing.assert_allclose(found.amplitudes, A, atol=0.03)
    assert found.noise_std == pytest.approx(0.01, rel=0.15)
    assert np.abs(y - found.fitted).max() < 0.05


def test_a_real_offset_decay_and_nyquist_tone():
    t = np.arange(100)
    y = 3 + 2 * np.exp(-0.1 * t) + np.cos(0.9 * t) - 0.5 * (-1.0) ** t
    found = ct.line_spectrum(y)
    order = np.argsort(-np.abs(found.amplitudes))
    np.testing.assert_allclose(found.amplitudes[order], [3, 2, 1, -0.5], atol=1e-6)
    np.testing.assert_allclose(found.frequencies[order], [0, 0, 0.9 / 2 / np.pi, 0.5], atol=1e-7)


def test_silence_has_no_lines():
    found = ct.line_spectrum(np.zeros(16))
    assert len(found) == 0
    assert "No lines" in repr(found)


def test_phosphorus(public_data):
    y = np.loadtxt(public_data / "phosphorus" / "fid.txt") @ [1, 1j]
    found = ct.line_spectrum(y, 10_000, start=300e-6)
    strongest = np.sort(found.frequencies[np.argsort(-np.abs(found.amplitudes))[:8]]) / 120
    np.testing.assert_allclose(
        strongest, [-16.16, -7.51, -2.46, 0, 2.95, 3.51, 4.82, 6.76], atol=0.1
    )
    assert len(found) <= 16  # the published fit has 12 lines, whose multiplets make 16
    assert len(found.plot().lines[-1].get_xdata()) == len(found)


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [(np.ones((4, 4)), {}, "vector"), ([1, 2], {}, "vector"), (np.ones(8), {"rate": -1}, "rate")],
)
def test_bad_input(y, options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.line_spectrum(y, **options)
