"""Boyer, de Castro and Salmon's own route: the dual SDP, the roots of 1 − |p|², then amplitudes.

It is the cross-check and the baseline for `certify.recover`, and shares no code with it. Data are
y = Σ aⱼ·exp(−2πiktⱼ) + ε for k = −fc..fc, so n = 2fc + 1. λ is that of `certify.recover`.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse

from theory_checks.talk.setting import design

# A root marks a spike if |p| is this close to 1 there. It suits a solver's accuracy of 1e-9.
SATURATION = 1e-6


@dataclass(frozen=True)
class Answer:
    """The minimiser, its residual σ̂ = ‖y − Φμ‖/√n, the dual vector c and the dual's value."""

    positions: np.ndarray
    amplitudes: np.ndarray
    sigma: float
    c: np.ndarray
    value: float


def polynomial(c: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return p(t) = Σ cₖ·exp(2πikt)."""
    return design(len(c), t).conj().T @ c


def solve_dual(
    y: np.ndarray, lam: float = 0.0, method: str = "cblasso", solver: str = "SCS", tol: float = 1e-9
) -> tuple[np.ndarray, float]:
    """Return the c with ‖p‖∞ ≤ 1 that maximises the dual, and the maximum.

    CBLasso maximises Re⟨y, c⟩ with nλ²‖c‖² ≤ 1, BLASSO Re⟨y, c⟩ − ½√n·λ‖c‖², and `bme` Re⟨y, c⟩.
    ‖p‖∞ ≤ 1 holds exactly if some [[Q, c], [c*, 1]] ⪰ 0 has diagonal sums (1, 0, …, 0) in Q.
    """
    n = len(y)
    block = cp.Variable((n + 1, n + 1), hermitian=True)
    c = block[:n, n]
    rows, columns = np.triu_indices(n)
    diagonals = sparse.csr_array(
        (np.ones(len(rows)), (columns - rows, rows * (n + 1) + columns)), shape=(n, (n + 1) ** 2)
    )
    constraints = [block >> 0, block[n, n] == 1, diagonals @ cp.vec(block, "C") == np.eye(n)[0]]
    objective = cp.real(y.conj() @ c)
    if method == "cblasso":  # slide 54's second block, as the cone that it stands for
        constraints.append(np.sqrt(n) * lam * cp.norm(c) <= 1)
    elif method == "blasso":
        objective -= np.sqrt(n) * lam * cp.sum_squares(c) / 2
    problem = cp.Problem(cp.Maximize(objective), constraints)
    names = (
        ["eps_abs", "eps_rel"] if solver == "SCS" else ["tol_gap_abs", "tol_gap_rel", "tol_feas"]
    )
    problem.solve(solver=solver, **dict.fromkeys(names, tol))
    return c.value, float(problem.value)


def support(c: np.ndarray) -> np.ndarray:
    """Return the double roots of 1 − |p|² on the circle, as simple roots of its derivative."""
    n = len(c)
    squared = np.convolve(c, c[::-1].conj())
    roots = np.roots((squared * np.arange(1 - n, n))[::-1])
    t = np.sort(np.angle(roots[np.abs(np.abs(roots) - 1) < 1e-6]) / (2 * np.pi) % 1)
    return t[np.abs(polynomial(c, t)) > 1 - SATURATION]


def solve(
    y: np.ndarray, lam: float = 0.0, method: str = "cblasso", solver: str = "SCS", tol: float = 1e-9
) -> Answer:
    """Run slide 59's algorithm for `cblasso`, `blasso` or `bme`, with its missing factor n."""
    n = len(y)
    c, value = solve_dual(y, lam, method, solver, tol)
    t = support(c)
    columns = design(n, t)
    fitted = np.linalg.pinv(columns) @ y
    shrinkage = np.linalg.solve(columns.conj().T @ columns, np.sign(polynomial(c, t)))
    sigma = np.linalg.norm(y) / np.sqrt(n)
    for _ in range(100_000):
        weight = {"cblasso": n * lam * sigma, "blasso": np.sqrt(n) * lam, "bme": 0.0}[method]
        a = fitted - weight * shrinkage
        previous, sigma = sigma, np.linalg.norm(y - columns @ a) / np.sqrt(n)
        if abs(sigma - previous) <= 1e-15 * np.linalg.norm(y):
            break
    return Answer(t, a, float(sigma), c, value)
