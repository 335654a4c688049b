"""Which images are queries, which are ranked, and which of those are right for each query."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from ..files.columns import encode, strings, take, whole
from ..files.tables import TableLike
from ..kernels.arrays import Array
from ..once import cached_property
from .groups import Groups, distinct
from .judgments import Images, Judgments, Remarks
from .labels import file_numbers
from .truth import Truth, judge
from .words import Wording


class NoRelevanceError(CbirError):
    """No query has a relevant image, so there is nothing to measure."""


@dataclass(frozen=True, eq=False, repr=False)
class Relevance:
    """The ground truth, in memory that grows with the labels and not with the relevant pairs."""

    queries: Array  # rows of the query images; those with the same relevant set are adjacent
    sets: Array  # of each query, the id of its relevant set, ascending
    own: Array  # of each query, its own gallery row to leave out, or -1
    sizes: Array  # of each query, how many images are relevant, itself apart
    gallery: Array  # mask of the gallery images that are ranked
    topics: Groups  # of each set, the topics whose members it unites
    members: Groups  # of each topic, its gallery rows
    gains: Array | None  # beside `members.values`; None when relevance is binary
    classes: pa.Array  # the topics' names; empty for qrels
    gallery_classes: Groups  # of each gallery image, indices into `classes`
    ignored: Array  # mask of the gallery's store: images that take no part at all
    train: Array  # likewise, those that are only fitted on
    junk: Groups | None  # of each query, the gallery rows that count neither way
    boxes: Array | None  # of each query, the part to search with, or NaN
    kin: Array | None  # of each query, a number shared by those of one subject
    dataset: str  # the benchmark's name, if it is one
    measures: tuple[str, ...]  # the benchmark's own, if it has any
    kind: str  # the protocol in a word or two
    protocol: str  # and in full
    notes: list[str]
    counts: dict[str, int]
    words: Images | None = None  # the queries, if they are words

    def __repr__(self) -> str:
        return f"<Relevance: {self.protocol}>"

    def relevant(self, set_id: int) -> tuple[Array, Array]:
        """Gallery rows (int64, ascending) and gains (float32), a query's own row among them."""
        topics = self.topics[set_id]
        if len(topics) == 1:
            rows = self.members[topics[0]]
        else:
            rows = distinct(np.concatenate([self.members[topic] for topic in topics]))
        if self.gains is None:
            return rows.astype(np.int64), np.ones(len(rows), np.float32)
        start = self.members.offsets[topics[0]]
        return rows.astype(np.int64), self.gains[start : start + len(rows)].copy()

    def relevant_to(self, query: int) -> tuple[Array, Array]:
        """As `relevant`, for `queries[query]` and without its own row."""
        rows, gains = self.relevant(self.sets[query])
        others = rows != self.own[query]
        return rows[others], gains[others]

    @cached_property
    def largest(self) -> int:
        """The most relevant images that any query has."""
        return int(self.sizes.max())

    @cached_property
    def most_junk(self) -> int:
        return 0 if self.junk is None else int(self.junk.sizes().max())

    def query_classes(self) -> Groups:
        """Of each query, indices into `classes`."""
        if len(self.classes):
            return self.topics.take(self.sets)
        return Groups(np.zeros(len(self.sets) + 1, np.int64), np.zeros(0, np.int32))

    def query_class_names(self) -> pa.Array:
        """Each query's labels as one string, empty if it has none."""
        return self._joined(self.query_classes())

    def gallery_class_names(self, rows: Array) -> pa.Array:
        """These gallery images' labels, one string for each, empty if it has none."""
        return self._joined(self.gallery_classes.take(rows))

    def _joined(self, groups: Groups) -> pa.Array:
        offsets = pa.array(groups.offsets.astype(np.int32))
        lists = pa.ListArray.from_arrays(offsets, take(self.classes, groups.values))
        return pc.binary_join(lists, strings(["; "])[0])


def build_relevances(
    truth: Truth,
    gallery: Images,
    queries: Images | None = None,
    *,
    sample: int | None = None,
    seed: int = 0,
    wording: Wording | None = None,
) -> list[Relevance]:
    """The ground truth of each protocol.

    `queries` are another store's images. `sample` keeps that many of the queries, drawn with
    `seed`. With `wording`, the queries are words.
    """
    gallery = replace(gallery, paths=whole(gallery.paths))
    queries = queries and replace(queries, paths=whole(queries.paths))
    remarks = Remarks(dict.fromkeys(("unmatched", "unlabelled", "ignored"), 0))
    protocols = judge(truth, gallery, queries, remarks)
    if wording:
        by_folder = isinstance(truth.labels, str) and truth.labels.lower() == "folder"
        queries, protocols[0] = wording.queries(protocols[0], by_folder)
    for side in filter(None, (gallery, queries)):
        what = "Images left out because not every recipe has them"
        remarks.add("unusable", what, side.paths, np.flatnonzero(~side.usable))
    draw = None if sample is None else (sample, seed)
    built = (_build(each, gallery, queries, deepcopy(remarks), draw, wording) for each in protocols)
    if not (relevances := list(filter(None, built))):
        raise NoRelevanceError(_advice(truth.labels, gallery, protocols[0], remarks))
    return relevances


