"""Group-Lasso problems, and plain ways to judge a solution."""

import numpy as np
import pytest

import certify as ct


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


def true_gap(matrix, y, lam, groups, z, weights=None):
    """The textbook gap, primal less dual, from the coefficients alone."""
    residual = y - matrix @ z
    weights = 1 if weights is None else weights
    theta = residual / max(1, (norms(matrix.conj().T @ residual, groups) / weights).max() / lam)
    dual = np.vdot(theta, y).real - np.vdot(theta, theta).real / 2
    return 1 - dual / objective(matrix, y, lam, groups, z, weights)


def conic(matrix, y, lam, groups, weights=None, nonnegative=False):
    cp = pytest.importorskip("cvxpy")
    is_complex = np.iscomplexobj(matrix.conj().T @ y) and not nonnegative
    z = cp.Variable(matrix.shape[1], complex=is_complex, nonneg=nonnegative)
    parts = masks(groups, matrix.shape[1])
    weights = np.ones(len(parts)) if weights is None else weights
    penalty = sum(w * cp.norm(z[np.flatnonzero(m)]) for w, m in zip(weights, parts, strict=True))
    cp.Problem(cp.Minimize(cp.sum_squares(matrix @ z - y) / 2 + lam * penalty)).solve(cp.CLARABEL)
    return z.value
