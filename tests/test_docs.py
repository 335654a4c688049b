"""Run each page's examples in order, in a folder that holds the sample as `photos`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w+)(?: file=(\S+))?\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page", ["README", "docs/searching", "docs/evaluating", "docs/recipes", "docs/methods"]
)
def test_examples_run(page, sample, tmp_path, monkeypatch):
    shutil.copytree(sample, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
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
