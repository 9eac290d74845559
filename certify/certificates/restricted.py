"""The problem restricted to the support, solved for a batch of rows and values of λ.

With y = Γ_I z* + w, the unknown is δ = z − z*. Then no digits are lost as λ → 0 on the grid, where
w = 0. This solver is separate from the full one on purpose: `check` confirms one with the other.
"""

from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.arithmetic import midpoint, to_float
from certify.certificates.support import score_gradients
from certify.inputs import Array

MAX_NEWTON_STEPS = 60
MAX_HALVINGS = 30
# A smaller residual would be lost in the rounding of the Gram matrix itself.
ULPS_OF_RESIDUAL = 64
# Block pivoting is fast but can cycle. After this many sweeps, Murty's rule ends it.
BLOCK_PIVOTS = 5


@dataclass(frozen=True)
class Restricted:
    """Minimisers of ½‖Γ_I z − y‖² + λ·penalty(z), one a row.

    Attributes:
        change: (rows, k) δ = z − z*.
        rate: (rows, k) dz/dλ.
        active: (rows, s) for groups, (rows, k) for C-BP: which are not 0.
        residual: (rows,) floats: the violation of optimality that is left, relative to λ.
    """

    change: Array
    rate: Array
    active: Array
    residual: Array


def apply(matrix: Array, vector: Array) -> Array:
    """Multiply a stack of matrices by a stack of vectors."""
    return np.einsum("...kl,...l->...k", matrix, vector)


def solve_on(free: Array, matrix: Array, right: Array) -> Array:
    """Solve the rows and columns of each system that are `free`; the other unknowns are 0."""
    # The ridge, of the size of rounding, keeps a step finite where columns are dependent.
    identity = np.eye(free.shape[-1])
    ridged = matrix + matrix * (4 * arithmetic.epsilon(matrix) * identity)
    system = np.where(free[:, :, None] & free[:, None, :], ridged, identity)
    solution = arithmetic.solve(system, np.where(free, right, 0)[..., None], enclose=False)[..., 0]
    return np.where(np.isfinite(to_float(solution)), solution, 0)


def solve_nonnegative(gram: Array, target: Array, remainder: Array, lam: Array) -> Restricted:
    """Solve C-BP's restricted problem by principal pivoting. `remainder` is Γ_I*w."""
    rows, size = remainder.shape
    target, lam = target.reshape(rows, size), lam[:, None]
    free = to_float(target) > 0
    for sweep in range(BLOCK_PIVOTS + 10 * size):
        change = np.where(free, 0, -target)
        change = change + solve_on(free, gram, remainder - apply(gram, change) - lam)
        excess = to_float((remainder - apply(gram, change)) / lam - 1)
        negative = -to_float((target + change) / lam)
        wrong = np.where(free, negative, excess) > 0
        if not wrong.any():
            break
        if sweep >= BLOCK_PIVOTS:
            wrong &= wrong.cumsum(-1) == 1
        solved, free = free, free ^ wrong
    else:
        free = solved
    violation = np.where(free, np.maximum(np.abs(excess), negative), np.maximum(excess, 0))
    rate = solve_on(free, gram, -np.ones((rows, size)))
    return Restricted(change, rate, free, violation.max(-1))


@dataclass
class _Iterate:
    """The minimiser in z at fixed weights η ≥ 0, where zᵢ = ηᵢcᵢ and c = Γ_I*(y − Γ_I z)."""

    eta: Array
    change: Array
    lengths: Array  # ‖cᵢ‖
    objective: Array
    response: Array  # ∂z/∂ηᵢ, for unit cᵢ
    hessian: Array  # of the objective in η, for unit cᵢ

    def put(self, rows: Array, other: _Iterate, chosen: Array) -> None:
        for name, field in vars(self).items():
            field[rows] = getattr(other, name)[chosen]


def _iterate(gram: Array, target: Array, remainder: Array, lam: Array, eta: Array) -> _Iterate:
    rows, spikes, size = target.shape
    # (I + ηK)δ = ηΓ_I*w − z*, with rows scaled by 1/(1 + η) so that pivoting is sound.
    damping = midpoint(1 / (1 + eta)).repeat(size, axis=1)
    weight = eta.repeat(size, axis=1) * damping
    system = weight[..., None] * gram + damping[..., None] * np.eye(spikes * size)
    right = weight * remainder - damping * target.reshape(rows, -1)
    change = arithmetic.solve(system, right[..., None], enclose=False)[..., 0]
    correlations = midpoint(remainder - apply(gram, change))
    groups = correlations.reshape(target.shape)
    units = midpoint(score_gradients(groups, nonnegative=False))
    lengths = midpoint(np.einsum("rsq,rsq->rs", units, groups))
    penalty = np.einsum("rs,rs->r", eta, lengths * lengths + (lam * lam)[:, None])
    objective = (penalty - np.einsum("rk,rk->r", change, remainder + correlations)) / 2
    basis = (units[..., None] * np.eye(spikes)[:, None, :]).reshape(rows, -1, spikes)
    response = arithmetic.solve(system, damping[..., None] * basis, enclose=False)
    hessian = midpoint(basis.swapaxes(1, 2) @ (gram @ response))
    return _Iterate(eta, change, lengths, objective, response, hessian)


