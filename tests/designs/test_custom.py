import pickle

import numpy as np
import pytest

import certify as ct

T = np.linspace(0, 1, 20)
GRID = ct.Grid(0, 1, 6)


def bump(x):
    return np.exp(-((T - x) ** 2) / 0.02)


def test_functions_and_operators_give_adjacent_unnormalised_columns():
    design = ct.design([ct.GaussianBlur(T, 0.1), lambda x: (T - x) * bump(x)], GRID)
    np.testing.assert_allclose(design.toarray()[:, 4], bump(0.4), atol=1e-15)
    np.testing.assert_allclose(design.toarray()[:, 5], (T - 0.4) * bump(0.4), atol=1e-15)
    solution = ct.group_lasso(pickle.loads(pickle.dumps(design)), bump(0.4), 0.1)
    assert solution.support.tolist() == [2]
    assert solution.coef[4] == pytest.approx(1 - 0.1 / (bump(0.4) @ bump(0.4)))


def test_images_in_two_dimensions():
    def spot(x):
        return np.outer(bump(x[0]), bump(x[1]))

    design = ct.design([spot], ct.Grid((0, 0), (1, 1), (6, 3)))
    assert ct.group_lasso(design, spot([0.4, 0.5]), 0.1).support.tolist() == [2 * 3 + 1]


@pytest.mark.parametrize(
    ("gammas", "cause"),
    [
        ([], "at least one"),
        ([3], "operator or a function"),
        ([bump, lambda x: T[:5]], "same shape"),
        ([lambda x: x], "same shape"),
        ([lambda x: T * np.nan], "finite"),
        ([ct.Product(ct.Fourier(2), ct.Fourier(2))], "as many axes"),
    ],
)
def test_bad_gammas(gammas, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.design(gammas, GRID)
