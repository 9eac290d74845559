"""Check the claims of the two sources. The exit status is 0 if each has its recorded outcome."""

import argparse
import io
import json
import sys
from collections.abc import Sequence

from rich.console import Console
from threadpoolctl import threadpool_limits

from theory_checks import report
from theory_checks.catalogue import select
from theory_checks.ledger import run


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the chosen claims, print them, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m theory_checks", description=__doc__)
    parser.add_argument("claims", nargs="*", help="an id, its first words or a glob; default: all")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a list, with one object a claim")
    form.add_argument("--markdown", action="store_true", help="print the manual's page")
    form.add_argument("--list", action="store_true", help="print ids and names, and run nothing")
    options = parser.parse_intermixed_args(arguments)
    for pattern in options.claims:
        if not select([pattern]):
            parser.error(f"no claim matches {pattern!r}: --list shows the ids")
    chosen = select(options.claims)
    if options.list:
        print("\n".join(f"{claim.id:26} {claim.name}" for _, claim in chosen))
        return 0

    with threadpool_limits(1):  # the matrices are small, so more threads only spin
        entries = [run(section, claim) for section, claim in chosen]
    if options.json:
        print(json.dumps([report.record(entry) for entry in entries], indent=2))
    elif options.markdown:
        print(report.markdown(entries), end="")
    else:
        Console().print(report.table(entries))
        print(report.summary(entries))
    return 0 if all(entry.as_recorded for entry in entries) else 1


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):  # the statements need more than a code page
        sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(main())
