"""From a minimiser z to a measure: the paper's equation (9)."""

import numpy as np

from certify.designs import frames
from certify.designs.grid_design import GridDesign
from certify.inputs import Array
from certify.model.operator import LEAST_SQUARED_NORM, Operator
from certify.model.spikes import Spikes
from certify.recovery import neighbours


def read_spikes(design: GridDesign, z: Array) -> Spikes:
    """Return one spike for each active grid point, with the user's amplitudes.

    SR-Lasso's group (a, b) is a spike shifted by t = 𝔤^(−½)(τ ⊙ b)/a. Equation (9) holds for
    |t| ≤ h, so a longer shift, as where a ≈ 0, is cut to h. C-BP's pair (r, l) is a spike r + l
    shifted by (h/2)(r − l)/(r + l).
    """
    operator, grid = design.operator, design.grid
    groups = z.reshape(grid.size, design.width)
    cells = np.flatnonzero(groups.any(axis=1))
    groups, x = groups[cells], grid.at(cells)
    if not len(cells):
        return Spikes(x, groups[:, 0])

    a = groups.sum(axis=1) if design.nonnegative else groups[:, 0]
    on_grid = atom_norms(operator, x)
    shifts = np.zeros(x.shape)
    if design.order:
        # Both frames put a·t/‖φ‖ on ∇φ. For complex data, t is the best real fit.
        moments = (design.grid_frames[cells, 1:] @ groups[..., None])[..., 0] * on_grid[:, None]
        size = np.abs(a)[:, None]
        along = (moments * np.exp(-1j * np.angle(a))[:, None]).real
        limit = size * grid.step
        np.divide(np.clip(along, -limit, limit), size, out=shifts, where=size > 0)
    if design.method == "sr-lasso" and operator.is_complex:
        a = a * np.exp(-(shifts * frames.geometry(operator, x).twist).sum(axis=1))

    x = x + shifts
    norms = atom_norms(operator, x)
    norms = np.where(norms**2 > LEAST_SQUARED_NORM, norms, on_grid)
    periods = neighbours.period_array(operator.periods) * grid.periodic
    return Spikes(neighbours.wrapped(x, periods, np.array(grid.start)), a / norms)


def atom_norms(operator: Operator, x: Array) -> Array:
    """Return ‖φ(x)‖ at the points (s, d)."""
    return np.sqrt(operator.self_inner(x, 0, 0)[:, 0, 0].real) if len(x) else np.zeros(0)
