"""The branch and bound on plain Python functions, and its rounding."""

import math
from fractions import Fraction

import pytest
from flint import arb
from hypothesis import given
from hypothesis import strategies as st

from certify.arithmetic import balls
from certify.proofs.outward import ceiling_text, floor_text, round_down, round_up
from certify.proofs.search import centre, maximize


def hump(point):
    (x,) = point
    return x * (-x).exp(), [(1 - x) * (-x).exp()]


def test_a_callable_is_enclosed_to_the_tolerance():
    found = maximize(hump, [(0, 7.3)], tol=1e-12)
    assert found.lower <= 1 / math.e <= found.upper < found.lower + 1e-12
    assert found.where == pytest.approx((1,), abs=1e-5)


@pytest.mark.parametrize("function", [hump, lambda point: hump(point)[0]])
def test_a_threshold_is_proved_or_refuted_with_or_without_a_gradient(function):
    assert maximize(function, [(0, 7.3)], threshold=0.368).below is True
    found = maximize(function, [(0, 7.3)], threshold=0.3678)
    assert found.below is False
    assert found.where[0] * math.exp(-found.where[0]) > 0.3678


def test_a_bound_that_is_attained_is_not_strict():
    def line(point):
        return point[0], [arb(1)]

    assert maximize(line, [(0, 1)], threshold=1).below is True
    assert maximize(line, [(0, 1)], threshold=1, strict=True).below is False


def test_a_spent_budget_is_reported_and_the_bounds_still_hold():
    found = maximize(lambda point: hump(point)[0], [(0, 7.3)], budget=20)
    assert not found.converged
    assert "budget" in found.reason
    assert found.lower <= 1 / math.e <= found.upper


def test_an_infinite_end_without_a_ceiling_gives_no_bound():
    assert maximize(hump, [(0, math.inf)]).upper == math.inf


@given(st.fractions(max_denominator=10**30), st.integers(-330, 270))
def test_bounds_are_outward_as_floats_as_decimals_and_as_text(number, decades):
    number = number % 10**9 * Fraction(10) ** decades
    with balls.precision(128):
        ball = arb(number.numerator) / number.denominator
        low, high = round_down(ball), round_up(ball)
    for read in Fraction, lambda x: Fraction(repr(x)):
        assert read(low) <= number <= read(high)
    assert Fraction(floor_text(low, 3)) <= number <= Fraction(ceiling_text(high, 3))


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_a_cut_is_inside_its_side(a, b):
    assert min(a, b) <= centre((min(a, b), max(a, b))) <= max(a, b)
