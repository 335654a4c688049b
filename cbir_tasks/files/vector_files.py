"""Files of vectors as other tools write them, read a block at a time."""

import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import CbirError, unknown
from .columns import integers, is_list
from .headers import candidates
from .locations import Location, Place, why
from .tables import read_paths

_VECS_TYPES = {".fvecs": "<f4", ".bvecs": "u1"}


@dataclass(frozen=True)
class VectorFile:
    shape: tuple[int, ...]
    """`vectors x values`, unless the file holds something else."""
    blocks: Callable[[int], Iterator[np.ndarray]]
    """All of it in order, in blocks of up to so many vectors."""
    paths: Callable[[], Any] = lambda: None
    """The paths that it holds beside the vectors, if it has any."""


def of_array(values: Any, paths: Callable[[], Any] = lambda: None) -> VectorFile:
    def blocks(step: int) -> Iterator[np.ndarray]:
        return (values[start : start + step] for start in range(0, len(values), step))

    return VectorFile(values.shape, blocks, paths)


def open_vector_file(place: Place, key: str | None = None) -> VectorFile:
    """A local file or folder. `key` names its array, column or kind, where it has several."""
    if not (location := Location.of(place)).is_local:
        raise CbirError(f"Vectors are read from this machine's disk. Copy {location} there.")
    file = Path(location.url)
    suffix = file.suffix.lower()
    with _faults(file):
        if file.is_dir():
            return _folder_of_parts(file, key)
        if suffix in (".npz", ".parquet", ".safetensors"):
            return {".npz": _npz, ".parquet": _parquet}.get(suffix, _safetensors)(file, key)
        if key is not None:
            raise CbirError(f"{file} has a single array, so it needs no key.")
        return of_array(_vecs(file) if suffix in _VECS_TYPES else load_array(file))


def load_array(file: Place) -> np.ndarray:
    """A local .npy file, mapped into memory."""
    try:
        values = np.load(Location.of(file).url, mmap_mode="r")
    except OSError as error:
        raise CbirError(f"Cannot read {Location.of(file)}: {why(error)}.") from None
    except ValueError, EOFError:
        values = None
    if not isinstance(values, np.ndarray):
        raise CbirError(f"{file} is not a .npy file of numbers. Save it with numpy.save.")
    return values


@contextmanager
def _faults(file: Path) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, pa.ArrowException, SafetensorError) as error:
        raise CbirError(f"{file} is damaged, or not what its suffix says: {error}") from error
    except OSError as error:
        raise CbirError(f"Cannot read {file}: {why(error)}.") from error


def _chosen(file: Path, names: Sequence[str], key: str | None) -> str:
    """The name that was asked for, or the only one that could be vectors."""
    if key is not None and key not in names:
        raise unknown(f"key of {file.name}", key, names)
    if key is None and len(names) != 1:
        choice = f"several: {', '.join(names[:20])}. Name one with --key" if names else "none"
        raise CbirError(f"Vectors are an array of images x values, and {file} has {choice}.")
    return names[0] if key is None else key


def _npz(file: Path, key: str | None) -> VectorFile:
    """The paths are its array of text called so. Arrays of objects are pickles, and stay unread."""
    arrays: dict[str, np.ndarray] = {}
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member, suppress(ValueError):
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
    tables = [name for name, each in arrays.items() if each.ndim == 2 and each.dtype.kind in "fiub"]
    texts = [name for name, each in arrays.items() if each.ndim == 1 and each.dtype.kind in "US"]
    named = [texts[place] for place in candidates([t.removesuffix("s") for t in texts], "path")]
    paths = arrays[named[0]] if len(named) == 1 else None
    return of_array(arrays[_chosen(file, tables, key)], lambda: paths)


def _safetensors(file: Path, key: str | None) -> VectorFile:
    import ml_dtypes  # It teaches NumPy bfloat16.
    from safetensors import safe_open

    with safe_open(file, "np") as opened:
        shapes = {name: opened.get_slice(name).get_shape() for name in opened.offset_keys()}
    name = _chosen(file, [name for name, shape in shapes.items() if len(shape) == 2], key)

    def blocks(step: int) -> Iterator[np.ndarray]:
        with _faults(file), safe_open(file, "np") as opened:
            for start in range(0, count := shapes[name][0], step):
                block = opened.get_slice(name)[start : min(start + step, count)]
                yield block.astype(np.float32) if block.dtype == ml_dtypes.bfloat16 else block

    return VectorFile(tuple(shapes[name]), blocks)


