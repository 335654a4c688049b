"""A descriptor that fails on one image costs that image, and one that fails on all costs none."""

import sys
import threading

import numpy as np
import pytest

import cbir_tasks as cbir
from tests.conftest import complaints
from tests.indexing.test_faults import interrupt
from tests.support.album import album_fixture, counts, recipe, run  # noqa: F401

NAN, RAISE, EXIT = 1, 2, 3
REASONS = {
    NAN: "descriptor picky returned NaN or infinity",
    RAISE: "descriptor picky failed: ValueError('no faces at https://example.org/find')",
    EXIT: "descriptor picky failed: SystemExit(0)",
}


def picky(shade_of=lambda tile: tile.rgb[0, 0, 2], **declared):
    """A recipe whose descriptor misbehaves on certain shades of blue."""

    def one(tile):
        shade = shade_of(tile)
        if shade == RAISE:
            error = ValueError("no faces at https://example.org/find?token=secret")
            error.lock = threading.Lock()  # It cannot be pickled.
            raise error
        if shade == EXIT:
            sys.exit(0)
        return tile.rgb.mean((0, 1)) * (np.nan if shade == NAN else 1)

    many = "batch" in declared
    cbir.descriptor("picky", **declared)((lambda tiles: [*map(one, tiles)]) if many else one)
    return recipe("picky", "picky")


@pytest.mark.parametrize(
    ("declared", "options"),
    [({}, {"partition_size": 1}), ({"batch": 4}, {}), ({"batch": 4}, {"workers": 1})],
)
def test_only_the_faulty_images_are_skipped(album, declared, options):
    album.fill(10)
    expected = album.expected()
    faulty = {"001 a.bmp": NAN, "001 copy.bmp": NAN, "004 b.bmp": RAISE, "009 c.bmp": EXIT}
    for path, shade in faulty.items():
        album.put(path, 50, shade)
    summary = album.index([recipe(), picky(**declared)], **{"partition_size": 99} | options)
    assert counts(summary) == {"added": 10, "skipped": 4, "computed": 10}
    assert album.skipped() == {path: REASONS[shade] for path, shade in faulty.items()}
    assert album.stored("picky") == album.stored("color") == expected
    assert (album.index(())["snapshot"], cbir.verify(album.store)["damaged"]) == (1, [])


@pytest.mark.parametrize("change", ["version", "recipes", "recipes after an interruption"])
def test_the_skip_is_tried_again_after_a_change(album, change):
    album.fill(3)
    album.index()
    album.index(picky())
    album.put("bad.bmp", 50, NAN)
    if "interruption" in change:
        interrupt(album)
    else:
        assert counts(album.index()) == {"unchanged": 3, "skipped": 1}
    if change == "version":
        album.index(picky(lambda tile: 0, version=2))
    else:
        album.index(drop_recipes="picky")
    assert (album.stored("color"), album.skipped()) == (album.expected(), {})


def test_a_passing_fault_skips_nothing(album):
    album.fill(3)
    shades = iter([0, RAISE])
    assert counts(album.index(picky(lambda tile: next(shades, 0)))) == {"added": 3, "computed": 3}


@pytest.mark.parametrize(("shade", "workers"), [(NAN, 0), (EXIT, 0), (RAISE, 1)])
def test_a_descriptor_that_fails_on_all_fails_the_run(album, shade, workers):
    album.fill(40)
    album.index()
    with pytest.raises(cbir.CbirError, match=r"Descriptor picky .* works on no other"):
        album.index(picky(lambda tile: shade), workers=workers)
    assert (album.open().snapshot, album.stored(), album.receipts()) == (1, album.expected(), [])


@pytest.mark.parametrize("good_calls", [0, 2])
def test_a_descriptor_that_breaks_one_night_costs_no_image(album, good_calls):
    album.fill(9)
    album.index(picky())
    old, shades = album.stored(), iter([0] * good_calls)
    for number in range(4):
        album.put(f"{number:03}.bmp", 50 + number)
    with pytest.raises(cbir.CbirError, match="works on no other"):
        album.index(picky(lambda tile: next(shades, RAISE)), partition_size=9)
    assert album.stored() == old
    album.index(picky())
    assert album.stored() == album.expected()


def test_a_query_names_the_file_and_a_folder_of_queries_passes_over_it(album, caplog):
    album.fill(3)
    album.index(picky(batch=4))
    album.put("001 bad.bmp", 50, NAN)
    with pytest.raises(cbir.CbirError, match=f"001 bad.bmp as a query: {REASONS[NAN]}"):
        album.open().query([album.source / "000.bmp", album.source / "001 bad.bmp"])
    rows = album.open().query(album.source, k=1).to_pylist()
    assert [row["path"] for row in rows] == ["000.bmp", "001.bmp", "002.bmp"]
    assert "Passed over 1 " in caplog.text and "001 bad.bmp" in caplog.text


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("sys.exit()", "Cannot load the plugin"),
        ("cbir.descriptor('mine')(lambda tile: sys.exit())", "mine failed: SystemExit"),
        (
            "cbir.descriptor('mine', columns=lambda _: sys.exit())(lambda tile: 1)",
            "mine failed to name its columns",
        ),
    ],
)
def test_a_plugin_that_exits_fails_the_command(album, monkeypatch, code, words):
    album.fill(2)
    (album.folder / "mine.py").write_text(f"import sys, cbir_tasks as cbir\n{code}")
    monkeypatch.setenv("CBIR_PLUGINS", str(album.folder / "mine.py"))
    result = run(*album.index_command("mine"))
    assert (result.returncode, len(complaints(result))) == (1, 1), result.stderr
    assert words in result.stderr
