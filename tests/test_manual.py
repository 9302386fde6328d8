"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("emulator", "engine"),
        ("engine", "predictions"),
        ("generated", "traces"),
        ("modules", "spk"),
        ("training", "run"),
    ],
)
def test_the_examples_run(page, result, monkeypatch):
    text, names = (ROOT / "docs" / f"{page}.md").read_text("utf-8"), {}
    if "import torch" in text:
        pytest.importorskip("torch")
    monkeypatch.chdir(ROOT)
    for language, block in CODE.findall(text):
        if language == "python":
            exec(block, names)
    assert result in names


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", CODE.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)(.*?)\)", CODE.sub("", page.read_text("utf-8"))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, link)
