"""The exit statuses."""

YES, NO, BAD_INPUT, UNDECIDED = 0, 1, 2, 3
INTERRUPTED = 130  # the shell's own status after Ctrl-C


def verdict(holds: bool | None) -> int:
    """Return the exit status of a yes, a no or an undecided."""
    return UNDECIDED if holds is None else YES if holds else NO
