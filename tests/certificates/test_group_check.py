import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator

import certify as ct


def textbook(matrix, z, labels):
    inside = np.isin(labels, labels[z != 0])
    norms = {label: np.linalg.norm(z[labels == label]) for label in labels}
    signs = (z / [norms[label] or 1 for label in labels])[inside]
    p0 = np.linalg.pinv(matrix[:, inside]).conj().T @ signs
    scores = [np.linalg.norm(matrix[:, labels == g].conj().T @ p0) for g in set(labels[~inside])]
    columns = [matrix[:, labels == g] @ z[labels == g] / norms[g] for g in set(labels[inside])]
    stacked = np.hstack([np.real(columns), np.imag(columns)])
    return p0, max(scores), np.linalg.svd(stacked, compute_uv=False)[-1]


@given(st.integers(0, 1000), st.booleans(), st.sampled_from([1, 1e-14, 1e14]))
def test_unequal_unsorted_groups_match_the_textbook(seed, is_complex, scale):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(8) * 3, rng.integers(1, 4, 8)))
    matrix, z = (
        rng.normal(size=(*shape, 2)) @ [1, 1j if is_complex else 0]
        for shape in ((15, len(labels)), labels.shape)
    )
    matrix, z = matrix * scale, z * np.isin(labels, [3, 12])
    p0, value, margin = textbook(matrix, z, labels)
    report = ct.check_group_lasso(matrix, z, labels)
    np.testing.assert_allclose(report.p0, p0, rtol=1e-9)
    assert report.ic.value == pytest.approx(value, rel=1e-10)
    assert report.nullspace.margin == pytest.approx(margin, rel=1e-9, abs=0)
    assert (report.ic.holds, report.injective) == (value < 1, True)


@pytest.mark.parametrize("seed", range(8))
def test_figure_1_is_stable_although_gamma_has_a_kernel(seed):
    rng = np.random.default_rng(seed)
    matrix, y = rng.normal(size=(4, 40)), rng.normal(size=4)
    z = ct.group_lasso(matrix, y, 1e-5, 2).coef
    report = ct.check_group_lasso(matrix, z, 2)
    assert (report.ic.holds, report.nullspace.holds) == (True, True)
    assert report.injective is (len(report.support) <= 2)
    assert report.ic.value == pytest.approx(textbook(matrix, z, np.arange(40) // 2)[1], abs=1e-8)
    noisy = matrix @ z + 1e-9 * rng.normal(size=4)
    assert ct.group_lasso(matrix, noisy, 1e-5, 2).support.tolist() == report.support.tolist()


def test_signs_outside_the_range_fail_ic_however_small_the_value():
    matrix = np.random.default_rng(0).normal(size=(4, 10)) * np.repeat([1, 1e-3], [8, 2])
    report = ct.check_group_lasso(matrix, np.r_[np.arange(1.0, 9), 0, 0], 2)
    assert report.ic.value < 1
    assert (report.ic.holds, report.injective) == (False, False)


def test_duplicate_columns():
    matrix = np.random.default_rng(0).normal(size=(6, 3))[:, [0, 1, 2, 0]]
    assert ct.check_group_lasso(matrix, [1, 0, 0, 0], 1).ic.holds is False
    assert ct.check_group_lasso(matrix, [1, 0, 0, 2], 1).nullspace.holds is False
    assert ct.check_group_lasso(matrix * [0, 1, 1, 1], [1, 1, 0, 0], 1).ic.holds is False


def test_a_margin_below_rounding_is_decided():
    for nudge, holds in ((-2e-16, True), (4e-16, False)):
        report = ct.check_group_lasso([[1, 1 + nudge], [0, 1]], [1, 0], 1)
        assert report.ic.holds is holds
        assert report.ic.margin == pytest.approx(-nudge, rel=1e-6, abs=0)


def test_every_form_of_a_matrix_agrees():
    matrix, z = np.random.default_rng(0).normal(size=(9, 12)), np.r_[1.0, -2, np.zeros(10)]
    value = textbook(matrix, z, np.arange(12) // 2)[1]
    for form in (
        scipy.sparse.csr_array(matrix),
        aslinearoperator(matrix),
        ct.Gram(matrix.T @ matrix),
    ):
        assert ct.check_group_lasso(form, z, 2).ic.value == pytest.approx(value, rel=1e-10)


def test_a_kernels_design_raises_its_precision():
    design, z = ct.design(ct.GaussianKernel(1), ct.Grid(-2, 2, 257), tau=0.5), np.zeros((257, 2))
    z[[124, 127, 130, 133], 0] = 1
    report = ct.check_group_lasso(design, z.ravel())
    assert (report.ic.holds, report.injective) == (True, True)
    assert report.ic.margin == pytest.approx(1.4795636344873646e-14, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("z", "message"), [([0, 0], "z is 0"), ([1], "one entry a column"), ([np.nan, 1], "finite")]
)
def test_bad_input_is_named(z, message):
    with pytest.raises(ct.InputError, match=message):
        ct.check_group_lasso(np.eye(2), z, 1)


def test_a_score_of_exactly_one_fails():
    assert ct.check_group_lasso([[1, 0, 0.2], [0, 1, 1]], [5, 12, 0], [0, 0, 1]).ic.holds is False


def test_a_sign_in_the_kernel_of_its_group_fails_n():
    a, b, c = np.random.default_rng(0).normal(size=(3, 5))
    matrix = np.column_stack([a, 3 * a, b, c])
    for form in (matrix, ct.Gram(matrix.T @ matrix)):
        assert ct.check_group_lasso(form, [3, -1, 0, 0], 2).nullspace.holds is False


def test_extreme_scales():
    matrix = np.random.default_rng(0).normal(size=(9, 6))
    plain = ct.check_group_lasso(matrix, [1, 2, 3, 4, 0, 0], 2)
    tiny = ct.check_group_lasso(matrix, [1e-200, 2e-200, 3, 4, 0, 0], 2)
    assert tiny.ic.value == pytest.approx(plain.ic.value)
    for scale in (1e170, 1e-170):
        with pytest.raises(ct.InputError, match="norms must be"):
            ct.check_group_lasso(matrix * scale, [1, 2, 3, 4, 0, 0], 2)


def test_a_large_decided_problem_spends_no_balls_on_digits(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(400, 1)) + 0.05 * rng.normal(size=(400, 600))
    z, labels = np.r_[rng.normal(size=150), np.zeros(450)], np.arange(600) // 2
    monkeypatch.setattr("certify.arithmetic._balls", lambda: pytest.fail("balls were used"))
    report = ct.check_group_lasso(matrix, z, labels)
    assert report.ic.value == pytest.approx(textbook(matrix, z, labels)[1], rel=1e-9)


def test_labels_may_be_any_strings():
    labels = np.array(["b", "a", "b"], object)
    report = ct.check_group_lasso([[1, 0.5, 0], [0, 0, 1]], [1, 0, 0], labels)
    assert (report.ic.worst, report.nullspace.worst, report.ic.value) == ("a", "b", 0.5)
