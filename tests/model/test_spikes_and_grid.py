import subprocess
import sys

import numpy as np
import pytest

import certify as ct


def test_a_grid_is_linspace_in_c_order():
    grid = ct.Grid((0, -1), (1, 1), (4, 3), periodic=(True, False))
    np.testing.assert_array_equal(grid.points[:4], [[0, -1], [0, 0], [0, 1], [0.25, -1]])
    np.testing.assert_array_equal(ct.Grid(0, 1.96, 29).points, np.linspace(0, 1.96, 29))


def test_spikes_keep_their_own_copy():
    positions = np.array([1.0, 2.0])
    spikes = ct.Spikes(positions)
    positions[0] = 5
    assert spikes.to_dict() == {"positions": [1, 2], "amplitudes": [1, 1]}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ct.Grid(0, 1, 1e13), "whole number"),
        (lambda: ct.Grid(0, 1, (10**4,) * 3), "at most"),
        (lambda: ct.Grid(0, 1, (3,) * 4), "1 to 3 axes"),
        (lambda: ct.Grid((0, 0), (1, 1, 1), 3), "one entry an axis"),
        (lambda: ct.Grid(0, 1, 10, 0.1), "True or False"),
        (lambda: ct.Grid(1, 0, 5), "below its stop"),
        (lambda: ct.Grid(1e15, 1e15 + 1, 5), "lost in rounding"),
        (lambda: ct.Grid(-1e308, 1e308, 5), "change the units"),
        (lambda: ct.Spikes([1e308]), "change the units"),
        (lambda: ct.Fourier(frequencies=[1e308, -1e308]), "change the units"),
        (lambda: ct.Fourier(25_000_000), "fc must be"),
        (lambda: ct.Laplace([0, 1]).measure(ct.Spikes([-1e5])), "overflow"),
        (lambda: ct.Spikes([0, np.nan]), "finite"),
        (lambda: ct.Spikes([0, 1], [1]), "2 amplitudes"),
        (lambda: ct.Spikes([[0, 1], [2]]), "rectangular"),
        (lambda: ct.Spikes(["0.5"]), "must hold numbers"),
        (lambda: ct.Spikes(np.broadcast_to(1.0, 10**10)), "at most"),
        (lambda: ct.Spikes([1j]), "must be real"),
        (lambda: ct.design(ct.Fourier(3), ct.Grid(0, 1, 9)), "same atom twice"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ct.InputError, match=message):
        make()


def test_every_public_name_exists():
    assert [name for name in ct.__all__ if not hasattr(ct, name)] == []


def test_heavy_libraries_load_only_when_needed():
    program = (
        "import sys, certify as ct\n"
        "ct.check(ct.Fourier(5), ct.Spikes([0.2]), ct.Grid(0, 1, 20, periodic=True))\n"
        "print(sorted({'sympy', 'matplotlib', 'flint', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
