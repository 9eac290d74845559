"""The group Lasso on a few groups: Newton's method on their norms."""

import numpy as np

from certify.designs.groups import Groups
from certify.inputs import Array
from certify.solvers.grouped.quadratic import nonnegative_step
from certify.solvers.grouped.ridge import Form, GramForm

MAX_STEPS = 30
MAX_HALVINGS = 30
# The share of the predicted decrease that a step must achieve (Armijo's rule).
SUFFICIENT_DECREASE = 1e-4
# Steps in a row that fail to reduce the violation, after which the caller takes over.
PATIENCE = 4


def solve_groups(form: Form, start: Array, groups: Groups, bounds: Array, tol: float) -> Array:
    """Minimise ½‖y − Γz‖² + Σ boundsᵢ‖zᵢ‖, until each ‖cᵢ‖/boundsᵢ is within `tol` of optimal.

    With ηᵢ = ‖zᵢ‖/boundsᵢ ≥ 0, this is the smooth convex problem of minimising
    f(η) = ½yᵀM⁻¹y + ½Σ boundsᵢ²ηᵢ, where M = I + Γ diag(η) Γᵀ (see `ridge`).
    """
    squared_bounds = bounds * bounds
    eta = groups.norms(start) / bounds
    variances = groups.spread(eta)
    ridge = form.ridge(variances, form.guess(start, variances))
    if ridge is None:
        return start
    least, idle = np.inf, 0
    for steps in range(MAX_STEPS):
        squares = groups.sums(ridge.c * ridge.c)
        excess = np.sqrt(squares) / bounds - 1
        violations = np.where(eta, np.abs(excess), excess)
        violation = violations[violations.argmax()]
        least, idle = (violation, 0) if violation < least else (least, idle + 1)
        if (steps and violation <= tol) or idle == PATIENCE:
            break
        descent = 0.5 * (squares - squared_bounds)
        # Newton's step for boundsᵢ/‖cᵢ‖ = 1, which is nearly linear in η, goes much further
        # than that for ∇f = 0. It is not always a direction of descent.
        hessian = form.hessian(ridge, groups)
        for target in (squares * excess, descent):
            moved = nonnegative_step(hessian, target, eta)
            step = moved - eta
            if (slope := descent.dot(step)) > 0:
                break
        else:
            break
        for _ in range(MAX_HALVINGS):
            trial = form.ridge(groups.spread(moved), ridge)
            if trial is not None:
                # This is exactly f(η) − f(η + step), with no cancellation against ‖y‖².
                decrease = 0.5 * step.dot(groups.sums(ridge.c * trial.c) - squared_bounds)
                if decrease >= SUFFICIENT_DECREASE * slope:
                    break
            moved, step, slope = eta + step / 2, step / 2, slope / 2
        else:
            break
        assert trial is not None
        eta, ridge = moved, trial
    return ridge.z


def solve_singles(
    form: GramForm, start: Array, bounds: Array, tol: float, nonnegative: bool
) -> Array:
    """Minimise ½‖y − Γz‖² + Σ boundsₖ|zₖ|: given the signs, a quadratic programme."""
    z, c = start, form.correlations(start)
    if nonnegative:
        return nonnegative_step(form.gram, c - bounds, z)
    for _ in range(PATIENCE):
        signs = np.copysign(1.0, np.where(z, z, c))
        z = nonnegative_step(form.gram, c - signs * bounds, z, signs)
        c = form.correlations(z)
        if not np.count_nonzero(np.abs(c) > (1 + tol) * bounds):  # no zero wants the other sign
            break
    return z
