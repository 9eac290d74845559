import numpy as np
import pytest
from flint import arb

from certify import arithmetic


def test_a_float_is_read_as_the_decimal_it_prints_as():
    with arithmetic.precision(200) as lift:
        ball = lift([0.8])[0]
        assert (5 * ball).contains(4)
        assert not ball.contains(0.8)  # the binary number


def test_the_matrix_root_encloses_the_true_one():
    root = np.array([[3, 1, 0], [1, 2, -1], [0, -1, 5]])
    with arithmetic.precision(128) as lift:
        found = arithmetic.matrix_sqrt(lift(root @ root)[None])[0]
        assert all(
            ball.contains(int(entry)) for ball, entry in zip(found.flat, root.flat, strict=True)
        )
        assert arithmetic.radius(found).max() < 1e-30


@pytest.mark.parametrize("unit", [1, 10**4])
def test_the_matrix_root_of_a_ball_holds_every_members_root_and_keeps_its_digits(unit):
    root = np.array([[3 * unit, 1], [1, 2]])
    with arithmetic.precision(128) as lift:
        blur = arb(0, 1e-25 * unit)
        found = arithmetic.matrix_sqrt(lift(root @ root)[None] + 10 * blur)[0]
        for move in ([[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, -unit]]):
            member = lift(root) + lift(np.array(move) * 1e-25)  # its square is in the ball
            assert all(map(arb.contains, found.flat, member.flat, strict=True))
        assert arithmetic.radius(found).max() < 1e-23 * unit


def test_a_singular_system_gives_nan_in_its_own_row_only():
    stack = np.array([[[1.0, 2], [2, 4]], [[2, 0], [0, 4]]])
    for bits in (53, 128):
        with arithmetic.precision(bits) as lift:
            inverse = arithmetic.to_float(arithmetic.inverse(lift(stack)))
        assert np.isnan(inverse[0]).all()
        np.testing.assert_array_equal(inverse[1], np.diag([0.5, 0.25]))


@pytest.mark.parametrize("units", [(1, 1, 1), (1, 2, 1e-7), (1e-9, 1e9, 3e-9), (1e9, 1, 1e-9)])
def test_the_float_root_is_accurate_whatever_each_axis_is_measured_in(units):
    factor = np.random.default_rng(0).normal(size=(5, 3, 6)) * np.array(units)[:, None]
    metric = factor @ factor.swapaxes(1, 2)
    with arithmetic.precision(400) as lift:
        exact = arithmetic.to_float(arithmetic.inverse(arithmetic.matrix_sqrt(lift(metric))))
    error = arithmetic.inverse(arithmetic.matrix_sqrt(metric)) - exact
    assert np.abs(error * np.array(units)[:, None]).max() < 1e-13
