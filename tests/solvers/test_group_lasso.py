"""The group-Lasso solver against closed forms, a conic solver and the optimality conditions."""

import json
import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import certify as ct
from certify.solvers.group_lasso import minimize


def draw(rng, *shape, is_complex=False):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if is_complex else values


def instance(seed=0, rows=30, columns=60, is_complex=False):
    rng = np.random.default_rng(seed)
    matrix = draw(rng, rows, columns, is_complex=is_complex)
    return matrix, matrix[:, :6] @ draw(rng, 6) + 0.1 * draw(rng, rows, is_complex=is_complex)


def blur(seed=0, points=80):
    """SR-Lasso's matrix on a fine grid, whose neighbouring groups are almost equal."""
    rng = np.random.default_rng(seed)
    operator = ct.GaussianBlur(np.linspace(0, 1, 50), 0.05)
    y = operator.measure(ct.Spikes(rng.uniform(0.1, 0.9, 3), [1, -1, 2]))
    return ct.design(operator, ct.Grid(0, 1, points), tau=0.9).toarray(), y + 0.01 * draw(rng, 50)


def masks(groups, columns):
    labels = np.arange(columns) // groups if np.ndim(groups) == 0 else np.asarray(groups)
    return [labels == label for label in np.unique(labels)]


def norms(values, groups):
    return np.array([np.linalg.norm(values[mask]) for mask in masks(groups, len(values))])


def lam_max(matrix, y, groups):
    return norms(matrix.conj().T @ y, groups).max()


def objective(matrix, y, lam, groups, z, weights=1):
    return np.linalg.norm(y - matrix @ z) ** 2 / 2 + lam * (weights * norms(z, groups)).sum()


def true_gap(matrix, y, lam, groups, z):
    """The textbook gap, primal less dual, from the coefficients alone."""
    residual = y - matrix @ z
    theta = residual / max(1, lam_max(matrix, residual, groups) / lam)
    dual = np.vdot(theta, y).real - np.vdot(theta, theta).real / 2
    return 1 - dual / objective(matrix, y, lam, groups, z)


def conic(matrix, y, lam, groups, weights=None, nonnegative=False):
    is_complex = np.iscomplexobj(matrix.conj().T @ y) and not nonnegative
    z = cp.Variable(matrix.shape[1], complex=is_complex, nonneg=nonnegative)
    parts = masks(groups, matrix.shape[1])
    weights = np.ones(len(parts)) if weights is None else weights
    penalty = sum(w * cp.norm(z[np.flatnonzero(m)]) for w, m in zip(weights, parts, strict=True))
    cp.Problem(cp.Minimize(cp.sum_squares(matrix @ z - y) / 2 + lam * penalty)).solve(cp.CLARABEL)
    return z.value


@pytest.mark.parametrize("is_complex", [False, True])
def test_identity_design_is_block_soft_thresholding(is_complex):
    y = draw(np.random.default_rng(1), 12, is_complex=is_complex)
    lam = np.median(norms(y, 3))
    shrink = np.maximum(1 - lam / norms(y, 3), 0)
    solution = ct.group_lasso(np.eye(12), y, lam, 3)
    np.testing.assert_allclose(solution.coef, y * shrink.repeat(3), rtol=1e-9)
    assert solution.support.tolist() == np.flatnonzero(shrink).tolist()


@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([4, 12, 40]),
    labels=st.sampled_from([3, 8, 1000]),
    kinds=st.sampled_from([(False, False), (True, True), (False, True), (True, False)]),
    ratio=st.sampled_from([0.5, 0.05, 0.002]),
    unpenalised=st.booleans(),
)
def test_agrees_with_a_conic_solver(seed, rows, labels, kinds, ratio, unpenalised):
    rng = np.random.default_rng(seed)
    matrix, y = draw(rng, rows, 18, is_complex=kinds[0]), draw(rng, rows, is_complex=kinds[1])
    groups = rng.integers(labels, size=18)
    weights = rng.uniform(0.5, 2, len(set(groups)))
    weights[0] *= not unpenalised
    lam = ratio * lam_max(matrix, y, groups)
    solution = ct.group_lasso(matrix, y, lam, groups, weights=weights)
    ours, theirs = (
        objective(matrix, y, lam, groups, z, weights)
        for z in (solution.coef, conic(matrix, y, lam, groups, weights))
    )
    assert ours <= theirs * (1 + 1e-8) + 1e-20
    assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-7)
    assert solution.support.tolist() == np.unique(groups[solution.coef != 0]).tolist()


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("unpenalised", [0, 5])
def test_nonnegative_form_agrees_with_a_conic_solver(is_complex, unpenalised):
    matrix, y = instance(2, 20, 30, is_complex)
    weights = 1.0 * (np.arange(30) >= unpenalised)
    solution = ct.group_lasso(matrix, y, 2.0, weights=weights, nonnegative=True)
    assert solution.coef.dtype == float
    assert solution.coef.min() == 0
    np.testing.assert_allclose(solution.coef, conic(matrix, y, 2.0, 1, weights, True), atol=1e-4)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("ratio", [0.3, 1e-2, 1e-4])
