"""The `certify` command."""

import io
import sys
import warnings
from collections.abc import Sequence

import click

from certify.cli.status import BAD_INPUT, INTERRUPTED, UNDECIDED, YES
from certify.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Whatever goes wrong is one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # λ, where the encoding has none
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        from certify.cli.verbs import certify  # here, so that an early Ctrl-C is caught too

        with (
            warnings.catch_warnings(record=True) as heard,  # an error replaces them
            certify.make_context("certify", words) as context,
        ):
            warnings.simplefilter("ignore", DeprecationWarning)  # libraries' words to each other
            status = int(certify.invoke(context) or YES)
        for message in dict.fromkeys(str(warning.message) for warning in heard):
            _say(f"warning: {message}")
        return status
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        message, status = f"error: {error.format_message()}", BAD_INPUT
    except (InputError, OSError) as error:
        message, status = f"error: {error}", BAD_INPUT
    except MemoryError:
        message, status = "error: this problem does not fit in memory", BAD_INPUT
    except KeyboardInterrupt:
        message, status = "interrupted", INTERRUPTED
    except Exception as error:  # Python's own status, 1, would read as a "no"
        if sys.flags.dev_mode:
            raise
        message, status = f"internal error, so no verdict: {error!r}", UNDECIDED
    _say(message)
    return status


def _say(message: str) -> None:
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(message.split()))
    print(f"certify: {line}", file=sys.stderr)
