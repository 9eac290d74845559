"""Matrices, Gram matrices and groups behind the design protocol."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import certify as ct
from certify.designs.groups import as_groups
from certify.designs.matrix import as_design

RNG = np.random.default_rng(0)
MATRIX = RNG.standard_normal((5, 7)) + 1j * RNG.standard_normal((5, 7))
Y = RNG.standard_normal(5) + 1j * RNG.standard_normal(5)


@pytest.mark.parametrize("form", [np.asfortranarray, list, sparse.lil_array, aslinearoperator])
@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.real])
def test_every_form_gives_the_products_of_the_matrix(form, matrix):
    design, adjoint = as_design(form(matrix)), matrix.conj().T
    few, many, z = np.array([4, 1]), np.array([6, 0, 1]), np.array([2, 1j])
    gram = adjoint @ matrix
    np.testing.assert_allclose(design.observe(Y).correlations, adjoint @ Y)
    np.testing.assert_allclose(design.gram(few, many), gram[few][:, many])
    np.testing.assert_allclose(design.gram(many, few), gram[many][:, few])
    np.testing.assert_allclose(design.apply(few, z), matrix[:, few] @ z)
    np.testing.assert_allclose(design.atoms(few), matrix[:, few].T)
    np.testing.assert_allclose(design.correlate(few, z), gram[:, few] @ z)
    np.testing.assert_allclose(ct.Gram(gram).correlate(few, z), gram[:, few] @ z)


def test_a_matrix_is_scanned_unless_the_caller_will_observe():
    with pytest.raises(ct.InputError, match="finite"):
        as_design(np.array([[1, np.nan]]))


@pytest.mark.parametrize(
    ("gram", "y", "cause"),
    [
        (np.ones((2, 3)), None, "square"),
        ([[1, 0.5], [0, 1]], None, "symmetric"),
        ([[1, 2], [2, 1]], None, "semidefinite"),
        ([[-1, 0], [0, 1]], None, "semidefinite"),
        ([[0, 1], [1, 1]], None, "semidefinite"),
        (1.9 * np.eye(3) - 0.9, None, "semidefinite"),
        (np.eye(2), np.ones(2), "pair"),
        (np.eye(2), (np.ones(3), 9), "one entry a column"),
        (np.eye(2), ([3, 4], 5.0), "squared norm"),
    ],
)
def test_bad_gram(gram, y, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.Gram(gram).observe(y)


def test_groups_follow_the_sorted_labels():
    groups = as_groups(["b", "a", "c", "a", "b", "a", "z"], as_design(MATRIX))
    assert groups.names(np.arange(groups.count)).tolist() == ["a", "b", "c", "z"]
    assert groups.columns(np.array([1, 3, 0])).tolist() == [0, 4, 6, 1, 3, 5]
    np.testing.assert_allclose(groups.norms(np.array([3, 1, -7, 2, 4j, 2, 0])), [3, 5, 7, 0])
