"""Public benchmarks whose lists need more than their columns' names, known by their files."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import put, strings
from ..files.delimited import decode
from ..files.locations import Location
from ..files.tables import parse_table
from .judgments import Images

Beside = Callable[[str], bytes | None]
"""The contents of another file in the same folder, if it is there."""
_COLUMNS = ["path", "label"]
_ID_AND_NUMBER = re.compile(rb"(\xef\xbb\xbf)?\s*[0-9a-f-]+[ \t]+\d+\s")


class Listed(NamedTuple):
    """All the images of a benchmark. The store's others are no part of it."""

    dataset: str
    table: pa.Table


def read_dataset(data: bytes, name: str, file: Location, images: Images) -> Listed | None:
    """The benchmark that distributes its labels in a file of this name, if there is one."""

    def beside(other: str) -> bytes | None:
        try:
            return file.without(name).read(other)
        except FileNotFoundError:
            return None

    if name == "image_class_labels.txt" and _ID_AND_NUMBER.match(data):
        return _birds(data, name, beside, images)
    if re.fullmatch(r"Ebay_(test|train|info)\.txt", name):
        return _online_products(data, name, beside)
    if name == "list_eval_partition.txt":
        return Listed("DeepFashion In-Shop", parse_table(data, name, _COLUMNS))
    return None


def _birds(data: bytes, name: str, beside: Beside, images: Images) -> Listed:
    """CUB-200-2011 and NABirds give each image an id, and each class a number."""
    if (listed := beside("images.txt")) is None:
        raise CbirError(f"{name} gives its images by their ids. Put images.txt beside it.")
    labels, paths = _by_id(data, name), _by_id(listed, "images.txt")
    if lost := labels.keys() - paths.keys():
        raise CbirError(f"{name} has the image {min(lost)!r}, which images.txt beside it lacks.")
    names, used = _by_id(beside("classes.txt") or b"", "classes.txt"), set(labels.values())
    if len({names.get(number, number) for number in used}) < len(used):
        names = {}
    typed = strings(paths[image] for image in labels)
    if (images.find(typed) < 0).all():  # The whole download was indexed, not its folder of images.
        typed = strings(f"images/{path}" for path in typed.to_pylist())
    classes = strings(names.get(number, number) for number in labels.values())
    dataset = "CUB-200-2011" if all(map(str.isdecimal, labels)) else "NABirds"
    return Listed(dataset, pa.table({"path": typed, "label": classes}))


def _by_id(data: bytes, name: str) -> dict[str, str]:
    """Lines of an id and its value, which may have spaces."""
    lines = [line.split(None, 1) for line in decode(data, name).splitlines() if line.strip()]
    if short := [line[0] for line in lines if len(line) < 2]:
        raise CbirError(
            f"In {name}, {short[0][:80]!r} is not an id and a value, parted by a space."
        )
    return {key: value.strip() for key, value in lines}


def _online_products(data: bytes, name: str, beside: Beside) -> Listed:
    """The test list is evaluated, and the list beside it is its training split."""
    table = parse_table(data, name, _COLUMNS).select(_COLUMNS)
    if name == "Ebay_test.txt" and (other := beside("Ebay_train.txt")):
        train = parse_table(other, "Ebay_train.txt", _COLUMNS).select(_COLUMNS)
        is_test = np.arange(len(table) + len(train)) < len(table)
        table = put(pa.concat_tables([table, train]), "split", pc.if_else(is_test, "test", "train"))
    return Listed("Stanford Online Products", table)