def solve_groups(
    gram: Array, target: Array, remainder: Array, lam: Array, guess: Array
) -> Restricted:
    """Solve the restricted group Lasso by projected Newton on ηᵢ = ‖zᵢ‖/λ, from `guess`."""
    state = _iterate(gram, target, remainder, lam, arithmetic.like(gram, np.maximum(guess, 0)))
    data_size = np.abs(to_float(remainder)).sum(-1)
    residual = np.full(len(lam), np.inf)
    rows, stuck = np.arange(len(lam)), np.zeros(len(lam), bool)
    for steps_left in reversed(range(MAX_NEWTON_STEPS)):
        excess = to_float(state.lengths[rows] / lam[rows, None] - 1)
        positive = to_float(state.eta[rows]) > 0
        now = np.where(positive, np.abs(excess), np.maximum(excess, 0)).max(-1)
        mass = data_size[rows] + np.abs(to_float(state.change[rows])).sum(-1)
        floor = ULPS_OF_RESIDUAL * arithmetic.epsilon(gram) * (1 + mass / to_float(lam[rows]))
        stalled = (now > residual[rows] / 2) & (now < 100 * floor)
        residual[rows], stuck[rows] = now, now > 100 * floor
        going = (now > floor) & ~stalled
        rows = rows[going]
        if not len(rows) or not steps_left:
            break
        free = (positive | (excess > 0))[going]
        rows = _descend(gram, target, remainder, lam, state, rows, free, floor[going])
    active = to_float(state.eta) > 0
    rate = apply(state.response, solve_on(active, state.hessian, -np.ones(active.shape)))
    found = Restricted(state.change, rate, active, np.where(np.isnan(residual), np.inf, residual))
    # On nearly dependent columns, the steps from a poor guess can crawl where those from 0 do not.
    if len(rows := np.flatnonzero(stuck & (guess > 0).any(-1))):
        problem = gram[rows], target[rows], remainder[rows], lam[rows]
        again = solve_groups(*problem, np.zeros_like(guess[rows]))
        better = again.residual < found.residual[rows]
        for name, field in vars(found).items():
            field[rows[better]] = getattr(again, name)[better]
    return found


def _newton_step(state: _Iterate, rows: Array, lam: Array, free: Array) -> Array:
    """Return a descent step in η. It aims at 1/‖cᵢ‖ = 1/λ, which is nearly linear in η."""
    lengths, hessian = state.lengths[rows], state.hessian[rows]
    lengths = np.where(to_float(lengths / lam) > 1e-30, lengths, lam * 1e-30)
    at_bound = to_float(state.eta[rows]) == 0
    downhill = (lengths * lengths - lam * lam) / (2 * lengths)
    right = lengths * (lengths / lam - 1)
    plain = np.zeros(len(rows), bool)
    while True:
        step = solve_on(free, hessian, right)
        blocked = free & at_bound & (to_float(step) < 0)
        uphill = ~plain & (to_float(np.einsum("rs,rs->r", step, downhill / lam) / lam[:, 0]) <= 0)
        if not (blocked.any() or uphill.any()):
            return midpoint(step / lengths)
        free = free & ~(blocked & ~uphill[:, None])
        plain |= uphill
        right = np.where(plain[:, None], downhill, right)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")  # such a trial is no better
def _descend(
    gram: Array,
    target: Array,
    remainder: Array,
    lam: Array,
    state: _Iterate,
    rows: Array,
    free: Array,
    floor: Array,
) -> Array:
    """Move `state` by one damped step in these rows, and return those that moved."""
    eta = state.eta[rows]
    step = _newton_step(state, rows, lam[rows, None], free)
    pulls = -to_float(step)
    reach = np.where(pulls > 0, to_float(eta) / pulls, np.inf).min(-1)
    # Near the minimiser the objective changes by less than its own rounding.
    noise = floor * to_float(lam[rows]) ** 2 * (1 + to_float(eta).sum(-1))
    noise += 8 * arithmetic.epsilon(gram) * np.abs(to_float(state.objective[rows]))
    length, waiting = np.ones(len(rows)), np.arange(len(rows))
    for _ in range(MAX_HALVINGS):
        here = rows[waiting]
        moved = midpoint(eta[waiting] + length[waiting, None] * step[waiting])
        moved = np.where(to_float(moved) > 0, moved, arithmetic.like(gram, 0.0))
        trial = _iterate(gram[here], target[here], remainder[here], lam[here], moved)
        better = to_float(trial.objective - state.objective[here]) <= 4 * noise[waiting]
        state.put(here[better], trial, better)
        waiting = waiting[~better]
        if not len(waiting):
            return rows
        # Try next the first bound in the way, a little past it so that the weight lands on 0.
        bound = reach[waiting] * (1 + 1e-12)
        length[waiting] = np.where(bound < length[waiting], bound, length[waiting] / 2)
    return np.delete(rows, waiting)
