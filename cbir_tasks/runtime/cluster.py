"""The one place that submits work, to threads or to Dask."""

import os
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Self

from ..errors import CbirError, at_least
from ..files.locations import why
from .progress import Monitor
from .threads import tasks_at_once
from .version import code_version
from .watchdog import WorkerDied
from .worker import entry_point, this_process

_MOST_REPEATED_BYTES = 2**16
"""Up to this size a context travels with each task, since Dask crowds tasks that depend on one
value onto the few workers that hold it."""
_LOST = (
    "Lost the Dask scheduler: it was stopped or killed, or cannot be reached.\n"
    "Run the job again, with a running scheduler if it was yours. Finished work is kept."
)


class Cluster:
    """Where a job's tasks run. Nothing is started or joined until there is work for it.

    With no scheduler, client or number of workers, small jobs run on threads of this process
    and large ones on a worker process for each core, as far as the memory goes. `workers=0` always
    means threads.
    """

    def __init__(
        self,
        scheduler: str | os.PathLike[str] | None = None,
        workers: int | None = None,
        client: Any = None,
        monitor: Monitor | None = None,
    ) -> None:
        if sum(choice is not None for choice in (scheduler, workers, client)) > 1:
            raise CbirError("Give a scheduler (or a client) or a number of workers, not both.")
        at_least(0, workers=workers)
        self._scheduler, self._workers, self._client = scheduler, workers, client
        self.remote = scheduler is not None or client is not None
        self.monitor = monitor or Monitor()
        self._stack, self._job = ExitStack(), uuid.uuid4().hex

    @classmethod
    def of(
        cls, scheduler: str | None, workers: int | None, client: Any, monitor: Monitor | None
    ) -> AbstractContextManager[Cluster]:
        """A new cluster, unless `client` is one, which several jobs then share."""
        if isinstance(client, Cluster):
            return nullcontext(client)
        return cls(scheduler, workers, client, monitor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def stays_here(self, small: bool) -> bool:
        """Whether a job that is, or is not, too small to repay a cluster runs in this process."""
        if self.remote or self._workers is not None:
            return self._workers == 0
        return small and self._client is None

    def width(self) -> int:
        """How many tasks to expect at once. Workers may still be on their way."""
        if self.remote:
            return max(8, self._threads())
        return self._workers or tasks_at_once()

    def prefer(self, workers: int) -> None:
        """Start no more than this many workers, unless told otherwise."""
        if not self.remote and self._workers is None and self._client is None:
            self._workers = min(workers, tasks_at_once())

    def attempt[Context, Item, Result](
        self,
        function: Callable[[Context, Item], Result],
        context: Context,
        items: Iterable[Item],
        *,
        here: bool,
    ) -> Iterator[tuple[Item, Result | WorkerDied]]:
        """Each item with `function(context, item)`, as they finish. Work in flight is bounded."""
        run = self._on_threads if here else self._on_dask
        yield from run(function, context, iter(items))

    def map[Context, Item, Result](
        self,
        function: Callable[[Context, Item], Result],
        context: Context,
        items: Iterable[Item],
        *,
        here: bool,
    ) -> Iterator[tuple[Item, Result]]:
        """As `attempt`, for tasks that are no danger to a worker: those lost are run again."""
        for _ in range(6):
            lost = []
            for item, result in self.attempt(function, context, items, here=here):
                if isinstance(result, WorkerDied):
                    lost.append(item)
                else:
                    yield item, result
            if not (items := lost):
                return
        raise CbirError(
            "Workers keep dying. Look at their logs; give each more memory, and this Python."
        )

    def _on_threads(self, function: Any, context: Any, items: Iterator[Any]) -> Iterator[Any]:
        width = tasks_at_once()
        pool = ThreadPoolExecutor(width)
        running: dict[Future[Any], Any] = {}
        try:
            while True:
                for item in islice(items, width + 1 - len(running)):
                    running[pool.submit(function, context, item)] = item
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    fault = future.exception()
                    outcome = fault if isinstance(fault, WorkerDied) else future.result()
                    yield running.pop(future), outcome
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _on_dask(self, function: Any, context: Any, items: Iterator[Any]) -> Iterator[Any]:
        import cloudpickle

        client, entry = self._connect(), entry_point()
        guest = this_process() if self.remote else None
        if not self._threads() and self.remote:
            self.monitor.note("The cluster has no workers yet. Waiting for the first.")
        payload, shared = cloudpickle.dumps((function, context)), None
        running: dict[Any, Any] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                room = 2 * self._threads() + 2 - len(running)
                lacking = shared is None or shared.status == "error"  # It may die with its worker.
                if lacking and len(payload) > _MOST_REPEATED_BYTES:
                    with warnings.catch_warnings(action="ignore", category=UserWarning):
                        # A task, not scattered data: workers that join late can get it too.
                        shared = client.submit(bytes, payload, pure=False)
                for item in islice(items, max(room, 0)):
                    ours = payload if shared is None else shared
                    arguments = code_version(), guest, self._job, ours, cloudpickle.dumps(item)
                    future = client.submit(entry, *arguments, pure=False)
                    running[future] = item
                    future.add_done_callback(finished.put)
                if not running:
                    return
                for future, host, (fault, outcome) in _answers(client, _batch(finished)):
                    if fault is not None:
                        raise self._placed(fault, host)
                    future.release()
                    yield running.pop(future), outcome
        except Exception as error:
            # The client's methods each have their own way to fail without a scheduler.
            if isinstance(error, CancelledError) or client.status != "running":
                raise CbirError(_LOST) from error
            raise
        finally:
            for future in filter(None, [*running, shared]):
                future.release()

    def _placed(self, fault: str | Exception, host: str) -> Exception:
        """A task's fault, with its machine where that may be the cause."""
        if isinstance(fault, str):
            return CbirError(f"A worker on {host} {fault}")
        if not self.remote or "worker" in str(fault):
            return fault
        advice = f"That was on the worker {host}. Check its mounts and its credentials."
        if isinstance(fault, PermissionError | FileNotFoundError):
            return CbirError(f"Cannot reach {fault.filename or 'a file'}: {why(fault)}.\n{advice}")
        if isinstance(fault, CbirError) and "\n" not in str(fault):
            fault.args = (f"{fault}\n{advice}",)
        return fault

    def _threads(self) -> int:
        client = self._connect()
        try:
            if client.status == "running":
                return int(sum(client.nthreads().values()))
        except (OSError, RuntimeError, AttributeError) as error:
            raise CbirError(_LOST) from error
        raise CbirError(_LOST)

    def _connect(self) -> Any:
        if self._client is None:
            if self._scheduler is not None:
                from .clients import join

                connection = join(os.fspath(self._scheduler))
            else:
                from .local_cluster import local_cluster

                connection = local_cluster(self.width())
            self._client = self._stack.enter_context(connection)
        return self._client


def _batch(finished: SimpleQueue[Any]) -> Iterator[Any]:
    """What has finished. The wait is short, so that workers that join meanwhile get work."""
    with suppress(Empty):
        yield finished.get(timeout=1)
        while True:
            yield finished.get_nowait()


def _answers(client: Any, futures: Iterable[Any]) -> Iterator[tuple[Any, str, tuple[Any, Any]]]:
    """Each future with its worker's host, and its fault or result. They come in one round trip."""
    from distributed import KilledWorker

    done = {future.key: future for future in futures}
    try:
        answers = client.gather(done, errors="skip")
        for key, future in done.items():
            try:
                host, answer = answers[key] or future.result()
            except KilledWorker:
                yield future, "", (None, WorkerDied())
            else:
                yield future, host, pickle.loads(answer)
    except OSError as error:
        raise CbirError(_LOST) from error
