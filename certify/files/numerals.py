"""Numbers as people and spreadsheets write them."""

import cmath
import re
from collections.abc import Iterable
from contextlib import suppress

DECIMAL_MARKS = {"point": ".", "comma": ","}
_SIGNS = str.maketrans("−–", "--", "'’\xa0\u202f\u2009")  # and digit groups' spaces and ticks
_MISTYPED = re.compile(r"[('’]?[-+−–]?[.,]?\d|\D{0,8}\d*[.,]\d+$")
_MISSING = re.compile(r"[-+]?(nan|inf|infinity|na|n/a|null|none|#.*|-+)$", re.IGNORECASE)
_SPACE_AT_SIGN = re.compile(r"\s*([-+])\s*")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
# By decimal mark: a number whose thousands are set off by the other mark, or by spaces.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other} ]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


def number(text: str, mark: str = ".") -> float | complex | None:
    """Return the finite number that `text` spells with this decimal mark, or None.

    A complex number is written 1+2j or 1+2i.
    """
    text = _SPACE_AT_SIGN.sub(r"\1", text.strip().translate(_SIGNS))
    other = "," if mark == "." else "."
    if _GROUPED[mark].fullmatch(text):
        text = text.replace(other, "").replace(" ", "")
    if other in text or "_" in text or not any(map(str.isdigit, text)):
        return None
    text = _FORTRAN_EXPONENT.sub("e", text.replace(mark, ".")).replace("+-", "-")
    text = text.lower().replace("i", "j")
    with suppress(ValueError):  # a real number in brackets is refused: it may be a negative one
        value = complex(text) if "j" in text else float(text)
        if cmath.isfinite(value):
            return value
    return None


def is_number(text: str) -> bool:
    """Return whether `text` is a number under either decimal mark."""
    return number(text) is not None or number(text, ",") is not None


def stands_for_number(text: str) -> bool:
    """Return whether `text` is a number, a mistyped one, or a mark for a missing one."""
    return bool(_MISTYPED.match(text) or _MISSING.match(text))


def decimal_mark(cells: Iterable[str], usual: str | None) -> tuple[str, str | None]:
    """Return the cells' decimal mark, and a cell such as 1,234 if nothing tells what it means.

    Args:
        cells: Numbers as text.
        usual: The mark that is believed without evidence, if any.
    """
    doubtful = None
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0], None
            if marks and (usual is None or usual not in cell):
                doubtful = doubtful or cell
    return ".", doubtful
