"""What goes into reading labels or qrels, and what comes out."""

from dataclasses import dataclass, field

import pyarrow as pa

from ..files.columns import take
from ..files.paths import Prefixes, match_names
from ..kernels.arrays import Array
from ..store.snapshot import Snapshot
from .groups import Groups


@dataclass(frozen=True, eq=False)
class Images:
    """A store's images, one row each."""

    paths: pa.Array  # sorted, relative to the source, with forward slashes
    contents: pa.Array  # 16-byte content hashes, null where unknown
    usable: Array  # False where some compared recipe lacks the image
    prefixes: Prefixes = ()
    snapshot: Snapshot | None = None  # for their columns and their files

    def find(self, typed: pa.Array) -> Array:
        """The row of each path, which may lack its suffix, or -1."""
        return match_names(typed, self.paths, self.prefixes)


@dataclass
class Remarks:
    """What the user should know about an evaluation's input, as counts and as sentences."""

    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, key: str, what: str, names: pa.Array, rows: Array, advice: str = "") -> None:
        """Count these rows and, if there are any, describe them with a few of their names."""
        self.counts[key] = self.counts.get(key, 0) + len(rows)
        if len(rows):
            examples = ", ".join(repr(name or "") for name in take(names, rows[:3]).to_pylist())
            more = ", ..." * (len(rows) > 3)
            self.notes.append(f"{what}: {len(rows):,} ({examples}{more}). {advice}".rstrip())


@dataclass(frozen=True, eq=False)
class Judgments:
    """Relevance by topic: a query wants every member of its topics.

    A topic is a class or, in qrels, one list of graded images.
    """

    origin: str  # completes "Relevant images ..."
    asking: Array  # mask of the query images that act as queries
    gallery: Array  # mask of the gallery images that are ranked
    topics: Groups  # of each query image
    members: Groups  # gallery rows of each topic, all of them within `gallery`
    gains: Array | None  # float32 beside `members.values`; None when all are 1
    classes: pa.Array  # the topics' names; empty for qrels
    gallery_classes: Groups  # of each gallery image
    ignored: Array  # mask of the gallery's store: images that take no part at all
    train: Array  # likewise, those that are only fitted on
    junk: Groups | None = None  # of each query image, the rows that count neither way
    boxes: Array | None = None  # of each query image, the part to search with, or NaN
    kin: Array | None = None  # of each query image, a number shared by those of one subject
    protocol: str = ""  # its name, where a benchmark has several
    dataset: str = ""  # the benchmark's name
    measures: tuple[str, ...] = ()  # the benchmark's own
