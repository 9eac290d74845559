"""The exception and the warning that the package raises."""


class InputError(ValueError):
    """An input is malformed, out of range or past a limit. The message names the cause."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance. Its result has `converged=False`."""
