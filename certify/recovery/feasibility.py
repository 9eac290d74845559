"""A proof, in ball arithmetic, that a dual polynomial stays within the unit disc."""

from certify import arithmetic
from certify.errors import InputError
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import Combination, Samples, Signal

# |p| touches 1 at each spike, so what can be proved is |p| ≤ 1 + MARGIN.
MARGIN = 1e-9
# The proof evaluates a few balls for each sample at each point of the scan.
MAX_WORK = 1_500_000
BOXES_A_POINT, LEAST_BOXES = 10, 3000


def check_provable(scan: Scan, data: Signal) -> None:
    """Refuse a problem for which the proof is not available."""
    from certify.proofs.dual_bound import ROUGH_ATOMS, taylor_order

    if scan.operator.dimension > 1:
        raise InputError("rigorous=True proves the dual polynomial in one dimension only")
    if not taylor_order(scan.operator):
        raise InputError(f"rigorous=True is not available: {ROUGH_ATOMS}")
    terms = len(data.values) if isinstance(data, Samples) else 1
    if terms * scan.shape[0] > MAX_WORK:
        raise InputError(
            f"rigorous=True is limited to {MAX_WORK:,} samples × scan points (fc up to 300), and "
            f"this has {terms * scan.shape[0]:,}: give a narrower grid"
        )


def prove_feasible(scan: Scan, residual: Signal, bound: float) -> bool | None:
    """Decide whether |⟨φ̂(x), residual⟩| ≤ bound·(1 + MARGIN) throughout the region."""
    from certify.proofs.dual_bound import Excess
    from certify.proofs.outward import BITS

    operator, scale = scan.operator, bound * (1 + MARGIN)
    with arithmetic.precision(BITS) as lift:
        p: Signal
        if isinstance(residual, Combination):
            weights = lift(residual.amplitudes) / scale
            p = Combination(operator, lift(residual.x), weights)
            paired = p.correlate(p.x)[:, 0]
        else:
            assert isinstance(residual, Samples)
            weights = paired = lift(residual.values) / scale
            p = Samples(operator, weights)
        squared_norm = arithmetic.real(arithmetic.conj(weights) * paired).sum()
        side = float(scan.region.start[0]), float(scan.region.stop[0])
        budget = LEAST_BOXES + BOXES_A_POINT * scan.shape[0]
        return Excess(operator, p.correlate, squared_norm).below_zero(side, budget).below
