"""The verdicts of `check` for many rows at once, raising precision only where a row needs it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from certify.certificates.analysis import Analysis
from certify.certificates.ladder import Ladder
from certify.certificates.placement import Placement, place, tie_choices
from certify.certificates.windows import LARGEST_BLUR
from certify.designs.grid_design import GridDesign
from certify.inputs import Array


@dataclass(frozen=True)
class Verdicts:
    """One entry a row. A verdict that is not `decided` reads False.

    Where two spikes share a cell, both verdicts are a decided no, and the values are NaN. `lam` is
    NaN and `noise_radius` 0 where a row is not recoverable, or windows were not asked for.
    """

    ic_value: Array
    ic_margin: Array
    ic_holds: Array
    ic_decided: Array
    recoverable: Array
    decided: Array
    lam: Array
    noise_radius: Array


def verdicts(design: GridDesign, positions: Array, amplitudes: Array, *, windows: bool) -> Verdicts:
    """Check spikes with positions (rows, s, d) and amplitudes (rows, s)."""
    return _verdicts(design, best_placement(design, positions, amplitudes), windows)


def best_placement(design: GridDesign, positions: Array, amplitudes: Array) -> Placement:
    """Place the spikes. One on a border has two nearest cells: prefer one that is recovered."""
    placement = place(design, positions, amplitudes)
    tied = np.flatnonzero(placement.ties.any((1, 2)))
    if len(tied):
        rows, choices = tie_choices(design, placement.take(tied))
        tried = _verdicts(design, choices, True)
        merit = 4 * tried.recoverable + 2 * ~tried.decided - choices.shares_a_cell
        order = np.lexsort((-merit, rows))
        placement.put(tied, choices.take(order[np.unique(rows, return_index=True)[1]]))
    return placement


def _verdicts(design: GridDesign, placement: Placement, windows: bool) -> Verdicts:
    rows, spikes = placement.cells.shape
    ladder = Ladder(design, spikes, np.iscomplexobj(placement.amplitudes))
    shared = placement.shares_a_cell
    out = Verdicts(
        ic_value=np.full(rows, np.nan),
        ic_margin=np.full(rows, np.nan),
        ic_holds=np.zeros(rows, bool),
        ic_decided=shared.copy(),
        recoverable=np.zeros(rows, bool),
        decided=shared & ~placement.many_ties,
        lam=np.full(rows, np.nan),
        noise_radius=np.zeros(rows),
    )
    done, sharp = shared.copy(), np.ones(rows, bool)
    for bits in ladder.precisions(windows=False):
        searching = ~done & (windows and bits in ladder.precisions(windows=True))
        for search, pending in ((True, searching), (False, ~searching & ~out.ic_decided)):
            record = partial(_record, out, ladder, sharp if search else None)
            ladder.examine(placement, pending, bits, record, windows=search)
        done |= sharp & (out.decided | (placement.many_ties & out.ic_decided))
        if out.ic_decided.all() and (done.all() or not windows):
            break
    return out


def _record(
    out: Verdicts, ladder: Ladder, sharp: Array | None, rows: Array, analysis: Analysis
) -> None:
    """Write down (IC); and the windows' verdict too, given a place to say which are `sharp`."""
    ic = analysis.ic
    out.ic_value[rows] = np.where(analysis.inverse.known, ic.value, np.nan)
    out.ic_margin[rows] = np.where(analysis.inverse.known, ic.margin, np.nan)
    out.ic_holds[rows], out.ic_decided[rows] = ic.holds & ic.decided, ic.decided
    if sharp is not None:
        found, scale = analysis.recovery, analysis.supports.scale
        exact = (found.windows.blur <= LARGEST_BLUR) & ~ladder.redoes_radius(found.radius_blur)
        sharp[rows] = exact | ~found.recoverable
        out.recoverable[rows], out.decided[rows] = found.recoverable, found.decided
        out.lam[rows] = np.where(found.recoverable, found.lam * scale, np.nan)
        out.noise_radius[rows] = found.radius * scale
