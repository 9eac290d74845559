"""Simple scenes for the tests of `recover`."""

import numpy as np

import certify as ct


def blur(count, sigma, unit=1.0):
    return ct.GaussianBlur(unit * np.linspace(0, 1, count), unit * sigma)


def noisy(operator, spikes, std, seed=0):
    rng, y = np.random.default_rng(seed), operator.measure(spikes)
    imaginary = 1j * rng.normal(size=y.shape) if np.iscomplexobj(y) else 0
    return y + std * (rng.normal(size=y.shape) + imaginary)


def assert_same(found, truth, distance, share, period=None):
    matching = ct.match(found, truth, distance, period)
    assert matching.jaccard == 1, found
    i, j = matching.pairs.T
    np.testing.assert_allclose(found.amplitudes[i], truth.amplitudes[j], rtol=share)


BLUR = blur(80, 0.03)
THREE = ct.Spikes([0.213, 0.5049, 0.771], [1.0, 2.0, 0.7])
