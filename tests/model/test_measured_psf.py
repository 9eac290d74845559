import pickle

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import certify as ct
from certify import arithmetic
from certify.model.operator import Operator

SIGMAS = (2.0, 2.4, 1.8)


def gaussian(shape, centre, sigmas=SIGMAS):
    axes = np.ix_(*(np.arange(n) - c for n, c in zip(shape, centre, strict=True)))
    return np.exp(-sum((u / s) ** 2 for u, s in zip(axes, sigmas, strict=False)) / 2)


def lopsided(dimension, **options):
    shape, centre = (9, 11, 10)[:dimension], np.array([4.2, 4.7, 4.4])[:dimension]
    values = gaussian(shape, centre, (1, 1.2, 0.9)) + gaussian(shape, centre + 1, (1, 1, 1)) / 3
    return ct.MeasuredPSF(values, (0.5, 2.0, 1.0)[:dimension], **options)


OPERATORS = [
    lopsided(1, shape=60),
    lopsided(2, shape=(40, 12)),
    lopsided(3, stack="volume", shape=(6, 20, 18)),
    lopsided(3, stack="depth", shape=(30, 18)),
]


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_sampled_gaussian_has_the_jets_of_the_closed_form(dimension):
    shape, centre = (31, 35, 29)[:dimension], (14.3, 18.6, 13.9)[:dimension]
    stack = "volume" if dimension == 3 else None
    psf = ct.MeasuredPSF(100 + 5e3 * gaussian(shape, centre), 0.1, stack=stack)
    exact = ct.Product(
        *(ct.GaussianBlur(0.1 * np.arange(n), 0.1 * s) for n, s in zip(shape, SIGMAS, strict=False))
    )
    x = np.array([[1.512, 1.687, 1.44]])[:, :dimension]
    expected = exact.jets(x, 3)[0] / exact.jets(x).sum()
    error = np.abs(psf.jets(x, 3)[0] - expected).max(1) / np.abs(expected).max(1)
    assert error[: 1 + dimension].max() < 1e-3
    assert error.max() < 2e-2
    assert psf.peak == pytest.approx(centre, abs=1e-3)
    assert psf.background == pytest.approx(100, abs=1e-2)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_tail_of_a_tightly_cut_gaussian_is_no_background(dimension):
    values = gaussian((11,) * dimension, (5,) * dimension)
    psf = ct.MeasuredPSF(values, stack="volume" if dimension == 3 else None)
    assert (psf.background, psf.noise, psf.shape) == (0, 0, values.shape)
    image = psf.measure(ct.Spikes(np.full((1, dimension), 5.0), [1]))
    assert image / image.max() == pytest.approx(values, abs=1e-9)


@pytest.mark.parametrize("psf", OPERATORS, ids=repr)
def test_a_few_atoms_meet_many_by_transform(psf):
    low, high = np.transpose(psf.extent)
    many = np.random.default_rng(0).uniform(low - 20, high + 20, (300, psf.dimension))
    many = np.r_[many, np.linspace(low, (low + high) / 2, 60)]
    assert psf.inner(many[-2:], many, 1, 1) == pytest.approx(
        Operator.inner(psf, many[-2:], many, 1, 1), abs=1e-11
    )


@given(st.floats(20, 40), st.floats(20, 40))
def test_the_sum_is_one_at_every_offset(row, column):
    psf = lopsided(2, shape=(140, 40))
    assert psf.measure(ct.Spikes([[row, column]], [7])).sum() == pytest.approx(7, rel=1e-12)


@pytest.mark.parametrize("psf", OPERATORS, ids=repr)
def test_local_and_fft_paths_agree_with_dense_atoms(psf):
    rng = np.random.default_rng(0)
    low, high = np.transpose(psf.extent)
    x = rng.uniform(low - 3, high + 3, (2, 15, psf.dimension))
    y = rng.normal(size=(np.prod(psf.shape), 2)) @ [1, 1j]
    weights = rng.normal(size=(15, 1 + psf.dimension))
    close = {"abs": 1e-11}
    for left, right in [(x, x[0, :4]), (x[0, :4], x)]:
        assert psf.inner(left, right, 2, 1) == pytest.approx(
            Operator.inner(psf, left, right, 2, 1), **close
        )
    for points in (x[0], x[0, :1]):
        assert psf.correlate(y, points, 2) == pytest.approx(psf.jets(points, 2) @ y, **close)
    assert psf.combine(x[0], weights, 1) == pytest.approx(
        np.tensordot(weights, psf.jets(x[0], 1), 2), **close
    )
    for grid in (ct.Grid(low, high, 4), ct.Grid(low, low + 4 * psf.spacing, 5)):
        jets = psf.jets(grid.at(np.arange(grid.size)), 1)
        assert psf.correlate_grid(y, grid, 1) == pytest.approx(jets @ y, **close)
        assert psf.self_inner(grid.at(np.arange(grid.size)), 1, 1) == pytest.approx(
            jets @ jets.swapaxes(1, 2), **close
        )


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_whole_atoms_take_their_norms_from_the_autocorrelation(dimension):
    psf = lopsided(dimension, stack="volume" if dimension == 3 else None, shape=22)
    x = np.random.default_rng(0).uniform(9, 12, (9, dimension)) * psf.spacing
    jets = psf.jets(x, 2)
    assert psf.self_inner(x, 2, 2) == pytest.approx(jets @ jets.swapaxes(1, 2), abs=1e-12)


