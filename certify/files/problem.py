"""Problem files, in TOML."""

import tomllib
from typing import Any

from certify.errors import InputError
from certify.files.source import MEBIBYTE, read_text
from certify.inputs import FileName

MAX_BYTES = 4 * MEBIBYTE


def read_problem(path: FileName) -> dict[str, Any]:
    """Return the keys and values of a problem file, as they are written."""
    text = "\n".join(read_text(path, MAX_BYTES).splitlines())
    try:
        return tomllib.loads(text)
    except ValueError as error:
        hint = ". Write a Windows path in 'single quotes'" * ("\\" in text)
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{path} nests its lists too deeply") from None
