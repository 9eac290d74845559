"""`python -m certify` is the `certify` command."""

import sys

from certify.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
