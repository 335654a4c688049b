"""Revisited Oxford and Paris (Radenović, Iscen, Tolias, Avrithis and Chum, 2018)."""

import io
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import strings
from ..files.paths import match_file_names
from ..kernels.arrays import Array
from .boxes import checked_box
from .judgments import Images, Judgments, Remarks
from .qrels import judge_pairs

_PROTOCOLS = {"easy": ["easy"], "medium": ["easy", "hard"], "hard": ["hard"]}
"""Which of a query's lists are relevant. Its other lists are junk."""
_LISTS = ("junk", "easy", "hard")
_MEASURES = ("mAP-trapezoid", "mP@1", "mP@5", "mP@10")
_NAMES = {"gnd_roxford5k.mat": "Revisited Oxford", "gnd_rparis6k.mat": "Revisited Paris"}


def judge_revisited(
    data: bytes, name: str, queries: Images, gallery: Images, remarks: Remarks
) -> list[Judgments]:
    """Easy, Medium and Hard, from the benchmark's MATLAB file."""
    listed, asking, kinds, boxes = _read(data, name)
    rows, asked = _find(listed, gallery), _find(asking, queries)
    advice = "The scores cannot be compared with published ones."
    for what, names, found in (("Images", listed, rows), ("Queries", asking, asked)):
        lost = np.flatnonzero(found < 0)
        remarks.add("unmatched", f"{what} of {name} that the store lacks", names, lost, advice)
    if len(set(asked[asked >= 0])) < np.sum(asked >= 0):
        raise CbirError(f"{name} has two queries of one image. Give each a file of its own.")
    ignored = np.ones(len(gallery.paths), bool)
    ignored[rows[rows >= 0]] = False
    strangers = np.setdiff1d(np.flatnonzero(ignored), asked if queries is gallery else [])
    remarks.add("ignored", f"Images that {name} does not list", gallery.paths, strangers)

    whole_boxes, kin = np.full((len(queries.paths), 4), np.nan), np.zeros(len(queries.paths), int)
    whole_boxes[asked[asked >= 0]] = boxes[asked >= 0]
    kin[asked[asked >= 0]] = _landmarks(kinds > 0)[asked >= 0]
    lines, columns = np.nonzero((kinds >= 0) & (asked >= 0)[:, None] & (rows >= 0))
    order = np.lexsort((rows[columns], asked[lines]))
    lines, columns = lines[order], columns[order]
    ranked, protocols = replace(gallery, usable=gallery.usable & ~ignored), []
    for protocol, wanted in _PROTOCOLS.items():
        is_wanted = np.isin(kinds[lines, columns], [_LISTS.index(kind) for kind in wanted])
        gains = np.where(is_wanted, 1, np.nan).astype(np.float32)
        origin = f"are those that {name} calls {' or '.join(wanted)}, and its others are junk"
        judged = judge_pairs(asked, asked[lines], rows[columns], gains, origin, queries, ranked)
        judged = replace(
            judged, protocol=protocol, dataset=_NAMES.get(name, ""), measures=_MEASURES
        )
        protocols.append(replace(judged, ignored=ignored, boxes=whole_boxes, kin=kin))
    return protocols


def _read(data: bytes, name: str) -> tuple[pa.Array, pa.Array, Array, Array]:
    """`imlist`, `qimlist`, which of the lists each image is in for each query, and the boxes."""
    from scipy.io import loadmat

    try:
        content = loadmat(io.BytesIO(data), simplify_cells=True)
        listed, asking = (np.atleast_1d(content[key]).tolist() for key in ("imlist", "qimlist"))
        names = strings(map(str.strip, listed)), strings(map(str.strip, asking))
        truths = [content["gnd"]] if isinstance(content["gnd"], dict) else list(content["gnd"])
        numbers = [[np.ravel(truth[kind]).astype(int) for kind in _LISTS] for truth in truths]
        boxes = [np.ravel(truth["bbx"]) for truth in truths]
    except Exception as error:  # SciPy has many ways to fail on a damaged file.
        raise CbirError(
            f"{name} is not a ground truth of Revisited Oxford or Paris: a MATLAB file up to "
            "version 7 with imlist, qimlist and gnd, which has easy, hard, junk and bbx."
        ) from error
    if len(truths) != len(asking):
        raise CbirError(f"{name} has {len(asking)} queries, but {len(truths)} entries in gnd.")
    kinds = np.full((len(asking), len(listed)), -1, np.int8)
    for line, lists in enumerate(numbers):
        for kind, images in enumerate(lists):
            if ((images < 1) | (images > len(listed))).any():
                raise CbirError(f"{name} must number its images from 1 to {len(listed):,}.")
            kinds[line, images - 1] = kind
    checked = [checked_box(b, f"{name} gives {q!r}") for q, b in zip(asking, boxes, strict=True)]
    return *names, kinds, np.array(checked)


def _find(names: pa.Array, images: Images) -> Array:
    rows = images.find(names)
    return np.where(rows < 0, match_file_names(names, images.paths), rows)


def _landmarks(relevant: Array) -> Array:
    """A number for each query, shared with those that want mostly the same images."""
    from scipy.sparse.csgraph import connected_components

    wanted = relevant.astype(np.float32)
    shared, sizes = wanted @ wanted.T, wanted.sum(axis=1)
    return np.asarray(connected_components(2 * shared > np.maximum.outer(sizes, sizes))[1])
