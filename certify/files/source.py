"""Opening an input file, with the system's complaints as `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from certify import inputs
from certify.errors import InputError
from certify.inputs import FileName

MEBIBYTE = 2**20


@contextmanager
def opened(path: FileName) -> Iterator[BinaryIO]:
    """Open a file for reading bytes."""
    try:
        file = inputs.path(path).open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {complaint(error)}") from None
    with file:
        yield file


def read_text(path: FileName, most_bytes: int) -> str:
    """Return a file's text. Bytes that are not UTF-8, as in an old header's µ, become U+FFFD."""
    with opened(path) as file:
        content = file.read(most_bytes + 1)
    if b"\0" in content:
        raise InputError(f"{path} is binary, a workbook or UTF-16: save it as UTF-8 text")
    if len(content) > most_bytes:
        raise InputError(f"{path} is past the limit of {most_bytes // MEBIBYTE} MiB for such text")
    return content.decode("utf-8-sig", errors="replace")


def complaint(error: Exception) -> str:
    """Return an error's own words, without the number and the path that `OSError` adds."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
