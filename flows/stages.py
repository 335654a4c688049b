"""A job's stages as Prefect task runs, with progress, logs and retries."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from prefect import Flow, get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.settings import get_current_settings

from cbir_tasks.files.locations import redact
from cbir_tasks.runtime.progress import Monitor

from .server import private_server
from .settings import private_defaults

console: ContextVar[Monitor | None] = ContextVar("console", default=None)
"""The command line's monitor, which hears of a flow's progress too."""

_MOST_ITEMS = 500
"""Prefect refuses large parameters, such as a dict of labels."""
_PASSING = {errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ESTALE, errno.EREMOTE, errno.EHOSTUNREACH}


class PrivateFlow(Flow[..., Any]):
    """A flow that starts no open server, sends no analytics and stores no credential in Prefect."""

    def with_options(self, **options: Any) -> PrivateFlow:
        copy: Any = super().with_options(**options)
        copy.__class__ = PrivateFlow  # Prefect makes a plain Flow.
        return cast(PrivateFlow, copy)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        settings = get_current_settings()
        # A subflow has to stay on its parent's server, also if that is Prefect's embedded one.
        inherited = not settings.api.url and (FlowRunContext.get() or TaskRunContext.get())
        if inherited and not settings.server.api.auth_string:
            get_run_logger().warning(
                "Prefect started a server for this run that every user of the machine can use. "
                "Call your flow inside `with cbir_flows.private_server():`."
            )
        with private_defaults() if inherited else private_server():
            return super().__call__(*args, **kwargs)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        # Prefect would store an object's attributes, and a client's include its keys.
        return {name: _plain(value) for name, value in parameters.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, dict | list | tuple) and len(value) > _MOST_ITEMS:
        return f"{len(value):,} items"
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "columns") and not hasattr(value, "snapshot"):
        return "a table"  # Its text would quote the user's rows.
    return value if value is None or isinstance(value, int | float) else redact(str(value))


class FlowMonitor(Monitor):
    def __init__(self) -> None:
        self._console = console.get()

    def stage[Result](self, name: str, work: Callable[[], Result]) -> Result:
        # Results stay in this list: Prefect would walk, and perhaps persist, what a task returns.
        results = []

        @task(
            name=name,
            task_run_name=name.replace("{", "{{").replace("}", "}}"),
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=2,
            retry_delay_seconds=[2, 20],
            retry_condition_fn=_is_passing,
        )
        def run() -> None:
            results.append(work())

        run()
        return results[-1]

    @contextmanager
    def progress(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        artifact: Any = create_progress_artifact(0, description=f"{name}: {total:,}")
        done, shown = 0, time.monotonic()
        with (self._console or Monitor()).progress(name, total) as draw:

            def advance(amount: int) -> None:
                nonlocal done, shown
                draw(amount)
                done += amount
                if done >= total or time.monotonic() > shown + 3:
                    update_progress_artifact(artifact, min(100, 100 * done / max(total, 1)))
                    shown = time.monotonic()

            yield advance

    def note(self, text: str) -> None:
        get_run_logger().warning(text)
        if self._console:
            self._console.note(text)

    def finished(self, job: str, result: Any) -> None:
        from cbir_tasks.reports.tables import to_markdown

        if job == "index":
            counts = {name: count for name, count in result.items() if name != "examples"}
            if passed := counts.pop("passed_over", None):
                counts["passed_over"] = ", ".join(f"{n} {suffix}" for suffix, n in passed.items())
            get_run_logger().info(", ".join(f"{name} {count}" for name, count in counts.items()))
            create_markdown_artifact(_index_page(counts, result.get("examples")), "cbir-index")
        elif job == "evaluate":
            from cbir_tasks.reports.evaluation import markdown_summary

            create_markdown_artifact(markdown_summary(result), "cbir-evaluation")
        else:
            from cbir_tasks.papers.report import verdict_table

            verdicts = to_markdown(verdict_table(result["verdicts"]))
            create_markdown_artifact(verdicts, "cbir-verdicts")


def _index_page(counts: dict[str, Any], examples: list[dict[str, Any]] | None) -> str:
    import pyarrow as pa

    from cbir_tasks.reports.tables import to_markdown

    parts = [to_markdown(pa.Table.from_pylist([counts]))]
    if examples:
        parts.append(to_markdown(pa.Table.from_pylist(examples)))
        parts.append("`cbir changes STORE` lists all changes.\n")
    return "\n".join(parts)


def _is_passing(_task: Any, _run: Any, state: Any) -> bool:
    fault = state.data
    return isinstance(fault, ConnectionError | TimeoutError) or (
        isinstance(fault, OSError) and fault.errno in _PASSING
    )
