"""The flows. Each is a function of `cbir_tasks`, with the same options, under a flow's monitor."""

import inspect
from collections.abc import Callable
from typing import Any

import cbir_tasks as cbir
from cbir_tasks.api.options import Option, given, options_of

from .settings import follow_owner, load_prefect

load_prefect()
follow_owner()

from .stages import FlowMonitor, PrivateFlow  # noqa: E402


def _flow(job: Callable[..., Any]) -> PrivateFlow:
    def run(*arguments: Any, options: dict[str, Any] | None = None, **named: Any) -> Any:
        values = signature.bind(*arguments, **named).arguments | (options or {})
        result = job(**given(job, values), monitor=FlowMonitor())
        return result.summary() if hasattr(result, "summary") else result

    declared = [_in_json(option) for name, option in options_of(job).items() if name != "monitor"]
    bundle = inspect.Parameter(
        "options", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=dict | None
    )
    signature = inspect.Signature([*declared, bundle])
    # Prefect takes the parameters from the signature, and the module path from the name.
    vars(run)["__signature__"] = signature
    run.__name__ = run.__qualname__ = f"{job.__name__}_flow"
    run.__doc__ = job.__doc__
    return PrivateFlow(
        run,
        name=f"cbir-{job.__name__}",
        description=(job.__doc__ or "").partition("\n")[0],
        validate_parameters=False,
        persist_result=False,
    )


def _in_json(option: Option) -> inspect.Parameter:
    """The parameter with a type that a deployment can store, and that Prefect's UI can show."""
    parameter = option.parameter
    optional = parameter.default is not parameter.empty
    if option.many and optional:
        return parameter.replace(annotation=list[str] | str | None, default=None)
    if option.many:
        return parameter.replace(annotation=list[str] | str)
    return parameter.replace(annotation=option.kind | None if optional else option.kind)


index_flow = _flow(cbir.index)
evaluate_flow = _flow(cbir.evaluate)
reproduce_flow = _flow(cbir.reproduce)
pipeline_flow = _flow(cbir.pipeline)
