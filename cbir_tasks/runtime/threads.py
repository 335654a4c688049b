"""Work on threads of this process."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BUDGET = 128 * 1024**2


def prefetch(
    read: Callable[[Item], Result], items: Iterable[Item], threads: int, size: Callable[[Item], int]
) -> Iterator[Result]:
    """`map(read, items)`, read ahead on threads within a budget of bytes."""
    ahead: deque[tuple[Future[Result], int]] = deque()
    held = 0
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            while ahead and (len(ahead) >= 2 * threads or held + size(item) > _BUDGET):
                future, cost = ahead.popleft()
                held -= cost
                yield future.result()
            ahead.append((pool.submit(read, item), size(item)))
            held += size(item)
        while ahead:
            yield ahead.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def threads() -> ThreadPoolExecutor:
    """A thread for each core, for short work that frees the GIL and waits for no other."""
    return ThreadPoolExecutor(cores())


if hasattr(os, "register_at_fork"):  # A forked process has the pool but not its threads.
    os.register_at_fork(after_in_child=threads.cache_clear)


class _LoneThreads:
    """While partitions fill the cores, the threads of OpenCV and of BLAS would only spin beside
    them. They are off from the first entry to the last exit, and then as they were."""

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        import cv2
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._inside:
                self._undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(0)
                self._undo.enter_context(threadpool_limits(1, "blas"))
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    self._undo.close()


lone_threads = _LoneThreads()
