"""A model's converted files in the local cache, which a child process makes when first needed."""

import json
import logging
import pickle
import subprocess
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from ...errors import CbirError
from ..declaration import Parameters
from .libraries import need
from .weights import check_weights, find_model

_VERSION = 1
"""Raise it when conversions come out otherwise. A store goes on with the files that it has."""


@dataclass(frozen=True)
class Converted:
    """It is a `Model`."""

    key: str
    parameters: Parameters = field(compare=False)

    @classmethod
    def of(cls, parameters: Parameters) -> Converted:
        """The parameters must be pinned. Where the model lies does not change its key."""
        settings = {k: v for k, v in parameters.items() if k not in ("model", "revision")}
        text = json.dumps(settings, sort_keys=True)
        return cls(xxhash.xxh3_64_hexdigest(text.encode()), parameters)

    def names(self) -> Collection[str]:
        return self._open(lambda folder: sorted(file.name for file in folder.glob("[a-z]*.*")))

    def read(self, name: str) -> memoryview:
        from ...files.storage import open_files

        return self._open(lambda folder: memoryview(open_files(folder).map(name)))

    def _open[Opened](self, read: Callable[[Path], Opened]) -> Opened:
        from ...files.cache import open_cached

        return open_cached(f"model-{self.key}v{_VERSION}", self._convert, read)

    def _convert(self, folder: Path) -> None:
        name, found = self.parameters["model"], find_model(self.parameters)
        libraries = ["onnx_ir"] if found.is_file() else ["torch", "transformers", "onnxscript"]
        need(f"Converting {name}", "onnxruntime", *libraries)
        check_weights(name, found, self.parameters["weights"])
        logging.getLogger("cbir").warning(f"Converting {name}, once. It may take a minute.")
        convert_apart(self.parameters, found, folder)


def convert_apart(parameters: Parameters, found: Path, folder: Path) -> None:
    """In a child, whose gigabytes are freed at its end, and whose libraries print to no one."""
    from ...runtime.children import start_module, stop

    with tempfile.TemporaryFile() as log:
        child = start_module(f"{__package__}.converter", stdout=subprocess.PIPE, stderr=log)
        assert child.stdin and child.stdout
        try:
            pickle.dump((dict(parameters), found, folder), child.stdin)
            child.stdin.flush()
            answer = child.stdout.read()
        finally:
            stop(child, 2)
        if not answer:
            log.seek(0)
            last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise CbirError(
                f"The conversion of {parameters['model']} crashed, or ran out of memory. {last}"
            )
    if fault := pickle.loads(answer):
        raise fault
