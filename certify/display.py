"""What the user sees: a result as text, HTML or JSON, and the progress of a long job."""

import dataclasses
import html
import math
import textwrap
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

TEXT_WIDTH = 100
# A job that ends sooner shows no bar unless one is asked for.
QUIET_SECONDS = 1.0


class Result(ABC):
    """Base of result dataclasses. Declare them with `@dataclass(repr=False, eq=False)`.

    Fields whose names start with an underscore are left out of `to_dict`.
    """

    @abstractmethod
    def headline(self) -> str:
        """Return the verdict in a sentence or two."""

    def rows(self) -> list[tuple[str, str]]:
        """Return (label, text) pairs to show under the headline."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Return the public fields, nested, as values that `json.dumps` takes."""
        return _public_fields(self)

    def __repr__(self) -> str:
        rows = self.rows()
        indent = 4 + max((len(label) for label, _ in rows), default=0)
        lines = [textwrap.fill(self.headline(), TEXT_WIDTH)]
        for label, text in rows:
            first = f"  {label}".ljust(indent)
            lines.append(
                textwrap.fill(
                    text, TEXT_WIDTH, initial_indent=first, subsequent_indent=" " * indent
                )
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left;vertical-align:top">{1}</{0}>'.format
        body = "".join(
            f"<tr>{cell('th', html.escape(label))}{cell('td', html.escape(text))}</tr>"
            for label, text in self.rows()
        )
        return f"<p><strong>{html.escape(self.headline())}</strong></p><table>{body}</table>"


def plain(value: Any) -> Any:
    """Return `value` in JSON's types: complex numbers as [re, im], NaN and ±∞ as None."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if dataclasses.is_dataclass(value):
        return _public_fields(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def point(x: Any) -> str:
    """Return a position as text: `0.25` in 1-D, `(0.25, 3)` otherwise."""
    coordinates = [f"{coordinate:.8g}" for coordinate in np.ravel(x)]
    return coordinates[0] if len(coordinates) == 1 else f"({', '.join(coordinates)})"


@contextmanager
def progress_bar(label: str, total: int, wanted: bool | None) -> Iterator[Callable[[], None]]:
    """Yield the function that counts one step of `total` on a bar on stderr.

    With `wanted=None` the bar shows on a terminal or in a notebook, once the job has proved long.
    Rich is not loaded before that.
    """
    begun, done = time.perf_counter(), 0
    bar: Any = None

    def advance(steps: int = 1) -> None:
        nonlocal bar, done
        done += steps
        long = done < total and time.perf_counter() - begun > QUIET_SECONDS
        if bar is None and (long if wanted is None else wanted):
            bar = _new_bar(forced=bool(wanted))
            bar.add_task(label, total=total, completed=done)
            if not bar.disable:
                shown.enter_context(bar)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as shown:
        advance(0)
        yield advance


def _new_bar(*, forced: bool) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    return Progress(
        console=console, transient=watched, redirect_stdout=False, disable=not (forced or watched)
    )


def _public_fields(value: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
    return {name: plain(getattr(value, name)) for name in names}
