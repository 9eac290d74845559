"""Inputs are converted and checked once, at the door, by these functions."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certify.errors import InputError

type Array = NDArray[Any]
type Seed = int | np.random.Generator | None
type FileName = str | os.PathLike[str]

MAX_ENTRIES = 2_000_000_000
# A width, a λ or a noise level gets squared and inverted, and neither may overflow.
LEAST_SIZE, GREATEST_SIZE = 1e-300, 1e150


def as_array(values: object, name: str, dtype: type | None = None) -> Array:
    """Return `values` as an array of any type, unless it is ragged or too large."""
    try:
        array: Array = np.asarray(values, dtype)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be a number or a rectangular array of numbers") from None
    except MemoryError:
        raise InputError(f"{name} does not fit in memory") from None
    if array.size > MAX_ENTRIES:
        raise InputError(f"{name} may have at most {MAX_ENTRIES:,} entries, not {array.size:,}")
    return array


def numbers(values: object, name: str) -> Array:
    """Return `values` as a finite float64 or complex128 array, copied only if it must be."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries: fill or remove them")
    array = as_array(values, name)
    if array.dtype.kind == "O":
        array = as_array(array, name, complex)
        array = array if array.imag.any() else array.real
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype.name}")
    array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds NaN, None or infinity")
    return array


def reals(values: object, name: str) -> Array:
    """Return `values` as a finite float64 array."""
    array = numbers(values, name)
    if np.iscomplexobj(array):
        raise InputError(f"{name} must be real")
    return array


def real(value: object, name: str) -> float:
    """Return `value` as one finite float."""
    array = reals(value, name)
    if array.ndim:
        raise InputError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def positive(value: object, name: str, *, or_zero: bool = False) -> float:
    """Return `value` as one finite float above 0."""
    number = real(value, name)
    if number < 0 or (number == 0 and not or_zero):
        raise InputError(f"{name} must be {'0 or more' if or_zero else 'positive'}, not {number:g}")
    if number and not LEAST_SIZE <= number <= GREATEST_SIZE:
        raise InputError(f"{name} must be from {LEAST_SIZE:g} to {GREATEST_SIZE:g}, not {number:g}")
    return number


def whole(value: object, name: str, *, least: int = 0, most: int) -> int:
    """Return `value` as an integer from `least` to `most`."""
    number = real(value, name)
    if not number.is_integer() or not least <= number <= most:
        allowed = f"a whole number from {least} to {most:,}"
        raise InputError(f"{name} must be {allowed}, not {number:,.12g}")
    return int(number)


def choice(value: object, name: str, allowed: Collection[str]) -> str:
    """Return `value` if it is one of `allowed`."""
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}; got {shown(value)}")
    return value


def switch(value: object, name: str) -> bool:
    """Return `value` as True or False. Text is refused, since "no" would read as True."""
    if not (value is None or isinstance(value, int | np.integer | np.bool_)):
        raise InputError(f"{name} must be True or False, not {shown(value)}")
    return bool(value)


def instance(value: object, name: str, kind: type) -> None:
    """Refuse a `value` that is not a `kind`."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a certify.{kind.__name__}, not {type(value).__name__}")


def path(value: object, name: str = "path") -> Path:
    """Return `value` as the path of a file."""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"{name} must be the path of a file, not {shown(value)}")
    return Path(value)


def generator(rng: Seed) -> np.random.Generator:
    """Return the random generator for a seed."""
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise InputError(f"rng must be a whole seed from 0, or a Generator: {shown(rng)}") from None


def shown(value: object) -> str:
    """Return the start of a refused value, on one line."""
    return " ".join(f"{value!r:.50}".split())


def frozen(array: Array) -> Array:
    """Return a read-only copy, so that a caller's later edits cannot change a stored input."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy
