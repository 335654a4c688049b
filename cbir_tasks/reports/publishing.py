"""Put a finished evaluation's files in a folder or under a URL."""

from collections.abc import Callable, Iterable

from ..evaluation.outcome import Evaluation
from ..files.columns import take
from ..files.locations import Place
from ..images.thumbnails import thumbnail
from ..kernels.arrays import Array
from .evaluation import file_suffix, write_report
from .output import output_folder
from .sections import Missed
from .trec import trec_lines, write_qrels

Runs = Callable[[str, str], Iterable[tuple[slice, Array]]]
"""From a protocol and a recipe to stretches of the queries, with their `queries x depth` rows."""


def publish(evaluation: Evaluation, out: Place, runs: Runs | None, missed: Missed) -> None:
    """Write the report. With `runs`, write TREC files too."""
    queries, gallery = evaluation.protocols[0].queries, evaluation.protocols[0].gallery

    def small(path: str, asked: bool) -> bytes | None:
        snapshot = (queries if asked else gallery).snapshot
        return thumbnail(snapshot.read_file, path, 128) if snapshot else None

    with output_folder(out, evaluation.label_files) as folder:
        write_report(evaluation, folder, small, missed)
        if runs is None:
            return
        for protocol in evaluation.protocols:
            relevance, suffix = protocol.relevance, file_suffix(evaluation, protocol)
            write_qrels(relevance, queries, gallery, folder / f"qrels{suffix}.txt")
            for name in (result.name for result in protocol.results):
                with (folder / f"{name}{suffix}.run").open("wb") as file:
                    for block, nearest in runs(relevance.kind, name):
                        asked = take(queries.paths, relevance.queries[block])
                        file.write(trec_lines(name, asked, gallery.paths, nearest))