@pytest.mark.parametrize("seed", range(3))
def test_coherent_designs_reach_the_gap(seed, ratio, groups):
    matrix, y = blur(seed, 300)
    lam = ratio * lam_max(matrix, y, groups)
    assert true_gap(matrix, y, lam, groups, ct.group_lasso(matrix, y, lam, groups).coef) <= 1e-8


def test_reported_fields_are_those_of_the_coefficients():
    matrix, y = blur()
    lam = 0.01 * lam_max(matrix, y, 2)
    solution = ct.group_lasso(matrix, y, lam, 2, tol=0.2)
    residual = y - matrix @ solution.coef
    c, sizes = matrix.T @ residual, norms(solution.coef, 2)
    pull = lam * solution.coef / np.where(sizes, sizes, 1).repeat(2)
    violations = np.where(sizes, norms(c - pull, 2), norms(c, 2) - lam)
    assert solution.gap > 1e-6
    assert solution.gap == pytest.approx(true_gap(matrix, y, lam, 2, solution.coef))
    assert solution.optimality == pytest.approx(violations.max() / lam)
    assert solution.residual_norm == pytest.approx(np.linalg.norm(residual))
    np.testing.assert_allclose(solution.correlations, c, atol=1e-13)
    np.testing.assert_allclose(solution.dual, residual / lam_max(matrix, residual, 2), atol=1e-11)
    assert "active groups" in repr(pickle.loads(pickle.dumps(solution)))
    assert json.loads(json.dumps(solution.to_dict()))["converged"] is True


@pytest.mark.parametrize("kinds", [(False, False), (True, True), (False, True)])
@pytest.mark.parametrize("ratio", [0.2, 0.003])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, aslinearoperator, ct.Gram])
def test_every_form_of_the_matrix_gives_the_same_answer(form, ratio, kinds):
    matrix, y = instance(3, 14, 60, kinds[0])[0], instance(3, 14, 60, kinds[1])[1]
    lam = ratio * lam_max(matrix, y, 3)
    if form is ct.Gram:
        arguments = form(matrix.conj().T @ matrix), (matrix.conj().T @ y, np.vdot(y, y))
    else:
        arguments = form(matrix), y
    assert true_gap(matrix, y, lam, 3, ct.group_lasso(*arguments, lam, 3).coef) <= 1e-8


@pytest.mark.parametrize("method", ["sr-lasso", "lasso", "cbp"])
def test_grid_designs_use_their_own_groups_and_sign(method):
    operator = ct.Fourier(6)
    design = ct.design(operator, ct.Grid(0, 1, 16, periodic=True), method=method, tau=0.9)
    y = operator.measure(ct.Spikes([0.26, 0.61], [1, 2]))
    expected = conic(design.toarray(), y, 0.5, design.groups, nonnegative=method == "cbp")
    np.testing.assert_allclose(ct.group_lasso(design, y, 0.5).coef, expected, atol=2e-3)


def test_minimize_meets_an_optimality_residual_from_gram_blocks_alone():
    operator = ct.GaussianBlur(np.linspace(0, 1, 50), 0.05)
    design = ct.design(operator, ct.Grid(0, 1, 40), tau=0.9)
    seen = design.observe(ct.Spikes([0.3, 0.52], [1, 1]))
    blind = type(seen)(seen.correlations, seen.energy)
    solution = minimize(design, blind, 0.05, tol=0.1, optimality=1e-12)
    assert solution.optimality <= 1e-12
    assert solution.dual is None
    assert true_gap(design.toarray(), seen.samples, 0.05, 2, solution.coef) <= 1e-11
    assert minimize(design, blind, 0.05, optimality=1e-30).optimality <= 1e-12


