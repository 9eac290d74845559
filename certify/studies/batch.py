"""`check_many`: the verdicts of `check` for many configurations."""

from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.certificates.batch import Verdicts, verdicts
from certify.certificates.ladder import Ladder
from certify.certificates.placement import place
from certify.designs.grid_design import GridDesign
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.studies.parallel import Runner, map_chunks
from certify.studies.tables import Table, tally, tristates, words

MAX_ROWS = 10_000_000
# Inner products Γ_I*Γ in a chunk, which then takes about a second; and the most rows in one.
CHUNK_ENTRIES = {True: 2**19, False: 2**24}
CHUNK_ROWS = {True: 2**11, False: 2**16}


@dataclass(frozen=True, repr=False, eq=False)
class Checks(Table):
    """The verdicts of `check`, one entry a configuration.

    The verdicts are boolean arrays, True for a sure yes. A sure no is `~recoverable & decided`.
    The last four fields are None if windows were not asked for.

    Attributes:
        ic_value: The largest ‖Γⱼ*p0‖ off the support. NaN where two spikes share a cell.
        ic_margin: 1 − ic_value, accurate even where the value rounds to 1.
        ic_holds: Whether (IC), or (IC_h) for C-BP, holds.
        ic_decided: False where no affordable precision decides (IC).
        recoverable: Whether some λ returns exactly the cells nearest the spikes.
        decided: False where no affordable precision decides that.
        lam: The λ with the largest noise radius; NaN where there is none.
        noise_radius: The guaranteed radius at `lam`: 0 after a no, NaN where undecided.
    """

    ic_value: Array
    ic_margin: Array
    ic_holds: Array
    ic_decided: Array
    recoverable: Array | None
    decided: Array | None
    lam: Array | None
    noise_radius: Array | None
    _positions: Array
    _amplitudes: Array

    def __len__(self) -> int:
        return len(self.ic_value)

    def headline(self) -> str:
        return f"{len(self):,} configuration{'s' * (len(self) != 1)} checked."

    def rows(self) -> list[tuple[str, str]]:
        rows = [("(IC) holds", tally(words(self.ic_holds, self.ic_decided)))]
        if self.recoverable is not None and self.decided is not None:
            rows.append(("recoverable", tally(words(self.recoverable, self.decided))))
        return rows

    def columns(self) -> dict[str, Any]:
        _, spikes, dimension = self._positions.shape
        columns = {
            f"x{i}" + f"_{axis}" * (dimension > 1): self._positions[:, i, axis]
            for i, axis in np.ndindex(spikes, dimension)
        }
        for i, a in enumerate(self._amplitudes.T):
            parts = {"_re": a.real, "_im": a.imag} if np.iscomplexobj(a) else {"": a}
            columns |= {f"a{i}{suffix}": part for suffix, part in parts.items()}
        columns |= {"ic_value": self.ic_value, "ic_margin": self.ic_margin}
        columns["ic_holds"] = words(self.ic_holds, self.ic_decided)
        if self.recoverable is None or self.decided is None:
            return columns
        columns["recoverable"] = words(self.recoverable, self.decided)
        return columns | {"lam": self.lam, "noise_radius": self.noise_radius}

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON's values, with None for an undecided verdict."""
        return super().to_dict() | tristates(self)


def check_many(
    operator: Operator,
    positions: ArrayLike,
    amplitudes: ArrayLike | None,
    grid: Grid,
    *,
    method: str = "sr-lasso",
    tau: ArrayLike = 1.0,
    windows: bool = True,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Checks:
    """Give the verdicts of `check` for one configuration a row.

    Args:
        operator: What is measured.
        positions: Shape (rows, s) in 1-D and (rows, s, d) otherwise.
        amplitudes: Shape (rows, s), or (s,) for every row. None means 1.
        grid: Where the method looks.
        method: `sr-lasso`, `lasso` or `cbp`.
        tau: SR-Lasso's weight of the shift: one number, or one an axis.
        windows: Whether to find the windows of λ too. (IC) alone is far cheaper.
        executor: Where to run. By default, long jobs use every core.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.
    """
    design = GridDesign(operator, grid, method, tau)
    points, weights = configurations(positions, amplitudes, grid.dimension)
    windows = inputs.switch(windows, "windows")
    run = partial(map_chunks, executor=executor, progress=progress, label="Checking")
    found = batch_verdicts(design, points, weights, windows, run)
    return Checks(
        ic_value=found.ic_value,
        ic_margin=found.ic_margin,
        ic_holds=found.ic_holds,
        ic_decided=found.ic_decided,
        recoverable=found.recoverable if windows else None,
        decided=found.decided if windows else None,
        lam=found.lam if windows else None,
        noise_radius=np.where(found.decided, found.noise_radius, np.nan) if windows else None,
        _positions=points.copy(),
        _amplitudes=weights.copy(),
    )


def configurations(positions: object, amplitudes: object, dimension: int) -> tuple[Array, Array]:
    """Return checked positions (rows, s, d) and amplitudes (rows, s)."""
    given = inputs.reals(positions, "positions")
    points = given[..., None] if given.ndim == 2 and dimension == 1 else given
    if points.ndim != 3 or points.shape[-1] != dimension or not points.size:
        wanted = "(rows, s)" if dimension == 1 else f"(rows, s, {dimension})"
        raise InputError(f"positions must have shape {wanted}, and not be empty; got {given.shape}")
    if len(points) > MAX_ROWS:
        raise InputError(f"at most {MAX_ROWS:,} rows are checked at once, not {len(points):,}")
    rows, spikes, _ = points.shape
    weights = inputs.numbers(1 if amplitudes is None else amplitudes, "amplitudes")
    if weights.shape not in ((), (spikes,), (1, spikes), (rows, spikes)):
        raise InputError(
            f"amplitudes must have shape ({spikes},) or ({rows}, {spikes}), not {weights.shape}"
        )
    return points, np.broadcast_to(weights, (rows, spikes))


def chunk_rows(design: GridDesign, amplitudes: Array, windows: bool) -> int:
    """Return how many rows like these make a chunk. A row too large to check is refused."""
    ladder = Ladder(design, amplitudes.shape[-1], np.iscomplexobj(amplitudes))
    return max(1, min(CHUNK_ROWS[windows], CHUNK_ENTRIES[windows] // ladder.cross_entries))


def batch_verdicts(
    design: GridDesign, positions: Array, amplitudes: Array, windows: bool, run: Runner
) -> Verdicts:
    """Return `verdicts`, computed in chunks."""
    length = chunk_rows(design, amplitudes, windows)
    tasks = [
        (positions[start : start + length], amplitudes[start : start + length])
        for start in range(0, len(positions), length)
    ]
    for task in tasks[1:] * windows:  # refuse a bad last row now, not after minutes
        place(design, *task)
    parts = run(partial(_chunk, design, windows), tasks)
    return Verdicts(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Verdicts))
    )


def _chunk(design: GridDesign, windows: bool, task: tuple[Array, Array]) -> Verdicts:
    return verdicts(design, *task, windows=windows)
