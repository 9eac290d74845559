import json
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pytest

import certify as ct
from certify.certificates import ladder

KERNEL = ct.GaussianKernel(1.0)


@pytest.fixture(scope="module")
def tuning():
    return ct.tune(KERNEL, samples=16)


def test_the_lassos_best_lam_and_radius_are_the_closed_forms():
    c = np.exp(-0.5)
    slope = (1 - c) / np.sqrt(1 - c**2)  # the radius is min(slope·λ, 1 − λ)
    found = ct.tune(
        KERNEL,
        method="lasso",
        objective="radius",
        amplitudes=[1],
        spread=1,
        shift=0,
        step=1,
        samples=2,
    )
    assert found.tau is None
    assert (found.lam, found.mean_radius) == pytest.approx(
        (1 / (1 + slope), slope / (1 + slope)), rel=0.02
    )


def test_tau_one_fails_on_the_grid_and_tune_mends_it():
    grid = ct.Grid(-4, 8, 121)
    spikes = ct.Spikes([0, 4], [1, -1])
    found = ct.tune(KERNEL, grid, spikes=spikes, spread=1, shift=0, step=0.1, samples=1)
    assert (found.usual.tau, found.usual.share) == (1, 0)
    assert found.tau < 1
    assert found.share == 1
    assert ct.check(KERNEL, spikes, found.grid, tau=found.tau, noise_norm=0.01).recoverable


def test_the_solver_achieves_the_promised_share(tuning):
    rng, grid, hits = np.random.default_rng(7), tuning.grid, []
    design = ct.design(KERNEL, grid, tau=tuning.tau)
    for _ in range(150):
        x = -4 + tuning.step * rng.random() + np.array([0, rng.uniform(4, 8)])
        support = ct.group_lasso(
            design, ct.Spikes(x, np.full(2, 2 ** rng.random())), tuning.lam
        ).support
        hits.append(np.array_equal(support, np.abs(grid.points - x[:, None]).argmin(1)))
    assert np.mean(hits) > tuning.share_interval[0] > 0.6
    assert tuning.share >= tuning.usual.share


def test_the_advised_lam_leaves_a_quarter_of_the_weakest_spike(tuning):
    weakest = ct.Spikes(tuning.grid.points[[5, 11]])
    raw = ct.recover(KERNEL, weakest, tuning.grid, lam=tuning.lam, tau=tuning.tau).raw
    assert len(raw) == 2
    assert raw.amplitudes.min() > 0.249
    assert ct.tune(KERNEL, retained=0, tau=1, step=1, samples=16).lam > 0.85


def test_the_default_advice_uses_the_shift_and_a_cell_within_a_width(tuning):
    assert 0.7 < tuning.tau < 1.3
    assert max(setting.step for setting in tuning.candidates) == pytest.approx(1)


@pytest.mark.parametrize(("operator", "accuracy"), [(KERNEL, 0.15), (ct.Fourier(5), 0.0123)])
def test_the_accuracy_bounds_the_step(operator, accuracy):
    found = ct.tune(operator, accuracy=accuracy, tau=0.9, samples=4)
    assert 0.6 * accuracy < found.step <= 2 * accuracy


def test_units_and_workers_do_not_matter(tuning):
    with ThreadPoolExecutor(2) as pool:
        found = ct.tune(ct.GaussianKernel(1e-9), amplitudes=[1e9, 1e9], samples=16, executor=pool)
    assert (found.tau, found.step * 1e9, found.lam / 1e9, found.share) == pytest.approx(
        (tuning.tau, tuning.step, tuning.lam, tuning.share)
    )


@pytest.mark.parametrize(
    ("operator", "grid"),
    [
        (ct.Fourier(5), None),
        (ct.GaussianBlur(np.linspace(0, 1, 20), 0.1), None),
        (ct.Laplace(np.linspace(0, 8, 40)), ct.Grid(0.2, 4, 12)),
    ],
)
def test_the_grid_that_comes_back_suits_the_operator(operator, grid):
    found = ct.tune(operator, grid, method="lasso", amplitudes=[1], samples=8)
    assert found.grid.step[0] == pytest.approx(found.step)
    assert ct.check(
        operator, ct.Spikes(found.grid.points[1]), found.grid, method="lasso"
    ).recoverable


def test_nothing_to_recommend(monkeypatch):
    found = ct.tune(KERNEL, separation=0.01, shift=0, step=1, tau=1, samples=2)
    assert found.lam is None
    monkeypatch.setattr(ladder, "VERDICT_BUDGET", 0)
    hidden = ct.tune(KERNEL, ct.Grid(0, 1e-4, 11), separation=3e-5, step=1e-5, tau=1, samples=2)
    assert hidden.undecided == 1
    assert "undecided" in hidden.headline()


def test_it_plots_and_exports(tuning):
    ax = tuning.plot()
    assert [label[:4] for label in ax.get_legend_handles_labels()[1]] == ["usua", "best"]
    plt.close(ax.figure)
    assert len(tuning.to_frame()) == len(tuning.candidates)
    assert json.loads(json.dumps(tuning.to_dict(), allow_nan=False))["tau"] == tuning.tau


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"objective": "speed"}, "objective"),
        ({"method": "blasso"}, "method"),
        ({"separation": [1, 2, 3]}, "range"),
        ({"tau": []}, "empty"),
        ({"step": [[0.5, 1], [1, 2]]}, "number or a list"),
        ({"step": [0, 1]}, "step"),
        ({"samples": 0}, "samples"),
        ({"spread": 0.5}, "spread"),
        ({"retained": 1}, "retained"),
        ({"accuracy": 0.1, "step": 1}, "not both"),
        ({"method": "lasso", "tau": -1}, "tau"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.tune(KERNEL, **options)
