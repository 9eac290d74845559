"""The solver's inner quadratic programme, on matrices that make block pivoting cycle."""

import numpy as np
import pytest
from scipy.optimize import nnls

from certify.solvers.grouped import faces, quadratic


def programme(seed, size):
    """Return atoms and data such that H = AᵀA, with neighbouring atoms almost equal."""
    rng = np.random.default_rng(seed)
    t = np.arange(2 * size)
    atoms = np.exp(-((t[:, None] - rng.uniform(0, 2 * size, size)) ** 2) / 18)
    return atoms, atoms @ rng.random(size) + 0.01 * rng.standard_normal(len(t))


@pytest.mark.parametrize("exchanges", [1, 3, quadratic.MAX_EXCHANGES])
@pytest.mark.parametrize("size", [40, quadratic.MAX_SINGLY + 10])
@pytest.mark.parametrize("seed", range(3))
def test_steps_reach_the_minimum_however_early_pivoting_gives_up(
    monkeypatch, seed, size, exchanges
):
    monkeypatch.setattr(quadratic, "MAX_EXCHANGES", exchanges)
    atoms, y = programme(seed, size)
    x = np.zeros(size)
    for _ in range(1 if size <= quadratic.MAX_SINGLY else 30):
        x = quadratic.nonnegative_step(atoms.T @ atoms, atoms.T @ (y - atoms @ x), x)
    assert x.min() >= 0
    assert np.linalg.norm(y - atoms @ x) == pytest.approx(nnls(atoms, y)[1], rel=1e-9)


@pytest.mark.parametrize(("freed", "held"), [(7, 0), (0, 7), (5, 9), (60, 60)])
def test_a_face_near_the_last_is_solved_from_the_same_factor(monkeypatch, freed, held):
    rng = np.random.default_rng(freed + held)
    atoms = rng.standard_normal((400, 240))
    atoms /= np.linalg.norm(atoms, axis=0)
    hessian, descent, x = atoms.T @ atoms, rng.standard_normal(240), rng.random(240)
    order = rng.permutation(240)
    free = np.isin(np.arange(240), order[:160])
    solver = faces.Faces(hessian, descent, x)
    solver.step(free)
    free[order[:held]], free[order[160 : 160 + freed]] = False, True
    if freed + held <= faces.CHANGED_SHARE * 160:
        monkeypatch.delattr(faces, "dposv")
    step = solver.step(free)
    assert not (x + step)[~free].any()
    np.testing.assert_allclose((hessian @ step)[free], descent[free], atol=1e-12)
