"""The list of commands."""

import click

from certify.cli.check import check
from certify.cli.kernels import constants, kernel
from certify.cli.recover import localize, recover, spectrum
from certify.cli.studies import compare, limit, resolve, sweep, tune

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
