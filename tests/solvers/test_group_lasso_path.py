"""Paths of the group Lasso, judged at every λ by the textbook gap."""

import numpy as np
import pytest

import certify as ct
from tests.group_problems import blur, draw, instance, lam_max, norms, true_gap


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


@pytest.mark.parametrize("change", [{"lams": []}, {"lams": [1, 0]}, {"count": 0}, {"ratio": 2}])
def test_bad_path(change):
    with pytest.raises(ct.InputError, match=next(iter(change))):
        ct.group_lasso_path(np.eye(2), [1, 2], **change)


@pytest.mark.parametrize("kind", ["plain", "uneven", "factors", "complex", "weighted", "zeros"])
@pytest.mark.parametrize("groups", [1, 4, "ragged"])
def test_paths_on_incoherent_matrices(kind, groups):
    rng = np.random.default_rng(3)
    matrix, y = instance(4, 60, 120, is_complex=kind == "complex")
    groups = rng.integers(40, size=120) if groups == "ragged" else groups
    if kind == "uneven":
        matrix *= rng.permutation(np.geomspace(1e-2, 1e2, 120))
    if kind == "factors":  # neighbours look unrelated, yet gradient steps crawl
        matrix = 0.02 * matrix + draw(rng, 60, 3) @ draw(rng, 3, 120)
    if kind == "zeros":
        matrix[:, ::7] = 0
    weights = rng.uniform(0.2, 5, len(norms(matrix[0], groups))) if kind == "weighted" else None
    path = ct.group_lasso_path(matrix, y, groups=groups, weights=weights, count=40, ratio=0.003)
    for point in path:
        assert true_gap(matrix, y, point.lam, groups, point.coef, weights) <= 1e-8
