"""Find the stored paths that a user means, who may type them in other ways."""

from bisect import bisect_left

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .columns import encode, flags, index_in, only, strings, take, whole


def match_paths(
    typed: pa.Array | pa.ChunkedArray, stored: pa.Array | pa.ChunkedArray, source: str | None
) -> np.ndarray:
    """For each typed path, its index among the stored ones, or -1.

    A path that is not stored as typed may differ by backslashes, a leading `./`, Unicode normal
    form, or the source or its folder's name in front. One that fits two images matches neither.
    """
    typed, stored = whole(typed).cast(pa.string()), whole(stored).cast(pa.string())
    rows = index_in(typed, stored)
    missed = np.flatnonzero((rows < 0) & flags(typed.is_valid()))
    if not len(missed) or not len(stored):
        return rows
    codes, spellings = encode(_normalized(stored))
    owners = np.zeros(len(spellings), np.int64)
    owners[codes] = np.arange(len(codes))
    owners[np.bincount(codes) > 1] = -1
    paths = _normalized(take(typed, missed))
    readings = [paths]
    for prefix in _prefixes(source):
        rest = pc.utf8_slice_codeunits(paths, len(prefix))
        readings.append(only(flags(pc.starts_with(paths, prefix)), rest))
    found = np.array([index_in(reading, spellings) for reading in readings])
    best = found.max(axis=0)
    certain = (best >= 0) & ((found == best) | (found < 0)).all(axis=0)
    rows[missed[certain]] = owners[best[certain]]
    return rows


def _normalized(paths: pa.Array) -> pa.Array:
    paths = pc.replace_substring(pc.utf8_trim_whitespace(paths), "\\", "/")
    paths = pc.replace_substring_regex(paths, r"/(\.?/)+", "/")
    return pc.utf8_normalize(pc.replace_substring_regex(paths, r"^(file:|\./)", ""), "NFD")


def _prefixes(source: str | None) -> list[str]:
    if not source:
        return []
    if "://" in source:
        source = source.partition("?")[0]
    root = _normalized(strings([source + "/"]))[0].as_py()
    return [root, root.rstrip("/").rpartition("/")[2] + "/"]


def first_from(paths: pa.Array | pa.ChunkedArray, path: str) -> int:
    """The first row of ascending paths that is not before this one."""
    return bisect_left(paths, path, key=lambda stored: stored.as_py())


def under(paths: pa.Array | pa.ChunkedArray, folder: str) -> slice:
    # "0" is the character after "/".
    return slice(first_from(paths, f"{folder}/"), first_from(paths, f"{folder}0"))
