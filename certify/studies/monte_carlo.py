"""The experiment beside the prediction: how often the full solver finds the right support."""

from typing import Any

import numpy as np

from certify.certificates.batch import best_placement
from certify.certificates.case import Case
from certify.certificates.confirmation import seeded_noise
from certify.designs.base import Observation
from certify.designs.grid_design import GridDesign
from certify.inputs import Array
from certify.model.spikes import Spikes

# With no λ to recommend, the solver gets these shares of λ_max, and the best of them counts.
FALLBACK_SHARES = (0.9, 0.7, 0.5, 0.3, 0.1)
# The optimality residual that is asked for, and the one past which a run says nothing.
OPTIMALITY, TRUSTED_OPTIMALITY = 1e-9, 1e-6


def successes(
    design: GridDesign,
    positions: Array,
    amplitudes: Array,
    lam: float,
    noise: float,
    trials: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Return how many runs gave exactly the spikes' cells, and how many runs converged.

    Each run has a new noise of norm `noise`. A `lam` of NaN tries several.
    """
    placement = best_placement(design, positions[None], amplitudes[None])
    case = Case(design, Spikes(positions, amplitudes), placement)
    lams = np.multiply(FALLBACK_SHARES, case.lam_max) if np.isnan(lam) else np.array([lam])
    if not lams.all():  # the spikes cancel: there are no data
        return 0, trials
    counts = np.zeros((len(lams), 2), int)
    runs, weight = (trials, 1) if noise else (1, trials)
    for _ in range(runs):
        data = _noisy(case, noise, rng)
        for count, value in zip(counts, lams.tolist(), strict=True):
            solution = case.solve(data, value, OPTIMALITY)
            if solution.optimality <= TRUSTED_OPTIMALITY:
                count += weight * np.array(
                    [np.array_equal(solution.support, np.sort(case.cells)), 1]
                )
    return max(map(tuple, counts.tolist()))


def white_noise(like: Array, norm: float, rng: np.random.Generator) -> Array:
    """Return noise of this norm in a uniformly random direction, real or complex as `like` is."""
    draws = rng.standard_normal(like.size * (1 + np.iscomplexobj(like))).view(like.dtype)
    return np.reshape(norm * draws / np.linalg.norm(draws), like.shape)


def _noisy(case: Case, norm: float, rng: np.random.Generator) -> Observation:
    design, clean = case.design, case.observation
    if clean.samples is not None:
        return design.observe(clean.samples + white_noise(clean.samples, norm, rng))
    # With no samples there is no white noise of finite norm: draw it where it can do harm.
    grid = design.grid
    moves = np.r_[np.eye(grid.dimension), -np.eye(grid.dimension), np.zeros((1, grid.dimension))]
    places = np.stack(np.unravel_index(case.cells, grid.count), -1) + moves[:, None].astype(int)
    modes: Any = tuple("wrap" if wraps else "clip" for wraps in grid.periodic)
    cells = np.ravel_multi_index(tuple(places.reshape(-1, grid.dimension).T), grid.count, modes)
    noise = seeded_noise(case, cells, np.iscomplexobj(clean.correlations), rng)
    return case.with_noise(noise, norm)
