import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso
from sklearn.utils.estimator_checks import check_estimator

import certify as ct
from certify.estimator import GroupLasso


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    matrix = rng.uniform(1, 3, (40, 12)) * (rng.random((40, 12)) < 0.5)
    return matrix, 5 + matrix[:, :3] @ [2, -1, 1] + 0.1 * rng.standard_normal(40)


def test_passes_scikit_learns_checks():
    outcomes = check_estimator(GroupLasso(), on_fail=None, on_skip=None)
    assert len(outcomes) > 40
    assert [outcome for outcome in outcomes if outcome["status"] == "failed"] == []


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_single_groups_give_scikit_learns_lasso(data, form, fit_intercept):
    matrix, y = data
    expected = Lasso(0.1, fit_intercept=fit_intercept, tol=1e-13).fit(matrix, y)
    model = GroupLasso(0.1, fit_intercept=fit_intercept).fit(form(matrix), y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    np.testing.assert_allclose(model.predict(form(matrix)), expected.predict(matrix), atol=1e-8)


def test_alpha_is_lam_over_the_number_of_samples(data):
    matrix, y = data
    labels = list("aaabbbcccddd")
    model = GroupLasso(0.3, labels, fit_intercept=False).fit(matrix, y)
    solution = ct.group_lasso(matrix, y, 0.3 * 40, labels)
    np.testing.assert_allclose(model.coef_, solution.coef)
    assert GroupLasso(0.3, labels).fit(matrix, y).active_groups_.tolist() == ["a"]


def test_bad_data_raise_input_error():
    with pytest.raises(ct.InputError, match="NaN"):
        ct.GroupLasso().fit([[1.0], [np.nan]], [1, 2])


def test_text_is_no_switch():
    with pytest.raises(ct.InputError, match="fit_intercept"):
        ct.GroupLasso(fit_intercept="no").fit(np.eye(3), np.ones(3))
