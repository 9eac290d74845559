"""Readers of one setting's value. Each takes a flag's text, or a value from a problem file."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.files import numerals
from certify.inputs import Array, shown

MAX_SPACED = 1_000_000
_BETWEEN_POINTS = re.compile(r"[)\]]\s*[,;]?\s*[(\[]|;")


def text(value: object) -> str:
    """Read text."""
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"expected text, not {shown(value)}")
    return value.strip()


def word(value: object) -> str:
    """Read one of a few names, in any case. The verb knows which."""
    return text(value).lower()


def decimal(value: object) -> str:
    """Read the name of a decimal mark."""
    return inputs.choice(word(value), "it", numerals.DECIMAL_MARKS)


def path(value: object) -> Path:
    """Read a file's name."""
    return inputs.path(os.path.expanduser(text(value)), "it")


def switch(value: object) -> bool:
    """Read true or false."""
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, not {shown(value)}")
    return value


def scalar(value: object) -> float | complex:
    """Read a real or complex number."""
    is_plain = isinstance(value, int | float | str) and not isinstance(value, bool)
    found = numerals.number(str(value)) if is_plain and "," not in str(value) else None
    if found is None:
        raise InputError(f"expected a finite number, not {shown(value)}")
    return found


def real(value: object) -> float:
    """Read a real number."""
    found = scalar(value)
    if isinstance(found, complex):
        raise InputError(f"expected a real number, not {shown(value)}")
    return found


def positive(value: object) -> float:
    """Read a positive number, for a setting that is used only after the work."""
    return inputs.positive(real(value), "it")


def integer(value: object) -> int:
    """Read a whole number."""
    found = real(value)
    if not found.is_integer() or abs(found) >= 2**53:
        raise InputError(f"expected a whole number below 2^53, not {shown(value)}")
    return int(found)


def formula(value: object) -> str | float:
    """Read a number, or else a formula, which the verb parses."""
    return text(value) if isinstance(value, str) else real(value)


def items(value: object) -> list[Any]:
    """Read a list: `a,b,c`, perhaps in brackets, or one item alone."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip().strip("[]()").split(",")]
    if isinstance(value, list | tuple) and not value:
        raise InputError("the list is empty")
    return list(value) if isinstance(value, list | tuple) else [value]


def words(value: object) -> list[str]:
    """Read a list of names."""
    return [text(item) for item in items(value)]


def column(value: object) -> str:
    """Read a column's name or number."""
    return text(value) if isinstance(value, str) else str(integer(value))


def columns(value: object) -> list[str]:
    """Read a list of columns."""
    return [*map(column, value.split(",") if isinstance(value, str) else items(value))]


def reals(value: object) -> list[float]:
    """Read a list of real numbers, or `start:stop:count` for evenly spaced ones."""
    if isinstance(value, str) and value.count(":") == 2:
        start, stop, count = map(real, value.split(":"))
        if not np.isfinite(stop - start):
            raise InputError(f"the range {shown(value)} overflows")
        steps = inputs.whole(count, "the count", least=1, most=MAX_SPACED)
        return list(np.linspace(start, stop, steps).tolist())
    return [real(item) for item in items(value)]


def one_or_many(value: object) -> float | list[float]:
    """Read one number, or `reals`."""
    found = reals(value)
    return found if len(found) > 1 or isinstance(value, list) or ":" in str(value) else found[0]


def by_axis(value: object) -> float | list[float]:
    """Read one number, or one an axis."""
    found = [real(item) for item in items(value)]
    return found[0] if len(found) == 1 else found


def amplitudes(value: object) -> list[float | complex]:
    """Read a list of numbers, complex ones as `1+2j` or, as the JSON has them, `[1, 2]`."""
    return [
        complex(*map(real, item)) if isinstance(item, list) and len(item) == 2 else scalar(item)
        for item in items(value)
    ]


def points(value: object) -> Array:
    """Read `1,2,3` as a vector, and `1,2;3,4` or `(1,2),(3,4)` as one point a row."""
    rows = _BETWEEN_POINTS.split(value) if isinstance(value, str) else items(value)
    if len(rows) == 1 if isinstance(value, str) else not isinstance(rows[0], list):
        return np.array(reals(value))
    found = [[real(item) for item in items(row)] for row in rows]
    if len(set(map(len, found))) > 1:
        raise InputError("every point needs the same number of coordinates")
    return np.array(found)


def points_or_path(value: object) -> Array | Path:
    """Read `points`, or the name of a file that holds them."""
    is_name = isinstance(value, str) and re.search(r"\.[a-zA-Z]{2,}\s*$|/", value)
    return path(value) if is_name else points(value)


def span(value: object) -> list[float | list[float]]:
    """Read start, stop and count, each one number or one an axis."""
    parts = value.split() if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or len(parts) != 3:
        raise InputError(f"expected [start, stop, count], not {shown(value)}")
    return [by_axis(part) for part in parts]


def assignments(value: object) -> dict[str, Any]:
    """Read `a=1,b=2`, or a table."""
    if not isinstance(value, dict):
        pairs = [item.partition("=") for item in text(value).split(",")]
        value = {name.strip(): item for name, _, item in pairs}
        if len(value) < len(pairs) or not all(sign for _, sign, _ in pairs):
            raise InputError("expected name=value for each name once, as in a=1,b=2")
    return {name: real(item) for name, item in value.items()}
