"""What MkDocs needs beyond pages that also read well in the repository."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    """The README is the first page."""
    readme = (ROOT / "README.md").read_text("utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """A link into the source becomes its path, and each public name is described once."""
    loader, shown = griffe.GriffeLoader(search_paths=[ROOT, ROOT / "emulator"]), set()

    def new_members(directive: re.Match[str]) -> str:
        package = directive[1].partition(".")[0]
        if package not in loader.modules_collection:
            loader.load(package)
        module = loader.modules_collection[directive[1]]
        own = {module[name].canonical_path: name for name in module.exports}
        names = [
            name for path, name in own.items() if path not in shown and not module[name].is_module
        ]
        shown.update(own)
        return f"{directive[0]}\n    options: {{members: {names}}}"

    markdown = re.sub(r"\[[^]]*\]\(\.\./([^)]*)\)", r"`\1`", markdown)
    return re.sub(r"(?m)^::: (\S+)$", new_members, markdown)
