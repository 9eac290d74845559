import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import certify as ct
from certify.certificates import ladder
from certify.studies import batch

KERNEL, GRID = ct.GaussianKernel(1.0), ct.Grid(-10, 16, 27)
BLUR = ct.GaussianBlur(np.linspace(0, 1, 20), 0.1)
SCENES = [
    (KERNEL, GRID),
    (BLUR, ct.Grid(0, 1, 14)),
    (ct.Fourier(6), ct.Grid(0, 1, 26, periodic=True)),
    (ct.Product(BLUR, BLUR), ct.Grid((0, 0), (1, 1), 8)),
]
# Rounding hides (IC) here, unless the precision is raised.
FINE = ct.Grid(0, 2.0**-10, 65)


def textbook_ic(positions, amplitudes, nodes, tau):
    """The paper's (IC) value, with Γ formed from a blur sampled finely enough to be the kernel."""
    t = np.linspace(-20, 26, 461)[:, None] - nodes
    atoms, slopes = np.exp(-(t**2)), t * np.exp(-(t**2))
    gamma = np.stack([a / np.linalg.norm(a, axis=0) for a in (atoms, slopes)], -1) * [1, tau]
    cells = np.abs(positions[:, None] - nodes).argmin(1)
    z = amplitudes[:, None] * np.c_[np.ones(len(cells)), (positions - nodes[cells]) / tau]
    signs = (z / np.linalg.norm(z, axis=1, keepdims=True)).ravel()
    p0 = np.linalg.pinv(gamma[:, cells].reshape(len(t), -1).T) @ signs
    return np.delete(np.linalg.norm(np.einsum("tjq,t->jq", gamma, p0), axis=1), cells).max()


def test_ic_is_the_textbook_formula():
    rng = np.random.default_rng(0)
    positions = rng.uniform([-1, 2], [0, 8], (40, 2))
    amplitudes = rng.uniform(0.5, 2, (40, 2)) * rng.choice([-1, 1], (40, 2))
    found = ct.check_many(KERNEL, positions, amplitudes, GRID, tau=0.8, windows=False)
    expected = [
        textbook_ic(x, a, GRID.points, 0.8) for x, a in zip(positions, amplitudes, strict=True)
    ]
    np.testing.assert_allclose(found.ic_value, expected, rtol=1e-9)
    assert 0 < found.ic_holds.mean() < 1
    assert found.recoverable is found.noise_radius is None


@settings(max_examples=8)
@given(st.sampled_from(SCENES), st.sampled_from(["sr-lasso", "lasso", "cbp"]), st.integers(0, 999))
def test_every_row_has_the_verdicts_of_check(scene, method, seed):
    (operator, grid), rng = scene, np.random.default_rng(seed)
    method = "lasso" if method == "cbp" and grid.dimension > 1 else method
    positions = rng.uniform(grid.start, grid.stop, (3, 2, grid.dimension))
    amplitudes = rng.uniform(0.5, 2, (3, 2)) * (1 if method == "cbp" else rng.choice([-1, 1], 2))
    found = ct.check_many(operator, positions, amplitudes, grid, method=method, tau=0.9)
    assert found.decided.all()
    for row in range(3):
        spikes = ct.Spikes(positions[row], amplitudes[row])
        report = ct.check(operator, spikes, grid, method=method, tau=0.9)
        assert (found.recoverable[row], found.ic_holds[row]) == (
            report.recoverable,
            report.ic.holds,
        )
        assert found.ic_value[row] == pytest.approx(report.ic.value, rel=1e-7, nan_ok=True)
        assert found.noise_radius[row] == pytest.approx(report.noise_radius, rel=1e-3)


def test_figure_8_cbp_passes_up_to_16_and_sr_lasso_throughout():
    def holds(n, method):
        positions = (np.array([[4 * n // 10, 7 * n // 10]]) + 0.2) / (n - 1)
        found = ct.check_many(
            BLUR, positions, [2, 3], ct.Grid(0, 1, n), method=method, windows=False
        )
        assert found.ic_decided[0]
        return found.ic_holds[0]

    sizes = range(10, 201, 2)
    assert [n for n in sizes if holds(n, "cbp")] == [10, 12, 14, 16]
    assert all(holds(n, "sr-lasso") for n in sizes)


def test_chunks_and_workers_change_nothing(monkeypatch):
    positions = np.random.default_rng(1).uniform([-1, 0], [0, 6], (30, 2))
    whole = ct.check_many(KERNEL, positions, [1, -1], GRID)
    monkeypatch.setitem(batch.CHUNK_ROWS, True, 7)
    here = ct.check_many(KERNEL, positions, [1, -1], GRID)
    with ThreadPoolExecutor(3) as pool:
        there = ct.check_many(KERNEL, positions, [1, -1], GRID, executor=pool)
    assert there.to_dict() == pickle.loads(pickle.dumps(here)).to_dict()
    np.testing.assert_array_equal(here.recoverable, whole.recoverable)
    np.testing.assert_allclose(here.noise_radius, whole.noise_radius, rtol=1e-3)


def test_precision_is_raised_where_a_row_needs_it():
    found = ct.check_many(KERNEL, [[2.0**-11]], [1], FINE, windows=False)
    assert found.ic_holds[0]
    assert found.ic_margin[0] == pytest.approx(1.3552527153965177e-20, rel=1e-2, abs=0)


def test_an_undecided_row_is_never_a_no(monkeypatch, tmp_path):
    monkeypatch.setattr(ladder, "VERDICT_BUDGET", 0)
    found = ct.check_many(KERNEL, np.array([[32, 34], [32, 32.2]]) * 2.0**-16, None, FINE)
    assert found.decided.tolist() == found.ic_decided.tolist() == [False, True]
    np.testing.assert_array_equal(found.noise_radius, [np.nan, 0])
    assert repr(found).count("0 yes, 1 no, 1 undecided") == 2
    values = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert values["recoverable"] == values["ic_holds"] == [None, False]
    found.to_csv(tmp_path / "rows.csv")
    table = pd.read_csv(tmp_path / "rows.csv")
    assert table.recoverable.tolist() == table.ic_holds.tolist() == ["undecided", "no"]


@pytest.mark.parametrize(
    ("positions", "amplitudes", "cause"),
    [
        ([0, 4], [1, 1], "shape"),
        (np.zeros((0, 2)), [1, 1], "empty"),
        ([[0, np.nan]], [1, 1], "finite"),
        ([[0, 4]], [1, 1, 1], "amplitudes"),
        ([[0, 4]], [1, 0], "amplitude is 0"),
        ([[0, 4]] * 100_000 + [[0, 99]], [1, 1], "outside"),
    ],
)
def test_bad_input(positions, amplitudes, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.check_many(KERNEL, positions, amplitudes, GRID)
