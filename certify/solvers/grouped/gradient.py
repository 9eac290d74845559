"""The group Lasso on a few unlike groups: proximal gradient steps, for many λ at once."""

import numpy as np

from certify.designs.groups import Groups
from certify.inputs import Array
from certify.solvers.grouped.ridge import Form

# Optimality is measured once a round.
STEPS_A_ROUND = 4
# No step is longer than this many times that for orthogonal columns.
LONGEST = 100


def gradient_steps(
    form: Form, start: Array, groups: Groups, bounds: Array, tol: float, rounds: int
) -> tuple[Array, Array]:
    """Minimise ½‖y − Γz‖² + Σ boundsᵢ‖zᵢ‖ from `start`, with one problem a row.

    The step lengths are Barzilai and Borwein's, which need not descend. Return z, and the rows in
    which every ‖cᵢ‖/boundsᵢ is within `tol` of optimal.
    """
    norms = np.sqrt(groups.sums(form.squared_norms()) / groups.sizes)
    norms[norms == 0] = 1
    scale = groups.spread(norms)
    z, c, bounds = start * scale, (form.c - form.times(start - form.z)) / scale, bounds / norms
    length = np.ones((len(z), 1))
    for _ in range(rounds):
        for _ in range(STEPS_A_ROUND):
            taken = length
            step = _shrink(z + taken * c, groups, taken * bounds) - z
            change = form.times(step / scale) / scale
            z += step
            c -= change
            moved = np.vecdot(step, step) + 1e-300
            length = (moved / np.maximum(np.vecdot(step, change), moved / LONGEST))[:, None]
        # This is the distance from c to one of the penalty's subgradients at z.
        solved = (groups.norms(step / taken - change) <= tol * bounds).all(-1)
        if solved.all():
            break
    return z / scale, np.asarray(solved)


def _shrink(z: Array, groups: Groups, thresholds: Array) -> Array:
    """Shorten each group by its threshold, or else make it 0."""
    if z.shape == thresholds.shape:
        return z - np.minimum(np.maximum(z, -thresholds), thresholds)
    return z * groups.spread(1 - thresholds / np.maximum(groups.norms(z), thresholds))
