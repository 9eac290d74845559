import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify as ct

seeds = st.integers(0, 2**32)


@given(seeds, st.integers(1, 3))
def test_mmd_is_the_double_sum(seed, dimension):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=(7, dimension)), rng.normal(size=7) + 1j * rng.normal(size=7)
    pairs = itertools.product(range(7), repeat=2)
    exact = sum(w[i] * w[j].conjugate() * math.exp(-math.dist(x[i], x[j])) for i, j in pairs)
    assert ct.mmd(ct.Spikes(x[:4], w[:4]), ct.Spikes(x[4:], -w[4:])) == pytest.approx(exact.real)


@pytest.mark.parametrize("shift", [0, 1e-14, 1e-3, 5])
def test_mmd_of_a_moved_spike_keeps_its_digits(shift):
    value = ct.mmd(ct.Spikes([0], [3j]), ct.Spikes([shift], [3j]))
    assert value == pytest.approx(-18 * math.expm1(-shift), rel=1e-12, abs=0)


def test_mmd_of_a_long_line_is_a_geometric_series():
    n, ratio = 300_000, math.exp(-0.5)
    exact = n * (1 + ratio) / (1 - ratio) - 2 * ratio / (1 - ratio) ** 2
    assert ct.mmd(ct.Spikes(np.arange(n) / 2), ct.Spikes([])) == pytest.approx(exact, rel=1e-10)


def test_empty_measures():
    nothing, one = ct.Spikes([]), ct.Spikes([[1, 2]], [2])
    assert (ct.mmd(nothing, nothing), ct.mmd(nothing, one), ct.mmd(one, nothing)) == (0, 4, 4)
    assert ct.match(nothing, nothing, 1).jaccard == 1
    assert ct.match(nothing, one, 1).missed.tolist() == [0]
    assert ct.match(one, nothing, 1).jaccard == 0
    assert math.isnan(ct.match(one, nothing, 1).rmse)


@given(seeds, st.sampled_from([1e-9, 1.0, 1e9]))
def test_match_is_the_best_of_all_pairings(seed, unit):
    rng = np.random.default_rng(seed)
    found, truth = rng.uniform(size=(4, 2)), rng.uniform(size=(5, 2))
    distance = np.linalg.norm(found[:, None] - truth, axis=-1)
    pairings = (distance[range(4), order] for order in itertools.permutations(range(5), 4))
    count, cost = min((-(d <= 0.4).sum(), (d[d <= 0.4] ** 2).sum()) for d in pairings)
    result = ct.match(ct.Spikes(found * unit), ct.Spikes(truth * unit), 0.4 * unit)
    assert result.jaccard == -count / (9 + count)
    assert ((result.distances / unit) ** 2).sum() == pytest.approx(cost)


def test_match_wraps_only_the_periodic_axes():
    found, truth = ct.Spikes([[-3, 0.99], [0.99, 0.5]]), ct.Spikes([[0.01, 0.5], [-3, 0.01]])
    result = ct.match(found, truth, 0.05, period=(None, 1))
    assert result.pairs.tolist() == [[0, 1]]
    assert result.rmse == pytest.approx(0.02)


def test_match_shifts_a_whole_chain_of_thousands():
    x = np.arange(20_000.0)
    result = ct.match(ct.Spikes(x + 0.6), ct.Spikes(x), 0.7)  # nearest partners would lose one
    assert result.jaccard == 1
    assert result.rmse == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ct.mmd(ct.Spikes([1]), ct.Spikes([[1, 2]])), "coordinates"),
        (lambda: ct.mmd([1], ct.Spikes([1])), "Spikes"),
        (lambda: ct.match(ct.Spikes([1]), ct.Spikes([1]), 0), "radius"),
        (lambda: ct.match(ct.Spikes([1]), ct.Spikes([1]), 1, period=(1, 1)), "period"),
        (lambda: ct.match(ct.Spikes([1]), ct.Spikes([1]), 1, period=-1), "period"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ct.InputError, match=cause):
        call()
