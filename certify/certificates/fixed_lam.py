"""The verdicts of a batch at values of λ that the caller chooses."""

from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.certificates.analysis import Analysis, Ladder
from certify.certificates.batch import BALL_ENTRIES, WINDOW_ENTRIES, best_placement
from certify.certificates.path import LEAST_LAM
from certify.certificates.radius import noise_radii
from certify.designs.grid_design import GridDesign
from certify.inputs import Array


@dataclass(frozen=True)
class AtLam:
    """Arrays (rows, L).

    Attributes:
        right: Whether this λ returns exactly the spikes' cells. False where not `decided`.
        decided: Whether rounding leaves no doubt about that.
        noise_radius: The guaranteed radius at this λ; 0 where the support is not right.
    """

    right: Array
    decided: Array
    noise_radius: Array


def at_lams(design: GridDesign, positions: Array, amplitudes: Array, lam: Array) -> AtLam:
    """Check positions (rows, s, d) and amplitudes (rows, s), each at its own λ (rows, L)."""
    placement = best_placement(design, positions, amplitudes)
    ladder = Ladder(design, positions.shape[1], np.iscomplexobj(placement.amplitudes))
    shared = np.broadcast_to(placement.shares_a_cell[:, None], lam.shape)
    out = AtLam(np.zeros(lam.shape, bool), shared.copy(), np.zeros(lam.shape))
    for bits in ladder.precisions(windows=True):
        pending = np.flatnonzero(~out.decided.all(-1))
        if not len(pending):
            break
        entries = BALL_ENTRIES if bits > arithmetic.FLOAT_BITS else WINDOW_ENTRIES
        parts = min(len(pending), 1 + len(pending) * ladder.cross_entries // entries)
        with arithmetic.precision(bits) as lift:
            for rows in np.array_split(pending, parts):
                _record(out, rows, ladder.analyse(placement.take(rows), bits, lift), lam[rows])
    return out


def _record(out: AtLam, rows: Array, analysis: Analysis, lam: Array) -> None:
    known = np.flatnonzero(analysis.inverse.known)
    if not len(known):
        return
    rows, scale, path = rows[known], analysis.supports.scale[known, None], analysis.path
    # The solution is 0 at the highest λ and above, so nothing is lost by stopping there.
    scaled = np.minimum(lam[known] / scale, path.highest_lam()[known, None])
    representable = scaled >= LEAST_LAM
    scaled = np.maximum(scaled, LEAST_LAM)
    probe = path.probe(known, scaled)
    right = (probe.margins > probe.errors).all(-1) & representable
    wrong = (probe.margins < -probe.errors).any(-1) & representable
    out.right[rows], out.decided[rows] = right, right | wrong
    some = right.any(-1)
    if some.any():
        radii = noise_radii(path, known[some], scaled[some]) * scale[some]
        out.noise_radius[rows[some]] = np.where(right[some], radii, 0)
