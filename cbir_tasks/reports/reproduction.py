"""The stages that reproduce both papers: index, evaluate, compare with the claims, report."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..cluster import Cluster, build
from ..descriptors.papers.segmentation import filtered, segment
from ..descriptors.tile import Tile, cut
from ..errors import CbirError
from ..evaluation.job import EvaluateOptions, Job
from ..evaluation.judgments import Images
from ..evaluation.labels import file_numbers
from ..images.thumbnails import small_jpeg, source_pixels
from ..indexing.job import run_index
from ..indexing.options import IndexOptions
from ..locations import Location, Place
from ..recipes.loading import parse_recipe
from ..store.snapshot import Snapshot
from . import claims
from .charts import line_chart
from .pages import render
from .paper_tables import MEASURES, WEIGHTS, PaperTables
from .publishing import output_folder
from .tables import markdown_text, to_csv, to_markdown

_AREA = 384 * 256
_SEGMENTATIONS = [(method, n) for method, counts in claims.SEGMENTATION.items() for n in counts]
_TITLES = {
    "verdicts": "Verdicts",
    "nair_1": "Nair et al., Table 1: 9 results, the query among them",
    "nair_weights": "Nair et al.: the weight that the paper sets to 0.5",
    "puviarasan_1": "Puviarasan et al., Table 1: segmentation quality",
    "puviarasan_2": "Puviarasan et al., Table 2: feature sets and distances",
    "puviarasan_3": "Puviarasan et al., Table 3: each class",
}
_METHOD = (
    "Every image is a query. It is left out of its own results, but for Nair's figures at 9. "
    f"A claimed level holds if the measured one is at most {claims.TOLERANCE} below it. "
    "A claimed lead holds if it is there at every cutoff. Puviarasan et al. name no cutoff; "
    "the ratio of their precision to their recall implies about 88."
)


def reproduce_on(cluster: Cluster, corel: Place, out: Place) -> dict[str, Any]:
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
        options = IndexOptions(recipes=[*presets, quality], relocate=True, allow_removals=True)
        run_index(corel, store, options, cluster)
        snapshot = Snapshot.open(store)
        asked = EvaluateOptions(
            labels=_labels(snapshot), recipes=[*presets, *sweep], measures=MEASURES
        )
        with Job(snapshot, None, asked, Cluster(monitor=cluster.monitor)).run() as evaluation:
            notes = evaluation.notes
        values = snapshot.raw(snapshot.recipe("quality"), np.arange(snapshot.manifest.images))
        paths = snapshot.paths.to_pylist()
    means = values.mean(axis=0, dtype=np.float64).reshape(-1, 4).tolist()
    papers = PaperTables(evaluation, dict(zip(_SEGMENTATIONS, means, strict=True)))
    verdicts = claims.verdicts(papers.measured())
    if (len(paths), len(papers.classes["tiles"]) - 1) != (1000, 10):
        notes.insert(0, "This is not Corel-1000's 10 classes of 100, so the verdicts do not apply.")
    for note in notes:
        cluster.monitor.note(note)
    write = partial(
        _write, papers, verdicts, notes, _examples(snapshot.manifest.source, paths), out
    )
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


def _examples(source: str | None, paths: list[str]) -> list[list[tuple[str, str, bytes]]]:
    """A few images, each as its input and its segmentations."""
    rows = []
    for path in paths[len(paths) // 8 :: max(1, len(paths) // 4)]:
        if (pixels := source_pixels(source, path)) is not None:
            tile = cut(Tile(pixels), None, _AREA, (1, 1))[0]
            stages = {path: pixels, "gray, median filtered": filtered(tile, 3)}
            for method in claims.SEGMENTATION:
                stages |= {f"{method}, {n}": segment(tile, 3, method, n, 2.0).image for n in (4, 8)}
            rows.append([(path, title, small_jpeg(image, 256)) for title, image in stages.items()])
    return rows


def verdict_table(verdicts: list[dict[str, Any]]) -> pa.Table:
    table = pa.Table.from_pylist(verdicts)
    words = ["holds" if row["holds"] else "does not hold" for row in verdicts]
    return table.drop_columns("holds").append_column("verdict", pa.array(words))


def _write(
    papers: PaperTables, verdicts: list[dict[str, Any]], notes: list[str], examples: Any, out: Place
) -> None:
    tables = {"verdicts": verdict_table(verdicts)}
    tables |= {name: getattr(papers, name)() for name in _TITLES if name != "verdicts"}
    weights, *curves = (column.to_numpy() for column in tables["nair_weights"].columns)
    page = render(
        "reproduction.html",
        method=_METHOD,
        notes=notes,
        titles=_TITLES,
        tables=tables,
        sweep=line_chart("Measures by weight", "weight of color and HOG", "mean", weights, curves),
        examples=examples,
        version=build(),
    )
    parts = [
        "# The two papers, claimed and measured\n",
        *(f"{markdown_text(t)}\n" for t in (_METHOD, *notes)),
    ]
    parts += [f"## {_TITLES[name]}\n\n{to_markdown(table, 3)}" for name, table in tables.items()]
    files = {"report.html": page, "report.md": "\n".join(parts)}
    files |= {f"{name}.csv": to_csv(table) for name, table in tables.items()}
    with output_folder(out) as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8")
