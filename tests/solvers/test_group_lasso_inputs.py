"""The group-Lasso solver on every form of input, good and bad."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import certify as ct
from tests.group_problems import blur, draw, instance, lam_max, true_gap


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


def test_zero_data_and_zero_matrix():
    assert not ct.group_lasso(instance()[0], np.zeros(30), 1.0, 3).coef.any()
    assert not ct.group_lasso(np.zeros((30, 6)), instance()[1], 1.0, 3, weights=[0, 1]).coef.any()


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
