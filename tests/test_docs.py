"""Run each page's examples in order, in a folder that holds the sample as `photos`."""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cbir_tasks as cbir
from cbir_tasks.descriptors import registry
from docs import generate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w+)(?: file=(\S+))?\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page",
    [
        "README",
        "docs/searching",
        "docs/evaluating",
        "docs/recipes",
        "docs/models",
        "docs/methods",
        "docs/duplicates",
        "docs/instances",
    ],
)
def test_examples_run(page, sample, tmp_path, monkeypatch):
    shutil.copytree(sample, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(registry, "_added", {})
    names, ran = {}, 0
    for skipped, language, file, text in BLOCK.findall((ROOT / f"{page}.md").read_text()):
        if file:
            Path(file).write_text(text)
        elif language == "sh" and not skipped:
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", text], capture_output=True, text=True
            )
            assert done.returncode == 0, text + done.stderr
            ran += 1
        elif language == "python" and not skipped:
            exec(text, names)
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@pytest.mark.parametrize("file", generate.pages(), ids=lambda file: file.name)
def test_generated_pages_are_current(file):
    assert file.read_text("utf-8") == generate.pages()[file], "Run `make docs`."


def test_the_reference_has_every_public_name():
    assert sorted(sum(generate.SECTIONS.values(), [])) == cbir.__all__  # noqa: RUF017
    public = {name for name in vars(cbir.Store) if not name.startswith("_")}
    assert {name.partition(".")[2] for name, _ in generate.members("Store")} == {"", *public}


DOCSTRINGS = {
    name: inspect.getdoc(value)
    for public in cbir.__all__
    for name, value in generate.members(public)
    if ">>>" in inspect.getdoc(value)
    or (inspect.isfunction(value) and name.partition(".")[0] in (name, "Store"))
}


@pytest.fixture(scope="module")
def indexed(sample, tmp_path_factory):
    """A folder with `photos` and their store, and a copy to put it back from."""
    folder = tmp_path_factory.mktemp("reference")
    cbir.index(shutil.copytree(sample, folder / "here/photos"), folder / "here/photos.cbir")
    return folder / "here", shutil.copytree(folder / "here", folder / "copy")


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_the_examples_of_the_reference_run(name, indexed, monkeypatch):
    here, copy = indexed
    shutil.rmtree(here)
    monkeypatch.chdir(shutil.copytree(copy, here))
    monkeypatch.setattr(registry, "_added", {})
    names = {"cbir": cbir, "store": cbir.open_store("photos.cbir")}
    examples = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], names, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, tried = runner.run(examples)
    assert (failed, tried > 0) == (0, True)
