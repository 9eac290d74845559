"""Aliases and too few samples, where the minimiser may not be unique."""

import numpy as np
import pytest

import certify as ct

# φ(x + ½) = φ(x), so cells 2 and 12 have the same columns.
ALIASED = ct.Fourier(frequencies=2 * np.arange(-4, 5))
GRID = ct.Grid(0, 1, 20, periodic=True)


@pytest.mark.parametrize(
    ("method", "positions", "amplitudes"),
    [
        ("lasso", [0.1, 0.6], [1, 1]),
        ("lasso", [0.1, 0.6], [1, 1j]),
        ("lasso", [0.1, 0.6], [1, -2]),
        ("sr-lasso", [0.1, 0.6], [1, 2]),
        ("sr-lasso", [0.105, 0.595], [1, 2]),
        ("cbp", [0.1, 0.6], [1, 1]),
        ("cbp", [0.11, 0.62], [1, 1]),
    ],
)
def test_spikes_in_aliased_cells_are_never_a_yes(method, positions, amplitudes):
    """Either cell can take the other's coefficients, for the same fit and no larger penalty."""
    report = ct.check(ALIASED, ct.Spikes(positions, amplitudes), GRID, method=method)
    assert report.recoverable is None
    assert "stand in for one another" in report.reason
    rows = ct.check_many(ALIASED, [positions], [amplitudes], GRID, method=method)
    assert not rows.recoverable[0]


@pytest.mark.parametrize("method", ["lasso", "sr-lasso", "cbp"])
def test_an_alias_off_the_support_is_named(method):
    report = ct.check(ALIASED, ct.Spikes([0.105]), GRID, method=method)
    assert report.recoverable is None
    assert "the cell at x = 0.6 is exactly on the point of entering" in report.reason


@pytest.mark.parametrize("near", [1e-7, 1e-4, 0.003, 0.05, 0.35])
def test_blasso_sees_an_alias_across_a_fold(near):
    """cos(tx) is even, so |η_V(−x)| = 1 at every spike x, however close to 0."""
    operator, spikes = ct.Atoms("cos(t*x)", np.arange(1, 7) / 12), ct.Spikes([near])
    report = ct.check(operator, spikes, ct.Grid(-2.5, 6.5, 10), method="blasso")
    assert report.recoverable is None
    assert report.ic.value == pytest.approx(1, abs=1e-12)
