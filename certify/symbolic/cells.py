"""An even function as Taylor polynomials on short cells, each computed when it is first needed.

The coefficients come from ball arithmetic, so the polynomials are right to a rounding even where
the formula itself cancels.
"""

import math

import numpy as np
from flint import arb

from certify.arithmetic import balls
from certify.inputs import Array
from certify.symbolic import series
from certify.symbolic.program import Program
from certify.symbolic.rounding import ROUNDING

CELLS = 2048
CELLS_PER_WIDTH = 4
TERMS = 20  # a pole one width away leaves a remainder of 8⁻²⁰
_PRECISIONS = (256, 4096)
_UNKNOWN = -2


class Cells:
    """The cells |x − i·step| ≤ step/2 of the half-line x ≥ 0.

    Args:
        program: The function for x > 0.
        width: Its natural length.
        scales: The natural size of each derivative that may be asked for.
    """

    def __init__(self, program: Program, width: float, scales: Array) -> None:
        self.program, self.scales = program, scales
        mantissa, exponent = math.frexp(width / CELLS_PER_WIDTH)
        self.step = math.ldexp(round(256 * mantissa), exponent - 8)  # so that centres are exact
        self._coefficients = np.zeros((CELLS, len(scales), TERMS))
        # The highest order that each cell gives accurately. The last entry is for all x beyond.
        self._orders = np.append(np.full(CELLS, _UNKNOWN), -1)

    def evaluate(self, x: Array, order: int) -> tuple[Array, Array]:
        """Return which entries of x ≥ 0 are covered, and their derivatives (order + 1, n)."""
        cell = np.fmin(x / self.step + 0.5, CELLS).astype(np.intp)
        orders = self._orders[cell]
        covered = orders >= order
        if not covered.all():
            for new in np.unique(cell[orders == _UNKNOWN]):
                self._orders[new] = self._expand(int(new))
            covered = self._orders[cell] >= order
            x, cell = x[covered], cell[covered]
        powers = np.vander((x - cell * self.step) * (2 / self.step), TERMS)
        return covered, np.einsum("njt,nt->jn", self._coefficients[cell, : order + 1], powers)

    def _expand(self, cell: int) -> int:
        """Store one cell's polynomials, and return the highest order that they serve."""
        length, peak = TERMS + len(self.scales), float(self.scales[0])
        for bits in _PRECISIONS:
            with balls.precision(bits):
                centre, half = arb(cell * self.step), arb(self.step / 2)
                if self.program.has_kinks and self._has_kink(centre, half):
                    return -1
                (terms,) = series.taylor(self.program, centre, length, one_sided=not cell)
                if len(terms) < length:
                    return -1
                scaled = [term * half**i / peak for i, term in enumerate(terms)]
                if all(term.rad() < ROUNDING**3 for term in scaled):
                    break
        else:
            return -1
        with balls.precision(128):
            for j, scale in enumerate(self.scales):
                unit = peak / half**j
                row = [float(scaled[i + j] * math.perm(i + j, j) * unit) for i in range(TERMS + 1)]
                sizes = np.abs(row) / scale
                if not (sizes[-2:].sum() < ROUNDING and sizes.sum() < 4):
                    return j - 1
                self._coefficients[cell, j] = row[-2::-1]
        return len(self.scales) - 1

    def _has_kink(self, centre: arb, half: arb) -> bool:
        first = centre == 0
        cell = (centre + half).union(centre if first else centre - half)
        return not series.taylor(self.program, centre, 1, interval=cell, one_sided=first)[1]
