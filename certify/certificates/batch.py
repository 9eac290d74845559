"""The verdicts of `check` for many rows at once, raising precision only where a row needs it."""

import math
from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.certificates.analysis import Analysis, Ladder
from certify.certificates.placement import MAX_FREE_TIES, Placement, place
from certify.designs.grid_design import GridDesign
from certify.inputs import Array

# Entries of Γ_I*Γ held at once. The windows make many passes, and want more rows a pass.
CERTIFICATE_ENTRIES = 2**20
WINDOW_ENTRIES = 2**22
BALL_ENTRIES = 2**16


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
    ties = placement.ties.reshape(len(placement), math.prod(positions.shape[1:]))
    counts = ties.sum(-1)
    if not counts.any():
        return placement
    # Bit k of a pattern sends the row's k-th tie upward. Past the limit, later ties move together.
    patterns = 2 ** np.minimum(counts, MAX_FREE_TIES) * (counts > 0)
    rows = np.arange(len(ties)).repeat(patterns)
    pattern = np.arange(len(rows)) - (patterns.cumsum() - patterns)[rows]
    bit = (ties.cumsum(-1) - 1).clip(0, MAX_FREE_TIES - 1)[rows]
    upward = ((pattern[:, None] >> bit) & ties[rows]).astype(bool).reshape(-1, *positions.shape[1:])
    tried_cells = place(design, positions[rows], amplitudes[rows], upward)
    tried = _verdicts(design, tried_cells, True)
    order = np.lexsort(
        (-pattern, 4 * tried.recoverable + 2 * ~tried.decided - tried_cells.shares_a_cell)
    )
    best = np.zeros(positions.shape, bool)
    best[rows[order]] = upward[order]  # the last assignment to a row is its best
    return place(design, positions, amplitudes, best)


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
    done = shared.copy()
    for bits in ladder.precisions(windows=False):
        searching = ~done & (windows and bits in ladder.precisions(windows=True))
        with arithmetic.precision(bits) as lift:
            for search, pending in ((True, searching), (False, ~searching & ~out.ic_decided)):
                entries = WINDOW_ENTRIES if search else CERTIFICATE_ENTRIES
                entries = BALL_ENTRIES if bits > arithmetic.FLOAT_BITS else entries
                for chunk in _chunks(placement, pending, entries // ladder.cross_entries):
                    _record(out, chunk, ladder.analyse(placement.take(chunk), bits, lift), search)
        done |= out.decided | (placement.many_ties & out.ic_decided)
        if out.ic_decided.all() and (done.all() or not windows):
            break
    return out


def _chunks(placement: Placement, pending: Array, length: int) -> list[Array]:
    """Split the pending rows so that each chunk touches few cells."""
    rows = np.flatnonzero(pending)
    rows = rows[np.argsort(placement.cells[rows, 0], kind="stable")]
    return [rows[start : start + max(length, 1)] for start in range(0, len(rows), max(length, 1))]


def _record(out: Verdicts, rows: Array, analysis: Analysis, windows: bool) -> None:
    ic = analysis.ic
    out.ic_value[rows] = np.where(analysis.inverse.known, ic.value, np.nan)
    out.ic_margin[rows] = np.where(analysis.inverse.known, ic.margin, np.nan)
    out.ic_holds[rows], out.ic_decided[rows] = ic.holds & ic.decided, ic.decided
    if windows:
        found, scale = analysis.recovery, analysis.supports.scale
        out.recoverable[rows], out.decided[rows] = found.recoverable, found.decided
        out.lam[rows] = np.where(found.recoverable, found.lam * scale, np.nan)
        out.noise_radius[rows] = found.radius * scale
