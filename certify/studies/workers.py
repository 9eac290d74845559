"""One worker process a core. None outlives the process that started it."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

# Workers wait this long for the next study, then leave.
IDLE_SECONDS = 10
WATCH_SECONDS = 0.5


def cores() -> int:
    """Return the cores that this process may fill. Somebody else's worker keeps to its own."""
    import loky

    return 1 if multiprocessing.parent_process() else loky.cpu_count()


@contextmanager
def pool() -> Iterator[Executor]:
    """Yield the workers. They do not import the user's script, so it needs no guard."""
    import loky

    executor = loky.get_reusable_executor(
        cores(),
        timeout=IDLE_SECONDS,
        initializer=_serve,
        initargs=(os.getpid(),),
        env={f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")},
    )
    try:
        with _ctrl_c_ignored():  # a pool that is half started cannot be stopped
            executor.submit(int)
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


@contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    """Ignore Ctrl-C for a moment. A process started meanwhile goes on ignoring it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # only there does an orphan get a new parent
        threading.Thread(target=watch, daemon=True).start()
