"""Work on threads of this process."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import chain, count, islice, takewhile
from queue import SimpleQueue
from typing import Any

from .container import cpu_limit, memory_limit
from .errands import Errand

_BUDGET = 128 * 1024**2
_TASK_BYTES = 1024**3
"""Room for a worker, the files that it reads ahead, and a picture of over 100 megapixels."""
_patience = ContextVar("patience", default=math.inf)


def prefetch[Item, Result](
    read: Callable[[Item], Result], items: Iterable[Item], threads: int, size: Callable[[Item], int]
) -> Iterator[Result]:
    """`map(read, items)`, read ahead on threads within a budget of bytes.

    The threads are daemons, so a read that never returns does not keep Python from exiting.
    """
    ahead: deque[tuple[Errand[Result], int]] = deque()
    errands: SimpleQueue[Errand[Result] | None] = SimpleQueue()
    held, started, patience = 0, 0, _patience.get()
    try:
        for item in items:
            while ahead and (len(ahead) >= 2 * threads or held + size(item) > _BUDGET):
                errand, cost = ahead.popleft()
                held -= cost
                yield errand.read(cost, patience)
            ahead.append((Errand(partial(read, item)), size(item)))
            held += size(item)
            errands.put(ahead[-1][0])
            if started < min(threads, len(ahead)):
                started += 1
                threading.Thread(target=_serve, args=(errands,), daemon=True).start()
        while ahead:
            errand, cost = ahead.popleft()
            yield errand.read(cost, patience)
    finally:
        for errand, _ in ahead:
            errand.outcome.cancel()
        for _ in range(started):
            errands.put(None)


def in_background[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, which a `prefetch` makes one or two ahead of their use."""
    results = prefetch(lambda _: list(islice(items, 1)), count(), 1, lambda _: 0)
    return chain.from_iterable(takewhile(bool, results))


def _serve(errands: SimpleQueue[Errand[Any] | None]) -> None:
    while errand := errands.get():
        errand.run()
        del errand  # Its bytes are not to be held through the wait for the next.


def unless_stalled[Result](results: Iterator[Result], patience: float) -> Iterator[Result]:
    """The same results, but a `prefetch` that makes them raises Stalled when a read is stuck."""
    context = copy_context()
    context.run(_patience.set, patience)
    with suppress(StopIteration):
        while True:
            yield context.run(next, results)


def cores() -> int:
    """How many cores this process may use, also within a container's quota."""
    return math.ceil(min(os.process_cpu_count() or 1, cpu_limit()))


def tasks_at_once() -> int:
    """How many of a job's tasks this machine has the cores and the memory for."""
    return max(1, min(cores(), round(memory_limit() / _TASK_BYTES)))


@cache
def threads() -> ThreadPoolExecutor:
    """A thread for each core, for short work that frees the GIL and waits for no other."""
    return ThreadPoolExecutor(cores())


if hasattr(os, "register_at_fork"):  # A forked process has the pool but not its threads.
    os.register_at_fork(after_in_child=threads.cache_clear)


class _LoneThreads:
    """While partitions or requests share the cores, the threads of OpenCV and of BLAS would only
    spin beside them. They are off from the first entry to the last exit, and then as they were."""

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        import cv2
        from threadpoolctl import OpenBLASController, threadpool_limits

        with self._lock:
            if not self._inside:
                self._undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(0)
                limits = threadpool_limits(1, "blas")
                # A thread that sets OpenBLAS's limit shuts all others out until it lets go, and
                # the last to leave may be another.
                OpenBLASController.clear_controlling_thread()
                self._undo.callback(OpenBLASController.clear_controlling_thread)
                self._undo.callback(limits.restore_original_limits)
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    self._undo.close()


lone_threads = _LoneThreads()
