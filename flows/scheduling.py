"""Serve the pipeline on a schedule, with a Prefect server of its own if there is none."""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from cbir_tasks.api.jobs import index
from cbir_tasks.api.options import several
from cbir_tasks.errors import CbirError
from cbir_tasks.evaluation.measures import parse_measures
from cbir_tasks.files.cache import cache_folder
from cbir_tasks.files.locations import Location, redact
from cbir_tasks.files.tables import read_bytes
from cbir_tasks.recipes.loading import is_recipe_file

from .definitions import pipeline_flow
from .outages import ending_with
from .passwords import chosen_password, password_file
from .server import prefect_api
from .settings import OWNER, configured_api, spare_console


def preflight(parameters: dict[str, Any]) -> dict[str, Any]:
    """Refuse now what would fail every night. Paths become absolute, since runs start elsewhere."""
    parameters = dict(parameters)
    labels, scheduler = parameters["labels"], parameters["scheduler"] or ""
    places = ["store", "out"]
    parameters["source"] = [Location.of(place).url for place in several(parameters["source"])]
    if labels and labels.lower() not in ("folder", "wang") and not labels.startswith("column:"):
        read_bytes(labels)
        places.append("labels")
    if scheduler.endswith(".json") or Path(scheduler).is_file():
        places.append("scheduler")
    for name in places:
        if parameters[name] is not None:
            parameters[name] = Location.of(parameters[name]).url
    parameters["recipes"] = [
        Location.of(recipe).url if is_recipe_file(recipe) else recipe
        for recipe in parameters["recipes"]
    ]
    texts = [*(parameters[name] for name in places), *parameters["source"], *parameters["recipes"]]
    if any(text and redact(text) != text for text in texts):
        raise CbirError("Prefect would store the secret in that URL. Put it in the environment.")
    parse_measures(parameters["evaluate_options"]["measures"])
    source, store = parameters["source"], parameters["store"]
    index(source, store, parameters["recipes"], dry_run=True, **parameters["index_options"])
    return parameters


def serve_schedule(
    parameters: dict[str, Any],
    *,
    cron: str | None,
    every: timedelta | None,
    timezone: str | None,
    port: int,
    tell: Callable[[str], None],
) -> None:
    """Run `pipeline_flow` with these parameters on the schedule, until interrupted."""
    from prefect import serve
    from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
    from prefect.types.entrypoint import EntrypointType

    schedule = _schedule(cron, every, timezone)
    # One deployment for each store: starting again replaces its schedule.
    store = str(Location.of(parameters["store"])).partition("?")[0]
    name = "".join(c if c.isalnum() else "-" for c in Path(store).name[:60])
    name += "-" + xxhash.xxh32_hexdigest(os.fsencode(store))
    own_password = not configured_api() and chosen_password()
    with _alone(name, store), prefect_api(port) as server, ExitStack() as stack:
        stack.enter_context(ending_with(server, tell))
        stack.enter_context(_private_temporary_folder())
        deployment: Any = pipeline_flow.to_deployment(
            name,
            schedules=[schedule],
            paused=False,
            parameters=parameters,
            concurrency_limit=ConcurrencyLimitConfig(
                limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
            ),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        if server:
            _close_lost_runs(name)
        when = f"every {every}" if every else f"at '{cron}' in {schedule.timezone}"
        page = server.origin if server else redact(configured_api() or "").removesuffix("/api")
        tell(f"Indexing {when}, until Ctrl-C. Runs are shown at {page}")
        if server and not own_password:
            file = stack.enter_context(password_file(server.origin, server.password))
            tell(f"To see its password: cat {shlex.quote(str(file))}")
        spare_console()
        os.environ[OWNER] = str(os.getpid())
        # Paused while nobody serves it, the schedule builds up no backlog of late runs.
        serve(deployment, print_starting_message=False, pause_on_shutdown=True, query_seconds=5)


def _schedule(cron: str | None, every: timedelta | None, timezone: str | None) -> Any:
    import tzlocal
    from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
    from pydantic import ValidationError

    zone = timezone or tzlocal.get_localzone_name() or "UTC"
    try:
        if every:
            return IntervalSchedule(interval=every, timezone=zone)
        return CronSchedule(cron=cron or "", timezone=zone)
    except ValidationError as error:
        if error.errors()[0]["loc"][:1] == ("cron",):
            raise CbirError(f"Cannot read --cron {cron!r}. An example: '0 2 * * *'.") from None
        raise CbirError(f"Unknown time zone {zone!r}. An example: Europe/Paris.") from None


@contextmanager
def _alone(name: str, store: str) -> Iterator[None]:
    lock = FileLock(cache_folder("locks") / f"schedule-{name}", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise CbirError(f"Another `cbir schedule` here serves {store}. Stop that first.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _private_temporary_folder() -> Iterator[None]:
    """Prefect's runner would work in /tmp/runner_storage, which belongs to its first user."""
    with tempfile.TemporaryDirectory(prefix="cbir-") as folder:
        before, tempfile.tempdir = tempfile.tempdir, folder
        try:
            yield
        finally:
            tempfile.tempdir = before


def _close_lost_runs(name: str) -> None:
    """Free the one slot that a killed run still holds, or every later run would be cancelled.

    Slots are counted in the database, but the leases that expire them die with the server.
    """
    from prefect import get_client
    from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
    from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
    from prefect.exceptions import ObjectNotFound
    from prefect.states import Crashed

    with get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(f"{pipeline_flow.name}/{name}")
        except ObjectNotFound:
            return
        unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
        for run in client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment.id]}}),
            flow_run_filter=FlowRunFilter.model_validate(unfinished),
        ):
            lost: Any = Crashed(message="`cbir schedule` was killed during this run.")
            client.set_flow_run_state(run.id, lost, force=True)
        if limit := deployment.global_concurrency_limit:
            free = GlobalConcurrencyLimitUpdate(active_slots=0)
            client.update_global_concurrency_limit(limit.name, free)
