"""The files decide as they are now: links, and what happened since indexing."""

import shutil

import pytest

import cbir_tasks as cbir
from tests.copies.scenes import age, groups, indexed, photo, reasons


@pytest.fixture
def pair(source):
    photo().save(source / "a.jpg", quality=90)
    shutil.copy(source / "a.jpg", source / "b.jpg")
    photo("coffee").save(source / "other.jpg")
    return source


def test_links_are_neither_originals_nor_removable(source):
    photo().save(source / "the real file.jpg")
    (source / "a.jpg").symlink_to("the real file.jpg")
    (source / "the real file, again.jpg").hardlink_to(source / "the real file.jpg")
    found = indexed(source).duplicates()
    links = {"a.jpg": "link", "the real file, again.jpg": "link"}
    assert groups(found) == [{"the real file.jpg": "original"} | links]
    assert found["frees"].null_count == 3


def test_a_link_out_of_the_source_stands_for_no_real_file(source, tmp_path):
    photo().save(tmp_path / "outside.png")
    (source / "a.png").symlink_to(tmp_path / "outside.png")
    photo().save(source / "inside.jpg")
    assert not len(indexed(source).duplicates(removable=True))
    shutil.copy(tmp_path / "outside.png", source / "inside.png")
    kinds = {"inside.png": "original", "inside.jpg": "near", "a.png": "link"}
    assert groups(indexed(source).duplicates()) == [kinds]


def test_a_copy_that_a_link_leads_to_stays(source):
    photo().save(source / "a.png")
    photo().save(source / "b.jpg")
    (source / "album.jpg").symlink_to("b.jpg")
    kinds = {"a.png": "original", "b.jpg": "link", "album.jpg": "link"}
    assert groups(indexed(source).duplicates()) == [kinds]


def test_a_copy_with_another_name_frees_nothing(pair, tmp_path):
    store = indexed(pair)
    size = (pair / "b.jpg").stat().st_size
    assert store.duplicates()["frees"].to_pylist() == [None, size]
    (tmp_path / "elsewhere").hardlink_to(pair / "b.jpg")
    assert store.duplicates()["frees"].to_pylist() == [None, 0]


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("fate", ["deleted", "overwritten", "emptied", "cut short", "a link"])
def test_the_last_real_file_is_never_a_copy(pair, fate, edited):
    store, file = indexed(pair), pair / "a.jpg"
    data = file.read_bytes()
    file.unlink()
    if fate == "overwritten":
        photo("rocket").save(file)
    elif fate == "a link":
        file.symlink_to("b.jpg")
    elif fate != "deleted":
        file.write_bytes(data[: len(data) // 2] if fate == "cut short" else b"")
    kind = {"emptied": "unconfirmed", "cut short": "unconfirmed", "a link": "link"}.get(fate)
    expected = [{"b.jpg": "original", "a.jpg": kind}] if kind else []
    assert groups(store.duplicates(edited=edited)) == expected


def test_an_original_that_was_reduced_becomes_the_copy(pair):
    store = indexed(pair)
    photo().resize((200, 133)).save(pair / "a.jpg")
    age(pair / "a.jpg", 9)
    found = store.duplicates()
    assert groups(found) == [{"b.jpg": "original", "a.jpg": "near"}]
    assert found["width"].to_pylist() == [400, 200]
    assert found["size"][1].as_py() == (pair / "a.jpg").stat().st_size


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_without_the_source_rows_are_unconfirmed(pair, mount_point_stays, caplog):
    photo().resize((200, 133)).save(pair / "c.jpg")
    store = indexed(pair)
    shutil.rmtree(pair)
    if mount_point_stays:
        pair.mkdir()
    found = store.duplicates(edited=True)
    assert groups(found) == [dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], "unconfirmed")]
    assert set(reasons(found).values()) == {"the source cannot be read"}
    assert found["frees"].null_count == 3
    assert "unconfirmed" in caplog.text


def test_an_archive_is_read_like_a_folder(pair, tmp_path):
    photo().resize((200, 133)).save(pair / "c.jpg")
    archive = shutil.make_archive(tmp_path / "all", "zip", pair)
    cbir.index(f"zip://::{archive}", tmp_path / "store", "tiles-color", workers=0)
    kinds = {"a.jpg": "original", "b.jpg": "exact", "c.jpg": "near"}
    assert groups(cbir.open_store(tmp_path / "store").duplicates()) == [kinds]
