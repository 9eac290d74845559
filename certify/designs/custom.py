"""Γ from a user's own functions γ₁..γ_q: the paper's section 4."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.designs.base import Observation
from certify.designs.matrix import DenseDesign
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator

type Gamma = Operator | Callable[[Array], ArrayLike]
MAX_ENTRIES = 100_000_000


class CustomDesign(DenseDesign):
    """Γ = (γ₁(xⱼ), …, γ_q(xⱼ))ⱼ, with one group a grid point. The γ are used as given.

    Each γ is a sampled operator, or a function from one position to an array. A position is a
    number in 1-D, and a vector otherwise.
    """

    def __init__(self, gammas: Sequence[Gamma], grid: Grid) -> None:
        inputs.instance(grid, "grid", Grid)
        if not gammas:
            raise InputError("a design needs at least one γ")
        self.grid, self.groups = grid, len(gammas)
        self.shape = _sample(gammas[0], grid, np.arange(1)).shape[1:]
        if grid.size * self.groups * np.prod(self.shape, dtype=float) > MAX_ENTRIES:
            raise InputError(f"a design from your own γ has at most {MAX_ENTRIES:,} entries")
        blocks = [_sample(gamma, grid, np.arange(grid.size)) for gamma in gammas]
        if not self.shape or any(block.shape[1:] != self.shape for block in blocks):
            shapes = [block.shape[1:] for block in blocks]
            raise InputError(f"every γ must give an array of the same shape, not {shapes}")
        super().__init__(np.stack(blocks, axis=1).reshape(grid.size * self.groups, -1).T)

    def observe(self, y: object) -> Observation:
        if isinstance(y, Observation):
            return y
        data = inputs.numbers(y, "y")
        return super().observe(data.ravel() if data.shape == self.shape else data)


def _sample(gamma: Gamma, grid: Grid, cells: Array) -> Array:
    """Return γ at the grid points numbered `cells`, along the first axis."""
    points = grid.at(cells)
    if isinstance(gamma, Operator):
        if gamma.shape is None or gamma.dimension != grid.dimension:
            raise InputError(f"{gamma!r} must have samples, and as many axes as the grid")
        return inputs.numbers(gamma.jets(points), "γ").reshape(len(cells), *gamma.shape)
    if not callable(gamma):
        raise InputError(f"each γ must be an operator or a function, not {type(gamma).__name__}")
    positions = points[:, 0] if grid.dimension == 1 else points
    return inputs.numbers([gamma(x) for x in positions], "the values of γ")
