"""Settings: each is declared once, and is both a flag and a key of a problem file."""

import difflib
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from certify.cli import values
from certify.errors import InputError
from certify.files.problem import read_problem


@dataclass(frozen=True)
class Setting:
    """One input of a command.

    Attributes:
        name: With underscores. The flag has dashes, and a problem file may have either.
        read: From `values`.
        metavar: A word for each value that the flag takes.
        rivals: Of the settings that share this name, one is given, and a flag displaces the file's.
        repeats: Whether the flag may be given again. The value is then a list.
        parts: The settings inside each value, for a table of the file.
        writes: Whether it names an output.
    """

    name: str
    read: Callable[[Any], Any]
    metavar: str
    help: str
    rivals: str | None = None
    repeats: bool = False
    parts: tuple[Setting, ...] = ()
    writes: bool = False

    def option(self) -> click.Option:
        """Return the flag. It only collects text, so that flags and files are read alike."""
        name = flag(self.name)
        if self.read is values.switch:
            return click.Option([f"{name}/--no-{name[2:]}", self.name], default=None)
        return click.Option([name, self.name], nargs=len(self.metavar.split()), multiple=True)


def flag(name: str) -> str:
    """Return the flag of a setting."""
    return "--" + name.replace("_", "-")


def names(settings: Sequence[Setting]) -> list[str]:
    """Return the names of settings."""
    return [setting.name for setting in settings]


@dataclass
class Problem:
    """The settings that were given, read.

    Attributes:
        flagged: The names of those that came as flags.
        inputs: Every file that they name, outputs aside.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    flagged: set[str] = field(default_factory=set)
    inputs: list[Path] = field(default_factory=list)

    def __contains__(self, name: str) -> bool:
        return name in self.settings

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise InputError(f"{flag(name)} is missing")
        return self.settings[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Return a setting, or `default`."""
        return self.settings.get(name, default)

    def given(self, *names: str) -> dict[str, Any]:
        """Return those of these settings that were given, so that the verb's defaults apply."""
        return {name: self.settings[name] for name in names if name in self}

    def refuse(self, names: Sequence[str], beside: str) -> None:
        """Refuse settings that mean nothing `beside` another, unless its flag displaced them."""
        for name in self.given(*names):
            if name in self.flagged or beside not in self.flagged:
                other = f"no_{beside}" if self.get(beside) is False else beside
                raise InputError(f"{flag(name)} does not go with {flag(other)}")
            del self.settings[name]


def gather(settings: Sequence[Setting], flags: Mapping[str, Any], file: Path | None) -> Problem:
    """Return the problem that a file states and flags override."""
    known = {setting.name: setting for setting in settings}
    problem = Problem(inputs=[file] if file else [])
    problem.settings = _read(known, dict(_given(known, flags)), None, problem.inputs)
    problem.flagged = set(problem.settings)
    if file is not None:
        displaced = {known[name].rivals for name in problem.flagged} - {None}
        stated = _read(known, read_problem(file), file, problem.inputs)
        kept = {name: item for name, item in stated.items() if known[name].rivals not in displaced}
        problem.settings = kept | problem.settings
    return problem


def _given(known: Mapping[str, Setting], flags: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in flags.items():
        if isinstance(value, bool):
            yield name, value
        elif value and known[name].repeats:
            yield name, list(value)
        elif value and len(value) > 1:
            raise InputError(f"{flag(name)} is given twice: write a list as 1,2,3")
        elif value:
            yield name, value[0]


def _read(
    known: Mapping[str, Setting], raw: Mapping[str, Any], file: Path | None, inputs: list[Path]
) -> dict[str, Any]:
    """Read each value. Paths are taken from the file's folder, and added to `inputs`."""
    found: dict[str, Any] = {}
    for key, value in raw.items():
        setting = known.get(name := key.replace("-", "_"))
        if setting is None:
            raise InputError(f"{file}: {_unknown(key, value, known)}")
        try:
            for other in found:
                if other == name or (setting.rivals and known[other].rivals == setting.rivals):
                    raise InputError(f"{flag(other)} is given too: keep one")
            each = value if setting.repeats and isinstance(value, list) else [value]
            read = [_value(setting, item, file, inputs) for item in each]
        except ValueError as error:
            cause = str(error).removeprefix(f"{file}: ")  # an inner table has named the file
            raise InputError(f"{f'{file}: {key}' if file else flag(name)}: {cause}") from None
        found[name] = read if setting.repeats else read[0]
    return found


def _value(setting: Setting, value: Any, file: Path | None, inputs: list[Path]) -> Any:
    if setting.parts:
        known = {part.name: part for part in setting.parts}
        if not isinstance(value, dict):
            options: list[click.Parameter] = [part.option() for part in setting.parts]
            parser = click.Command(setting.name, params=options, add_help_option=False)
            try:
                flags = parser.make_context(None, shlex.split(values.text(value))).params
            except click.UsageError as error:
                raise InputError(error.format_message()) from None
            value = dict(_given(known, flags))
        return Problem(_read(known, value, file, inputs))
    value = setting.read(value)
    if isinstance(value, Path):
        value = file.parent / value if file else value
        inputs += [] if setting.writes else [value]
    return value


def _unknown(key: str, value: Any, known: Mapping[str, Setting]) -> str:
    names = [name.replace("_", "-") for name in known]
    close = difflib.get_close_matches(key.lower().replace("_", "-")[:50], names, n=1)
    if isinstance(value, dict) and not close:
        return f"there is no table [{key:.50}]: write its keys at the top"
    advice = f"did you mean {close[0]!r}?" if close else "--help lists the keys"
    return f"this command has no key {key!r:.50}: {advice}"
