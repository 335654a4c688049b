"""Conditions on attached columns, also on those that release 0.1.0 stored as text."""

import numpy as np
import pytest

import cbir_tasks as cbir
from cbir_tasks.files import values

COLUMNS = {
    "path": ["a", "b", "c"],
    "taken": ["31.01.2020", "01.02.2026", "NA"],
    "exif": ["2016:06:23 16:32:50", "2026:01:01 00:00:00", "2026:01:01 08:00:00"],
    "price": ["1,10", "1.200,00", "9,50"],
    "typed": ["1.10", "12.5", "9"],
    "version": ["1.1", "1.10", "12e3"],
    "country": ["NA", "DE", None],
    "month": ["2020-01", "2026-02", None],
    "short": ["31.01.20", "01.02.26", None],
    "spoiled": ["2020-01-31", "unknown", None],
}


@pytest.fixture(scope="module", params=["read", "as text"])
def store(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    cbir.import_vectors(np.arange(3.0)[:, None], folder, COLUMNS["path"], "v")
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "as text":
            patch.setattr(values, "typed", lambda column: column)
        cbir.annotate(folder, COLUMNS)
        patch.setattr(values, "typed", lambda column: column)
        cbir.annotate(folder, {"path": ["a", "b"], "unsure": ["01/02/2020", "03/04/2026"]})
    return cbir.open_store(folder)


@pytest.mark.parametrize(
    ("condition", "paths"),
    [
        ("taken >= 2026-01-01", "b"),
        ("taken < 31 Jan 2026", "a"),
        ("taken = 2020-01-31", "a"),
        ("taken != 31.01.2020", "b"),
        ("exif <= 2026-01-01", "abc"),
        ("exif = 2016:06:23 16:32:50", "a"),
        ("exif > 1/1/2026 7:00 AM", "c"),
        ("price > 9", "bc"),
        ("price = 1.1", "a"),
        ("price < 9,5", "a"),
        ("price >= 1,2k", "b"),
        ("typed < 10", "ac"),
        ("typed = 1.10", "a"),
        ("version = 1.1", "a"),
        ("version = 1.10", "b"),
        ("version = 12e3", "c"),
        ("version = 2", ""),
        ("country = NA", "a"),
        ("country < E", "b"),
        ("month >= 2021-01", "b"),
        ("spoiled = 2020-01-31", "a"),
        ("unsure = 01/02/2020", "a"),
    ],
)
def test_values_are_compared_by_what_they_mean(store, condition, paths):
    assert "".join(store.query(vector=[0], where=condition)["path"].to_pylist()) == paths


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("unsure >= 2026-01-01", "'01/02/2020' is ambiguous"),
        ("unsure = 2020-02-01", "'01/02/2020' is ambiguous"),
        ("taken >= 01/02/2026", "'01/02/2026' is ambiguous"),
        ("taken >= 2026-01", "'2026-01' is not a date"),
        ("taken >= 2026", "Cannot compare taken"),
        ("taken >= yesterday", "'yesterday' is not a date"),
        ("short >= 2026-01-01", "'31.01.20' is not a date.*four-digit year"),
        ("short >= 01.01.26", "four-digit year"),
        ("spoiled >= 2026-01-01", "'unknown' is not a date"),
        ("country >= 2026-01-01", "'DE' is not a date"),
        ("month >= 2026-01-01", "'2020-01' is not a date"),
        ("price > 1,000", "decimals or thousands"),
        ("typed = 1.1", "it has '1.10'"),
        ("version = 12000", "it has '12e3'"),
    ],
)
def test_text_is_never_silently_compared_with_a_date_or_a_number(store, condition, message):
    with pytest.raises(cbir.CbirError, match=message):
        store.query(vector=[0], where=condition)


def test_conditions_are_joined_by_and_but_a_value_may_hold_that_word(tmp_path):
    cbir.import_vectors(np.eye(3), tmp_path, list("abc"), "v")
    titles = ["war and peace", "war and peace", "x and n > 1"]
    cbir.annotate(tmp_path, {"path": list("abc"), "title": titles, "n": [1, 2, 3]})
    store = cbir.open_store(tmp_path)
    for condition, rows in {
        "title ~ war AND n > 1": [1],
        "title = war and peace": [0, 1],
        "title = war and peace and n < 2 && path != b": [0],
        "n > 0 and title = 'x and n > 1'": [2],
    }.items():
        assert store.select(where=condition).tolist() == rows
    with pytest.raises(cbir.CbirError, match="but not by 'or'"):
        store.select(where="title ~ war or n > 1")
    with pytest.raises(cbir.CbirError, match="Did you mean 'title'"):
        store.select(where="path ~ a and titel ~ war")