def test_labels_may_be_strings_and_weights_a_mapping():
    y = np.array([3.0, 1, 4, 0.5])
    weights = {"pear": 1, "apple": 0, "fig": 1}
    solution = ct.group_lasso(np.eye(4), y, 2.5, ["pear", "fig", "pear", "apple"], weights=weights)
    assert solution.support.tolist() == ["apple", "pear"]
    np.testing.assert_allclose(solution.coef, [1.5, 0, 2, 0.5])
    by_series = ct.group_lasso(
        np.eye(2), [3, 3], 1, ["a", "b"], weights=pd.Series({"b": 1, "a": 2})
    )
    np.testing.assert_allclose(by_series.coef, [1, 2])


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("scale", [0, 1, 1e6])
def test_any_start_gives_the_same_answer(groups, scale):
    matrix, y = instance()
    matrix[:, 9:12] = 0
    start = scale * draw(np.random.default_rng(5), 60)
    solution = ct.group_lasso(matrix, y, 3.0, groups, start=start)
    assert true_gap(matrix, y, 3.0, groups, solution.coef) <= 1e-8
    assert not ct.group_lasso(matrix, y, 1e5, groups, start=solution).coef.any()


def awkward(name):
    matrix, y = instance(7)
    groups = 3
    if name == "zero columns":
        matrix[:, [0, 9, 10, 11, 59]] = 0
    elif name == "duplicates":
        matrix[:, 30:], matrix[:, 1] = matrix[:, :30], matrix[:, 0]
    elif name == "rank one":
        matrix = np.outer(matrix[:, 0], matrix[0])
    elif name == "uneven columns":
        matrix *= np.geomspace(1e-4, 1e4, 60)
    elif name == "groups of 300":
        (matrix, y), groups = instance(7, 40, 2400), 300
    elif name == "one row":
        matrix, y = matrix[:1], y[:1]
    elif name == "few rows":
        matrix, y = matrix[:5], y[:5]
    return matrix, y, groups


AWKWARD = ["zero columns", "duplicates", "rank one", "uneven columns", "groups of 300", "one row"]


@pytest.mark.parametrize("name", [*AWKWARD, "few rows"])
@pytest.mark.parametrize("ratio", [0.5, 1e-2, 1e-5])
@pytest.mark.parametrize("single", [False, True])
def test_awkward_matrices(name, ratio, single):
    matrix, y, groups = awkward(name)
    groups = 1 if single else groups
    lam = ratio * lam_max(matrix, y, groups)
    solution = ct.group_lasso(matrix, y, lam, groups)
    assert true_gap(matrix, y, lam, groups, solution.coef) <= 1e-8
    assert not solution.coef[~matrix.any(axis=0)].any()


@pytest.mark.parametrize("dtype", ["f4", ">i2", ">f8", "u1", "?", "c8"])
def test_any_number_type(dtype):
    rng = np.random.default_rng(0)
    matrix, y = rng.integers(200, size=(20, 12)).astype(dtype), rng.integers(200, size=20)
    exact = matrix.astype(complex)
    lam = 0.01 * lam_max(exact, y, 2)
    solution = ct.group_lasso(matrix, y.astype(">u2"), lam, 2)
    assert true_gap(exact, y, lam, 2, solution.coef) <= 1e-8


@pytest.mark.parametrize("of_matrix", [1e-14, 1, 1e14])
@pytest.mark.parametrize("of_y", [1e-14, 1e14])
@pytest.mark.parametrize("groups", [1, 2])
def test_units_do_not_matter(of_matrix, of_y, groups):
    matrix, y = blur()
    expected = ct.group_lasso(matrix, y, 0.1, groups, tol=1e-11)
    scaled = ct.group_lasso(matrix * of_matrix, y * of_y, 0.1 * of_matrix * of_y, groups, tol=1e-11)
    np.testing.assert_allclose(scaled.coef * of_matrix / of_y, expected.coef, rtol=1e-6)


