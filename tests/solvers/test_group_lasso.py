"""The group-Lasso solver against closed forms, a conic solver and the optimality conditions."""

import json
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify as ct
from certify.solvers.group_lasso import minimize
from tests.group_problems import blur, conic, draw, instance, lam_max, norms, objective, true_gap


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
    with pytest.warns(ct.ConvergenceWarning, match="relative gap") as caught:
        solution = ct.group_lasso(*blur(), 1e-3, 2, tol=1e-30)
    assert caught[0].filename == __file__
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
