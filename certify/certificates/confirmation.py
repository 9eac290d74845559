"""Asking the full solver, on the whole grid, whether a prediction is right."""

import numpy as np

from certify.certificates.case import Case, Noise
from certify.designs.base import Observation
from certify.errors import InputError
from certify.inputs import Array

# The optimality residual asked of the solver, as a share of the predicted margin.
RESIDUAL_SHARE = 1e-4
# No float64 solver resolves a smaller margin.
LEAST_MARGIN = 1e-12


def seeded_noise(case: Case, cells: Array, complex_data: bool, rng: np.random.Generator) -> Noise:
    """Return a random unit noise in the span of these cells, where noise does the most harm."""
    design = case.design
    columns = (np.unique(cells)[:, None] * design.width + np.arange(design.width)).ravel()
    draws = rng.standard_normal((len(columns), 1 + complex_data))
    xi = draws.view(complex if complex_data else float).ravel()
    correlations = design.correlate(columns, xi)
    norm = np.sqrt(np.vdot(xi, correlations[columns]).real)
    overlap = np.vdot(xi, case.observation.correlations[columns]).real
    samples = None if design.rows is None else design.apply(columns, xi / norm)
    return Noise(correlations / norm, overlap / norm, samples)


def confirm(
    case: Case, data: Observation, lam: float, *, expect: bool, margin: float, growth: float
) -> tuple[bool | None, Array | None]:
    """Return whether the solver's support is right exactly when expected, and that support.

    Args:
        margin: By how much the optimality conditions are predicted to hold or fail, over λ.
        growth: How much an error in those conditions can move the margin.
    """
    if margin < LEAST_MARGIN:
        return None, None
    try:
        solution = case.solve(data, lam, RESIDUAL_SHARE * margin / min(growth, 1e4))
    except InputError:  # the data are outside the solver's range of sizes
        return None, None
    right = np.array_equal(solution.support, np.sort(case.cells))
    rounding = 64 * np.finfo(float).eps * np.sqrt(data.energy) / lam
    residual = max(solution.optimality, rounding)
    # Agreement needs the solver to resolve the margin. Contradiction must survive the worst case.
    if residual * (1 if right == expect else growth) >= margin / 2:
        return None, None
    return right == expect, solution.support
