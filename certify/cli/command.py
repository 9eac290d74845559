"""What every command shares: its inputs, `--json`, `--plot`, `--output` and the exit status."""

import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from certify.cli import values
from certify.cli.settings import Problem, Setting, flag, gather
from certify.cli.status import YES
from certify.errors import InputError
from certify.files import output

PLOT_FORMATS = ("png", "pdf", "svg", "eps", "jpg", "jpeg")
PLOT_DPI = 150
_NUMBERS = re.compile(r"[-+.,]*\d[-+.,\deij]*")

JSON = Setting("json", values.switch, "", "Print the result as JSON, and nothing else.")
PLOT = Setting("plot", values.path, "FILE", "Draw it: .png, .pdf, .svg, .eps, .jpg.", writes=True)

type Sections = Mapping[str, Sequence[Setting]]


@dataclass(frozen=True)
class Answer:
    """What a command found.

    Attributes:
        result: It prints, and has `to_dict()` and `plot()`.
        status: The exit status.
        table: It returns the columns for `--output`.
    """

    result: Any
    status: int = YES
    table: Callable[[], Mapping[str, Any]] = dict


class Verb(click.Command):
    """A command whose inputs are settings, from flags or from a problem file."""

    def __init__(
        self, run: Callable[[Problem], Answer], sections: Sections, reads: str | None, writes: str
    ) -> None:
        table = [Setting("output", values.path, "FILE", writes, writes=True)] if writes else []
        self.run, self.reads = run, reads
        self.sections = {**sections, "Output": [JSON, PLOT, *table]}
        self.settings = [setting for part in self.sections.values() for setting in part]
        usage = "[PROBLEM.toml]" + (f" [{reads.upper()}]" if reads else "")
        files = click.Argument(["files"], nargs=-1, metavar=usage)
        options = [setting.option() for setting in self.settings]
        super().__init__(run.__name__, params=[files, *options], help=run.__doc__)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, part in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{flag(s.name)} {s.metavar}".strip(), s.help) for s in part])

    def invoke(self, ctx: click.Context) -> int:
        problem = self.problem(**ctx.params)
        self._check_outputs(problem)
        answer = self.run(problem)
        contents = {}
        if "output" in problem:
            contents[problem["output"]] = output.table_bytes(problem["output"], answer.table())
        if "plot" in problem:
            contents[problem["plot"]] = _picture(answer.result, _plot_format(problem["plot"]))
        output.write_whole(contents)
        as_json = problem.get("json")
        show(json.dumps(answer.result.to_dict(), allow_nan=False) if as_json else answer.result)
        return answer.status

    def problem(self, files: Sequence[str] = (), **flags: Any) -> Problem:
        """Return the problem that the arguments state."""
        stated = [name for name in files if name.lower().endswith(".toml") or not self.reads]
        data = [name for name in files if name not in stated]
        stray = [name for name in files if _NUMBERS.fullmatch(name)]
        if stray or len(stated) > 1 or len(data) > 1:
            gather(self.settings, flags, None)  # a flag that lacks a value is the likelier fault
            extra = (stray or stated[1:] or data[1:])[0]
            raise InputError(
                f"unexpected argument {extra!r}: write a list as 1,2,3, with no spaces"
            )
        if data and self.reads:
            flags[self.reads] = (*flags.get(self.reads, ()), *data)
        return gather(self.settings, flags, Path(stated[0]) if stated else None)

    def _check_outputs(self, problem: Problem) -> None:
        """Refuse a bad output before the work, not after it."""
        taken = list(problem.inputs)
        for path in problem.given(*(s.name for s in self.settings if s.writes)).values():
            output.check_output(path, taken)
            taken.append(path)
        if "output" in problem:
            output.table_delimiter(problem["output"])
        if "plot" in problem:
            _plot_format(problem["plot"])


def verb(
    sections: Sections, *, reads: str | None = None, writes: str = ""
) -> Callable[[Callable[[Problem], Answer]], Verb]:
    """Make a command of a function.

    Args:
        sections: Its settings, under the headings of its help.
        reads: The setting that a file's name alone stands for.
        writes: The help of `--output`, if it writes a table.
    """
    return lambda run: Verb(run, sections, reads, writes)


def show(result: object) -> None:
    """Print a result. A reader that has left, as `head` does, changes no exit status."""
    try:
        print(result, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _plot_format(path: Path) -> str:
    if (kind := path.suffix[1:].lower()) not in PLOT_FORMATS:
        raise InputError(f"cannot write {path}: a plot ends in .{', .'.join(PLOT_FORMATS)}")
    return kind


def _picture(result: Any, kind: str) -> bytes:
    import matplotlib.pyplot as plt

    # Every EPS would log that the format has no transparency.
    logging.getLogger("matplotlib.backends.backend_ps").setLevel(logging.ERROR)
    plt.switch_backend("agg")
    figure, content = result.plot().figure, io.BytesIO()
    figure.savefig(content, format=kind, dpi=PLOT_DPI)
    plt.close(figure)
    return content.getvalue()
