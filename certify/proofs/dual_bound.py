"""Enclosures of G = |⟨φ(x), p⟩|² − ‖φ(x)‖² in one dimension, which is < 0 where |⟨φ̂, p⟩| < 1.

They come from Taylor's formula at a box's centre. As G = φ*(pp* − 1)φ, the remainder needs only
‖p‖ and the norms of φ's derivatives, however large the coefficients of p are.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb

from certify import arithmetic
from certify.arithmetic import balls
from certify.inputs import Array
from certify.model import taylor
from certify.model.atoms import Atoms
from certify.model.kernel import Kernel, TranslationInvariant
from certify.model.measured_psf import MeasuredPSF
from certify.model.operator import Operator
from certify.model.product import Product
from certify.proofs.outward import Side
from certify.proofs.search import Maximum, maximize

TAYLOR_ORDER, LEAST_ORDER = 6, 3
ROUGH_ATOMS = "the proof needs atoms given by one smooth formula, or a kernel with six derivatives"


def taylor_order(operator: Operator) -> int:
    """Return the order of the remainder for these atoms, or 0 if they are too rough for a proof."""
    if isinstance(operator, Product):
        return min(map(taylor_order, operator.factors))
    if isinstance(operator, Kernel):
        order = int(min(2 * TAYLOR_ORDER, operator.smoothness)) // 2
        return order if order >= LEAST_ORDER else 0
    if isinstance(operator, Atoms):
        from certify.symbolic.rewriting import PIECEWISE

        return 0 if operator.expression.has(*PIECEWISE) else TAYLOR_ORDER
    return 0 if isinstance(operator, MeasuredPSF) else TAYLOR_ORDER


class Excess:
    """G for one p. Use it at the precision of its balls.

    Args:
        operator: Atoms with a positive `taylor_order`.
        correlate: Maps points (1, 1) and an order to the jet of ⟨φ, p⟩.
        squared_norm: A ball that holds ‖p‖².
    """

    def __init__(
        self, operator: Operator, correlate: Callable[[Array, int], Array], squared_norm: Any
    ) -> None:
        self.operator, self.correlate = operator, correlate
        self.order, self.gain = taylor_order(operator), squared_norm.max(arb(1))
        self._jet = lru_cache(2)(self._jet_at)
        self._constant = self._norms(arb(0)) if isinstance(operator, TranslationInvariant) else None

    def _norms(self, x: Any) -> tuple[Array, Any]:
        """Return the jet of ‖φ‖² at the ball's centre, and a bound on G's last derivative on it."""
        n = self.order
        at_centre = self.operator.pairs_up_to(_point(x.mid()), n - 1, total=n - 1)[0]
        squares = np.diagonal(self.operator.self_inner(_point(x), n, n)[0])
        norms = balls.clipped_sqrt(arithmetic.real(squares))
        bound = self.gain * sum(math.comb(n, k) * norms[k] * norms[n - k] for k in range(n + 1))
        return taylor.pairing(at_centre, 1, n - 1), bound

    def _jet_at(self, mantissa: int, exponent: int) -> Array:
        e = self.correlate(_point(arb((mantissa, exponent))), self.order - 1)[0]
        return taylor.product(arithmetic.conj(e), e, 1, self.order - 1)

    def on(self, x: Any, derivative: int = 0) -> Any:
        """Enclose a derivative of G on the ball x."""
        squared_norm, bound = self._constant or self._norms(x)
        jet = arithmetic.real(self._jet(*map(int, x.mid().man_exp())) - squared_norm)
        total, offset = bound * arb(0, 1), x - x.mid()
        for k in reversed(range(derivative, self.order)):
            total = jet[k] + total * offset / (k + 1 - derivative)
        return total

    def below_zero(self, side: Side, budget: int) -> Maximum:
        """Decide whether G < 0 on an interval."""
        return maximize(
            lambda box: self.on(box[0]),
            [side],
            threshold=0.0,
            strict=True,
            budget=budget,
            bits=balls.bits(),
        )


def _point(x: Any) -> Array:
    return np.array([[x]], dtype=object)
