"""Measurements, from text, NumPy and TIFF files."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.files.source import complaint, opened
from certify.files.table import Column, Table, column_number
from certify.files.table_layout import read_table
from certify.inputs import Array, FileName

REAL_NAMES = ("re", "real")
IMAGINARY_NAMES = ("im", "imag", "imaginary")
# From this many rows, a column that only rises is no part of a signal.
LEAST_RISING = 8


def read_data(
    path: FileName,
    *,
    columns: Column | Sequence[Column] | None = None,
    decimal: str | None = None,
    signal: bool = False,
) -> Array:
    """Return the array in a `.npy`, TIFF, CSV or text file.

    A table of one row or one column is a vector. So is one with columns named `real` and `imag`.

    Args:
        path: The file. A name that does not end in `.npy`, `.tif` or `.tiff` stands for text.
        columns: One column of a table, or two for the real and imaginary parts: names, or numbers
            from 1.
        decimal: `point` or `comma`, for the text in which it cannot be told.
        signal: Whether one vector is wanted. Two columns are then real and imaginary parts.
    """
    signal, stored = inputs.switch(signal, "signal"), _stored(path)
    if columns is not None:
        wanted: Any = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
        if len(wanted := list(islice(wanted, 3))) not in (1, 2):
            raise InputError("columns takes one column, or two for the real and imaginary parts")
        if stored is not None:
            return joined(path, _stored_columns(path, stored, wanted))
        table = _filled(read_table(path, decimal))
        return joined(path, table.numbers([table.find(column) for column in wanted]))
    values = _whole(_filled(read_table(path, decimal))) if stored is None else stored
    return as_signal(path, values, is_complex=True) if signal else values


def as_signal(path: FileName, values: Array, is_complex: bool) -> Array:
    """Return a file's array as a vector. If `is_complex`, two columns are its two parts."""
    if values.size == max(values.shape):
        return values.ravel()
    if is_complex and values.shape[1:] == (2,) and not np.iscomplexobj(values):
        if len(values) < LEAST_RISING or not (np.diff(values[:, 0]) > 0).all():
            return joined(path, values)
        raise InputError(
            f"{path}: the first column only rises, like a time. Set columns to 2 for a real "
            "signal, or to 1,2 for real and imaginary parts"
        )
    raise InputError(
        f"{path} has shape {values.shape}, and one signal is needed: set columns to its column, "
        "or to those of its real and imaginary parts"
    )


def joined(path: FileName, parts: Array) -> Array:
    """Return one column as a vector, or two as its real and imaginary parts."""
    if parts.shape[1] == 1:
        return parts[:, 0]
    if np.iscomplexobj(parts):
        raise InputError(f"{path}: the real and imaginary parts must each be real")
    return parts[:, 0] + 1j * parts[:, 1]


def _filled(table: Table) -> Table:
    if not table.lines:
        raise InputError(f"{table.path} holds no numbers")
    if table.gap and table.width == 1:  # this is how a spreadsheet saves an empty cell
        raise InputError(
            f"{table.path}, line {table.gap} is empty: give its sample, or delete the line"
        )
    return table


def _whole(table: Table) -> Array:
    words = {column: set(table.name(column).split("_")) for column in table.columns}
    kinds = REAL_NAMES, IMAGINARY_NAMES
    parts = [[c for c in table.columns if words[c].intersection(kind)] for kind in kinds]
    if all(len(part) == 1 for part in parts):
        return joined(table.path, table.numbers([part[0] for part in parts]))
    values = table.numbers(table.columns)
    return values.ravel() if 1 in values.shape else values


def _stored(path: FileName) -> Array | None:
    """Return the array of a binary file, or None for text."""
    suffix = inputs.path(path).suffix.lower()
    if suffix in (".tif", ".tiff"):
        from certify.files.tiff import read_tiff

        array = read_tiff(path)
    elif suffix == ".npy":
        array = _read_npy(path)
    else:
        return None
    if array.dtype.kind not in "biufc" or not array.ndim or not array.size:
        raise InputError(f"{path} holds no array of numbers, but {array.dtype} {array.shape}")
    return array


def _read_npy(path: FileName) -> Array:
    """Map the file, so that a declared shape costs no memory and a pickle is never loaded."""
    with opened(path):
        try:
            with np.errstate(over="raise"):
                return np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except Exception as error:  # the header is Python text, and can fail in many ways
            cause = complaint(error)
    if "Python objects" in cause:
        raise InputError(f"{path} holds pickled objects, which are never loaded: save numbers")
    raise InputError(f"{path} is truncated, damaged or not a .npy file: {cause}")


def _stored_columns(path: FileName, array: Array, wanted: list[Column]) -> Array:
    width = array.shape[1] if array.ndim == 2 else 0
    numbers = [column_number(column, width) or 0 for column in wanted]
    if not all(numbers):
        raise InputError(f"{path} has shape {array.shape}, and no columns {inputs.shown(wanted)}")
    return array[:, np.subtract(numbers, 1)]
