"""Aliases and too few samples, where the minimiser may not be unique."""

import numpy as np
import pytest

import certify as ct
from certify.certificates.fixed_lam import at_lams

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


@pytest.mark.parametrize(("method", "unit"), [("lasso", 1), ("sr-lasso", 1 / 3), ("cbp", np.pi)])
def test_the_rounding_of_a_grids_ends_picks_no_alias(method, unit):
    start, design = unit / 30, ct.design(ALIASED, ct.Grid(unit / 30, unit / 30 + 0.8, 17))
    places = start + np.array([0.1, 0.105, 0.6, 0.605])
    rows = ct.check_many(ALIASED, places[:, None], np.ones((4, 1)), design.grid, method=method)
    assert not rows.recoverable.any()
    assert not rows.ic_holds.any()
    reports = [ct.check(ALIASED, ct.Spikes([x]), design.grid, method=method) for x in places]
    assert not any(report.recoverable for report in reports)
    assert not at_lams(design, places[:, None, None], np.ones((4, 1)), np.ones((4, 1))).right.any()


def test_a_mirror_image_on_an_inexact_grid_is_named():
    even = ct.Atoms("cos(t*x)", 9 * np.arange(1, 8))
    report = ct.check(even, ct.Spikes([0.15 / 3]), ct.Grid(-0.25 / 3, 0.65 / 3, 10))
    assert report.recoverable is None
    assert "the cell at x = -0.05 has a spike's atom too" in report.reason


def test_neighbours_on_the_finest_grid_are_no_aliases():
    grid = ct.Grid(1, 1 + 2.0**-38, 9)  # a step of 2,048 ulps
    assert ct.check(
        ct.GaussianKernel(1), ct.Spikes(grid.points[[4]]), grid, method="lasso"
    ).recoverable


def test_as_many_spikes_elsewhere_confirm_blassos_no():
    few, spikes = ct.Fourier(frequencies=[-3, -2, 4]), ct.Spikes([0.2048, 0.0142], [6.893, -12.3])
    other = ct.recover(few, spikes, method="bme").raw
    assert len(other) == 2
    assert np.abs(other.amplitudes).sum() < 0.99 * np.abs(spikes.amplitudes).sum()
    report = ct.check(few, spikes, method="blasso")
    assert (report.recoverable, report.confirmed) == (False, True)


@pytest.mark.parametrize("seed", range(12))
def test_damped_lines_have_no_fold(seed):
    """One atom is its own best match, so a lone spike is recovered."""
    spike = ct.Spikes([np.random.default_rng(seed).uniform([-0.4, 0.05], [0.4, 0.45])])
    assert ct.check(ct.DampedLines(10, 1, max_damping=0.5), spike, method="blasso").recoverable


def test_blasso_sees_an_alias_across_a_fold_in_the_plane():
    even = ct.Product(ct.Atoms("cos(t*x)", np.arange(1, 7) / 12), ct.Fourier(3))
    grid = ct.Grid((-2.5, 0), (6.5, 0.9), 10)
    assert not ct.check(even, ct.Spikes([[0.05, 0.4]]), grid, method="blasso").recoverable


@pytest.mark.parametrize("near", [1e-7, 1e-4, 0.003, 0.05, 0.35])
def test_blasso_sees_an_alias_across_a_fold(near):
    """cos(tx) is even, so |η_V(−x)| = 1 at every spike x, however close to 0."""
    operator, spikes = ct.Atoms("cos(t*x)", np.arange(1, 7) / 12), ct.Spikes([near])
    report = ct.check(operator, spikes, ct.Grid(-2.5, 6.5, 10), method="blasso")
    assert report.recoverable is None
    assert report.ic.value == pytest.approx(1, abs=1e-12)
