"""Tables of numbers in CSV and plain text, as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.files import numerals
from certify.files.source import MEBIBYTE, read_text
from certify.inputs import Array, FileName

MAX_BYTES, MAX_LINES, MAX_CELLS = 128 * MEBIBYTE, 4_200_000, 20_000_000
# The layout is judged from this many lines at the top, or fewer if they are long.
JUDGED_LINES, JUDGED_CHARACTERS = 200, 100_000
# In order of trust: a comma may be a decimal mark, and a space may be padding.
DELIMITERS = "\t", ";", "|", ",", " "

_EMPTY = re.compile(r'[\s,;|"\x1a]*$|sep=.$')
_COMMENT = re.compile(r'\s*"?(#(?!N/A|NUM!|REF!|DIV/0!|VALUE!|NAME\?|##)|%|//)')
_SPLIT_DECIMAL = re.compile(r"\s*[-−]?\d+,\d+([eE][-+]?\d+)?\s*$")
_SPACED_NAME = re.compile(r'"[^"]*"|\S+(?: [\[(]\S*[\])])?')
_COMMA_NUMBER = re.compile(r"[-−]?\d+(,\d[-+\deE]*)?")
_SUMMARY = re.compile(r"\W*((grand |sub)?totals?|sum|mean|average)\b", re.IGNORECASE)
_UNIT = re.compile(r"\s*[\[(](.*)[\])]$")

_COMMA_HINT = ": if a comma is its decimal mark, set decimal to comma"

Column = int | str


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
        if key.isdecimal() and 1 <= int(key) <= self.width:
            found = [int(key) - 1]
        if len(found) != 1:
            raise InputError(
                f"{self.path} has {len(found) or 'no'} columns called {wanted!r}; {self.listing()}"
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
            row = _split(text, self.delimiter)
            if len(row) < needed or len(row) > self.width:
                row = _trimmed(row)
                if len(row) < needed or len(row) > self.width:
                    split = any(map(_SPLIT_DECIMAL.match, (text, *self.lines[:3])))
                    hint = _COMMA_HINT * (self.delimiter == "," and split)
                    raise InputError(
                        f"{self.path}, line {line}: {text[:40]!r} has {len(row)} values, "
                        f"but the table has {self.width} columns{hint}"
                    )
            yield [row[column] for column in columns]


def read_table(path: FileName, decimal: str | None = None) -> Table:
    """Find a file's delimiter, header and rows, passing over titles, comments and empty rows."""
    if decimal is not None:
        inputs.choice(decimal, "decimal", numerals.DECIMAL_MARKS)
    text = read_text(path, MAX_BYTES)
    if max(map(text.count, "\r\n")) > MAX_LINES or max(map(text.count, "\t;|,")) > MAX_CELLS:
        raise InputError(f"{path} is past {MAX_LINES:,} lines or {MAX_CELLS:,} cells: use .npy")
    everything = text.splitlines()
    kept = [
        i for i, line in enumerate(everything) if not (_EMPTY.match(line) or _COMMENT.match(line))
    ]
    if not kept:
        raise InputError(f"{path} is empty")
    lines = [everything[i] for i in kept]
    top = lines[: max(3, min(JUDGED_LINES, JUDGED_CHARACTERS // max(map(len, lines))))]
    if max(map(len, top)) > 4 * MEBIBYTE:
        raise InputError(f"{path} has a line of over 4 MiB: write one sample a line, or use .npy")
    delimiter = _delimiter(top, decimal)
    rows = [_trimmed(_split(line, delimiter)) for line in top]
    first, width = _first_row(rows)
    if not first and len(rows) > 1 and rows[0] == ["", *map(str, range(width - 1))]:
        first = 1  # a data frame's index and column numbers
    header = rows[first - 1] if first else None
    if header and delimiter == " ":  # a unit stays with its name
        header = [name.strip('"') for name in _SPACED_NAME.findall(top[first - 1])]
    if not first and kept[0]:  # np.savetxt writes its header as a comment
        header = _trimmed(_split(everything[kept[0] - 1].lstrip("#%/ "), delimiter))
        header = header if len(header) == width else None
    if header and len(header) != width:
        header, width = _fitted(path, header, width, delimiter, kept[first - 1] + 1)
    if header is None and decimal is None:
        _refuse_doubtful_top(path, top[first:], rows[first:], delimiter)
    columns = [i for i in range(width) if (header and header[i]) or _in_use(rows[first:], i)]
    if header and header[0] in ("", "Unnamed: 0"):
        columns = [i for i in columns if i]
    numbers = np.array(kept[first:], int) + 1
    if len(numbers) and _SUMMARY.match(lines[-1]):
        raise InputError(f"{path}, line {numbers[-1]} sums up the rows above it: delete it")
    steps = np.diff(numbers)
    skipped = numbers[:-1][steps > steps.min(initial=2)].tolist()
    gap = next((line + 1 for line in skipped if _EMPTY.match(everything[line])), None)
    return Table(path, header, columns, lines[first:], numbers, delimiter, width, decimal, gap)


def _split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else [c.strip() for c in line.split(delimiter)]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # an overlong cell, which is then reported as no number
        return [line]
    return [cell.strip() for cell in cells]


def _trimmed(row: list[str]) -> list[str]:
    """Return a row without the empty cells that spreadsheets leave at its end."""
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _in_use(rows: list[list[str]], column: int) -> bool:
    return any(row[column] for row in rows if column < len(row))


def _delimiter(top: list[str], decimal: str | None) -> str:
    """Return the most trusted delimiter that splits most of the rows that hold numbers."""
    rows = [line for line in top if re.search(r"\d", line)] or top[-1:]
    rows = rows[len(rows) // 2 :]
    for delimiter in DELIMITERS:
        split = [_split(line, delimiter) for line in rows]
        if 2 * sum(len(row) > 1 for row in split) < len(rows):
            continue
        spaced = all(
            len(w) > 1 and all(map(_COMMA_NUMBER.fullmatch, w)) for w in map(str.split, rows)
        )
        if delimiter != "," or not (spaced or decimal == "comma") or '"' in rows[-1]:
            return delimiter
    return " " if decimal == "comma" else ","  # one column


def _first_row(rows: list[list[str]]) -> tuple[int, int]:
    """Return the index of the first row of data, and the usual number of cells in a row.

    A row that might be data with a mistake counts as data, so that it is reported, not skipped.
    """
    shapes = [tuple(map(numerals.is_number, row)) for row in rows]
    counts = Counter(shape for shape in reversed(shapes) if any(shape))
    if not counts:
        return len(rows), len(rows[-1])
    usual = counts.most_common(1)[0][0]
    numeric = [i for i, is_number in enumerate(usual) if is_number]

    def might_be_data(row: list[str]) -> bool:
        cells = [row[i] for i in numeric if i < len(row)]
        marks = [numerals.stands_for_number(cell) for cell in cells]
        return any(marks) if len(row) == len(usual) else bool(marks) and all(marks)

    first = next(i for i, shape in enumerate(shapes) if shape == usual or all(shape))
    while first and might_be_data(rows[first - 1]):
        first -= 1
    return first, len(usual)


def _fitted(
    path: FileName, header: list[str], width: int, delimiter: str, line: int
) -> tuple[list[str] | None, int]:
    """Return the header and the width, where the line above the rows is of another width."""
    if delimiter == " " or (len(header) == 1 and (" " in header[0] or delimiter != ",")):
        return None, width  # a title
    if len(header) > width:
        return header, len(header)
    hint = _COMMA_HINT * (delimiter == ",")
    raise InputError(
        f"{path}, line {line}: the header has {len(header)} names, but the rows have {width}{hint}"
    )


def _refuse_doubtful_top(
    path: FileName, lines: list[str], rows: list[list[str]], delimiter: str
) -> None:
    """Refuse the two tables with no header that would read well and wrongly."""
    if delimiter == "," and lines and all(map(_SPLIT_DECIMAL.match, lines)):
        raise InputError(
            f"{path}: {lines[0].strip()!r} may be one number or two: set decimal to point or comma"
        )
    numbered = len(rows) > 1 and len(rows[0]) > 1 and rows[0] == [*map(str, range(len(rows[0])))]
    if numbered and all("." in cell for row in rows[1:] for cell in row):
        raise InputError(
            f"{path}: its first row may be column numbers or data: name the columns, or write 0.0"
        )


def _plain(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower()))
