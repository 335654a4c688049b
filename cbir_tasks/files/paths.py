"""Find the stored paths that a user means, who may type them in other ways."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .columns import (
    Column,
    encode,
    flags,
    index_in,
    integers,
    pick,
    positions,
    strings,
    take,
    whole,
)

Prefixes = Sequence[tuple[str, str]]
"""What may be typed in front of a path, each with what is stored in its place."""
_STRETCH = 2**15
_SUFFIX = r"\.[A-Za-z][A-Za-z0-9]{1,3}$"


def match_paths(
    typed: pa.Array | pa.ChunkedArray, stored: pa.Array | pa.ChunkedArray, prefixes: Prefixes = ()
) -> np.ndarray:
    """For each typed path, its index among the stored ones, or -1.

    A path that is not stored as typed may differ by backslashes, a leading `./`, Unicode normal
    form, or one of the `prefixes` in front. One that fits two images matches neither.
    """
    typed, stored = whole(typed).cast(pa.string()), whole(stored).cast(pa.string())
    rows = index_in(typed, stored)
    missed = np.flatnonzero((rows < 0) & flags(typed.is_valid()))
    if not len(missed) or not len(stored):
        return rows
    codes, spellings = encode(_normalized(stored))
    owners, paths = _owners(codes), _normalized(take(typed, missed))
    readings, askers = [paths], [np.arange(len(paths))]
    for pair in dict.fromkeys(prefixes):
        prefix, ours = _normalized(strings(pair)).to_pylist()
        askers.append(np.flatnonzero(flags(pc.starts_with(paths, prefix))))
        readings.append(pc.utf8_replace_slice(paths.take(askers[-1]), 0, len(prefix), ours))
    found, asker = index_in(pa.concat_arrays(readings), spellings), np.concatenate(askers)
    found, asker, best = found[found >= 0], asker[found >= 0], np.full(len(paths), -1)
    best[asker] = found
    best[asker[best[asker] != found]] = -1
    rows[missed[best >= 0]] = owners[best[best >= 0]]
    return rows


def match_names(typed: Column, stored: Column, prefixes: Prefixes = ()) -> np.ndarray:
    """`match_paths` for lists that may leave out the files' suffixes, as data sets' often do."""
    rows = match_paths(typed, stored, prefixes)
    if len(missed := np.flatnonzero(rows < 0)):
        codes, stems = encode(pc.replace_substring_regex(stored, _SUFFIX, ""))
        rows[missed] = pick(_owners(codes), match_paths(take(typed, missed), stems, prefixes), -1)
    return rows


def match_file_names(typed: Column, stored: Column) -> np.ndarray:
    """`match_names` for files in any folder."""
    codes, names = encode(pc.replace_substring_regex(stored, "(?s)^.*/", ""))
    return pick(_owners(codes), match_names(typed, names), -1)


def _owners(codes: np.ndarray) -> np.ndarray:
    """For each code, the one place that has it, or -1 if several have."""
    counts = np.bincount(codes)
    owners = np.zeros(len(counts), np.int64)
    owners[codes] = np.arange(len(codes))
    return np.where(counts > 1, -1, owners)


def spellings_of(typed: pa.Array) -> pa.Array:
    """In ascending order, the usual ways in which these paths may be stored."""
    typed = whole(typed).cast(pa.string())
    forms = [pc.utf8_normalize(_normalized(typed), form) for form in ("NFC", "NFD")]
    plain = pc.replace_substring_regex(pc.replace_substring(typed, "\\", "/"), r"^(\./)+", "")
    return pc.unique(pa.concat_arrays([typed, plain, *forms])).sort().cast(pa.large_string())


def _normalized(paths: pa.Array) -> pa.Array:
    paths = pc.replace_substring(pc.utf8_trim_whitespace(paths), "\\", "/")
    paths = pc.replace_substring_regex(paths, r"/(\.?/)+", "/")
    return pc.utf8_normalize(pc.replace_substring_regex(paths, r"^(file:|\./)", ""), "NFD")


def first_from(paths: pa.Array | pa.ChunkedArray, path: str) -> int:
    """The first row of ascending paths that is not before this one."""
    return bisect_left(paths, path, key=lambda stored: stored.as_py())


def under(paths: pa.Array | pa.ChunkedArray, folder: str) -> slice:
    """The rows of ascending paths that lie in a folder. All lie in the one without a name."""
    if not folder:
        return slice(0, len(paths))
    # "0" is the character after "/".
    return slice(first_from(paths, f"{folder}/"), first_from(paths, f"{folder}0"))


def locate(paths: Column, among: Column) -> tuple[np.ndarray, np.ndarray]:
    """`first_from` for each of some ascending paths, and whether that row has the same path."""
    if not len(among):
        return np.zeros(len(paths), np.int64), np.zeros(len(paths), bool)
    if 200 * len(paths) < len(among):
        rows = np.array([first_from(among, path) for path in paths.to_pylist()], np.int64)
    else:  # The sort is stable, so each path stays ahead of its equal.
        order = integers(pc.sort_indices(pa.concat_arrays([whole(paths), whole(among)])))
        rows = np.flatnonzero(order < len(paths)) - np.arange(len(paths))
    return rows, flags(pc.equal(paths, among.take(np.minimum(rows, len(among) - 1))))


def join(paths: Column, among: Column) -> np.ndarray:
    """For two ascending columns, where each path is found among the others, or -1."""
    found = np.empty(len(paths), np.int64)
    for start in range(0, len(paths), _STRETCH):  # A stretch at a time, so that little is hashed.
        ours = paths[start : start + _STRETCH]
        first, last = (first_from(among, ours[end].as_py()) for end in (0, -1))
        places = positions(ours, among[first : last + 1])
        found[start : start + _STRETCH] = np.where(places < 0, -1, places + first)
    return found
