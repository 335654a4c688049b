"""Change a snapshot's catalog, writing only the files that the change touches."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import Column, conform, flags, put, take
from ..files.paths import join, locate
from ..files.storage import Files, new_name
from ..kernels.arrays import Array
from ..runtime.threads import prefetch
from .catalog import PLACEMENT, USER, Catalog, encode_table, is_image, splice, ties_of, user_columns
from .manifest import FORMAT, Blob, Departed, Manifest, Part, write_blob
from .reading import Reader

_MOST_IDS = 2_000_000_000
PART_ROWS = 2**16
HEAD_ROWS = 2**13, 2**18
"""The head holds up to a sixteenth of the images, but within these bounds."""


class Revision(Catalog):
    """The next catalog, which can be read as it stands. No snapshot names it until a commit."""

    def __init__(self, files: Files, base: Manifest) -> None:
        super().__init__(Reader(files), base)
        self.head = super()._head(pa.schema([*self.schema, *PLACEMENT]))
        self.images, self.next_id = base.images, base.next_id
        self.changed = False
        self._revalued: set[str] = set()
        if base.format == 1:
            self.next_id += len(self.head)
            self.head = self._placed(self.head)

    def new_ids(self, count: int) -> Array:
        """Numbers for ids or versions, which have never been used."""
        if self.next_id + count > _MOST_IDS:
            raise CbirError(f"A store holds up to {_MOST_IDS:,} images and edits in its lifetime.")
        self.next_id += count
        return np.arange(self.next_id - count, self.next_id)

    def add_columns(self, types: Mapping[str, pa.DataType]) -> None:
        """Add those that it lacks, with nulls. One that it has gets the type, which must be wider.

        Parts need not hold a column, nor have it in that type.
        """
        fields = dict(zip(self.schema.names, self.schema.types, strict=True)) | dict(types)
        if (schema := pa.schema(fields.items())) != self.schema:
            self._set_schema(schema)

    def drop_columns(self, names: Collection[str]) -> None:
        """Every file is written anew, so that no old value can come back under the same name."""
        if not set(names) & set(self.schema.names):
            return
        self._set_schema(pa.schema(field for field in self.schema if field.name not in names))
        if self.parts:
            self._fold(range(len(self.parts)))
        self._edit_departed(None, lambda table, start: table)

    def replace(self, old: pa.Table, new: pa.Table) -> None:
        """Take out some rows and put in others. Both are in the order of their paths."""
        if not len(old) and not len(new):
            return
        self.changed, new = True, conform(new, self.schema)
        if new["tie"].null_count:
            new = put(new, "tie", ties_of(new["path"]))
        before, after = (_images(conform(rows, self.schema)) for rows in (old, new))
        self.images += len(after) - len(before)
        same_images = all(before[name] == after[name] for name in ("path", "version"))
        self._revalued |= {
            name for name in self.schema.names if not (same_images and before[name] == after[name])
        }
        if len(gone := old.select(["path"]).filter(join(old["path"], new["path"]) < 0)):
            places, _ = locate(gone["path"], new["path"])
            new = splice(new, conform(gone, self.schema), places, np.empty(0, int))
        places, found = locate(new["path"], self.head["path"])
        head = splice(self.head, self._placed(new), places, places[found])
        useful = flags(head["id"].is_valid()) | flags(head["replaces"])
        self.head = head if useful.all() else head.filter(useful)
        self._limit_head()

    def set_columns(self, rows: Array, columns: Mapping[str, Column]) -> None:
        """Give these ascending rows a value each. The departed are numbered after the others."""
        self.add_columns({n: v.type for n, v in columns.items() if n not in self.schema.names})
        listed = self.starts()[-1]
        count = int(np.searchsorted(rows, listed))
        for start in range(0, count, HEAD_ROWS[1]):
            span = slice(start, min(start + HEAD_ROWS[1], count))
            old = new = self.take(rows[span])
            for name, values in columns.items():
                new = put(new, name, values[span])
            self.replace(old, new)

        def update(table: pa.Table, start: int) -> pa.Table:
            numbers = listed + start + np.arange(len(table))
            chosen = np.isin(numbers, rows)
            order = np.arange(len(table))
            order[chosen] = len(table) + np.arange(chosen.sum())
            for name, values in columns.items():
                new = take(values, np.searchsorted(rows, numbers[chosen])).cast(table[name].type)
                table = put(table, name, pa.chunked_array([*table[name].chunks, new]).take(order))
            return table

        self._edit_departed(rows[count:] - listed, update)

    def depart(self, rows: pa.Table) -> None:
        """Remember rows among the departed."""
        if not len(rows):
            return
        rows = conform(rows, self.schema)
        if self.departed_files and self.departed_files[-1].rows < HEAD_ROWS[0]:
            rows = pa.concat_tables([self._read(self.departed_files.pop(), self.schema), rows])
        self.departed_files += self._write_departed(rows)

    def forget(self, rows: Array) -> None:
        """Take out the departed rows with these numbers."""
        self._edit_departed(
            rows, lambda table, start: table.filter(~np.isin(start + np.arange(len(table)), rows))
        )

    def finish(self, manifest: Manifest, *, same_values: bool = False) -> Manifest:
        """Write the head, and return the manifest with this catalog and only the features it uses.

        With `same_values`, addresses have changed but what they hold has not.
        """
        self._limit_head()
        revalued = set() if same_values else self._revalued
        features = {
            key: feature.model_copy(update={"digest": new_name()}) if key in revalued else feature
            for key, feature in manifest.features.items()
            if key in self.schema.names
        }
        head = self.head if self.parts else self.head.select(self.schema.names)
        update = {
            "format": FORMAT,
            "catalog": Blob(**self._write(head)),
            "parts": self.parts,
            "departed": self.departed_files,
            "features": features,
            "images": self.images,
            "next_id": self.next_id,
            "annotations": [name.removeprefix(USER) for name in user_columns(self.schema.names)],
        }
        return manifest.model_copy(update=update)

    def _head(self, schema: pa.Schema) -> pa.Table:
        return self.head.select(schema.names)

    def _set_schema(self, schema: pa.Schema) -> None:
        self.schema, self.changed = schema, True
        self.head = conform(self.head, pa.schema([*schema, *PLACEMENT]))

    def _placed(self, rows: pa.Table) -> pa.Table:
        """The rows with their places in the parts."""
        places, found = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
        spans = zip(self.parts, self.ranges(rows["path"]), strict=False)
        touched, schema = [(p, s) for p, s in spans if s.start < s.stop], self._narrowed(["path"])
        parts = prefetch(lambda pair: self._read(pair[0], schema), touched, 4, lambda p: p[0].size)
        for (_, span), part in zip(touched, parts, strict=True):
            places[span], found[span] = locate(rows["path"][span], part["path"])
        return put(put(rows, "place", pa.array(places)), "replaces", pa.array(found))

    def _limit_head(self) -> None:
        """If the head is too long, halve its limit by folding the parts that it changes most."""
        limit = np.clip(self.images // 16, *HEAD_ROWS)
        if len(self.head) > limit:
            counts = np.array([span.stop - span.start for span in self.ranges(self.head["path"])])
            order = np.argsort(-counts, kind="stable")
            enough = np.searchsorted(counts[order].cumsum(), len(self.head) - limit // 2)
            self._fold(order[: enough + 1].tolist())

    def _fold(self, numbers: Collection[int]) -> None:
        """Write these parts anew with the head's rows in them."""
        parts, rest = [], [self.head[:0]]
        for number, span in enumerate(self.ranges(self.head["path"])):
            if number in numbers:
                part = self.parts[number] if self.parts else None
                for rows in _pieces(self._overlaid(part, self.head[span], self.schema)):
                    first = rows["path"][0].as_py()
                    parts.append(Part(**self._write(rows), rows=len(rows), first=first))
            else:
                parts.append(self.parts[number])
                rest.append(self.head[span])
        self.parts, self.head = parts, pa.concat_tables(rest).combine_chunks()

    def _edit_departed(self, rows: Array | None, edit: Callable[[pa.Table, int], pa.Table]) -> None:
        """Edit each file that holds one of the rows, or all, given its first row's number."""
        files, start = [], 0
        for file in self.departed_files:
            if rows is None or ((rows >= start) & (rows < start + file.rows)).any():
                self.changed = True
                files += self._write_departed(edit(self._read(file, self.schema), start))
            else:
                files.append(file)
            start += file.rows
        self.departed_files = files

    def _write_departed(self, table: pa.Table) -> list[Departed]:
        self.changed = True
        return [
            Departed(**self._write(rows), rows=len(rows), images=len(rows) - rows["id"].null_count)
            for rows in _pieces(table)
        ]

    def _write(self, table: pa.Table) -> dict[str, Any]:
        return dict(write_blob(self.reader.files, "catalogs", "parquet", encode_table(table)))


def _images(rows: pa.Table) -> pa.Table:
    return rows if rows["reason"].null_count == len(rows) else rows.filter(is_image(rows))


def _pieces(table: pa.Table) -> Iterator[pa.Table]:
    """Even slices of up to PART_ROWS rows."""
    count = -(-len(table) // PART_ROWS)
    return (table[len(table) * n // count : len(table) * (n + 1) // count] for n in range(count))
