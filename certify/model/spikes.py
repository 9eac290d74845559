"""A discrete measure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.display import Result, point
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import coordinates

SHOWN_SPIKES = 20


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Spikes(Result):
    """The measure Σ aⱼ δ(xⱼ).

    Args:
        positions: Shape (s,) in 1-D and (s, d) otherwise, in array-axis order.
        amplitudes: Real or complex, shape (s,). They default to 1.
    """

    positions: Array
    amplitudes: Array

    def __init__(self, positions: ArrayLike, amplitudes: ArrayLike | None = None) -> None:
        where = np.atleast_1d(coordinates(positions, "positions"))
        if where.ndim > 2 or where.shape[1:] == (0,):
            raise InputError(f"positions must have shape (s,) or (s, d), not {where.shape}")
        weights = np.ones(len(where)) if amplitudes is None else amplitudes
        weights = np.atleast_1d(inputs.numbers(weights, "amplitudes"))
        if weights.shape != (len(where),):
            raise InputError(
                f"{len(where)} positions need {len(where)} amplitudes, not shape {weights.shape}"
            )
        where = where[:, 0] if where.shape[1:] == (1,) else where
        object.__setattr__(self, "positions", inputs.frozen(where))
        object.__setattr__(self, "amplitudes", inputs.frozen(weights))

    @property
    def points(self) -> Array:
        """The positions with shape (s, d), in 1-D too."""
        return self.positions[:, None] if self.positions.ndim == 1 else self.positions

    @property
    def dimension(self) -> int:
        """The number of coordinates of a position."""
        return int(self.points.shape[1])

    def __len__(self) -> int:
        return len(self.amplitudes)

    def headline(self) -> str:
        shown = f" (the first {SHOWN_SPIKES} shown)" if len(self) > SHOWN_SPIKES else ""
        return f"{len(self)} spike{'' if len(self) == 1 else 's'}{shown}"

    def rows(self) -> list[tuple[str, str]]:
        pairs = zip(self.points[:SHOWN_SPIKES], self.amplitudes, strict=False)
        return [(f"x = {point(x)}", f"a = {a:.6g}") for x, a in pairs]
