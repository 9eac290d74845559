"""Results that are also tables."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from certify.certificates import report
from certify.display import Result
from certify.inputs import Array, FileName

if TYPE_CHECKING:
    from pandas import DataFrame

YES, NO, UNDECIDED = "yes", "no", "undecided"
# There is a window, but the noise is past its guaranteed radius. That is not a no.
UNGUARANTEED = "unguaranteed"
WORDS = {True: YES, False: NO, None: UNDECIDED}
METHOD_NAMES = report.METHOD_NAMES | {"blasso": "BLASSO"}


class Table(Result):
    """A result with one row a case. Verdicts are words, so that undecided cannot read as no."""

    @abstractmethod
    def columns(self) -> dict[str, Any]:
        """Return the table's columns by name."""

    def to_frame(self) -> "DataFrame":
        """Return the table as a pandas `DataFrame`."""
        from pandas import DataFrame

        return DataFrame(self.columns())

    def to_csv(self, path: FileName) -> None:
        """Write the table to a `.csv`, `.tsv` or `.txt` file, as `write_table` does."""
        from certify.files.output import write_table

        write_table(path, self.columns())


def words(holds: Array, decided: Array) -> Array:
    """Return yes, no or undecided for each entry."""
    return np.array([NO, YES, UNDECIDED], object)[np.where(decided, holds, 2)]


def tristates(result: Any) -> dict[str, Any]:
    """Return `ic_holds` and `recoverable` as nested lists of True, False and None, for JSON."""
    return {
        name: np.where(decided, getattr(result, name), np.array(None)).tolist()
        for name, decided in (("ic_holds", result.ic_decided), ("recoverable", result.decided))
        if decided is not None
    }


def tally(verdicts: Array) -> str:
    """Return how often each word occurs, as text. Yes and no are always named."""
    order = dict.fromkeys([YES, NO, *sorted(set(verdicts.flat))])
    return ", ".join(f"{np.count_nonzero(verdicts == word):,} {word}" for word in order)
