"""The columns of a text table, as numbers. A fault is named by its line and column."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from certify.errors import InputError
from certify.files import numerals
from certify.inputs import Array, FileName, shown

SPLIT_DECIMAL = re.compile(r"\s*[-−]?\d+,\d+([eE][-+]?\d+)?\s*$")
_UNIT = re.compile(r"\s*[\[(](.*)[\])]$")

COMMA_HINT = ": if a comma is its decimal mark, set decimal to comma"

type Column = int | str


@dataclass(frozen=True)
class Table:
    """The rows of a text file, not yet read as numbers.

    Attributes:
        header: The name of each column as it is written, or None.
        columns: The columns in use: not the empty ones, nor a data frame's unnamed index.
        lines, line_numbers: The rows under the header, and where they are in the file.
        gap: The first empty line between rows, unless all are double-spaced.
    """

    path: FileName
    header: list[str] | None
    columns: list[int]
    lines: list[str]
    line_numbers: Array
    delimiter: str
    width: int
    decimal: str | None
    gap: int | None

    def name(self, column: int) -> str:
        """Return a column's name in lower case, without its unit, with _ between words."""
        return _plain(_UNIT.sub("", self.header[column])) if self.header else ""

    def unit(self, column: int) -> str:
        """Return the unit in brackets after a column's name, if any."""
        found = self.header and _UNIT.search(self.header[column])
        return found[1].strip().lower() if found else ""

    def label(self, column: int) -> str:
        """Return how a message calls a column."""
        return repr(self.header[column]) if self.header else str(column + 1)

    def find(self, wanted: Column) -> int:
        """Return the index of the column with this name, or with this number from 1."""
        key, everything = _plain(str(wanted)), range(self.width)
        found = [i for i in everything if self.header and key == _plain(self.header[i])]
        found = found or [i for i in everything if key and key == self.name(i)]
        if number := column_number(wanted, self.width):
            found = [number - 1]
        if len(found) != 1:
            raise InputError(
                f"{self.path} has {len(found) or 'no'} columns called {shown(wanted)}; "
                f"{self.listing()}"
            )
        return found[0]

    def listing(self) -> str:
        """Return the columns, for a message."""
        return f"its columns are {', '.join(map(self.label, self.columns[:12]))}"

    def numbers(self, columns: Sequence[int]) -> Array:
        """Return these columns as finite floats or complex numbers, with shape (rows, columns)."""
        if not self.lines:
            return np.zeros((0, len(columns)))
        cells = chain.from_iterable(self._cells(columns))
        mark, doubtful = numerals.DECIMAL_MARKS.get(self.decimal or ""), None
        if mark is None:
            mark, doubtful = numerals.decimal_mark(cells, None if self.delimiter == ";" else ".")
        if doubtful:
            raise InputError(
                f"{self.path}: {doubtful!r} may have decimals or thousands: "
                "set decimal to point or comma"
            )
        if mark == "." and (values := self._plain_numbers()) is not None:
            return values[:, columns]
        values = np.fromiter(self._spelt(columns, mark), complex).reshape(len(self.lines), -1)
        return values if values.imag.any() else values.real.copy()

    def _plain_numbers(self) -> Array | None:
        """Return a table of nothing but plain numbers, as most are, at NumPy's speed."""
        delimiter = None if self.delimiter == " " else self.delimiter
        with suppress(ValueError):
            values = np.loadtxt(self.lines, delimiter=delimiter, comments=None, ndmin=2)
            if values.shape[1] == self.width and np.isfinite(values).all():
                return values
        return None

    def _spelt(self, columns: Sequence[int], mark: str) -> Iterator[complex]:
        for line, cells in zip(self.line_numbers, self._cells(columns), strict=True):
            for column, cell in zip(columns, cells, strict=True):
                value = numerals.number(cell, mark)
                if value is None:
                    fault = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
                    if numerals.is_number(cell):
                        fault += f" with the decimal mark {mark!r}"
                    raise InputError(
                        f"{self.path}, line {line}, column {self.label(column)}: {fault}"
                    )
                yield value

    def _cells(self, columns: Sequence[int]) -> Iterator[list[str]]:
        needed = max(columns, default=0) + 1
        for line, text in zip(self.line_numbers, self.lines, strict=True):
            row = split(text, self.delimiter)
            if len(row) < needed or len(row) > self.width:
                row = trimmed(row)
                if len(row) < needed or len(row) > self.width:
                    is_split = any(map(SPLIT_DECIMAL.match, (text, *self.lines[:3])))
                    hint = COMMA_HINT * (self.delimiter == "," and is_split)
                    raise InputError(
                        f"{self.path}, line {line}: {text[:40]!r} has {len(row)} values, "
                        f"but the table has {self.width} columns{hint}"
                    )
            yield [row[column] for column in columns]


def column_number(wanted: Column, width: int) -> int | None:
    """Return the number, from 1, that `wanted` spells, if the table has such a column."""
    text = str(wanted).strip()
    return int(text) if re.fullmatch(r"\d{1,9}", text) and 1 <= int(text) <= width else None


def split(line: str, delimiter: str) -> list[str]:
    """Return a line's cells."""
    if '"' not in line:
        return line.split() if delimiter == " " else [c.strip() for c in line.split(delimiter)]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # an overlong cell, which is then reported as no number
        return [line]
    return [cell.strip() for cell in cells]


def trimmed(row: list[str]) -> list[str]:
    """Return a row without the empty cells that spreadsheets leave at its end."""
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _plain(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower()))
