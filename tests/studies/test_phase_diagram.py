import json
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import certify as ct
from certify.certificates import ladder
from certify.studies import sweep
from certify.studies.store import blank_figures as blank

KERNEL, GRID = ct.GaussianKernel(0.07), ct.Grid(0, 1.96, 29)
FIGURE_5 = ct.Spikes([0.8575, 1.1375])
BLUR = ct.GaussianBlur(np.linspace(0, 1, 30), 0.05)


def legend(ax):
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    return labels


def test_figure_5_holds_for_tau_between_the_known_ends():
    taus = np.r_[0.3, 0.6107, 0.61072, 0.8, 1.0, 1.20854, 1.20856, 2]
    found = ct.phase_diagram(KERNEL, GRID, spikes=FIGURE_5, tau=taus, windows=False)
    assert found.ic_holds.tolist() == [False] * 2 + [True] * 4 + [False] * 2
    np.testing.assert_allclose(found.ic_boundary(), [0.61071, 1.20855], atol=5e-6)


def test_each_parameter_means_what_it_says():
    values = {"separation": 0.31, "shift": -0.2, "tau": 0.8, "step": 0.056, "ratio": -0.7}
    spikes = ct.Spikes(0.56 - 0.2 * 0.056 + np.array([0, 0.31]), [2, -0.7])
    report = ct.check(KERNEL, spikes, ct.Grid(0, 1.96, 36), tau=0.8)
    assert report.recoverable
    for first, second in [
        ("separation", "tau"),
        ("shift", "step"),
        ("tau", "step"),
        ("step", "ratio"),
    ]:
        lists = {
            first: np.multiply(values[first], [1.2, 1]),
            second: np.multiply(values[second], [1, 0.9, 1.1]),
        }
        found = ct.phase_diagram(KERNEL, GRID, amplitudes=[2, 1], origin=0.57, **values | lists)
        assert (list(found.axes), found.ic_value.shape) == ([first, second], (2, 3))
        assert found.ic_value[1, 0] == pytest.approx(report.ic.value, rel=1e-9)
        assert found.noise_radius[1, 0] == pytest.approx(report.noise_radius, rel=1e-3)


def test_lam_is_right_exactly_in_the_reference_window():
    low, high = 0.1393174248636838, 0.9886249220508233
    lams = [1e-9, low - 1e-7, low + 1e-7, 0.5, high - 1e-7, high + 1e-7, 1e150]
    found = ct.phase_diagram(KERNEL, GRID, spikes=FIGURE_5, tau=0.8, lam=lams)
    assert found.verdict.tolist() == ["no"] * 2 + ["yes"] * 3 + ["no"] * 2


def test_the_radius_at_a_lam_is_the_lassos_closed_form():
    # One spike on the grid: a neighbour of coherence c appears, or else the spike vanishes.
    lams, c = np.linspace(0.1, 2.9, 8), np.exp(-0.5)
    found = ct.phase_diagram(KERNEL, GRID, method="lasso", amplitudes=[3], shift=0, lam=lams)
    expected = np.minimum(lams * (1 - c) / np.sqrt(1 - c**2), 3 - lams)
    np.testing.assert_allclose(found.noise_radius, expected, rtol=1e-9)


def test_noise_past_the_radius_is_not_a_no():
    radius = ct.check(KERNEL, FIGURE_5, GRID).noise_radius
    found = ct.phase_diagram(
        KERNEL, GRID, spikes=FIGURE_5, noise=radius * np.array([0, 0.99, 1.01])
    )
    assert found.verdict.tolist() == ["yes", "yes", "unguaranteed"]
    assert found.to_dict()["recoverable"] == [True, True, None]


