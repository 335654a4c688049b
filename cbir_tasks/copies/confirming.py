"""Let the real files of a clump of look-alikes decide what they are to each other."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import BadImageError
from ..runtime.threads import lone_threads
from .crowds import closest
from .disk import File, most_senior, read_files
from .grouping import MOST_TRIED, Copy, Likeness, gather
from .near import near_likeness
from .pictures import Picture, read_picture

_HELD_BYTES, _HELD_PIXELS = 128 * 1024**2, 150_000_000
"""What a task keeps of files and of pictures. Beyond that it reads or decodes them again."""


class Clump(NamedTuple):
    files: list[File]
    pairs: list[list[int]]
    """The rows of files that look alike, nearest first."""


class Verdict(NamedTuple):
    file: File
    original: int
    """The row of the file that leads its group."""
    kind: str
    reason: str


class Decoder[Decoded]:
    """Reads files, and decodes each when it is first needed."""

    def __init__(self, files: Sequence[File], decode: Callable[[bytes, str], Decoded]) -> None:
        self._decode, self._pixels = decode, 0
        self._data: dict[bytes | None, bytes] = {}
        self._decoded: OrderedDict[bytes | None, tuple[Decoded, int]] = OrderedDict()
        held = 0
        for file, data in read_files(sorted(files, key=lambda file: file.foreign)):
            if file.content not in self._data and (held := held + len(data)) < _HELD_BYTES:
                self._data[file.content] = data

    def get(self, file: File) -> Decoded | None:
        """None, with the file's `fault` set, if it cannot be decoded as it was first read."""
        if file.content not in self._decoded and not file.fault:
            try:
                decoded = self._decode(self._data.get(file.content) or _again(file), file.path)
            except BadImageError as error:
                file.fault = f"cannot be compared: {error}"
                return None
            pixels = max((file.width or 0) * (file.height or 0), 2**17)
            self._decoded[file.content], self._pixels = (decoded, pixels), self._pixels + pixels
            while self._pixels > _HELD_PIXELS and len(self._decoded) > 2:
                self._pixels -= self._decoded.popitem(last=False)[1][1]
        if file.fault:
            return None
        self._decoded.move_to_end(file.content)
        return self._decoded[file.content][0]

    def clear(self) -> None:
        self._decoded.clear()
        self._pixels = 0


def _again(file: File) -> bytes:
    for now, data in read_files([replace(file)]):
        if not now.changed:
            return data
    raise BadImageError("it changed meanwhile")


def confirm(_: None, clumps: Sequence[Clump]) -> list[Verdict]:
    """A verdict on each file that is still there. One that is no copy leads a group of its own."""
    decoder, verdicts = (
        Decoder([file for clump in clumps for file in clump.files], read_picture),
        [],
    )
    with lone_threads():
        for clump in clumps:
            verdicts += _settle(clump, decoder)
            decoder.clear()
    return verdicts


def look_alikes(clump: Clump, numbers: dict[int, int]) -> dict[int, list[int]]:
    """The clump's pairs as lists of neighbors, among the rows that have these numbers."""
    neighbors: dict[int, list[int]] = {number: [] for number in numbers.values()}
    for left, right in clump.pairs:
        if left in numbers and right in numbers and numbers[left] != numbers[right]:
            neighbors[numbers[left]].append(numbers[right])
            neighbors[numbers[right]].append(numbers[left])
    return neighbors


