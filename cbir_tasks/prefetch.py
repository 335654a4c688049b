"""Overlap reading with computing."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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