@pytest.mark.parametrize("factor", [1, 1 + 1e-12, 1e9])
def test_zero_from_lam_max_upwards(factor):
    matrix, y = instance()
    solution = ct.group_lasso(matrix, y, factor * lam_max(matrix, y, 3), 3)
    assert solution.converged
    assert not solution.coef.any()
    assert not len(solution.support)


def test_one_group_enters_just_below_lam_max():
    matrix, y = instance()
    solution = ct.group_lasso(matrix, y, (1 - 1e-6) * lam_max(matrix, y, 3), 3)
    assert solution.support.tolist() == [norms(matrix.T @ y, 3).argmax()]


def test_zero_data_and_zero_matrix():
    assert not ct.group_lasso(instance()[0], np.zeros(30), 1.0, 3).coef.any()
    assert not ct.group_lasso(np.zeros((30, 6)), instance()[1], 1.0, 3, weights=[0, 1]).coef.any()


@pytest.mark.parametrize("make", [instance, blur])
@pytest.mark.parametrize("groups", [1, 2])
def test_a_tiny_lam_is_solved_or_warns(make, groups):
    matrix, y = make()
    lam = 1e-8 * lam_max(matrix, y, groups)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ct.ConvergenceWarning)
        solution = ct.group_lasso(matrix, y, lam, groups)
    assert bool(caught) != solution.converged
    # Rounding Γz leaves Γ*(y − Γz) uncertain by this share of λ, whatever the solver.
    floor = 1e-15 * np.linalg.norm(matrix, 2) ** 2 * np.linalg.norm(solution.coef) / lam
    assert true_gap(matrix, y, lam, groups, solution.coef) <= max(1e-8, floor)


def test_an_unreachable_tolerance_warns():
    with pytest.warns(ct.ConvergenceWarning, match="relative gap"):
        solution = ct.group_lasso(*blur(), 1e-3, 2, tol=1e-30)
    assert not solution.converged
    assert solution.gap < 1e-10


