"""Running a study's chunks here, on all cores, or on the user's executor.

Callers cut their work into chunks, and seed each one, without looking at the number of workers.
Every chunk runs on one BLAS thread. Results are then the same wherever they are computed.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

from threadpoolctl import threadpool_limits

from certify import inputs
from certify.display import progress_bar
from certify.errors import InputError
from certify.studies import workers

# `map_chunks`, with the user's choice of executor and progress bar.
type Runner = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# A new process needs about a second to import the package, so shorter jobs stay in this one.
LONG_JOB_SECONDS = 4.0
# Enough to keep a large cluster busy, and few enough that queued inputs take little memory.
MAX_IN_FLIGHT = 512


def map_chunks[Task, Answer](
    function: Callable[[Task], Answer],
    tasks: Sequence[Task],
    *,
    executor: Executor | None = None,
    progress: bool | None = None,
    label: str = "Working",
    on_done: Callable[[int, Answer], None] | None = None,
) -> list[Answer]:
    """Return `[function(task) for task in tasks]`.

    Args:
        function: What to compute. It, the tasks and the answers must pickle.
        tasks: The chunks. Aim at 0.1 to 2 seconds each.
        executor: Where to run them; it is left open. By default they start in this process, and
            move to one process a core once the rest is seen to be long.
        progress: Whether to show a bar on stderr. By default, on a terminal or in a notebook.
        label: The bar's text.
        on_done: Called in this thread with (index, answer) as each chunk finishes, in any order.
            After an error or Ctrl-C it has seen every finished chunk, one perhaps twice.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}; "
            "for a Dask client, pass client.get_executor()"
        )
    progress = None if progress is None else inputs.switch(progress, "progress")
    answers: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))
    with progress_bar(label, len(tasks), progress) as advance, threadpool_limits(1):

        def finish(index: int, answer: Answer) -> None:
            answers[index] = answer
            if on_done is not None:
                on_done(index, answer)
            advance()

        if executor is not None:
            _run_on(executor, MAX_IN_FLIGHT, function, waiting, finish, cancel=True)
        else:
            _run_here_while_short(function, waiting, finish)
            if waiting:
                with workers.pool() as pool:
                    # Killing the pool fails its futures, and trips over any that were cancelled.
                    _run_on(pool, 2 * workers.cores(), function, waiting, finish, cancel=False)
    return answers


def _run_here_while_short(function: Callable, waiting: deque, finish: Callable) -> None:
    start, done = time.perf_counter(), 0
    while waiting:
        index, task = waiting.popleft()
        finish(index, function(task))
        done += 1
        left = (time.perf_counter() - start) / done * len(waiting)
        if left > LONG_JOB_SECONDS and len(waiting) > 1 and workers.cores() > 1:
            return


def _run_on(
    executor: Executor,
    in_flight: int,
    function: Callable,
    waiting: deque,
    finish: Callable,
    *,
    cancel: bool,
) -> None:
    running: dict[Future, int] = {}
    try:
        while waiting or running:
            while waiting and len(running) < in_flight:
                index, task = waiting.popleft()
                running[executor.submit(_on_one_thread, function, task)] = index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                finish(running[future], future.result())
                del running[future]
    except BaseException:
        for future in running if cancel else ():
            future.cancel()
        for future, index in running.items():
            if future.done() and not future.cancelled() and future.exception() is None:
                finish(index, future.result())
        raise


def _on_one_thread[Task, Answer](function: Callable[[Task], Answer], task: Task) -> Answer:
    with threadpool_limits(1):
        return function(task)
