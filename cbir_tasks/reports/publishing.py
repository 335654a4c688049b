"""Put a finished evaluation's files in a folder or under a URL."""

from collections.abc import Iterable, Mapping

from ..evaluation.results import Evaluation
from ..files.columns import take
from ..files.locations import Place
from ..images.thumbnails import thumbnail
from ..kernels.arrays import Array
from .evaluation import write_report
from .output import output_folder
from .trec import trec_lines, write_qrels

Blocks = Iterable[tuple[slice, Array]]
"""Stretches of the queries, each with its `queries x depth` nearest rows."""


def publish(evaluation: Evaluation, out: Place, runs: Mapping[str, Blocks]) -> None:
    """Write the report. With `runs`, which are by recipe, write TREC files too."""
    queries, gallery, relevance = evaluation.queries, evaluation.gallery, evaluation.relevance

    def small(path: str, asked: bool) -> bytes | None:
        snapshot = (queries if asked else gallery).snapshot
        return thumbnail(snapshot.read_file, path, 128) if snapshot else None

    with output_folder(out, evaluation.label_files) as folder:
        write_report(evaluation, folder, small)
        if runs:
            write_qrels(relevance, queries, gallery, folder / "qrels.txt")
        for name, blocks in runs.items():
            with (folder / f"{name}.run").open("wb") as file:
                for block, nearest in blocks:
                    asked = take(queries.paths, relevance.queries[block])
                    file.write(trec_lines(name, asked, gallery.paths, nearest))
