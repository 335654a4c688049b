"""Put a finished evaluation's files in a folder or under a URL."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..columns import take
from ..evaluation.job import Job
from ..evaluation.results import Evaluation
from ..images.thumbnails import thumbnail
from ..locations import Location, Place
from .evaluation import write_report
from .trec import trec_lines, write_qrels


@contextmanager
def output_folder(out: Place) -> Iterator[Path]:
    """A local folder whose files end up at `out`."""
    location = Location.of(out)
    if location.is_local:
        Path(location.url).mkdir(parents=True, exist_ok=True)
        yield Path(location.url)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        with location.faults():
            for file in Path(folder).iterdir():
                location.fs.put_file(str(file), location.path(file.name))


def publish(job: Job, evaluation: Evaluation, out: Place) -> None:
    queries, gallery, relevance = evaluation.queries, evaluation.gallery, evaluation.relevance
    with output_folder(out) as folder:
        write_report(
            evaluation,
            folder,
            lambda path, asked: thumbnail((queries if asked else gallery).source, path, 128),
        )
        if not job.options.trec:
            return
        write_qrels(relevance, queries, gallery, folder / "qrels.txt")
        for number, result in enumerate(evaluation.results):
            with (folder / f"{result.name}.run").open("wb") as file:
                for block, _, nearest in job.finished(number):
                    asked = take(queries.paths, relevance.queries[block])
                    file.write(
                        trec_lines(
                            result.name, asked, gallery.paths, nearest[:, : job.options.trec]
                        )
                    )
