"""The exception and the warning that the package raises."""

import inspect
import warnings


class InputError(ValueError):
    """An input is malformed, out of range or past a limit. The message names the cause."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance. Its result has `converged=False`."""


def warn_short(message: str) -> None:
    """Give a `ConvergenceWarning` at the caller's own line, however deep the solver lies."""
    frame, depth = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("certify", "contextlib"):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=depth)