@pytest.mark.parametrize("operator", [KERNEL, BLUR, ct.Fourier(8)], ids=repr)
def test_the_solver_always_succeeds_inside_the_guarantee_and_fails_far_outside(operator):
    found = ct.phase_diagram(operator, tau=0.8, noise=[0, 1e-3, 1e-2, 300], trials=8)
    assert found.recoverable.tolist() == [True, True, True, False]
    assert (found.trials.tolist(), found.successes.tolist()) == ([8] * 4, [8, 8, 8, 0])
    _, low, high = found.success_rate()
    assert (low[0], high[-1]) == pytest.approx((0.025 ** (1 / 8), 1 - 0.025 ** (1 / 8)))


def test_the_success_rate_is_the_closed_forms():
    # Two samples and two orthogonal atoms: with noise r(cos θ, sin θ) the second stays 0 when
    # |r sin θ| < λ, which has probability 1/3 at r = 2λ.
    operator = ct.GaussianBlur([0, 1], 0.1)
    options = {"method": "lasso", "spikes": ct.Spikes([0], [9]), "lam": 1, "trials": 300}
    _, low, high = ct.phase_diagram(operator, ct.Grid(0, 1, 2), noise=[2], **options).success_rate()
    assert 0.25 < low[0] < 1 / 3 < high[0] < 0.42


def test_a_design_that_fits_in_a_chunk_is_not_split(monkeypatch):
    taus, chunks = np.linspace(0.5, 1.3, 30), []
    monkeypatch.setattr(sweep.Sweep, "compute", lambda _, p: chunks.append(p) or blank(len(p)))
    ct.phase_diagram(KERNEL, GRID, separation=np.linspace(0.1, 0.4, 200), tau=taus)
    assert len(chunks) > 1
    assert sum(len(np.unique(points % len(taus))) for points in chunks) == len(taus)


def test_workers_change_nothing(monkeypatch):
    monkeypatch.setattr(sweep, "SOLVES_A_CHUNK", 8)
    options = {"tau": [0.8, 1], "noise": [0.3, 0.6, 1.0], "trials": 4, "rng": 5}
    with ThreadPoolExecutor(3) as pool:
        there = ct.phase_diagram(BLUR, executor=pool, **options)
    assert there.to_dict() == ct.phase_diagram(BLUR, **options).to_dict()
    assert 0 < there.successes.sum() < there.trials.sum()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    def diagram(unit):
        separation = np.linspace(0.5, 5, 7) * unit
        options = {"amplitudes": [unit, -unit], "noise": 0.02 * unit, "shift": [-0.5, 0, 0.3]}
        return ct.phase_diagram(ct.GaussianKernel(unit), separation=separation, **options)

    plain, scaled = diagram(1), diagram(unit)
    np.testing.assert_array_equal(scaled.verdict, plain.verdict)
    np.testing.assert_allclose(scaled.ic_value, plain.ic_value, rtol=1e-7)


@pytest.mark.parametrize(
    "frequencies", [np.arange(-60, 61), np.r_[-60:61:5, 1]], ids=["full", "aliased"]
)
def test_cutting_the_default_grid_changes_no_figure(frequencies):
    operator = ct.Fourier(frequencies=frequencies)
    options = {"separation": np.linspace(0.004, 0.03, 9), "tau": 0.8, "origin": 0.999}
    cut = ct.phase_diagram(operator, **options)
    whole = ct.phase_diagram(operator, ct.Grid(**cut.problem["grid"]), **options)
    assert not cut.problem["whole_grid"]
    np.testing.assert_allclose(cut.ic_value, whole.ic_value, rtol=1e-9)
    np.testing.assert_allclose(cut.noise_radius, whole.noise_radius, rtol=1e-3)


def test_two_dimensions():
    operator, grid = ct.Product(BLUR, BLUR), ct.Grid((0, 0), (1, 1), 11)
    found = ct.phase_diagram(operator, grid, separation=[0.3], origin=(0.5, 0.2), axis=1)
    report = ct.check(operator, ct.Spikes([[0.5, 0.225], [0.5, 0.525]]), grid)
    assert found.ic_value[0] == pytest.approx(report.ic.value)


