"""The fast paths of GaussianBlur, Laplace and Product, against atoms written out in full."""

import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify as ct
from certify import arithmetic
from certify.model import taylor, windows

SCATTERED = np.random.default_rng(0).uniform(0, 1, 300)
WITH_GAP = np.r_[np.linspace(0, 0.3, 150), np.linspace(0.5, 1, 100)]
NARROW = ct.GaussianBlur(np.linspace(0, 1, 70), 0.015)
OPERATORS = {
    "wide blur": ct.GaussianBlur(np.linspace(0, 1, 30), 0.1),
    "narrow blur": ct.GaussianBlur(np.linspace(0, 1, 900), 0.003),
    "unsorted samples": ct.GaussianBlur(SCATTERED, 0.008),
    "a gap of 25 deviations": ct.GaussianBlur(WITH_GAP, 0.008),
    "laplace": ct.Laplace(np.linspace(0, 5, 12)),
    "image": ct.Product(NARROW, NARROW),
    "blur by fourier": ct.Product(ct.Fourier(3), NARROW),
    "fourier squared": ct.Product(ct.Fourier(3), ct.Fourier(frequencies=[1, 2, 5])),
    "nested volume": ct.Product(
        ct.Product(NARROW, ct.GaussianBlur(np.linspace(0, 1, 6), 0.2)), ct.Laplace([0, 1, 3])
    ),
}
ROUNDING = 1e-14
each_operator = pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)


def assert_within_rounding(fast, plain, scale):
    assert fast.shape == plain.shape
    assert (np.abs(fast - plain) <= ROUNDING * scale).all()


@each_operator
@pytest.mark.parametrize("order", [0, 1, 3])
def test_fast_paths_agree_with_whole_atoms(operator, order):
    rng = np.random.default_rng(order)
    x = rng.uniform(-0.03, 1.03, (40, operator.dimension))
    jets = operator.jets(x, order)
    norms = np.linalg.norm(jets, axis=-1)
    y = rng.normal(size=jets.shape[-1]) + 1j * rng.normal(size=jets.shape[-1])
    assert_within_rounding(operator.correlate(y, x, order), jets.conj() @ y, 10 * norms)

    weights = rng.normal(size=norms.shape) / norms
    assert_within_rounding(operator.combine(x, weights, order), np.tensordot(weights, jets, 2), 10)

    pairs = np.tensordot(jets.conj(), jets[:25, :1], (2, 2))
    scale = np.multiply.outer(norms, norms[:25, :1])
    assert_within_rounding(operator.inner(x, x[:25], order, 0), pairs, scale)

    own = jets.conj() @ jets.swapaxes(1, 2)
    scale = norms[:, :, None] * norms[:, None]
    assert_within_rounding(operator.self_inner(x, order, order), own, scale)


@each_operator
@pytest.mark.parametrize("kept", [0, 2**24])
def test_a_grid_is_correlated_like_its_points(operator, kept, monkeypatch):
    monkeypatch.setattr(windows, "MAX_TABLE_ENTRIES", kept)
    monkeypatch.setattr(windows, "CHUNK_ENTRIES", 2**12)
    operator = pickle.loads(pickle.dumps(operator))
    y = np.random.default_rng(1).normal(size=operator.shape).ravel()
    for counts, order in [((211, 3, 2), 1), ((37, 4, 3), 1), ((37, 4, 3), 2)]:
        grid = ct.Grid(0.01, 0.98, counts[: operator.dimension])
        jets = operator.jets(grid.at(np.arange(grid.size)), order)
        scale = 10 * np.linalg.norm(jets, axis=-1)
        for _ in range(2):
            assert_within_rounding(operator.correlate_grid(y, grid, order), jets.conj() @ y, scale)


