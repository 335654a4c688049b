"""Serve the pipeline on a schedule, with a Prefect server of its own if there is none."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import xxhash

from cbir_tasks.errors import CbirError
from cbir_tasks.evaluation.measures import parse_measures
from cbir_tasks.jobs import index
from cbir_tasks.locations import Location, redact
from cbir_tasks.recipes.loading import is_recipe_file
from cbir_tasks.tables import read_bytes

from .definitions import pipeline_flow
from .settings import configured_api, private_defaults

# The server ends when its standard input closes, and so never outlives its owner.
_SERVER = """
import os, signal, sys, threading, uvicorn
def watch():
    sys.stdin.read()
    os.kill(os.getpid(), signal.SIGTERM)
threading.Thread(target=watch, daemon=True).start()
uvicorn.run("prefect.server.api.server:create_app", factory=True, host="127.0.0.1",
            port=int(sys.argv[1]), log_level="error", timeout_graceful_shutdown=3)
"""


def preflight(parameters: dict[str, Any]) -> dict[str, Any]:
    """Refuse now what would fail every night. Paths become absolute, since runs start elsewhere."""
    parameters = dict(parameters)
    for name in ("source", "store", "out", "labels", "scheduler"):
        value = parameters[name]
        is_path = value and (name not in ("labels", "scheduler") or Path(value).exists())
        parameters[name] = Location.of(value).url if is_path else value
    parameters["recipes"] = [
        Location.of(recipe).url if is_recipe_file(recipe) else recipe
        for recipe in parameters["recipes"]
    ]
    if redact(repr(parameters)) != repr(parameters):
        raise CbirError("Prefect would store the secret in that URL. Put it in the environment.")
    parse_measures(parameters["evaluate_options"]["measures"])
    if (labels := parameters["labels"]) and labels.lower() not in ("folder", "wang"):
        read_bytes(labels)
    places = parameters["source"], parameters["store"]
    index(*places, parameters["recipes"], dry_run=True, **parameters["index_options"])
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
    import tzlocal
    from prefect import serve
    from prefect.client.schemas.objects import ConcurrencyLimitConfig
    from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
    from prefect.types.entrypoint import EntrypointType

    zone = timezone or tzlocal.get_localzone_name() or "UTC"
    try:
        schedule: Any = (
            IntervalSchedule(interval=every, timezone=zone)
            if every
            else CronSchedule(cron=cron or "", timezone=zone)
        )
    except ValueError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")  # type: ignore[attr-defined]
        raise CbirError(f"{cause.split('. ')[0]}. An example: --cron '0 2 * * *'.") from None
    # One deployment for each store: starting again replaces its schedule.
    store = str(Location.of(parameters["store"])).partition("?")[0]
    name = "".join(c if c.isalnum() else "-" for c in Path(store).name)
    name += "-" + xxhash.xxh32_hexdigest(os.fsencode(store))
    with private_defaults(), _api(port) as api:
        deployment: Any = pipeline_flow.to_deployment(
            name,
            schedules=[schedule],
            parameters=parameters,
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy="CANCEL_NEW"),  # type: ignore[arg-type]
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        when = f"every {every}" if every else f"at '{cron}' in {zone}"
        tell(f"Indexing {when}, until Ctrl-C. Runs are shown at {api.removesuffix('/api')}")
        # Paused while nobody serves it, the schedule builds up no backlog of late runs.
        serve(deployment, print_starting_message=False, pause_on_shutdown=True, query_seconds=5)


@contextmanager
def _api(port: int) -> Iterator[str]:
    import httpx
    from prefect import settings

    if url := configured_api():
        yield redact(url)
        return
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise CbirError(
                f"Port {port} is in use. Choose another with --port, or if a Prefect server is "
                f"there, set PREFECT_API_URL=http://127.0.0.1:{port}/api."
            )
    url = f"http://127.0.0.1:{port}/api"
    with settings.temporary_settings(
        updates={settings.PREFECT_API_URL: url},
        # Any page in a browser can reach loopback; only the server's own may use it.
        set_defaults={settings.PREFECT_SERVER_CORS_ALLOWED_ORIGINS: url.removesuffix("/api")},
    ):
        variables = settings.get_current_settings().to_environment_variables(exclude_unset=True)
        server = subprocess.Popen(
            [sys.executable, "-c", _SERVER, str(port)],
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            env=os.environ | variables,
            start_new_session=True,  # Ctrl-C must leave it up until the runner has signed off.
        )
        try:
            deadline = time.monotonic() + 180
            while True:
                try:
                    httpx.get(f"{url}/health", trust_env=False).raise_for_status()
                    break
                except httpx.HTTPError:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise CbirError("The Prefect server did not start; see above.") from None
                    time.sleep(0.2)
            yield url
        finally:
            server.terminate()
            try:
                server.wait(15)
            except subprocess.TimeoutExpired:
                server.kill()
