"""The file of a sweep: JSON Lines, a header and then one line a finished chunk.

Lines are only ever appended, so a kill can tear the last one and no other. A torn line is not
JSON: it is skipped, and its chunk is computed again.
"""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from certify.display import plain
from certify.errors import InputError
from certify.inputs import Array
from certify.studies.parameters import PARAMETERS, checked_parameters

FORMAT, VERSION = "certify-sweep", 1
# The longest header, that of four million values on one axis, is half of this.
MAX_LINE_BYTES = 2**28
# Inner products differ in their last digits from one machine to the next.
FINGERPRINT_TOLERANCE = 1e-12

# The figures of a point, with the values that they have until it is computed.
BLANK: dict[str, Any] = {
    "ic_value": np.nan,
    "ic_margin": np.nan,
    "ic_holds": False,
    "ic_decided": False,
    "window": False,
    "window_decided": False,
    "lam": np.nan,
    "noise_radius": np.nan,
    "trials": 0,
    "successes": 0,
}

type Figures = dict[str, Array]
type Problem = dict[str, Any]


def blank_figures(count: int) -> Figures:
    """Return the figures of points that are not yet computed."""
    return {name: np.full(count, value) for name, value in BLANK.items()}


class Ledger:
    """The figures of a sweep so far, flat.

    Attributes:
        problem: The sweep's description.
        done: Which points are computed.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        count = math.prod(map(len, problem["axes"].values()))
        self.figures, self.done = blank_figures(count), np.zeros(count, bool)

    def enter(self, points: Array, figures: Figures) -> None:
        """Record the figures of these points."""
        for name, values in self.figures.items():
            values[points] = figures[name]
        self.done[points] = True


def read(path: Path) -> Ledger:
    """Return what a sweep's file holds."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file")
        with path.open("rb") as file:
            return _parse(path, iter(lambda: file.readline(MAX_LINE_BYTES), b""))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def resume(path: Path, problem: Problem) -> Ledger:
    """Return what the file holds of this problem. An absent or empty file is begun."""
    if not os.path.exists(path) or (path.is_file() and not path.stat().st_size):
        _append(path, {"format": FORMAT, "version": VERSION, "problem": problem})
        return Ledger(problem)
    try:
        ledger = read(path)
        if differences := _differences(ledger.problem, problem):
            raise InputError(f"{path} holds a sweep with another {', '.join(differences)}")
    except InputError as error:
        raise InputError(f"{error}. It is left as it is: choose another output") from None
    return ledger


def append(path: Path, points: Array, figures: Figures) -> None:
    """Add a finished chunk, and wait until it is on the disk."""
    _append(path, plain({"points": points} | figures))


def _append(path: Path, record: dict[str, Any]) -> None:
    line = json.dumps(record, separators=(",", ":")).encode()
    try:
        with path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * torn + line + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _parse(path: Path, lines: Iterator[bytes]) -> Ledger:
    try:
        header = _record(next(lines, b""))
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ValueError("it is not the file of a sweep")
        if header["version"] != VERSION:
            raise ValueError(
                f"it has format version {header['version']!r}; this release reads {VERSION}"
            )
        ledger = Ledger(_checked(header["problem"]))
        for line in lines:
            if (chunk := _record(line)) is not None:
                ledger.enter(*_chunk(chunk, len(ledger.done)))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it is damaged"
        raise InputError(f"cannot read {path}: {cause}") from None
    return ledger


def _record(line: bytes) -> Any:
    """Return what a line holds; None if it is torn."""
    try:
        return json.loads(line)
    except ValueError:
        return None


def _checked(problem: Problem) -> Problem:
    kinds = {"operator": str, "method": str, "axes": dict, "fixed": dict, "windows": bool}
    if not all(isinstance(problem[name], kind) for name, kind in kinds.items()):
        raise TypeError
    axes, fixed = checked_parameters(dict.fromkeys(PARAMETERS) | problem["fixed"] | problem["axes"])
    if (set(axes), set(fixed)) != (set(problem["axes"]), set(problem["fixed"])):
        raise TypeError
    # JSON's keys have no order, and the axes have a fixed one.
    return problem | {"axes": {name: problem["axes"][name] for name in axes}}


def _chunk(chunk: dict[str, Any], count: int) -> tuple[Array, Figures]:
    points = np.array(chunk["points"], int)
    figures = {name: np.array(chunk[name], type(blank)) for name, blank in BLANK.items()}
    if {a.shape for a in (points, *figures.values())} != {(len(points),)}:
        raise ValueError("a chunk's columns differ in length")
    if ((points < 0) | (points >= count)).any():
        raise ValueError("a chunk lies outside the axes")
    return points, figures


def _differences(stored: Problem, wanted: Problem) -> list[str]:
    """Return the parts that differ. An operator is known by its inner products, not its text."""
    names = [
        n for n in wanted if n not in ("operator", "fingerprint") and stored.get(n) != wanted[n]
    ]
    new = np.array(wanted["fingerprint"], float)
    try:
        apart = np.abs(np.array(stored["fingerprint"], float) - new).max()
    except KeyError, TypeError, ValueError:
        apart = np.inf
    same = apart <= FINGERPRINT_TOLERANCE * np.abs(new).max()
    return ["operator"] * (not same) + names
