"""The `certify` command."""

import io
import sys
import warnings
from collections.abc import Sequence

import click

from certify.cli.check import check
from certify.cli.command import BAD_INPUT, UNDECIDED, YES
from certify.cli.kernels import constants, kernel
from certify.cli.recover import localize, recover, spectrum
from certify.cli.studies import compare, limit, resolve, sweep, tune
from certify.errors import InputError

VERBS = [
    check,
    kernel,
    constants,
    recover,
    localize,
    spectrum,
    sweep,
    limit,
    tune,
    resolve,
    compare,
]
INTERRUPTED = 130  # the shell's own status after Ctrl-C


@click.group(
    commands=VERBS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
)
@click.version_option(package_name="certify", message="certify %(version)s")
@click.pass_context
def certify(ctx: click.Context) -> None:
    """Can these point sources be recovered, at which λ, and under how much noise?

    Every command takes flags, or a TOML problem file with the same keys. The exit status is 0 for
    yes or done, 1 for no, 2 for bad input, and 3 for undecided or not converged.

    \b
    certify check --gaussian-kernel 0.07 --grid 0 1.96 29 --positions 0.8575,1.1375 --tau 0.8
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Whatever goes wrong is one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # λ, where the encoding has none
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            with certify.make_context("certify", words) as context:
                return int(certify.invoke(context) or YES)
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
