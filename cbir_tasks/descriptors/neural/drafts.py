"""The folder that a conversion fills."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from ...files.storage import open_files


@dataclass(frozen=True)
class Draft:
    """It is a `Model`, so that what is written can be tried as it will be run."""

    folder: Path
    key: str = ""

    def names(self) -> Collection[str]:
        return [file.name for file in self.folder.iterdir()]

    def read(self, name: str) -> memoryview:
        return memoryview(open_files(self.folder).map(name))

    def save(self, model: Any, name: str) -> Path:
        """Write a network. Its weights lie apart, since an ONNX file holds only 2 GB."""
        ClearMetadataAndDocStringPass()(model)  # The exporter notes this machine's paths.
        file, weights = self.folder / f"{name}.onnx", self.folder / f"{name}.weights"
        weights.unlink(missing_ok=True)  # It may still be mapped.
        ir.save(model, file, external_data=weights.name)
        weights.touch()
        return file
