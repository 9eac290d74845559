"""The solver's inner quadratic programme, on matrices that make block pivoting cycle."""

import numpy as np
import pytest
from scipy.optimize import nnls

from certify.solvers.grouped import quadratic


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
