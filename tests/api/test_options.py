"""An option is declared once, and is the same in Python, in a flow and on the command line."""

import inspect
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import cbir_flows
import cbir_tasks as cbir
from cbir_cli import cli
from cbir_tasks.api.options import options_of, several

FUNCTIONS = [f for f in map(cbir.__getattr__, cbir.__all__) if inspect.isfunction(f)]
METHODS = [f for n, f in vars(cbir.Store).items() if inspect.isfunction(f) and n[0] != "_"]


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=lambda function: function.__name__)
def test_every_option_is_named_typed_and_explained(function):
    for option in options_of(function).values():
        assert option.parameter.kind not in (
            inspect.Parameter.VAR_KEYWORD,
            inspect.Parameter.VAR_POSITIONAL,
        )
        assert option.parameter.annotation and option.help.endswith(".")


@pytest.mark.parametrize("job", ["index", "evaluate", "reproduce", "pipeline"])
def test_a_flow_has_the_options_of_its_job(job):
    schema = getattr(cbir_flows, f"{job}_flow").parameters
    declared = options_of(getattr(cbir, job))
    assert set(schema.properties) == set(declared) - {"monitor"} | {"options"}
    assert {"type": "integer"} in schema.properties["workers"]["anyOf"]
    assert set(schema.required) <= {"source", "store", "corel"}


@pytest.mark.parametrize(
    "function", [cbir.index, cbir.evaluate, cbir.Store.query, cbir.Store.duplicates, cbir.verify]
)
def test_a_command_has_the_options_of_its_function(function):
    offered = {parameter.name for parameter in cli.commands[function.__name__].params}
    assert offered >= set(options_of(function)) - {"client", "monitor"}


def test_one_value_or_several():
    recipe, picture = cbir.load_recipe("tiles"), np.zeros((2, 2, 3))
    for one in ("a", Path("a"), b"a", recipe, picture, io.BytesIO(b"a\nb")):
        assert [each is one for each in several(one)] == [True]
    for many in (("a", "b"), iter("ab"), np.array(["a", "b"]), pa.chunked_array([["a", "b"]])):
        assert several(many) == ["a", "b"]
    assert (several(None), len(several(np.zeros((5, 2, 2, 3))))) == ([], 5)


def test_a_pipeline_refuses_an_unknown_option_before_any_work(sample, tmp_path):
    with pytest.raises(cbir.CbirError, match="Did you mean 'measures'"):
        cbir.pipeline(sample, tmp_path / "store", evaluate_options={"measure": "mAP"})
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "options", [{"workers": -1}, {"partition_size": 0}, {"image_timeout": float("nan")}]
)
def test_a_value_out_of_range_is_refused_by_name(sample, tmp_path, options):
    with pytest.raises(cbir.CbirError, match=f"{next(iter(options))} must be"):
        cbir.index(sample, tmp_path / "store", **options)
