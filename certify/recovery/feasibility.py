"""A proof, in ball arithmetic, that a dual polynomial stays within the unit disc."""

from typing import Any

import numpy as np

from certify import arithmetic
from certify.errors import InputError
from certify.inputs import Array
from certify.model import taylor
from certify.solvers.scan import Scan
from certify.solvers.signal import Combination, Samples, Signal

# |p| touches 1 at each spike, so what can be proved is |p| ≤ 1 + MARGIN.
MARGIN = 1e-9
# The proof evaluates a few balls for each sample at each point of the scan.
MAX_WORK = 1_500_000
BOXES_A_POINT, LEAST_BOXES = 10, 3000


def check_provable(scan: Scan, data: Signal) -> None:
    """Refuse a problem for which the proof is not available."""
    if scan.operator.dimension > 1:
        raise InputError("rigorous=True proves the dual polynomial in one dimension only")
    terms = len(data.values) if isinstance(data, Samples) else 1
    if terms * scan.shape[0] > MAX_WORK:
        raise InputError(
            f"rigorous=True is limited to {MAX_WORK:,} samples × scan points (fc up to 300), and "
            f"this has {terms * scan.shape[0]:,}: give a narrower grid"
        )


def prove_feasible(scan: Scan, residual: Signal, bound: float) -> bool | None:
    """Decide whether |⟨φ̂(x), residual⟩| ≤ bound·(1 + MARGIN) throughout the region."""
    from flint import arb

    from certify.proofs import search

    operator = scan.operator
    with arithmetic.precision(search.BITS) as lift:
        if isinstance(residual, Samples):
            residual = Samples(operator, lift(residual.values))
        elif isinstance(residual, Combination):
            residual = Combination(operator, lift(residual.x), lift(residual.amplitudes))

    def squared(x: Any, order: int) -> Array:
        """Return the jet of |p|²."""
        point = np.array([[x]], object)
        try:
            p = residual.correlate(point, order)[0] @ operator.normalizer(point, order)[0] / bound
        except InputError:
            if x.rad() < 1e-25 * abs(x):
                raise
            return np.full(order + 1, arb.nan())  # the ball is too wide to bound ‖φ‖ away from 0
        return arithmetic.real(taylor.product(arithmetic.conj(p), p, 1, order))

    def enclose(sides: list[Any]) -> tuple[Any, list[Any]]:
        """Bound |p|² and its slope by Taylor's formula, whose last term alone is crude."""
        centre = sides[0].mid()
        h, (value, slope, bend), last = sides[0] - centre, squared(centre, 2), squared(sides[0], 3)
        return (
            search.meet(value + h * (slope + h * (bend / 2 + h * last[3] / 6)), last[0]),
            [slope + h * (bend + h * last[3] / 2)],
        )

    return search.maximize(
        enclose,
        [(scan.region.start[0], scan.region.stop[0])],
        threshold=1 + 2 * MARGIN,
        value=lambda x: squared(x[0], 0)[0],
        budget=LEAST_BOXES + BOXES_A_POINT * scan.shape[0],
    ).below
