"""Finding a table in a text file as people save it: its delimiter, its header and its rows."""

import re
from collections import Counter
from itertools import zip_longest

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.files import numerals
from certify.files.source import MEBIBYTE, read_text
from certify.files.table import COMMA_HINT, SPLIT_DECIMAL, Table, split, trimmed
from certify.inputs import Array, FileName

MAX_BYTES, MAX_LINES, MAX_CELLS = 128 * MEBIBYTE, 4_200_000, 20_000_000
# The layout is judged from this many lines at the top, or fewer if they are long.
JUDGED_LINES, JUDGED_CHARACTERS = 200, 100_000
# In order of trust: a comma may be a decimal mark, and a space may be padding.
DELIMITERS = "\t", ";", "|", ",", " "

_EMPTY = re.compile(r'[\s,;|"\x1a]*$|sep=.$')
_COMMENT = re.compile(r'\s*"?(#(?!N/A|NUM!|REF!|DIV/0!|VALUE!|NAME\?|##)|%|//)')
_SPACED_NAME = re.compile(r'"[^"]*"|\S+(?: [\[(]\S*[\])])?')
_COMMA_NUMBER = re.compile(r"[-−]?\d+(,\d[-+\deE]*)?")
_UNIT = re.compile(
    r"[\[(].*[\])]|[kMGmuµμnp]?(?:s|m|V|Hz)|(?i:px|ppm|dB|rad|a\.?u\.?|(?:count|second|volt)s?)|"
)
_SUMMARY = re.compile(r"\W*((grand |sub)?totals?|sum|mean|average)\b", re.IGNORECASE)
_QUOTED_CELL = re.compile(r'(?<![^\r\n\t;|,])"(?:[^"]++|"")*+"(?![^\r\n\t;|,])')


def read_table(path: FileName, decimal: str | None = None) -> Table:
    """Find a file's delimiter, header and rows, passing over titles, comments and empty rows."""
    if decimal is not None:
        inputs.choice(decimal, "decimal", numerals.DECIMAL_MARKS)
    everything = _lines(path)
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
    rows = [trimmed(split(line, delimiter)) for line in top]
    first, width = _first_row(rows)
    if not first and len(rows) > 1 and rows[0] == ["", *map(str, range(width - 1))]:
        first = 1  # a data frame's index and column numbers
    header = _header(top[first - 1], delimiter) if first else None
    if header and first > 1 and width > 1 and all(map(_UNIT.fullmatch, header)):
        names = _header(top[first - 2], delimiter)
        header = _with_units(names, header) if len(names) == width >= len(header) else header
    if not first and kept[0]:  # np.savetxt writes its header as a comment
        names = _header(everything[kept[0] - 1].lstrip("#%/ "), delimiter)
        header = names if len(names) == width else None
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
    # Under a name, unlike under a title, an empty line may be the first sample.
    named = first and header and _SPACED_NAME.fullmatch(header[0])
    gap = _gap(everything, np.array(kept[first - bool(named) :]))
    start = kept[min(first - bool(named), len(kept) - 1)] if first else 0
    if gap is None and '""' in everything[start : kept[-1]]:
        gap = everything.index('""', start) + 1  # a data frame's missing value, even the first
    return Table(path, header, columns, lines[first:], numbers, delimiter, width, decimal, gap)


def _lines(path: FileName) -> list[str]:
    """Return a file's lines. A quoted cell that spans several, as a note may, is put on one."""
    text = read_text(path, MAX_BYTES)
    if max(map(text.count, "\r\n")) > MAX_LINES or max(map(text.count, "\t;|,")) > MAX_CELLS:
        raise InputError(f"{path} is past {MAX_LINES:,} lines or {MAX_CELLS:,} cells: use .npy")
    lines = text.splitlines()
    if '"' in text and any(line.count('"') % 2 for line in lines):
        return _QUOTED_CELL.sub(lambda cell: " ".join(cell[0].splitlines()), text).splitlines()
    return lines


def _header(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":  # a unit stays with its name
        return [name.strip('"') for name in _SPACED_NAME.findall(line)]
    return trimmed(split(line, delimiter))


def _with_units(names: list[str], units: list[str]) -> list[str]:
    """Join the two lines of a header, as oscilloscopes write it."""
    pairs = zip_longest(names, (unit.strip("[]()") for unit in units))
    return [f"{name} [{unit}]" if unit else name for name, unit in pairs]


def _gap(lines: list[str], rows: Array) -> int | None:
    """Return the number of the first empty line between these rows, unless all are spaced so."""
    steps = np.diff(rows)
    skipped = (rows[:-1][steps > steps.min(initial=2)] + 1).tolist()
    return next((i + 1 for i in skipped if _EMPTY.match(lines[i])), None)


def _in_use(rows: list[list[str]], column: int) -> bool:
    return any(row[column] for row in rows if column < len(row))


def _delimiter(top: list[str], decimal: str | None) -> str:
    """Return the most trusted delimiter that splits most of the rows that hold numbers."""
    rows = [line for line in top if re.search(r"\d", line)] or top[-1:]
    rows = rows[len(rows) // 2 :]
    for delimiter in DELIMITERS:
        cells = [split(line, delimiter) for line in rows]
        if 2 * sum(len(row) > 1 for row in cells) < len(rows):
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
    hint = COMMA_HINT * (delimiter == ",")
    raise InputError(
        f"{path}, line {line}: the header has {len(header)} names, but the rows have {width}{hint}"
    )


def _refuse_doubtful_top(
    path: FileName, lines: list[str], rows: list[list[str]], delimiter: str
) -> None:
    """Refuse the two tables with no header that would read well and wrongly."""
    if delimiter == "," and lines and all(map(SPLIT_DECIMAL.match, lines)):
        raise InputError(
            f"{path}: {lines[0].strip()!r} may be one number or two: set decimal to point or comma"
        )
    numbered = len(rows) > 1 and len(rows[0]) > 1 and rows[0] == [*map(str, range(len(rows[0])))]
    if numbered and all("." in cell for row in rows[1:] for cell in row):
        raise InputError(
            f"{path}: its first row may be column numbers or data: name the columns, or write 0.0"
        )
