"""The kernels on which the paper's claims are tried."""

from functools import cache

import numpy as np
import sympy as sp

import certify as ct

GAUSSIAN = ct.GaussianKernel(1)
x, tau, s_a, s_b = GAUSSIAN.x, GAUSSIAN.tau, GAUSSIAN.s_a, GAUSSIAN.s_b
# k² = −κ″(0) and m = κ⁗(0).
k, m = sp.symbols("k m", positive=True)
# What depends only on derivatives at 0 holds for every kernel if it holds for this polynomial.
ANY_KERNEL = 1 - k**2 * x**2 / 2 + m * x**4 / 24 + sp.Symbol("n") * x**6 / 720
# Past this many neighbours a side, a Gaussian's tail sum is below rounding for Δ ≥ 1.
NEIGHBOURS = 40


def functions(kappa: sp.Expr, curvature: sp.Expr = k) -> list[sp.Expr]:
    """Return K0, K1 and K2 of equation 25."""
    first, second = kappa.diff(x) / curvature, kappa.diff(x, 2) / curvature**2
    return [
        kappa**2 + tau**2 * first**2,
        first * (kappa + tau**2 * second),
        first**2 / tau**2 + second**2,
    ]


def lone_spike(kappa: sp.Expr, curvature: sp.Expr = k) -> tuple[sp.Expr, sp.Expr]:
    """Return g and G of equations 27 and 28: the η and the f0 of a lone spike."""
    g = s_a * kappa - s_b * kappa.diff(x) / (tau * curvature)
    return g, g**2 + (tau * g.diff(x) / curvature) ** 2


def at_zero(expression: sp.Expr, order: int = 0) -> sp.Expr:
    """Return a derivative in x at x = 0."""
    return sp.expand(expression.diff(x, order).subs(x, 0))


@cache
def pair_certificate(sign: int) -> tuple[list[sp.Expr], sp.Expr, sp.Expr]:
    """Return η⁽ʲ⁾(0), j ≤ 3, for Gaussian spikes on the grid at 0 and d, with signs 1 and `sign`.

    Each is given by its numerator over the common denominator, which comes next. They are
    polynomials in d and in the last result, E = exp(−d²/2).
    """
    d, decay = sp.symbols("d E")
    hermite = [sp.expand(GAUSSIAN.kappa.diff(x, j) / GAUSSIAN.kappa) for j in range(5)]
    own, other = [h.subs(x, 0) for h in hermite], [sign * decay * h.subs(x, -d) for h in hermite]
    # By symmetry η = u·(κ(x) ± κ(x − d)) + v·(κ′(x) ∓ κ′(x − d)), with η(0) = 1 and η′(0) = 0.
    rows = [(own[j] + other[j], own[j + 1] - other[j + 1]) for j in range(4)]
    numerators = [sp.expand(u * -rows[1][1] + v * rows[1][0]) for u, v in rows]
    return numerators, numerators[0], decay


def tail_sum(separation: float) -> float:
    """Return δ_min for the Gaussian, from points that are all Δ/2 apart.

    That is a lower bound. It is the supremum once Δ ≥ 5.72, since every |κ̃ⱼ| then falls.
    """
    distances = separation / 2 * np.arange(1, NEIGHBOURS + 1)
    return max(2 * np.abs(GAUSSIAN.derivative(distances, j)).sum() for j in range(5))


def lattice(step: float, low: float, high: float) -> ct.Grid:
    """Return the grid of the multiples of `step` that covers [low, high]."""
    first, last = int(np.floor(low / step)), int(np.ceil(high / step))
    return ct.Grid(first * step, last * step, last - first + 1)


def signs(amplitudes: np.ndarray, shifts: np.ndarray, weight: float) -> np.ndarray:
    """Return the rows s_a and s_b of spikes at these shifts from the grid, for k = 1."""
    slopes = shifts / weight
    return np.sign(amplitudes) * np.stack([np.ones_like(slopes), slopes]) / np.hypot(1, slopes)


def sampled_atoms(samples: np.ndarray, centres: np.ndarray, weight: float = 1.0) -> np.ndarray:
    """Return the columns φ and τψ at each centre, written out for the Gaussian kernel.

    With samples a quarter apart, their inner products are the kernel's to rounding.
    """
    distances = samples[:, None] - centres
    phi = np.exp(-(distances**2))
    pairs = np.stack([phi, distances * phi], axis=-1)
    return (pairs / np.linalg.norm(pairs, axis=0) * [1, weight]).reshape(len(samples), -1)
