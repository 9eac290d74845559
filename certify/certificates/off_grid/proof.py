"""A proof in ball arithmetic that |η_V| < 1 off the spikes, in one dimension.

G = |⟨φ, p⟩|² − ‖φ‖² has a double zero at each spike by construction. So it is enough that G″ < 0
near the spikes and G < 0 elsewhere.
"""

import math
from typing import NamedTuple

import numpy as np

from certify.certificates.off_grid.vanishing import Vanishing
from certify.errors import InputError
from certify.model.kernel import Kernel
from certify.model.operator import factors
from certify.proofs.dual_bound import ROUGH_ATOMS, Excess, taylor_order
from certify.proofs.outward import ball
from certify.solvers.gridless.region import Region

MAX_HALVINGS = 200
BOXES_AN_INTERVAL = 20_000
MAX_TAIL_DOUBLINGS = 8


class Attempt(NamedTuple):
    """What stood in the proof's way, if anything, and any point met at which |η_V| ≥ 1."""

    obstacle: str | None
    witness: tuple[float, ...] | None = None


def prove(certificate: Vanishing, region: Region, whole_line: bool) -> Attempt:
    """Try to prove that |η_V| < 1 off the spikes on the region.

    With `whole_line`, the proof for a kernel with no period covers its tails too.
    """
    p, x = certificate.p, certificate.x[:, 0]
    if not taylor_order(p.operator):
        return Attempt(ROUGH_ATOMS)
    excess = Excess(p.operator, p.correlate, certificate.squared_norm[0])
    start, stop = float(region.start[0]), float(region.stop[0])
    kernel = factors(p.operator)[0]
    if whole_line and isinstance(kernel, Kernel) and kernel.period is None:
        reach = _tail(certificate, kernel, max(x.min() - start, stop - x.max()))
        if reach is None:
            return Attempt("the kernel's tail could not be bounded")
        start, stop = x.min() - 1.01 * reach, x.max() + 1.01 * reach

    covered, width = [], float(1 / certificate.speed.max())
    for centre, place in zip(x.tolist(), region.place(x[:, None])[:, 0].tolist(), strict=True):
        radii = (width / 2**k for k in range(1, MAX_HALVINGS))
        radius = next((r for r in radii if excess.on(ball((centre - r, centre + r)), 2) < 0), 0.0)
        # The 1% given up below must outweigh the rounding of the interval's ends.
        if radius < 1e3 * math.ulp(max(abs(centre), abs(place), abs(stop - start))):
            return Attempt(f"the curvature at x = {centre:.8g} could not be bounded")
        covered.append((place - 0.99 * radius, place + 0.99 * radius))
    covered.sort()
    if region.wraps[0]:
        stop, start = covered[-1][0], covered.pop()[1] - (stop - start)
    lows, highs = [start] + [high for _, high in covered], [low for low, _ in covered] + [stop]
    for low, high in zip(lows, highs, strict=True):
        if low < high and not (found := excess.below_zero((low, high), BOXES_AN_INTERVAL)).below:
            return Attempt(
                found.reason or "|η_V| reaches 1", found.where if found.below is False else None
            )
    return Attempt(None)


def _tail(certificate: Vanishing, kernel: Kernel, reach: float) -> float | None:
    """Return a distance from the spikes beyond which |η_V| < 1, by the triangle inequality."""
    from certify.proofs.supremum import supremum

    try:
        terms = kernel.normalized(0), kernel.normalized(1)
    except InputError:  # κ(0) has no closed form
        return None
    # η_V = Σ (u·κ + v·κ′)/√κ(0), here in terms of κ̃₀ and κ̃₁, with room for rounding.
    scales = 1.001 * math.sqrt(float(kernel.derivative(0.0))) * np.array([1, kernel.curvature])
    weights = scales * [float(total.upper()) for total in abs(certificate.p.weights).sum(0)]
    for _ in range(MAX_TAIL_DOUBLINGS):
        bound = 0.0
        for weight, term in zip(weights.tolist(), terms, strict=True):
            if weight:
                box, tol = {"x": (reach, math.inf)}, 0.1 / weight
                bound += weight * max(
                    supremum(f, box, tol=tol, budget=2000).upper for f in (term, -term)
                )
        if bound < 1:
            return reach
        reach *= 2
    return None