def _build(
    judged: Judgments,
    gallery: Images,
    queries: Images | None,
    remarks: Remarks,
    draw: tuple[int, int] | None,
    wording: Wording | None,
) -> Relevance | None:
    """None if no query has a relevant image. `draw` is the size and the seed of a sample."""
    asked = queries or gallery
    rows = np.flatnonzero(judged.asking)
    own = np.where(judged.gallery[rows], rows, -1) if queries is None else np.full(len(rows), -1)
    topics = judged.topics.take(rows)
    selves = _is_own_member(judged, rows, own)
    totals = np.bincount(topics.owners(), judged.members.sizes()[topics.values], len(rows))
    # A query that is relevant to itself is a member of each of its topics.
    answerable = totals > selves * topics.sizes()
    what = "Queries left out because nothing is relevant to them"
    what += f" under {judged.protocol.title()}" * bool(judged.protocol)
    remarks.add("nothing_relevant", what, asked.paths, rows[~answerable])
    chosen = np.flatnonzero(answerable)
    if not len(chosen):
        return None
    remarks.counts["eligible"] = eligible = len(chosen)
    drawn = ""
    if draw and draw[0] < eligible:
        sample, seed = draw
        chosen = np.sort(np.random.default_rng(seed).choice(chosen, sample, replace=False))
        drawn = f" (a sample of {eligible:,}, seed {seed})"
        remarks.notes.append(f"Scores are from {sample:,} queries{drawn}.")
    _note_copies(gallery, judged.gallery, queries, rows[chosen], remarks)

    set_topics, sets = _sets(judged, topics.take(chosen))
    order = np.argsort(sets, kind="stable")
    chosen, sets = chosen[order], sets[order]
    ranked = int(judged.gallery.sum())
    remarks.counts.update(queries=len(chosen), gallery=ranked)
    sizes = _set_sizes(set_topics, judged.members)[sets] - selves[chosen]
    if judged.gains is None and (sizes + selves[chosen] == ranked).all():
        remarks.notes.append("Every image is relevant to every query, so the scores say nothing.")
    kind, words = "split", "Split into queries and gallery"
    if judged.protocol:
        kind, words = judged.protocol, judged.protocol.title()
    elif wording:
        kind, words = "words", f"Queries by words, as {wording.prompt!r}"
    elif queries:
        kind, words = "two stores", "Queries from another store"
    elif (own[chosen] >= 0).all():
        kind, words = "leave-one-out", "Leave-one-out"
    junk = judged.junk and _without_own(judged.junk.take(rows[chosen]), own[chosen])
    return Relevance(
        queries=rows[chosen],
        sets=sets,
        own=own[chosen],
        sizes=sizes,
        gallery=judged.gallery,
        topics=set_topics,
        members=judged.members,
        gains=judged.gains,
        classes=judged.classes,
        gallery_classes=judged.gallery_classes,
        ignored=judged.ignored,
        train=judged.train,
        junk=junk,
        boxes=None if judged.boxes is None else judged.boxes[rows[chosen]],
        kin=None if judged.kin is None else judged.kin[rows[chosen]],
        dataset=judged.dataset,
        measures=judged.measures,
        kind=kind,
        protocol=f"{words}: {len(chosen):,} queries"
        f"{drawn} against {ranked:,} images. Relevant images {judged.origin}.",
        notes=remarks.notes,
        counts=remarks.counts,
        words=asked if wording else None,
    )


def _without_own(junk: Groups, own: Array) -> Groups:
    others = junk.values != own[junk.owners()]
    return Groups.from_sorted(junk.owners()[others], junk.values[others], len(junk))


def _is_own_member(judged: Judgments, rows: Array, own: Array) -> Array:
    """Whether each query is among its own relevant images."""
    if judged.gains is None:
        return own >= 0
    owners = judged.members.owners()
    return (own >= 0) & np.isin(rows, owners[owners == judged.members.values])


def _sets(judged: Judgments, topics: Groups) -> tuple[Groups, Array]:
    """The topics of each distinct relevant set, and each query's set."""
    if judged.gains is not None:
        first, kinds = judged.members.kinds(judged.gains)
        topics = Groups(topics.offsets, first[kinds][topics.values].astype(np.int32))
    first, sets = topics.kinds()
    return topics.take(first), sets


def _set_sizes(topics: Groups, members: Groups) -> Array:
    sizes: Array = members.sizes()[topics.values[topics.offsets[:-1]]]
    for mixed in np.flatnonzero(topics.sizes() > 1):
        sizes[mixed] = len(distinct(np.concatenate([members[topic] for topic in topics[mixed]])))
    return sizes


def _note_copies(
    gallery: Images, ranked: Array, queries: Images | None, rows: Array, remarks: Remarks
) -> None:
    contents = [whole(side.contents) for side in (gallery, queries) if side]
    codes, hashes = encode(pa.concat_arrays(contents))
    stored, asked = codes[: len(ranked)], codes[len(ranked) if queries else 0 :][rows]
    # The spare last bin, which stays empty, is what images without a hash look up.
    copies = np.bincount(stored[ranked & (stored >= 0)], minlength=len(hashes) + 1)[asked]
    twins = rows[copies > (0 if queries else ranked[rows])]
    what = "Queries with a byte-identical copy in the gallery, which can inflate scores"
    remarks.add("identical", what, (queries or gallery).paths, twins)


def _advice(labels: TableLike, gallery: Images, judged: Judgments, remarks: Remarks) -> str:
    problem = "No query has a relevant image"
    if not gallery.usable.any():
        return f"{problem}, as no image has every recipe. Evaluate the recipes one at a time."
    if remarks.counts["unmatched"] and not judged.asking.any():
        return (
            f"{problem}. {remarks.notes[0]}\n"
            f"Write paths relative to the source, such as {gallery.paths[0].as_py()!r}."
        )
    remedy = "Put the images of each class in a folder, or pass --labels FILE with path and label."
    by_wang = isinstance(labels, str) and labels == "wang"
    if not by_wang and (file_numbers(gallery) >= 0).mean() > 0.5:
        remedy = f"The files are numbered: if each hundred is a class, pass --labels wang. {remedy}"
    return f"{problem}, where relevant images {judged.origin}.\n{remedy}"
