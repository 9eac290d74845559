"""Output is written whole or not at all, and never over an input."""

import csv
import io
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.files.source import complaint
from certify.inputs import FileName

TABLE_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
# A spreadsheet runs text that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_output(path: FileName, protected: Iterable[FileName] = ()) -> None:
    """Refuse a path that cannot be written, or that is a `protected` file under any name."""
    try:
        target = _target(path)
        for other in protected:
            linked = target.exists() and Path(other).exists() and target.samefile(other)
            if linked or target == _target(other):
                raise InputError(f"it is the same file as {other}, which this run uses")
        if target.exists() and not target.is_file():
            raise InputError("it is a folder or a device")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError("it is read-only")
        if not target.parent.is_dir():
            raise InputError(f"there is no folder {target.parent}")
        probe = _draft(target)
        try:
            probe.touch(exist_ok=False)
        finally:
            probe.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {path}: {complaint(error)}") from None


def write_whole(contents: Mapping[Any, bytes]) -> None:
    """Write each file beside its place, and only then move them all in."""
    drafts: dict[Path, Path] = {}
    for path in contents:
        check_output(path)
    try:
        for path, content in contents.items():
            target = _target(path)
            drafts[target] = _draft(target)
            with drafts[target].open("xb") as file:
                if target.exists():
                    shutil.copymode(target, drafts[target])
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {complaint(error)}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def write_table(path: FileName, columns: Mapping[str, Any]) -> None:
    """Write named columns to a `.csv`, `.tsv` or `.txt` file, whole or not at all.

    Floats keep every digit, and a NaN or masked entry is an empty cell. Text that a spreadsheet
    would run as a formula gets a leading '.
    """
    if not hasattr(columns, "items"):
        raise InputError(f"columns must map names to columns, not {inputs.shown(columns)}")
    write_whole({inputs.path(path): table_bytes(path, dict(columns.items()))})


def table_bytes(path: FileName, columns: Mapping[str, Any]) -> bytes:
    """Return what `write_table` writes."""
    values = [np.ma.asarray(column, dtype=object).ravel().tolist() for column in columns.values()]
    if len(set(map(len, values))) > 1:
        raise InputError("the columns of a table must be of one length")
    text = io.StringIO()
    writer = csv.writer(text, delimiter=table_delimiter(path))
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in zip(*values, strict=True))
    return text.getvalue().encode(errors="backslashreplace")


def table_delimiter(path: FileName) -> str:
    """Return the delimiter that a table's file name asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_DELIMITERS:
        raise InputError(f"cannot write {path}: a table ends in {', '.join(TABLE_DELIMITERS)}")
    return TABLE_DELIMITERS[suffix]


def _cell(value: Any) -> Any:
    if isinstance(value, float | np.floating) and math.isnan(value):
        return None
    runs = isinstance(value, str) and value.lstrip(" \n").startswith(FORMULA_STARTS)
    return f"'{value}" if runs else value


def _target(path: FileName) -> Path:
    return Path(os.path.realpath(path))


def _draft(target: Path) -> Path:
    return target.with_name(f".certify-{secrets.token_hex(8)}.part")