@pytest.mark.parametrize("groups", [1, 3])
def test_all_weights_zero_is_least_squares(groups):
    matrix, y = instance(rows=30, columns=12)
    solution = ct.group_lasso(matrix, y, 1e9, groups, weights=np.zeros(12 // groups))
    np.testing.assert_allclose(solution.coef, np.linalg.lstsq(matrix, y)[0], atol=1e-12)


@pytest.mark.parametrize("groups", [1, 2])
def test_ill_conditioned_unpenalised_columns_are_fitted_in_full(groups):
    matrix, y = instance(rows=60, columns=30)
    powers = np.vander(np.linspace(0, 1, 60), 12)  # its condition number is 1e8
    weights = np.arange(42 // groups) >= 12 // groups
    solution = ct.group_lasso(np.hstack([powers, matrix]), y, 1e4, groups, weights=weights)
    assert solution.residual_norm**2 == pytest.approx(np.linalg.lstsq(powers, y)[1][0], rel=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_data_far_outside_the_cone_of_a_coherent_design(seed):
    """The scores here rise again as λ is approached, which must not send the solver back."""
    matrix, y = blur(seed, 300)
    y = y + draw(np.random.default_rng(seed), 50)
    lam = 1e-6 * lam_max(matrix, y, 1)
    solution = ct.group_lasso(matrix, y, lam, nonnegative=True, tol=1e-6)
    c = matrix.T @ (y - matrix @ solution.coef) / lam
    assert c.max() <= 1 + 1e-4
    np.testing.assert_allclose(c[solution.support], 1, atol=1e-4)


@pytest.mark.parametrize(("make", "groups"), [(instance, 1), (instance, 3), (blur, 2)])
def test_default_path_starts_at_lam_max_and_is_solved_throughout(make, groups):
    matrix, y = make()
    path = ct.group_lasso_path(matrix, y, groups=groups)
    assert len(path) == 100
    assert path[0].lam == pytest.approx(lam_max(matrix, y, groups))
    assert [bool(point.coef.any()) for point in path[:2]] == [False, True]
    for point in path:
        assert true_gap(matrix, y, point.lam, groups, point.coef) <= 1e-8
        residual = y - matrix @ point.coef
        np.testing.assert_allclose(point.correlations, matrix.T @ residual, atol=1e-11)


def test_path_keeps_the_order_given_and_allows_for_unpenalised_groups():
    matrix, y = instance()
    lams, weights = [2.0, 30.0, 2.0, 9.0], 1.0 * (np.arange(20) > 0)
    for lam, point in zip(lams, ct.group_lasso_path(matrix, y, lams, 3), strict=True):
        assert true_gap(matrix, y, lam, 3, point.coef) <= 1e-8
    first, second = ct.group_lasso_path(matrix, y, None, 3, weights=weights, count=2, ratio=0.999)
    assert (first.support.tolist(), len(second.support)) == ([0], 2)


def test_birthwt_matches_grpreg(public_data):
    table = np.loadtxt(public_data / "birthwt" / "birthwt.csv", delimiter=",", skiprows=1)
    table -= table.mean(axis=0)
    matrix, y, n = table[:, :-1], table[:, -1], len(table)
    sizes = [3, 3, 2, 1, 2, 1, 1, 3]
    groups = np.repeat(np.arange(8), sizes)
    gram = (matrix.T @ matrix / n) * (groups[:, None] == groups)
    whitening = np.linalg.inv(np.linalg.cholesky(gram)).T
    solution = ct.group_lasso(matrix @ whitening, y, 0.05 * n, groups, weights=np.sqrt(sizes))
    published = [0.14045229, 0.62608119, 0.37683684, 0.74715315, -0.15825582, 0.58290856]
    published += [0.18344777, -0.06107624, -0.18778377, -0.17422515, 0.05710668, -0.29776948]
    published += [-0.38050822, 0, 0, 0]
    np.testing.assert_allclose(whitening @ solution.coef, published, atol=1e-3)
    assert solution.support.tolist() == list(range(7))


def spoiled(value):
    matrix = np.ones((4, 6))
    matrix[0, 5] = value
    return matrix


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"matrix": spoiled(np.nan)}, "finite"),
        ({"matrix": spoiled(np.inf), "y": [0, 1, 1, 1]}, "finite"),
        ({"matrix": sparse.csr_array(spoiled(np.nan))}, "finite"),
        ({"matrix": aslinearoperator(spoiled(np.nan))}, "finite"),
        ({"matrix": LinearOperator((4, 6), lambda z: z[:4])}, "rmatvec"),
        ({"matrix": np.ones(4)}, "two axes"),
        ({"matrix": np.ones((4, 0))}, "two axes"),
        ({"matrix": np.broadcast_to(1.0, (10**6, 10**6))}, "at most"),
        ({"matrix": "X"}, "numbers"),
        ({"y": [1, 2, np.nan, 4]}, "finite"),
        ({"y": np.ones(5)}, "one entry a row"),
        ({"y": np.full(4, 1e200)}, "rescale"),
        ({"y": np.full(4, 1e-200)}, "rescale"),
        ({"lam": 0}, "positive"),
        ({"lam": -1}, "positive"),
        ({"lam": np.nan}, "finite"),
        ({"tol": 0}, "positive"),
        ({"groups": 4}, "divide"),
        ({"groups": 0}, "group size"),
        ({"groups": [0, 1]}, "one label a column"),
        ({"groups": [[0, 1], [2]]}, "one label a column"),
        ({"groups": [0, 0, 1, 1, np.nan, 2]}, "NaN"),
        ({"groups": [0, 0, 1, 1, None, 2]}, "labels"),
        ({"weights": [1, 1]}, "one entry a group"),
        ({"weights": [1, -1, 1]}, "0 or more"),
        ({"weights": {0: 1}}, "keys"),
        ({"start": np.ones(5)}, "one entry a column"),
        ({"nonnegative": True}, "one column a group"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    arguments = {"matrix": np.ones((4, 6)), "y": np.ones(4), "lam": 1.0, "groups": 2} | change
    with pytest.raises(ct.InputError, match=cause):
        ct.group_lasso(**arguments)


@pytest.mark.parametrize("change", [{"lams": []}, {"lams": [1, 0]}, {"count": 0}, {"ratio": 2}])
def test_bad_path(change):
    with pytest.raises(ct.InputError, match=next(iter(change))):
        ct.group_lasso_path(np.eye(2), [1, 2], **change)
