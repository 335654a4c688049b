"""The stages that reproduce both papers: index, evaluate, compare with the claims, report."""

import tempfile
from functools import partial
from typing import Any

import numpy as np

from ..descriptors.papers.segmentation import filtered, find_regions
from ..descriptors.tile import Tile, cut
from ..errors import CbirError
from ..evaluation.job import EvaluateOptions, EvaluationJob
from ..evaluation.judgments import Images
from ..evaluation.labels import file_numbers
from ..evaluation.truth import Truth
from ..files.locations import Location, Place
from ..images.thumbnails import small_jpeg, source_pixels
from ..indexing.job import run_index
from ..indexing.options import IndexOptions
from ..recipes.loading import RecipeLike, parse_recipe
from ..runtime.cluster import Cluster
from ..store.snapshot import Snapshot
from ..views.choosing import choose_recipe
from ..views.raw import RawValues
from . import claims
from .report import write_reproduction
from .tables import MEASURES, WEIGHTS, PaperTables
from .verdicts import judge_claims

_AREA = 384 * 256
_SEGMENTATIONS = [(method, n) for method, counts in claims.SEGMENTATION.items() for n in counts]


def run_reproduction(corel: Place, out: Place, cluster: Cluster) -> dict[str, Any]:
    presets = [name + suffix for name in claims.FEATURE_SETS for suffix, _, _ in claims.READINGS]
    presets += [*claims.NAIR, "haralick-5"]
    sweep = [
        parse_recipe({"name": name, "extends": "tiles", "weights": [weight, 1 - weight]})
        for weight, name in WEIGHTS.items()
    ]
    uses = [
        {"name": "segmentation-quality", "median": 3, "segmentation": method, "clusters": clusters}
        for method, clusters in _SEGMENTATIONS
    ]
    quality = parse_recipe(
        {"name": "quality", "max_pixels": _AREA, "groups": [{"descriptors": uses}]}
    )
    with tempfile.TemporaryDirectory(prefix="cbir-") as scratch:
        # Workers elsewhere cannot see this machine's temporary folder.
        store = Location.of(out).child("features.cbir").url if cluster.remote else scratch
        wanted: list[RecipeLike] = [*presets, quality]
        options = IndexOptions(recipes=wanted, relocate=True, allow_removals=True)
        run_index([corel], store, options, cluster)
        snapshot = Snapshot.open(store)
        asked = EvaluateOptions(
            truth=Truth(_labels(snapshot)), recipes=[*presets, *sweep], measures=MEASURES
        )
        with EvaluationJob(snapshot, None, asked, cluster).run() as evaluation:
            notes = evaluation.notes
        qualities = RawValues(snapshot, choose_recipe(snapshot, "quality"))
        values = qualities.read(np.arange(snapshot.manifest.images))
        paths = snapshot.paths.to_pylist()
        examples = _examples(snapshot, paths)
    means = values.mean(axis=0, dtype=np.float64).reshape(-1, 4).tolist()
    papers = PaperTables(evaluation, dict(zip(_SEGMENTATIONS, means, strict=True)))
    verdicts = judge_claims(papers.measured())
    if (len(paths), len(papers.classes["tiles"]) - 1) != (1000, 10):
        notes.insert(0, "This is not Corel-1000's 10 classes of 100, so the verdicts do not apply.")
    for note in notes:
        cluster.monitor.note(note)
    write = partial(write_reproduction, papers, verdicts, notes, examples, out)
    cluster.monitor.stage("write report", write)
    report = str(Location.of(out).child("report.html"))
    return {"images": len(paths), "report": report, "verdicts": verdicts}


def _labels(snapshot: Snapshot) -> str:
    """Wang's numbers where the files kept them, and else the folders."""
    numbers = file_numbers(Images(snapshot.paths, snapshot.paths, np.empty(0)))
    folders = [path.rpartition("/")[0] for path in snapshot.paths.to_pylist()]
    hundreds = set(zip(folders, (numbers // 100).tolist(), strict=True))
    distinct = numbers.min() >= 0 and len(set(numbers.tolist())) == len(numbers)
    if distinct and len(hundreds) == len({h for _, h in hundreds}) >= max(2, len(set(folders))):
        return "wang"
    if len(set(folders)) < 2:
        raise CbirError(
            "Found no classes. Give Corel-1000 as 0.jpg to 999.jpg, or in class folders."
        )
    return "folder"


def _examples(snapshot: Snapshot, paths: list[str]) -> list[list[tuple[str, str, bytes]]]:
    """A few images, each as its input and its segmentations."""
    rows = []
    for path in paths[len(paths) // 8 :: max(1, len(paths) // 4)]:
        if (pixels := source_pixels(snapshot.read_file, path)) is not None:
            tile = cut(Tile(pixels), None, _AREA, (1, 1))[0]
            stages = {path: pixels, "gray, median filtered": filtered(tile, 3)}
            for method in claims.SEGMENTATION:
                stages |= {
                    f"{method}, {n}": find_regions(tile, 3, method, n, 2.0).image for n in (4, 8)
                }
            rows.append([(path, title, small_jpeg(image, 256)) for title, image in stages.items()])
    return rows