def test_the_table_has_a_row_a_point(tmp_path):
    found = ct.phase_diagram(KERNEL, GRID, separation=[0.01, 0.28], tau=[0.6, 0.8, 1.0])
    found.to_csv(tmp_path / "map.csv")
    table = pd.read_csv(tmp_path / "map.csv").set_index(["separation", "tau"])
    assert table.ic_value[0.28, 0.8] == pytest.approx(0.9298352617807925)
    assert table.ic_holds.tolist() == ["no"] * 4 + ["yes"] * 2
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["ic_value"][0][0] is None


def test_plots_name_what_they_draw():
    found = ct.phase_diagram(
        KERNEL,
        GRID,
        separation=np.linspace(0.01, 0.4, 9),
        shift=[0.2, 0, -0.2],
        trials=1,
        trial_points=2,
    )
    assert {"not recoverable", "edge of the guarantee", "(IC) boundary"} < set(legend(found.plot()))
    assert "two spikes in a cell" in legend(found.plot(show="margin"))
    curve = ct.phase_diagram(KERNEL, GRID, noise=np.geomspace(1e-3, 1, 4), trials=1)
    ax = plt.subplots()[1]
    assert curve.plot(ax) is ax
    assert ax.get_xscale() == "log"
    assert legend(ax) == ["recovery guaranteed", "unguaranteed", "solver's success, 95% interval"]


def test_the_boundary_follows_the_sides_of_the_cells():
    options = {"spikes": FIGURE_5, "tau": [0.5, 0.8, 1.1, 1.4], "ratio": [1], "windows": False}
    found = ct.phase_diagram(KERNEL, GRID, **options)
    assert found.ic_holds.ravel().tolist() == [False, True, True, False]
    (path,) = found.plot().collections[-1].get_paths()
    corners = [[0.65, 0.95], [0.65, 1.05], [1.25, 0.95], [1.25, 1.05]]
    np.testing.assert_allclose(np.unique(path.vertices.round(9), axis=0), corners)


@pytest.mark.parametrize("more", [{}, {"tau": [0.9, 1]}, {"lam": [0.5, 1]}])
def test_undecided_points_are_drawn_as_such(monkeypatch, more):
    monkeypatch.setattr(ladder, "VERDICT_BUDGET", 0)
    grid = ct.Grid(0, 2.0**-10, 65)
    found = ct.phase_diagram(ct.GaussianKernel(1), grid, separation=[3e-5, 6e-5], **more)
    assert set(found.verdict.flat) == {"undecided"}
    assert legend(found.plot()) == legend(found.plot(show="margin")) == ["undecided"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "one or two"),
        ({"tau": [1], "shift": [0], "ratio": [1]}, "one or two"),
        ({"tau": []}, "number or a list"),
        ({"tau": [-1, 1]}, "tau"),
        ({"tau": [1], "method": "lasso"}, "no τ"),
        ({"shift": [0.6]}, "share of the grid's step"),
        ({"separation": [0.1, 9]}, "at a separation of 9 the spikes reach outside"),
        ({"noise": [1, 1e308]}, "noise must be within"),
        ({"separation": [0.1], "amplitudes": [1]}, "two spikes"),
        ({"ratio": [1, -1], "method": "cbp"}, "positive"),
        ({"step": [1e-30]}, "step"),
        ({"lam": [1], "windows": False}, "need windows"),
        ({"tau": np.ones(3000), "lam": np.ones(3000)}, "at most"),
        ({"tau": [1], "spikes": FIGURE_5, "amplitudes": [1, 1]}, "not both"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, cause, tmp_path):
    with pytest.raises(ct.InputError, match=cause):
        ct.phase_diagram(KERNEL, GRID, output=tmp_path / "sweep.jsonl", **options)
    assert not list(tmp_path.iterdir())
