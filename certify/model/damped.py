"""Decaying spectral lines in a regularly sampled signal."""

import numpy as np

from certify import arithmetic, inputs
from certify.inputs import Array
from certify.model import taylor
from certify.model.grid import Grid
from certify.model.lines import Lines
from certify.model.operator import Operator

# By default the fastest decay falls by a factor e in this many samples.
SHORTEST_DECAY = 4


class DampedLines(Operator):
    """Atoms exp((sign·2πi·f − d)·t) at the times t = start + j/rate, j = 0..count − 1.

    A position is (f, d): a frequency, and a damping in inverse units of time. The line is a
    Lorentzian of full width d/π at half height. An amplitude is the line's value at t = 0.

    Args:
        count, rate, sign, start: As for `Lines`.
        max_damping: The largest d searched where no grid is given; rate/4 by default.
    """

    dimension = 2
    is_complex = True

    def __init__(
        self,
        count: int,
        rate: float = 1.0,
        *,
        sign: int = 1,
        start: float = 0.0,
        max_damping: float | None = None,
    ) -> None:
        self.undamped = Lines(count, rate, sign=sign, start=start)
        self.shape = self.undamped.shape
        fastest = self.undamped.rate / SHORTEST_DECAY if max_damping is None else max_damping
        self.max_damping = inputs.positive(fastest, "max_damping")

    @property
    def periods(self) -> tuple[float | None, ...]:
        return (*self.undamped.periods, None)

    @property
    def extent(self) -> tuple[tuple[float, float], ...]:
        return (*self.undamped.extent, (0.0, self.max_damping))

    def jets(self, x: Array, order: int = 0) -> Array:
        t = self.undamped.times(x)
        with np.errstate(over="ignore", invalid="ignore"):  # `normalizer` reports it
            atoms = self.undamped.jets(x[..., :1]) * np.exp(-t * x[..., None, 1:])
            if not order:
                return atoms
            degrees, factors = self._derivatives(x, order)
            return atoms * (factors[:, None] * taylor.powers(t, order)[degrees])

    def self_inner(self, x: Array, order: int, other_order: int) -> Array:
        if arithmetic.is_ball(x):
            return super().self_inner(x, order, other_order)
        dampings, places = np.unique(x[..., 1].ravel(), return_inverse=True)
        t = self.undamped.times(x)
        powers = taylor.powers(t, order + other_order).T
        with np.errstate(over="ignore", invalid="ignore"):
            parts = self._chunks(dampings[:, None], 0)
            moments = np.concatenate([np.exp(-2 * d * t) @ powers for d in parts])
            (left, a), (right, b) = self._derivatives(x, order), self._derivatives(x, other_order)
            pairs = moments[:, left[:, None] + right] * np.outer(a.conj(), b)
        return pairs[places.reshape(x.shape[:-1])]

    def correlate(self, y: Array, x: Array, order: int = 0) -> Array:
        rows = (taylor.powers(self.undamped.times(x), order) * y).T
        atoms = (arithmetic.conj(self.jets(here)[:, 0]) for here in self._chunks(x, 0))
        degrees, factors = self._derivatives(x, order)
        sums = np.concatenate([part @ rows for part in atoms])
        return sums[:, degrees] * arithmetic.conj(factors)

    def correlate_grid(self, y: Array, grid: Grid, order: int = 0) -> Array:
        t = self.undamped.times(y)
        line = Grid(grid.start[0], grid.stop[0], grid.count[0], grid.periodic[0])
        rows = [self.undamped.correlate_grid(y * np.exp(-d * t), line, order) for d in grid.axes[1]]
        degrees, factors = self._derivatives(y, order)
        in_frequency = (2j * np.pi * self.undamped.sign) ** degrees
        jets = np.stack(rows, axis=1).reshape(grid.size, -1)
        return jets[:, degrees] * np.conj(factors / in_frequency)

    def _derivatives(self, like: Array, order: int) -> tuple[Array, Array]:
        """Return the degrees |α| and the factors c with ∂^αφ = c·t^|α|·φ."""
        in_f, in_d = np.array(taylor.multi_indices(2, order)).T
        turn = arithmetic.like(like, [2j * self.undamped.sign]) * arithmetic.pi(like)
        return in_f + in_d, taylor.powers(turn, order)[in_f, 0] * (-1) ** in_d

    def __repr__(self) -> str:
        return f"DampedLines({self.undamped.describe()})"