def _settle(clump: Clump, decoder: Decoder[Picture]) -> list[Verdict]:
    by_content: dict[bytes | None, list[File]] = {}
    for file in sorted(clump.files, key=promise):
        if file.changed and (picture := decoder.get(file)):
            file.height, file.width = picture.gray.shape
        if not file.fault:
            by_content.setdefault(file.content, []).append(file)
    twins = list(by_content.values())
    heads = [most_senior(files)[0] for files in twins]
    numbers = {file.row: number for number, files in enumerate(twins) for file in files}
    copies = _near_copies(heads, look_alikes(clump, numbers), decoder)
    groups: dict[int, list[tuple[File, Copy]]] = {}
    for number, copy in copies.items():
        groups.setdefault(copy.original, []).append((heads[number], copy))
    verdicts: list[Verdict] = []
    for number, (head, files) in enumerate(zip(heads, twins, strict=True)):
        if number in copies:
            original = heads[copies[number].original]
            verdicts += _names(files, head, original, "near", copies[number].change)
        elif len(files) > 1 or not head.fault:
            reason = _why(head, groups.get(number, ())) or most_senior(files)[1]
            verdicts.append(
                Verdict(head, head.row, "link" if head.symbolic else "original", reason)
            )
            verdicts += _names(files, head, head, "exact", "the same bytes")
    return [*verdicts, *_unread(clump, {each.file.row: each.original for each in verdicts})]


def _near_copies(
    files: Sequence[File], neighbors: dict[int, list[int]], decoder: Decoder[Picture]
) -> dict[int, Copy]:
    def compare(ours: int, theirs: int) -> Likeness | None:
        a, b = decoder.get(files[ours]), decoder.get(files[theirs])
        if not (a and b and (found := near_likeness(a, b))):
            return None
        if found.if_senior and senior(ours, theirs) != bool(found.theirs):
            return None
        # A link may lead to a disk that goes away, so it never stands for a real file.
        if files[ours].symbolic > files[theirs].symbolic:
            return found._replace(theirs=None)
        return found._replace(ours=None) if files[theirs].symbolic > files[ours].symbolic else found

    def senior(ours: int, theirs: int) -> bool:
        a, b = (bool((p := decoder.get(files[n])) and p.taken) for n in (ours, theirs))
        return a if a != b else most_senior([files[ours], files[theirs]])[0] is files[ours]

    if len(files) > MOST_TRIED + 1:
        for number, nearest in closest(map(decoder.get, files)):
            neighbors[number][:0] = nearest
            for other in nearest:
                neighbors[other].append(number)
    return gather(neighbors, compare, senior)


def promise(file: File) -> tuple[int, int, int]:
    """A key that puts the largest pictures first, which are most often the originals."""
    return -(file.width or 0) * (file.height or 0), -(file.size or 0), file.row


def _why(original: File, copies: Sequence[tuple[File, Copy]]) -> str:
    """What the original has over its near copies."""
    merits = sorted({copy.merit for _, copy in copies if copy.merit})
    if equals := [file for file, copy in copies if not copy.merit]:
        senior, claim = most_senior([original, *equals])
        merits.append(claim if senior is original else "the camera's tags")
    return ", ".join(merits)


def _names(
    files: Sequence[File], head: File, original: File, kind: str, reason: str
) -> Iterator[Verdict]:
    """Verdicts on files of equal bytes. Only a file's first name is a copy."""
    linked = {file.identity for file in files if file.symbolic}
    firsts: dict[int | str, File] = {}
    for file in sorted(files, key=lambda file: (file is not head, file.symbolic, not file.foreign)):
        first = firsts.setdefault(file.identity, file)
        if file is original:
            continue
        if file.symbolic:
            leads = "" if first.symbolic else f" to {first.path}"
            yield Verdict(file, original.row, "link", f"a symbolic link{leads}")
        elif first is not file:
            yield Verdict(file, original.row, "link", f"another name of {first.path}")
        elif file.identity in linked:
            yield Verdict(file, original.row, "link", f"{reason}, but a link leads to it")
        else:
            yield Verdict(file, original.row, kind, reason)


def _unread(clump: Clump, originals: dict[int, int]) -> Iterator[Verdict]:
    """Files that could not be compared join the group of their nearest look-alike."""
    if not (unread := [f for f in clump.files if f.row not in originals and not f.gone]):
        return
    nearest: dict[int, int] = {}
    for pair in clump.pairs:
        for ours, theirs in (pair, pair[::-1]):
            if theirs in originals:
                nearest.setdefault(ours, originals[theirs])
    largest = min(unread, key=promise).row
    for file in unread:
        yield Verdict(file, nearest.get(file.row, largest), "unconfirmed", file.fault)
