"""The list of removable files, from the command and from the page."""

import json
import os
import shutil
import subprocess

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import cbir_tasks as cbir
from cbir_cli import cli
from tests.copies.scenes import age, indexed, photo
from tests.support.album import CBIR
from tests.support.browsers import browser  # noqa: F401

MARKUP = '<b onload=x> & "it\'s" a very long name that must be shown whole.png'


@pytest.fixture
def store(source):
    photo().save(source / "a.png")
    age(source / "a.png", 1)
    shutil.copy(source / "a.png", source / MARKUP)
    photo().resize((200, 133)).save(source / "small.jpg")
    (source / "link.png").symlink_to("a.png")
    return indexed(source)


def run(*words):
    return CliRunner().invoke(cli, ["duplicates", *map(str, words)])


def test_the_command_lists_full_paths_and_what_they_free(store, source, monkeypatch):
    monkeypatch.setattr("cbir_cli.tune_own_process", lambda: None)
    monkeypatch.setattr("cbir_cli.options.keep_pandas_from_arrow", lambda: None)
    spare = [source / MARKUP, source / "small.jpg"]
    done = run(store.location, "--removable")
    assert done.stdout.splitlines() == list(map(str, spare))
    assert f"2, which frees {sum(f.stat().st_size for f in spare) / 1000:.3g} kB" in done.stderr
    rows = json.loads(run(store.location, "--removable", "--json").stdout)
    assert [row["full_path"] for row in rows] == list(map(str, spare))
    assert "a symbolic link to a.png" in run(store.location).stdout
    assert run(store.location, "-0", "--csv").exit_code == 2

    # Read by lines, this name would remove the original.
    odd = [source / "a.png\nb.png", source / os.fsdecode(b"caf\xe9.png")]
    for file in odd:
        shutil.copy(source / "a.png", file)
    indexed(source)
    done = run(store.location, "--removable")
    assert (done.stdout, "Add -0" in str(done.exception)) == ("", True)
    names = run(store.location, "--removable", "-0").stdout_bytes.split(b"\0")
    assert sorted(names) == sorted([b"", *map(os.fsencode, spare + odd)])


def test_a_saved_or_narrowed_table_is_shown_too(store, tmp_path):
    found = store.duplicates()
    found.to_pandas().to_csv(tmp_path / "found.csv", index=False)
    for table in (tmp_path / "found.csv", found.to_pandas()):
        assert store.show(table).html().count("Can go") == 2
    assert store.show(found.select(["group", "path", "kind"])).html().count("data:image/jpeg") == 4
    assert "None were found" in store.show(found[:0]).html()
    store.show(found).save(tmp_path / "found.png")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_person_chooses_on_the_page_and_saves_the_list(store, source, tmp_path, browser):  # noqa: F811
    shutil.copy(source / "a.png", source / "a.png\nb.png")
    store = indexed(source)
    store.show(store.duplicates()).save(tmp_path / "page.html")
    page, faults = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", lambda fault: faults.append(fault))
    page.on("console", lambda message: faults.append(message.text))
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#list")).to_have_value(f"{source / MARKUP}\n{source}/small.jpg\n")
    expect(page.get_by_text("Not on the list")).to_be_visible()
    page.locator(".file", has_text="small.jpg").get_by_label("Can go").uncheck()
    expect(page.locator("#freed")).to_have_text(f"{(source / MARKUP).stat().st_size / 1000:.1f} kB")
    with page.expect_download() as download:
        page.get_by_text("Save the list").click()
    assert download.value.path().read_text() == f"{source / MARKUP}\n"
    page.get_by_text("Copy the list").click()
    expect(page.locator("#done")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == f"{source / MARKUP}\n"
    page.get_by_alt_text("a.png", exact=True).click()
    expect(page.locator("#caption")).to_contain_text("400 \N{MULTIPLICATION SIGN} 266")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#caption .name")).to_have_text(MARKUP)
    assert not faults


def test_folders_and_files_whose_names_are_not_utf8_are_printed_as_they_are(sample, tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9 \\x41")).mkdir()
    for name in (b"a.jpg", b"a \xff.jpg"):
        copy = shutil.copy(sample / "cat/00.jpg", folder / os.fsdecode(name))
    cbir.index(folder, store := folder.with_suffix(".cbir"), "hu", workers=0)
    words = [*CBIR, "duplicates", store, "-0", "--out", tmp_path / "page.html"]
    assert subprocess.check_output(words) == os.fsencode(copy) + b"\0"
