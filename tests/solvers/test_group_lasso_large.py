"""The paths that only large problems take: blocks, single precision and limits."""

import numpy as np
import pytest
from scipy import sparse

import certify as ct
from certify.designs.matrix import as_design
from certify.solvers.grouped import descent, restricted
from tests.group_problems import draw, lam_max


def true_gap(matrix, y, lam, size, z, nonnegative=False):
    def norms(values):
        return np.linalg.norm(values.reshape(-1, size), axis=1)

    residual = y - matrix @ z
    c = matrix.conj().T @ residual
    theta = residual / max(1, norms(np.maximum(c.real, 0) if nonnegative else c).max() / lam)
    primal = np.vdot(residual, residual).real / 2 + lam * norms(z).sum()
    return 1 - (np.vdot(theta, y).real - np.vdot(theta, theta).real / 2) / primal


def record_blocks(monkeypatch, design):
    """Return a list that gathers the width of every Gram block asked of the design."""
    widths, gram = [], design.gram
    monkeypatch.setattr(design, "gram", lambda a, b: widths.append(len(b)) or gram(a, b))
    return widths


def test_an_image_of_many_spots_is_solved_in_small_blocks(monkeypatch):
    rng, blur = np.random.default_rng(0), ct.GaussianBlur(np.arange(200), 1.2)
    operator = ct.Product(blur, blur)
    y = operator.measure(ct.Spikes(rng.uniform(0, 199, (150, 2)), rng.uniform(1, 2, 150)))
    design = ct.design(operator, ct.Grid((0, 0), (199, 199), 200))
    widths = record_blocks(monkeypatch, design)
    solution = ct.group_lasso(design, y, 0.1)
    active = np.flatnonzero(solution.coef)
    c = design.adjoint(y.ravel() - design.apply(active, solution.coef[active])).reshape(-1, 3)
    z = solution.coef.reshape(-1, 3)[solution.support]
    assert np.linalg.norm(c, axis=1).max() <= 0.1 * (1 + 1e-7)
    directions = z / np.linalg.norm(z, axis=1)[:, None]
    np.testing.assert_allclose(c[solution.support], 0.1 * directions, atol=1e-7)
    assert len(active) > 900
    assert max(widths) < 450


@pytest.mark.parametrize("method", ["sr-lasso", "cbp"])
def test_blocks_survive_a_kernel_of_long_range(method):
    rng, operator = np.random.default_rng(1), ct.Fourier(230)
    y = operator.measure(ct.Spikes(rng.random(150), rng.uniform(1, 2, 150)))
    design = ct.design(operator, ct.Grid(0, 1, 700, periodic=True), method=method)
    z = ct.group_lasso(design, y, 1.0).coef
    assert np.count_nonzero(z) > 300
    assert true_gap(design.toarray(), y, 1.0, design.groups, z, method == "cbp") <= 1e-8


@pytest.mark.parametrize("size", [1, 2])
def test_a_long_banded_matrix_is_never_made_dense(size):
    rng, n = np.random.default_rng(2), 100_000
    offsets = np.arange(-6, 7)
    matrix = sparse.diags_array(np.exp(-(offsets**2) / 8), offsets=offsets, shape=(n, n))
    y = matrix @ (rng.standard_normal(n) * (rng.random(n) < 0.01)) + 0.01 * rng.standard_normal(n)
    z = ct.group_lasso(matrix, y, 0.2, size).coef
    assert np.count_nonzero(z) > 1000
    assert true_gap(matrix, y, 0.2, size, z) <= 1e-8


def test_blocks_survive_a_sparse_matrix_with_no_locality():
    rng = np.random.default_rng(3)
    matrix = sparse.csc_array(rng.standard_normal((500, 900)) * (rng.random((500, 900)) < 0.03))
    y = rng.standard_normal(500)
    z = ct.group_lasso(matrix, y, 1.0).coef
    assert np.count_nonzero(z) > 300
    assert true_gap(matrix, y, 1.0, 1, z) <= 1e-8


def test_blocks_merge_quickly_where_all_groups_are_coupled(monkeypatch):
    rng, operator = np.random.default_rng(0), ct.GaussianBlur(np.linspace(0, 1, 10), 0.3)
    matrix = ct.design(operator, ct.Grid(0, 1, 300)).toarray()
    y = matrix[:, rng.integers(600, size=4)] @ rng.standard_normal(4)
    design, passes = as_design(sparse.csc_array(matrix)), []
    adjoint = design.adjoint
    monkeypatch.setattr(design, "adjoint", lambda r: passes.append(1) or adjoint(r))
    z = ct.group_lasso(design, y, 1e-3, 3, start=np.full(600, 1e-6)).coef
    assert true_gap(matrix, y, 1e-3, 3, z) <= 1e-8
    assert len(passes) < 40


@pytest.mark.parametrize("scale", [1e-14, 1e14])
@pytest.mark.parametrize("decay", [1, 1e-3])
def test_wide_working_sets_keep_double_accuracy(scale, decay):
    rng = np.random.default_rng(4)
    matrix = scale * np.geomspace(1, decay, 200)[:, None] * rng.standard_normal((200, 800))
    y, lam = matrix @ rng.standard_normal(800), 0.01 * decay * scale**2
    z = ct.group_lasso(matrix, y, 100 * lam, 10, tol=1e-9).coef
    assert np.count_nonzero(z) > 250
    assert true_gap(matrix, y, 100 * lam, 10, z) <= 1e-9


def test_a_working_set_past_the_limit_is_refused():
    n = int(restricted.MAX_ENTRIES**0.5) + 1
    with pytest.raises(ct.InputError, match="too many to factor"):
        ct.group_lasso(sparse.eye_array(n), np.ones(n), 1.0, n)


@pytest.mark.parametrize("kind", ["plain", "factors", "uneven", "complex", "zeros", "copies"])
@pytest.mark.parametrize("groups", [1, 4])
def test_hundreds_of_unlike_columns_in_play(kind, groups):
    rng = np.random.default_rng(8)
    matrix = draw(rng, 300, 800, is_complex=kind == "complex")
    if kind == "factors":  # gradient steps overshoot
        matrix += draw(rng, 300, 3) @ draw(rng, 3, 800)
    if kind == "uneven":
        matrix *= 10 ** rng.uniform(-0.5, 0.5, 800)
    if kind == "zeros":
        matrix[:, ::7] = 0
    if kind == "copies":
        matrix[:, 700:] = matrix[:, :100]
    y = matrix[:, :240] @ draw(rng, 240)
    lam = 0.003 * lam_max(matrix, y, groups)
    coef = ct.group_lasso(matrix, y, lam, groups).coef
    assert np.count_nonzero(coef) > descent.GRADIENT_COLUMNS
    assert true_gap(matrix, y, lam, groups, coef) <= 1e-8
