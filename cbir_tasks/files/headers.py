"""Tell which column of a user's table is which."""

import re
from collections.abc import Sequence

from ..errors import CbirError

SYNONYMS = {
    "path": {"file", "filename", "filepath", "image", "imagefile", "imagename", "imagepath"},
    "label": {"category", "class", "classname", "labels"},
    "query": {"qid", "queryid", "queryimage", "querypath"},
    "gain": {"grade", "rel", "relevance", "score"},
}
# What the lists of data sets call these columns. They count only where no synonym is there.
_BENCHMARK_NAMES = {
    "path": {
        "url",
        "uri",
        "link",
        "imageurl",
        "imgurl",
        "imagelink",
        "originalurl",
        "corpusid",
        "docid",
    },
    "label": {"classid", "itemid"},
    "split": {"evaluationstatus"},
}


class MissingColumnError(CbirError):
    """A table's header lacks a column that is needed."""


def title_key(title: str) -> str:
    return re.sub(r"[\s_-]", "", title).casefold()


def candidates(header: Sequence[str], column: str) -> list[int]:
    keys = [title_key(title) for title in header]
    for names in ({title_key(column)}, SYNONYMS.get(column, ()), _BENCHMARK_NAMES.get(column, ())):
        if found := [i for i, key in enumerate(keys) if key in names]:
            return found
    return []


def name_columns(header: Sequence[str], name: str, required: Sequence[str]) -> list[str]:
    names = [title.strip() or f"column {i + 1}" for i, title in enumerate(header)]
    for column in [*required, "split"]:
        found = candidates(header, column)
        if len(found) > 1:
            titles = " and ".join(repr(header[i]) for i in found)
            raise CbirError(f"In {name}, {titles} could each be {column!r}. Name just one so.")
        if found:
            names[found[0]] = column
        elif column in required:
            titles = ", ".join(repr(title[:40]) for title in header[:8])
            raise MissingColumnError(
                f"{name} has no {column!r} column; its header reads {titles}. "
                f"Give it a header with: {', '.join(required)}."
            )
    if repeated := [title for title in names if names.count(title) > 1]:
        raise CbirError(f"{name} has two columns called {repeated[0]!r}. Rename or remove one.")
    return names
