import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import certify as ct

BLUR, GRID = ct.GaussianBlur(np.linspace(0, 1, 20), 0.1), ct.Grid(0, 1, 30)
FIGURE_8 = ct.Spikes(np.array([12.2, 21.2]) / 29, [2, 3])


@pytest.fixture(scope="module")
def comparison():
    return ct.compare(BLUR, FIGURE_8, GRID)


def test_figure_8(comparison):
    entries = comparison.entries
    assert list(entries) == ["lasso", "cbp", "sr-lasso", "blasso"]
    assert (entries["cbp"].ic_holds, entries["sr-lasso"].ic_holds) == ("no", "yes")
    assert entries["cbp"].ic_value == pytest.approx(1.0005013138645922)
    assert entries["sr-lasso"].ic_value == pytest.approx(0.998156716611951)
    assert entries["lasso"].raw_error >= 0.199 / 29  # it cannot leave the grid
    for method in ("sr-lasso", "blasso"):
        assert (entries[method].recoverable, entries[method].raw_count) == ("yes", 2)
        assert entries[method].error < 1e-6


def test_a_method_that_does_not_apply_says_why():
    found = ct.compare(ct.GaussianKernel(1), ct.Spikes([0.1, 6.2], [1, -1]))
    assert found.entries["cbp"].recoverable == "n/a"
    assert "positive amplitudes" in repr(found)
    assert set(found.recoveries) == {"lasso", "sr-lasso", "blasso"}
    plane = ct.compare(ct.Product(BLUR, BLUR), ct.Spikes([[0.3, 0.6]]), methods=["cbp", "sr-lasso"])
    assert "one dimension" in plane.entries["cbp"].reason
    ax = plane.plot()
    assert "C-BP, does not apply" in ax.get_legend_handles_labels()[1]
    plt.close(ax.figure)


def test_every_method_sees_the_same_noise_and_errors_wrap_around():
    spikes = ct.Spikes([0.9999, 0.4], [1, 2])
    found = ct.compare(ct.Fourier(10), spikes, tau=0.8, noise=0.02, lam=1.0)
    clean = ct.Fourier(10).measure(spikes)
    noises = np.array([recovery._samples - clean for recovery in found.recoveries.values()])
    assert (noises == noises[0]).all()
    assert np.linalg.norm(noises[0]) == pytest.approx(0.02)
    assert all(entry.lam == 1 and entry.error < 1e-3 for entry in found.entries.values())
    assert [entry.recoverable for entry in found.entries.values()] == ["yes"] * 3 + ["undecided"]


def test_noise_between_the_radius_and_a_proof_is_undecided(comparison):
    noise = 1.001 * comparison.entries["sr-lasso"].noise_radius
    found = ct.compare(BLUR, FIGURE_8, GRID, methods="sr-lasso", noise=noise)
    assert found.entries["sr-lasso"].recoverable == "undecided"


def test_one_table_and_one_figure(comparison, tmp_path):
    comparison.to_csv(tmp_path / "methods.csv")
    assert pd.read_csv(tmp_path / "methods.csv").method.tolist() == list(comparison.entries)
    assert (
        json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["entries"]["cbp"]["count"]
        == 2
    )
    assert "<td>SR-Lasso</td>" in comparison._repr_html_()
    ax = comparison.plot()
    assert [label.get_text() for label in ax.get_yticklabels()][2:] == [
        "SR-Lasso\nyes",
        "BLASSO\nyes",
    ]
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("spikes", "options", "cause"),
    [
        (ct.Spikes([0.5, 3]), {}, "outside"),
        (FIGURE_8, {"tau": -1}, "tau"),
        (FIGURE_8, {"methods": ["ridge"]}, "each method"),
        (FIGURE_8, {"methods": []}, "empty"),
        ([0.5], {}, "Spikes"),
    ],
)
def test_the_users_faults_are_raised_and_not_tabled(spikes, options, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.compare(BLUR, spikes, GRID, **options)
