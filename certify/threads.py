"""BLAS on one thread while a verb runs.

NumPy and SciPy each bring a pool of threads. On the small matrices of a working set the two pools
take turns and spin against each other, which makes a solve several times slower than one thread.
"""

import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread(ContextDecorator):
    """The setting is global, so the first caller in sets it and the last one out restores it."""

    def __init__(self) -> None:
        self._lock, self._callers, self._before = threading.Lock(), 0, list[int]()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._before = [library.num_threads for library in _libraries()]
                self._set([1] * len(self._before))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_libraries(), counts, strict=True):
            library.set_num_threads(count)


one_thread = _OneThread()
