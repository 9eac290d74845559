"""The verdicts of a batch at values of λ that the caller chooses."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from certify.certificates.analysis import Analysis
from certify.certificates.ladder import Ladder
from certify.certificates.path import LEAST_LAM
from certify.certificates.placement import place, tie_choices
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
    """Check positions (rows, s, d) and amplitudes (rows, s), each at its own λ (rows, L).

    Either cell of a tie is right, and which one is found may change with λ.
    """
    rows, choices = tie_choices(design, place(design, positions, amplitudes))
    ladder, lam = Ladder(design, positions.shape[1], np.iscomplexobj(choices.amplitudes)), lam[rows]
    shared = np.broadcast_to(choices.shares_a_cell[:, None], lam.shape)
    out = AtLam(np.zeros(lam.shape, bool), shared.copy(), np.zeros(lam.shape))
    blur = np.zeros(lam.shape)
    for bits in ladder.precisions(windows=True):
        pending = np.asarray((~out.decided | ladder.redoes_radius(blur)).any(-1))
        ladder.examine(choices, pending, bits, partial(_record, out, blur, lam), windows=True)
    firsts = np.unique(rows, return_index=True)[1]
    right = np.logical_or.reduceat(out.right, firsts)
    refuted = np.logical_and.reduceat(out.decided & ~choices.many_ties[:, None], firsts)
    return AtLam(right, right | refuted, np.maximum.reduceat(out.noise_radius, firsts))


def _record(out: AtLam, blur: Array, lam: Array, rows: Array, analysis: Analysis) -> None:
    known = np.flatnonzero(analysis.inverse.known)
    if not len(known):
        return
    rows, scale, path = rows[known], analysis.supports.scale[known, None], analysis.path
    # The solution is 0 at the highest λ and above, so nothing is lost by stopping there.
    scaled = np.minimum(lam[rows] / scale, path.highest_lam()[known, None])
    representable = scaled >= LEAST_LAM
    scaled = np.maximum(scaled, LEAST_LAM)
    probe = path.probe(known, scaled)
    right = (probe.margins > probe.errors).all(-1) & representable
    right &= analysis.supports.aliases[known, None] < 0
    wrong = (probe.margins < -probe.errors).any(-1) & representable
    out.right[rows], out.decided[rows] = right, right | wrong
    some = right.any(-1)
    if some.any():
        radii, blur[rows[some]] = noise_radii(path, known[some], scaled[some])
        out.noise_radius[rows[some]] = np.where(right[some], radii * scale[some], 0)
