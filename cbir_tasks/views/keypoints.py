"""The view of a recipe with keypoints. Its fit is a vocabulary, and each part an inverted file."""

import numpy as np

from ..files.storage import Files
from ..kernels.arrays import Array
from ..neighbors.keypoints.index import KeypointIndex, Part
from ..neighbors.keypoints.postings import MOST_IMAGES, Postings, codes_of, invert
from ..neighbors.keypoints.vocabulary import Vocabulary, learn, sample_size
from ..runtime.threads import prefetch
from ..store.manifest import StoredView, ViewPart
from .building import Builder, even_spans
from .fitting import Fit
from .parts import StoredPart, slots_of, write_part_files
from .raw import RawValues
from .shelves import Shelf, write_arrays

_PART_BYTES = 200 * 10**6
"""A query looks its words up in every part, and a worker needs four times this to make one."""
_FEWEST_SAMPLED = 256


class KeypointPart(StoredPart):
    """Its rows are the images' keypoints as bytes, and its codes are those of the inverted file."""

    def postings(self) -> Postings:
        data, total = self.codes, int(self.starts[-1])
        codes, tags, counts = np.split(data, [16 * total, 20 * total])
        codes = codes.view("<u8").reshape(2, total)
        return Postings(self.starts, codes, tags.view("<u4"), counts.view("<u2"))

    def _as_rows(self, data: memoryview) -> Array:
        return np.frombuffer(data, np.uint8).reshape(self.count, -1)


def open_keypoints(shelf: Shelf, view: StoredView, versions: Array) -> KeypointIndex:
    def opened(record: ViewPart) -> tuple[KeypointPart, Postings]:
        return (part := KeypointPart(shelf, record)), part.postings()

    pairs = list(prefetch(opened, view.parts, 8, lambda record: 0))
    slots = slots_of([part for part, _ in pairs], versions)
    return KeypointIndex(_vocabulary(shelf, view), [Part(*pair) for pair in pairs], slots)


class KeypointBuilder(Builder):
    def build(self, with_lists: bool, fit: Fit | None = None) -> StoredView:
        (rows, addresses), (fitted, shuffled) = self._images()
        points = len(fitted) * (self.raw.shapes[0][0] - 1)
        sampled = shuffled[: max(_FEWEST_SAMPLED, len(fitted) * sample_size(points) // points)]
        vocabulary = learn(self._codes(fitted, sampled), points)
        return self._new_view(
            write_arrays(self.files, centers=vocabulary.centers),
            self._invert(vocabulary, self.versions[rows], addresses),
        )

    def merge(self, view: StoredView, shelf: Shelf, small: list[ViewPart]) -> StoredView:
        slots = slots_of([StoredPart(shelf, part) for part in small], self.versions)
        rows, addresses = self._addresses(np.flatnonzero(slots >= 0))
        merged = self._more_parts(view, shelf, self.versions[rows], addresses)
        kept = [part for part in view.parts if part not in small]
        return view.model_copy(update={"parts": kept + merged})

    def _more_parts(
        self, view: StoredView, shelf: Shelf, versions: Array, addresses: Array
    ) -> list[ViewPart]:
        return self._invert(_vocabulary(shelf, view), versions, addresses)

    @property
    def _part_images(self) -> int:
        return min(MOST_IMAGES, _PART_BYTES // self.raw.width)

    def _codes(self, addresses: Array, sampled: Array) -> Array:
        """Those of the images at the places `sampled`, in that order."""
        spans = even_spans(len(addresses), self._part_images)
        shares = [np.flatnonzero((sampled >= span[0]) & (sampled <= span[-1])) for span in spans]
        tasks = ((share, addresses[sampled[share]]) for share in shares)
        points = np.empty((len(sampled), self.raw.width), np.uint8)
        here = len(spans) < 2 or self.cluster.stays_here(True)
        for (share, _), found in self.cluster.map(_read, self.raw, tasks, here=here):
            points[share] = found
        return codes_of(points)

    def _invert(self, vocabulary: Vocabulary, versions: Array, addresses: Array) -> list[ViewPart]:
        shared = self.raw, vocabulary, self.files
        return self._make_parts(_make_part, shared, versions, addresses, self._part_images)


def _vocabulary(shelf: Shelf, view: StoredView) -> Vocabulary:
    return Vocabulary(**shelf.arrays(view.fit))


def _read(raw: RawValues, task: tuple[Array, Array]) -> Array:
    return raw.read_at(task[1])


def _make_part(
    shared: tuple[RawValues, Vocabulary, Files], task: tuple[int, Array, Array]
) -> ViewPart:
    (raw, vocabulary, files), (_, versions, addresses) = shared, task
    points = raw.read_at(addresses)
    starts, *lists = invert(vocabulary, points)
    codes = np.hstack([each.ravel().view(np.uint8) for each in lists])
    return write_part_files(files, points, versions, starts, codes)
