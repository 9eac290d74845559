"""The fast sums of Fourier and the line operators, against plain sums, balls and mpmath."""

import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify as ct
from certify import arithmetic

RNG = np.random.default_rng(0)
OPERATORS = [
    ct.Fourier(7),
    ct.Fourier(700),
    ct.Fourier(frequencies=np.arange(1089) + 5000),
    ct.Fourier(frequencies=np.arange(40) * -0.37 + 0.2),
    ct.Fourier(frequencies=RNG.normal(size=30) * 9),
    ct.Fourier(frequencies=RNG.integers(-5, 6, (30, 2))),
    ct.Lines(1500, 8.0, start=0.3),
    ct.Lines(64, 2.0, sign=-1, start=1.5),
    ct.DampedLines(50, 20.0, start=0.07),
    ct.DampedLines(33, 8.0, sign=-1),
]


def assert_close(value, expected):
    assert value.shape == expected.shape
    assert np.abs(value - expected).max() <= 2e-11 * np.abs(expected).max()


def noise(*shape):
    rng = np.random.default_rng(1)
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
def test_fast_sums_equal_the_sums_of_the_atoms(operator):
    rng = np.random.default_rng(2)
    x, other = rng.random((4, operator.dimension)), rng.random((2, 3, operator.dimension))
    jets, y = operator.jets(x, 2), noise(*operator.shape)
    weights = noise(*jets.shape[:2])
    assert_close(operator.correlate(y, x, 2), jets.conj() @ y)
    assert_close(operator.combine(x, weights, 2), np.tensordot(weights, jets, 2))
    expected = np.einsum("iam,njbm->niajb", jets.conj(), operator.jets(other, 1))
    assert_close(operator.inner(x, other, 2, 1), expected)
    assert_close(operator.self_inner(x, 2, 2), jets.conj() @ jets.swapaxes(1, 2))
    assert not operator.combine(x[:0], weights[:0], 2).any()
    assert_close(pickle.loads(pickle.dumps(operator)).jets(x, 2), jets)


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
@pytest.mark.parametrize(
    "span", [(0, 1, 32, True), (-0.5, 0.5, 21), (0.13, 0.71, 19), (0, 4, 33), (-4, 4, 64, True)]
)
def test_correlation_on_a_grid(operator, span):
    grid = ct.Grid((span[0],) * operator.dimension, *span[1:])
    y = noise(*operator.shape)
    expected = operator.jets(grid.at(np.arange(grid.size)), 2).conj() @ y
    assert_close(operator.correlate_grid(y, grid, 2), expected)


@pytest.mark.parametrize("operator", [op for op in OPERATORS if op.shape[0] < 100], ids=repr)
def test_balls_agree_with_floats(operator):
    x = np.array([[0.125, 0.75], [0.3, 0.1]])[:, : operator.dimension]
    with arithmetic.precision(100) as lift:
        pairs, unit = operator.inner(lift(x), lift(x), 1, 2), operator.normalizer(lift(x), 1)
    assert arithmetic.radius(pairs).max() < 1e-18
    assert_close(arithmetic.to_float(pairs), operator.inner(x, x, 1, 2))
    assert_close(arithmetic.to_float(unit), operator.normalizer(x, 1))


@given(st.floats(0, 1), st.floats(1e-9, 1e-2))
def test_inner_products_keep_their_digits_at_a_large_cut_off(x, shift):
    n, other = 200_001, x + shift
    with mpmath.workdps(40):
        angle = mpmath.pi * (mpmath.mpf(other) - mpmath.mpf(x))
        dirichlet = float(mpmath.sin(n * angle) / mpmath.sin(angle))
    value = ct.Fourier(n // 2).inner(np.array([[x]]), np.array([[other]])).item()
    assert abs(value - dirichlet) < 4e-15 * n


@pytest.mark.parametrize("sign", [1, -1])
def test_line_atoms_and_their_derivatives(sign):
    t = 3e-4 + np.arange(10) / 1e4
    atom = np.exp((sign * 2j * np.pi * 432.0 - 50.0) * t)
    jets = ct.DampedLines(10, 1e4, sign=sign, start=3e-4).jets(np.array([432.0, 50.0]), 1)
    assert_close(jets, np.stack([atom, sign * 2j * np.pi * t * atom, -t * atom]))
    undamped = ct.Lines(10, 1e4, sign=sign, start=3e-4).measure(ct.Spikes([432.0]))
    assert_close(undamped, atom * np.exp(50.0 * t))


def test_lines_have_a_period_only_after_a_whole_number_of_samples():
    assert ct.Lines(10, 1e4, start=3e-4).periods == (1e4,)
    assert ct.Lines(10, 1e4, start=2.5e-4).periods == (None,)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ct.Fourier(frequencies=np.ones((3, 4))), "columns"),
        (lambda: ct.Fourier(frequencies=[]), "frequencies"),
        (lambda: ct.Lines(1), "count"),
        (lambda: ct.Lines(8, 0), "rate"),
        (lambda: ct.Lines(8, sign=2), "sign"),
        (lambda: ct.DampedLines(8, max_damping=-1), "max_damping"),
    ],
)
def test_bad_input(build, cause):
    with pytest.raises(ct.InputError, match=cause):
        build()


def test_the_kernel_is_that_of_the_unit_atoms():
    operator, x = ct.Fourier(6), np.array([[0.03], [0.4]])
    assert_close(13 * operator.kernel.inner(x, x, 1, 1), operator.inner(x, x, 1, 1))
    assert operator.curvature == pytest.approx(2 * np.pi * np.sqrt(6 * 7 / 3))
    with pytest.raises(ct.InputError, match="Fourier"):
        _ = ct.Lines(8).kappa
