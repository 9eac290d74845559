"""The exception and the warning that the package raises."""

import contextlib
import os
import warnings


class InputError(ValueError):
    """An input is malformed, out of range or past a limit. The message names the cause."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance. Its result has `converged=False`."""


def warn_short(message: str) -> None:
    """Give a `ConvergenceWarning` at the caller's own line, however deep the solver lies."""
    inside = (os.path.dirname(__file__) + os.sep, contextlib.__file__)
    warnings.warn(message, ConvergenceWarning, skip_file_prefixes=inside)
