"""Features for other tools: a lazy Dask array, or one flat Parquet or Zarr data set."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import CbirError
from ..files.locations import Location, Place
from ..files.storage import new_name
from ..kernels.arrays import Array
from ..neighbors.index import row_blocks
from .view import View

_WHOLE: Any = {"write_empty_chunks": True}
"""Otherwise Zarr deletes a chunk of blanks, which takes a right that a writer may lack."""


@dataclass
class FeatureMatrix:
    """One recipe's values, a row for each image; NaN for an image that has none."""

    view: View
    scaled: bool

    def __post_init__(self) -> None:
        self.scaled &= not self.view.recipe.recipe.has_keypoints  # They are compared as they are.

    def names(self) -> list[str]:
        """`descriptor.value`, after `tileN.` where there are tiles; or numbered components."""
        fitted = self.scaled and self.view.snapshot.manifest.images  # No images, no projection.
        if fitted and (axes := self.view.scaling.axes) is not None:
            return [f"component{number}" for number in range(axes.shape[1])]
        names: dict[int, str] = {}
        for label, feature, columns in self.view.raw.layout():
            values = feature.columns or range(columns.shape[1])
            for tile, places in enumerate(columns.tolist()):
                prefix = f"tile{tile}." if len(columns) > 1 else ""
                names |= {p: f"{prefix}{label}.{v}" for p, v in zip(places, values, strict=True)}
        return [names[place] for place in range(len(names))]

    def read(self, rows: Array) -> Array:
        if not self.scaled:
            return self.view.raw.read(rows)
        index, scaling = self.view.index, self.view.scaling
        if index.distance.keeps_places or scaling.axes is not None:
            return np.where(index.covered[rows, None], index.take(rows), np.float32("nan"))
        return scaling.scaled(self.view.raw.read(rows))

    def blocks(self, width: int) -> list[Array]:
        return list(row_blocks(np.arange(self.view.snapshot.manifest.images), width))

    def lazy(self) -> Any:
        import dask
        import dask.array

        width, read = len(self.names()), dask.delayed(self._read_span, traverse=False)
        if not self.view.snapshot.manifest.images:
            return dask.array.empty((0, width), dtype=self.view.raw.dtype)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(
                    read(int(rows[0]), len(rows)), (len(rows), width), self.view.raw.dtype
                )
                for rows in self.blocks(width)
            ]
        )

    def _read_span(self, start: int, count: int) -> Array:
        return self.read(np.arange(start, start + count))


def export(table: pa.Table, features: dict[str, FeatureMatrix], target: Place) -> None:
    """Write the table and the features to a new .parquet file or .zarr group."""
    location = Location.of(target)
    writers: dict[str, Callable[..., None]] = {".parquet": _parquet, ".zarr": _zarr}
    write = writers.get(Path(location.path()).suffix.lower())
    if write is None:
        raise CbirError(f"Name the export with .parquet or .zarr at the end, not {location}.")
    with location.faults():
        if location.fs.exists(location.path()):
            raise CbirError(f"{location} exists already. Remove it, or choose another name.")
        if not location.is_local:
            try:
                write(table, features, location)
            except BaseException:
                with suppress(OSError):  # A part of an export would pass for the whole.
                    _remove(location)
                raise
            return
    draft = Path(location.url).with_name(f".{new_name()}.draft")
    draft.mkdir(parents=True)
    try:
        write(table, features, Location.of(draft / "export"))
        (draft / "export").rename(location.url)
    finally:
        shutil.rmtree(draft)


def _remove(location: Location) -> None:
    # One by one, since `rm` would read a name such as x[1].zarr as a pattern.
    for path in location.fs.find(location.path()):
        location.fs.rm_file(path)


def _parquet(table: pa.Table, features: dict[str, FeatureMatrix], location: Location) -> None:
    names = {recipe: each.names() for recipe, each in features.items()}
    columns = {
        recipe: f"features:{recipe}" if recipe in table.column_names else recipe for recipe in names
    }
    kinds = {r: pa.type_for_alias(each.view.raw.dtype) for r, each in features.items()}
    fields = [(columns[r], pa.list_(kinds[r], len(values))) for r, values in names.items()]
    metadata = {f"cbir.columns.{recipe}": "\n".join(values) for recipe, values in names.items()}
    schema = pa.schema([*table.schema, *fields], table.schema.metadata | metadata)
    with (
        location.fs.open(location.path(), "wb") as file,
        pq.ParquetWriter(file, schema, use_dictionary=False) as writer,
    ):
        for rows in row_blocks(np.arange(len(table)), sum(map(len, names.values()))):
            blocks = [each.read(rows) for each in features.values()]
            lists = [pa.FixedSizeListArray.from_arrays(b.ravel(), b.shape[1]) for b in blocks]
            writer.write_table(
                pa.table([*table.slice(rows[0], len(rows)).columns, *lists], schema=schema)
            )


def _zarr(table: pa.Table, features: dict[str, FeatureMatrix], location: Location) -> None:
    import zarr
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper

    place: Any = location.url
    if not location.is_local:
        # Given the file system itself, Zarr would make a copy of it that lacks some options.
        wrapped = AsyncFileSystemWrapper(location.fs, asynchronous=True)
        place = zarr.storage.FsspecStore(wrapped, path=location.path())
    attributes = {key.decode(): value.decode() for key, value in table.schema.metadata.items()}
    group = zarr.create_group(place, attributes=attributes)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values = column.to_numpy()
        else:
            text = (
                column.to_pylist()
                if pa.types.is_nested(column.type)
                else column.cast("string").to_pylist()
            )
            values = np.array(["" if t is None else str(t) for t in text], np.dtypes.StringDType())
        group.create_array(name.replace("/", "_"), data=values, config=_WHOLE)
    for recipe, each in features.items():
        names = each.names()
        blocks = each.blocks(len(names))
        array = group.create_array(
            f"features/{recipe}",
            shape=(len(table), len(names)),
            chunks=(len(blocks[0]) if blocks else 1, len(names)),
            dtype=each.view.raw.dtype,
            fill_value=np.nan if each.view.raw.dtype == "float32" else 0,
            compressors=None,
            config=_WHOLE,
            attributes={"columns": names},
        )
        for rows in blocks:
            array[rows[0] : rows[-1] + 1] = each.read(rows)