def _vecs(file: Path) -> np.ndarray:
    """Each vector follows its length, an int32."""
    data, kind = np.memmap(file, mode="r"), np.dtype(_VECS_TYPES[file.suffix.lower()])
    width = int.from_bytes(data[:4].tobytes(), "little")
    if len(data) % (size := 4 + width * kind.itemsize):
        raise ValueError(f"its size is no multiple of a vector of {width:,} values.")
    rows = data.reshape(-1, size)
    if (rows[:, :4].view("<i4") != width).any():
        raise ValueError("its vectors differ in length.")
    return rows[:, 4:].view(kind)


def _parquet(file: Path, key: str | None) -> VectorFile:
    def holds_numbers(kind: pa.DataType) -> bool:
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

    schema, count = pq.read_schema(file), pq.read_metadata(file).num_rows
    lists = [
        each.name for each in schema if is_list(each.type) and holds_numbers(each.type.value_type)
    ]
    name = _chosen(file, lists, key)

    def columns(step: int) -> Iterator[pa.Array]:
        with _faults(file), pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as opened:
            yield from (batch[0] for batch in opened.iter_batches(step, columns=[name]))

    width = next((len(column[0].values or ()) for column in columns(1)), 0)

    def blocks(step: int) -> Iterator[np.ndarray]:
        done = 0
        for column in columns(step):
            for row in done + np.flatnonzero(integers(pc.list_value_length(column)) != width):
                raise CbirError(f"In {file}, row {row + 1:,} has no vector of {width:,} values.")
            done += len(column)
            yield column.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)

    return VectorFile((count, width), blocks, lambda: _path_column(file))


def _path_column(file: Path) -> pa.Array | None:
    with _faults(file):
        names = pq.read_schema(file).names
        found = [names[place] for place in candidates(names, "path")]
        return read_paths(pq.read_table(file, columns=found)) if found else None


def _folder_of_parts(folder: Path, key: str | None) -> VectorFile:
    """As clip-retrieval writes it: img_emb/img_emb_0.npy, metadata/metadata_0.parquet, and on."""
    if folder.name in ("img_emb", "text_emb") and key is None:
        folder, key = folder.parent, folder.name
    kind = key or "img_emb"
    parts, tables = _numbered(folder / kind, ".npy"), _numbered(folder / "metadata", ".parquet")
    if not parts:
        raise CbirError(f"{folder} is a folder, and lacks clip-retrieval's {kind}/{kind}_0.npy.")
    if tables and (odd := parts.keys() ^ tables.keys()):
        raise CbirError(f"In {folder}, part {min(odd)} lacks its vectors or its metadata.")
    shapes = {number: load_array(file).shape for number, file in parts.items()}
    for number, shape in shapes.items():
        rows = pq.read_metadata(tables[number]).num_rows if tables else sum(shape[:1])
        if shape != (rows, *shapes[min(shapes)][-1:]):
            raise CbirError(
                f"{parts[number]} has the shape {shape}, which does not go with its {rows:,} rows "
                "of metadata, or with the other parts."
            )

    def blocks(step: int) -> Iterator[np.ndarray]:
        for file in parts.values():
            yield from of_array(load_array(file)).blocks(step)

    def paths() -> pa.Array | None:
        columns = list(map(_path_column, tables.values()))
        return (
            pa.concat_arrays(columns)
            if columns and all(each is not None for each in columns)
            else None
        )

    count = sum(shape[0] for shape in shapes.values())
    return VectorFile((count, shapes[min(shapes)][1]), blocks, paths)


def _numbered(folder: Path, suffix: str) -> Mapping[int, Path]:
    """In the order of their numbers, in which 10 follows 9."""
    found = ((re.search(r"_(\d+)$", file.stem), file) for file in folder.glob(f"[!.]*{suffix}"))
    return dict(sorted((int(number[1]), file) for number, file in found if number))
