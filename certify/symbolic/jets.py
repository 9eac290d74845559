"""A formula φ(x; t) and its partial derivatives in x, at many positions x and samples t."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import sympy
from flint import arb

from certify.arithmetic import balls
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array
from certify.symbolic import rounding, series
from certify.symbolic.parser import symbol
from certify.symbolic.program import Program
from certify.symbolic.rewriting import regularized

type Orders = tuple[tuple[int, ...], ...]

# A float's error bound may be this share of the atom's largest sample, plus what this many
# roundings of the position would change.
_ROUNDINGS = 512
TOLERANCE = _ROUNDINGS * rounding.ROUNDING
POSITION_ROUNDINGS = 16
_NEGLIGIBLE = 1e-250  # an atom this small has vanished
_CHUNK_ENTRIES = 2**21  # of all a program's steps together


@lru_cache(maxsize=64)
def compiled(atom: sympy.Expr, variables: tuple[str, ...], samples: tuple[str, ...]) -> Jets:
    """Return the one `Jets` of a formula."""
    return Jets(atom, variables, samples)


class Jets:
    """The derivatives ∂^αφ of a formula in the named position and sample coordinates."""

    def __init__(self, atom: sympy.Expr, variables: Sequence[str], samples: Sequence[str]) -> None:
        symbols = [symbol(name) for name in (*variables, *samples)]
        self.program = Program.of([regularized(atom, symbols)], symbols)
        self._jet = cache(self.program.derivatives)
        self._estimator = cache(lambda orders: rounding.with_errors(self._jet(orders)))

    def floats(self, x: Array, t: Array, orders: Orders) -> Array:
        """Return ∂^αφ(x; t) with shape (n, α, m), for x of shape (n, d) and t of shape (m, k)."""
        values = np.empty(
            (len(x), len(orders), len(t)), complex if self.program.is_complex else float
        )
        errors = np.empty(values.shape)
        entries = max(256, min(16384, _CHUNK_ENTRIES // len(self._jet(orders).nodes)))
        height = max(1, entries // len(t))
        for top in range(0, len(x), height):
            for left in range(0, len(t), entries):
                rows, columns = slice(top, top + height), slice(left, left + entries)
                estimates = self._estimate(x[rows, None], t[columns], orders)
                for j, estimate in enumerate(estimates):
                    values[rows, j, columns], errors[rows, j, columns] = estimate
        with np.errstate(all="ignore"):
            self._mend(values, errors, x, t, orders)
        return values

    def _estimate(self, x: Array, t: Array, orders: Orders) -> list[rounding.Estimate]:
        coordinates = (*np.moveaxis(x, -1, 0), *np.moveaxis(t, -1, 0))
        return self._estimator(orders)(*((coordinate, 0.0) for coordinate in coordinates))

    def _mend(self, values: Array, errors: Array, x: Array, t: Array, orders: Orders) -> None:
        """Replace the values whose error bound is too large by those of ball arithmetic."""
        size = np.fmax.reduce(abs(values) - errors, axis=-1, keepdims=True, initial=0)
        allowed = TOLERANCE * size + _NEGLIGIBLE
        rows, columns = np.nonzero(~(errors <= allowed).all(1))
        length = max(64, _CHUNK_ENTRIES // len(self._jet(orders).nodes) // 8)
        for start in range(0, len(rows), length):
            i, k = rows[start : start + length], columns[start : start + length]
            most = allowed[i, :, 0] + self._sensitivity(x[i], t[k], orders)
            doubtful = ~(errors[i, :, k] <= most).all(1)
            for row, column in zip(i[doubtful], k[doubtful], strict=True):
                found = self._settled(x[row], t[column], orders, allowed[row, :, 0] / _ROUNDINGS)
                values[row, :, column] = found if np.iscomplexobj(values) else found.real

    def _sensitivity(self, x: Array, t: Array, orders: Orders) -> Array:
        """Return how far the roundings of x itself move each derivative, with shape (n, α)."""
        total = np.zeros((len(x), len(orders)))
        for axis in range(x.shape[1]):
            raised = tuple((*a[:axis], a[axis] + 1, *a[axis + 1 :]) for a in orders)
            for j, (slope, error) in enumerate(self._estimate(x, t, raised)):
                total[:, j] += np.fmax(abs(slope) - error, 0) * abs(x[:, axis])
        return POSITION_ROUNDINGS * rounding.ROUNDING * total

    def _settled(self, x: Array, t: Array, orders: Orders, allowed: Array) -> Array:
        values = rounding.settle(self._jet(orders).balls, [*x, *t], len(x), allowed)
        if values is None:
            what = "or a derivative of it " if len(orders) > 1 else ""
            raise InputError(
                f"the atom {what}is undefined, overflows or jumps at x = {point(x)}, t = {point(t)}"
            )
        return values

    def balls(self, x: Array, t: Array, orders: Orders) -> Array:
        """Return enclosures laid out as in `floats`, for balls x and floats t."""
        jet, samples = self._jet(orders), balls.from_decimal(t).tolist()
        values = np.empty((len(x), len(orders), len(t)), object)
        for i, row in enumerate(x):
            position = [arb(coordinate) for coordinate in row]
            for k, sample in enumerate(samples):
                found = jet.balls(*position, *sample)
                if len(position) == 1:
                    found = series.across_singularity(self.program, position[0], found, t[k])
                values[i, :, k] = found
        return values
