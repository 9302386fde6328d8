"""The manual's examples run, and its links lead somewhere."""

import importlib
import inspect
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


WITH_CODE = [page for page in PAGES if "```python" in page.read_text("utf-8")]
#: Packages that a page's examples may need, and that not every install has.
OPTIONAL = ("torch", "snntorch", "nir", "cocotb", "jax")


@pytest.mark.exhaustive
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.stem)
def test_the_examples_run_and_print_what_the_page_shows(page, scratch, capsys):
    """A text block after a Python one is its output, where ... stands for anything."""
    blocks = CODE.findall(page.read_text("utf-8"))
    shutil.copytree(ROOT / "examples", scratch / "examples")
    names = {"__name__": page.stem}
    for number, ((language, block), (after, shown)) in enumerate(
        zip(blocks, [*blocks[1:], ("", "")])
    ):
        if language != "python":
            continue
        for package in re.findall(rf"(?m)^(?:import|from) ({'|'.join(OPTIONAL)})\b", block):
            pytest.importorskip(package)
        (scratch / f"block{number}.py").write_text(block, "utf-8")
        exec(compile(block, scratch / f"block{number}.py", "exec"), names)
        printed = capsys.readouterr().out
        if after == "text" and "print(" in block:
            pattern = ".*".join(map(re.escape, shown.strip().split("...")))
            assert re.fullmatch(pattern, printed.strip(), re.DOTALL), printed


@pytest.mark.parametrize(
    "module", re.findall(r"(?m)^::: (\S+)", (ROOT / "docs" / "api.md").read_text())
)
def test_every_public_function_and_class_has_a_docstring(module):
    if module.startswith("ipu_impl"):
        pytest.importorskip("torch")
    module = importlib.import_module(module)
    public = {name: getattr(module, name) for name in module.__all__}
    own = {k: v for k, v in public.items() if inspect.isroutine(v) or inspect.isclass(v)}
    # A dataclass without a docstring is given its signature for one.
    assert [k for k, v in own.items() if (v.__doc__ or f"{k}(").startswith(f"{k}(")] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", CODE.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)(.*?)\)", CODE.sub("", page.read_text("utf-8"))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, link)
