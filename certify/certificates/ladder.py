"""Which precisions a problem can afford, and the analysis of many rows at one of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from certify import arithmetic
from certify.arithmetic import FLOAT_BITS
from certify.certificates.analysis import Analysis
from certify.certificates.columns import GridColumns
from certify.certificates.conditions import PRECISIONS
from certify.certificates.placement import Placement
from certify.designs.grid_design import GridDesign
from certify.errors import InputError
from certify.inputs import Array

MAX_CROSS_ENTRIES = 30_000_000
MAX_COEFFICIENTS = 2000
# Operations on balls, at about a microsecond each, spent to reach a verdict or only more digits.
VERDICT_BUDGET = 200_000_000
DIGITS_BUDGET = 5_000_000
# Precision is also raised, where that is cheap, until the error bounds fall below these. The
# bounds are a hundred times the errors or more.
VALUE_ACCURACY, MARGIN_ACCURACY, EDGE_ACCURACY = 1e-9, 1e-6, 1e-6
RADIUS_ACCURACY = 3e-3
PROBES_A_SEARCH = 150
# Entries of Γ_I*Γ held at once. The windows make many passes, and want more rows a pass.
CERTIFICATE_ENTRIES = 2**20
WINDOW_ENTRIES = 2**22
BALL_ENTRIES = 2**16


class Ladder:
    """The precisions that a design can afford, with its columns in each.

    Use the columns inside `arithmetic.precision(bits)`.
    """

    def __init__(self, design: GridDesign, spikes: int, complex_data: bool) -> None:
        self.design, self.complex_data = design, complex_data
        size = design.width * (1 + (complex_data or design.operator.is_complex))
        self.cross_entries = spikes * size * size * design.grid.size
        if self.cross_entries > MAX_CROSS_ENTRIES or spikes * size > MAX_COEFFICIENTS:
            raise InputError(
                f"{spikes:,} spikes on {design.grid.size:,} cells are too many to check: at "
                f"{size} coefficients a cell, the limits are {MAX_COEFFICIENTS:,} coefficients "
                f"and {MAX_CROSS_ENTRIES:,} inner products"
            )
        samples = sum(design.operator.shape or (10,))
        self._certificate_cost = (
            self.cross_entries * (3 + 4 * samples // size) + (spikes * size) ** 3 // 10
        )
        self._search_cost = PROBES_A_SEARCH * (self.cross_entries + (spikes * size) ** 3)
        self._columns: dict[int, GridColumns] = {}

    def affords(self, budget: int, *, windows: bool) -> bool:
        """Say whether one row in ball arithmetic takes fewer operations than `budget`."""
        return self._certificate_cost + windows * self._search_cost <= budget

    def redoes_radius(self, blur: Array) -> Array:
        """Say where rounding may have taken much from a noise radius, and more digits are cheap."""
        return (blur > RADIUS_ACCURACY) & self.affords(DIGITS_BUDGET, windows=True)

    def precisions(self, *, windows: bool) -> tuple[int, ...]:
        """Return the precisions to try in turn for a verdict."""
        return PRECISIONS if self.affords(VERDICT_BUDGET, windows=windows) else (FLOAT_BITS,)

    def analyse(self, placement: Placement, bits: int, lift: Callable[[Any], Array]) -> Analysis:
        """Return the analysis of these rows at this precision."""
        if bits not in self._columns:
            self._columns[bits] = GridColumns(self.design, lift, self.complex_data)
        return Analysis(self._columns[bits], placement, bits)

    def examine(
        self,
        placement: Placement,
        pending: Array,
        bits: int,
        record: Callable[[Array, Analysis], None],
        *,
        windows: bool,
    ) -> None:
        """Give `record` the `pending` rows, a few at a time, with their analysis."""
        entries = WINDOW_ENTRIES if windows else CERTIFICATE_ENTRIES
        length = max(1, (BALL_ENTRIES if bits > FLOAT_BITS else entries) // self.cross_entries)
        rows = np.flatnonzero(pending)
        rows = rows[np.argsort(placement.cells[rows, 0], kind="stable")]  # to share cells
        for start in range(0, len(rows), length):
            part = rows[start : start + length]
            with arithmetic.precision(bits) as lift:
                record(part, self.analyse(placement.take(part), bits, lift))
