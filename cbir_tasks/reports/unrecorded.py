"""Know the files of a report of release 0.1.0, which left no record, by what they hold."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from urllib.parse import unquote

from ..files.locations import Location

_BEGINNINGS = {
    "report.html": rb"<!doctype html>.*img-src data:.*<title>(Retrieval evaluation|The two papers)",
    "summary.json": rb'\[\n  \{\n    "recipe": ',
    "summary.csv": rb'"recipe","queries",',
    "summary.md": rb"\| recipe \| queries \|",
    "summary.tex": rb"\\begin\{tabular\}\{lr+\}\n\\toprule\nrecipe & queries &",
    "per_class.csv": rb'"recipe","class","queries",',
    "per_query.parquet": rb"PAR1",
    "comparisons.csv": rb'"measure","recipe","other",',
    "evaluation.json": rb'\{\n  "store": .*"cbir": ',
    "report.md": rb"# The two papers, claimed and measured",
    "verdicts.csv": rb'"paper","claim",',
    "nair_1.csv": rb'"method","class","claimed P",',
    "nair_weights.csv": rb'"weight of color and HOG",',
    "puviarasan_1.csv": rb'"method","clusters","claimed SC",',
    "puviarasan_2.csv": rb'"features","distance","claimed P",',
    "puviarasan_3.csv": rb'"distance","class","claimed P",',
}
_QRELS = "qrels.txt"
_HEAD_BYTES = 4096
_LINES_OF_A_RUN = 10_000
_SLACK_SECONDS = 60


def unrecorded_files(folder: Location, there: set[str]) -> list[str]:
    """Which of the names in a folder are such files. In doubt, a file is somebody else's."""
    candidates = (name for name in there if name in _BEGINNINGS or name.endswith(".run"))
    files = {name for name in candidates if folder.fs.isfile(folder.path(name))}
    names = [name for name in files & _BEGINNINGS.keys() if _begins_as_ours(folder, name)]
    if len(names) < 2:  # One such file may be chance, or a copy that somebody kept.
        return []
    runs = [name for name in files - _BEGINNINGS.keys() if _is_run(folder, name)]
    # Qrels that served as labels may be all that is left of the user's own.
    record = folder.read("evaluation.json") if "evaluation.json" in names else b""
    served = f"are those listed in {_QRELS}.".encode() in record
    if _QRELS in there and not served and any(_is_qrels_of(folder, run) for run in runs):
        names.append(_QRELS)
    return names + runs


def _begins_as_ours(folder: Location, name: str) -> bool:
    with folder.fs.open(folder.path(name), "rb") as file:
        return bool(re.match(_BEGINNINGS[name], file.read(_HEAD_BYTES), re.DOTALL))


def _is_run(folder: Location, name: str) -> bool:
    """Our runs have their file's name as tag, and scores that count down as the ranks count up."""
    totals, ranks = set(), set()
    for line in islice(_lines(folder, name), _LINES_OF_A_RUN):
        found = re.fullmatch(rb"\S+ Q0 \S+ (\d+) (\d+) (\S+)\n", line)
        if not found or f"{unquote(found[3])}.run" != name:
            return False
        ranks.add(int(found[1]))
        totals.add(int(found[1]) + int(found[2]))
    return len(totals) == 1 and min(ranks) == 1 and len(_queries(folder, name)) > 1


def _is_qrels_of(folder: Location, run: str) -> bool:
    """Our qrels were written just before a run, with the same queries in the same order."""
    judged, ranked = (folder.fs.modified(folder.path(name)) for name in (_QRELS, run))
    if (judged - ranked).total_seconds() > _SLACK_SECONDS:
        return False
    ours = (re.fullmatch(rb"\S+ 0 \S+ (?!0\n)[\d.e+-]+\n", line) for line in _lines(folder, _QRELS))
    return _queries(folder, _QRELS) == _queries(folder, run) and all(ours)


def _queries(folder: Location, name: str) -> list[bytes]:
    return [query for query, _ in groupby(line.split(b" ")[0] for line in _lines(folder, name))]


def _lines(folder: Location, name: str) -> Iterator[bytes]:
    with folder.fs.open(folder.path(name), "rb") as file:
        # A full disk may have cut the last one short.
        yield from (line for line in file if line.endswith(b"\n"))