@given(st.integers(0, 2**32), st.floats(-3, -1), st.sampled_from([1e-9, 1.0, 1e9]))
def test_batches_of_inner_products_broadcast(seed, log_sigma, unit):
    rng = np.random.default_rng(seed)
    blur = ct.GaussianBlur(unit * np.linspace(0, 1, 1500), unit * 10**log_sigma)
    x, other = unit * rng.uniform(0, 0.05, (5, 1, 3, 1)), unit * rng.uniform(0, 0.1, (4, 2, 1))
    left, right = blur.jets(x, 2), blur.jets(other, 1)
    product = "...iaw,...jbw->...iajb"
    norms = (np.linalg.norm(jets, axis=-1, keepdims=True) for jets in (left, right))
    plain = np.einsum(product, left, right)
    assert_within_rounding(blur.inner(x, other, 2, 1), plain, np.einsum(product, *norms))


def test_jets_are_the_derivatives_of_the_formula():
    operator = ct.Product(ct.GaussianBlur([0.2], 0.3), ct.Laplace([1.5]))

    def atom(x, z):
        return mpmath.exp(-((0.2 - x) ** 2) / (2 * 0.3**2) - 1.5 * z)

    exact = [float(mpmath.diff(atom, (0.45, 0.7), alpha)) for alpha in taylor.multi_indices(2, 4)]
    np.testing.assert_allclose(operator.jets(np.array([0.45, 0.7]), 4)[:, 0], exact, rtol=1e-12)


def test_balls_keep_the_samples_that_floats_leave_out():
    with arithmetic.precision(200) as lift:
        far = NARROW.inner(lift(np.full((60, 1), 0.25)), lift([[0.75]]))
    t = NARROW.samples
    exact = np.exp(-((t - 0.25) ** 2 + (t - 0.75) ** 2) / (2 * 0.015**2)).sum()
    assert 0 < exact < 1e-100
    assert arithmetic.to_float(far)[0, 0, 0, 0] == pytest.approx(exact, rel=1e-11, abs=0)


@each_operator
def test_no_spikes_measure_zero(operator):
    y = operator.measure(ct.Spikes([]))
    assert y.shape == operator.shape
    assert not y.any()


@each_operator
def test_no_points_have_no_inner_products(operator):
    x = np.full((2, operator.dimension), 0.5)
    jet = 1 + operator.dimension
    assert operator.inner(x[:0], x, 1).shape == (0, jet, 2, 1)
    assert operator.inner(x, x[:0], 1).shape == (2, jet, 0, 1)
    assert operator.normalizer(x[:0], 1).shape == (0, jet, jet)


@pytest.mark.parametrize("name", ["narrow blur", "laplace", "blur by fourier", "nested volume"])
@pytest.mark.parametrize("method", ["sr-lasso", "lasso", "cbp"])
def test_a_design_acts_like_its_dense_matrix(name, method):
    operator = OPERATORS[name]
    if method == "cbp" and operator.dimension > 1:
        operator = ct.Fourier(4)
    grid = ct.Grid(0.02, 0.9, (23, 5, 3)[: operator.dimension])
    design = ct.design(operator, grid, method=method, tau=0.8)
    dense = design.toarray()
    rng = np.random.default_rng(2)
    y, columns = rng.normal(size=design.rows), rng.permutation(design.columns)[:15]
    z = rng.normal(size=15)
    close = {"atol": 1e-11, "rtol": 1e-11}
    np.testing.assert_allclose(design.adjoint(y), dense.conj().T @ y, **close)
    np.testing.assert_allclose(design.apply(columns, z), dense[:, columns] @ z, **close)
    gram = dense[:, columns].conj().T @ dense[:, columns[:7]]
    np.testing.assert_allclose(design.gram(columns, columns[:7]), gram, **close)
    if method == "sr-lasso":  # a group is orthogonal, with norms 1, τ, τ, …
        group = dense[:, : design.width]
        expected = np.diag([1.0] + [0.64] * operator.dimension)
        np.testing.assert_allclose((group.conj().T @ group).real, expected, atol=1e-10)