def test_balls_enclose_the_floats():
    psf, x = OPERATORS[1], np.array([[3.3, 9.1], [4.0, 12.0]])
    with arithmetic.precision(200) as lift:
        balls = psf.inner(lift(x), lift(x), 3, 1)
        own = psf.self_inner(lift(x), 1, 1)
    assert arithmetic.radius(balls).max() < 1e-50
    assert arithmetic.to_float(balls) == pytest.approx(psf.inner(x, x, 3, 1), abs=1e-13)
    assert arithmetic.to_float(own) == pytest.approx(psf.self_inner(x, 1, 1), abs=1e-13)


def test_a_source_at_depth_z_looks_like_that_slice():
    widths = 1.5 + 0.1 * (np.arange(9) - 3) ** 2
    stack = np.array([gaussian((41, 41), (20, 20), (s, s)) / (2 * np.pi * s * s) for s in widths])
    psf = ct.MeasuredPSF(stack, (0.3, 0.1, 0.1), stack="depth")
    assert psf.extent[0] == pytest.approx((-0.9, 1.5), abs=0.01)
    for k in (0, 3, 7):
        image = psf.measure(ct.Spikes([[0.3 * (k - psf.peak[0]), 2, 2]]))
        assert image == pytest.approx(stack[k], abs=1e-5)
    plane = ct.MeasuredPSF(stack, (0.3, 0.1, 0.1), stack="plane")
    assert plane.measure(ct.Spikes([[2, 2]])) == pytest.approx(stack[3], abs=1e-7)


def test_noise_and_a_hot_pixel_in_the_wings_are_left_out():
    clean = 2000 * gaussian((101, 101), (40.3, 61.0))
    picture = np.random.default_rng(1).poisson(clean + 200)
    picture[5, 5] = 60000
    psf = pickle.loads(pickle.dumps(ct.MeasuredPSF(picture)))
    image = psf.measure(ct.Spikes([psf.peak], [clean.sum()]))
    assert psf.peak == pytest.approx((40.3, 61.0), abs=0.3)
    assert np.count_nonzero(image) < 900
    assert np.linalg.norm(image - clean) < 0.06 * np.linalg.norm(clean)


def test_the_public_widefield_stack(public_data):
    stack = tifffile.imread(public_data / "psf" / "widefield.tif")
    psf = ct.MeasuredPSF(stack, (300, 130, 130), stack="volume")
    assert psf.peak == pytest.approx((12, 128, 131), abs=0.7)
    assert psf.background == pytest.approx(248, abs=6)
    plane = ct.MeasuredPSF(stack, 130, stack="plane")
    image = plane.measure(ct.Spikes([130 * plane.peak]))
    assert image.sum() == pytest.approx(1)
    assert image[128, 131] / image[128, 128] == pytest.approx(45872 / 6861, rel=1e-2)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.ones((5, 5, 5)), {}, "say what the data are"),
        (np.ones((5, 5)), {}, "no peak"),
        (np.random.default_rng(0).normal(size=(30, 30)), {}, "no peak"),
        ([1, np.nan, 1], {}, "finite"),
        ([], {}, "1 to 3 axes"),
        ([[0, 1, 0]], {}, "3 values or more"),
        ([0, 1, 0], {"spacing": 0}, "spacing"),
        ([0, 1, 0], {"spacing": (1, 2)}, "spacing"),
        ([0, 1, 0], {"stack": "volume"}, "3 axes"),
        ([0, 1, 0], {"shape": 1e13}, "shape"),
    ],
)
def test_bad_input_names_its_cause(values, options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.MeasuredPSF(values, **options)


def test_recover_does_not_fit_the_splines_own_error():
    profile, blur = np.exp(-(np.arange(-8, 9) ** 2) / 2), ct.GaussianBlur(np.arange(24), 1)
    psf = ct.MeasuredPSF(np.outer(profile, profile), shape=(24, 24))
    found = ct.recover(psf, ct.Product(blur, blur).measure(ct.Spikes([[10.3, 12.6]])))
    np.testing.assert_allclose(found.spikes.positions, [[10.3, 12.6]], atol=2e-3)
    faint = ct.Spikes([[10.3, 12.6], [13.4, 12.1]], [1, 0.003])
    np.testing.assert_allclose(ct.recover(psf, psf.measure(faint)).spikes.amplitudes, [1, 0.003])
