"""Writing a file so that a reader sees the old content or the new, never a part."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable


def replace_file(path: str | os.PathLike[str], write: Callable[[Path], object]) -> None:
    final = Path(path)
    temporary = final.with_name(f".{final.name}.{os.getpid()}{final.suffix or '.png'}")
    try:
        write(temporary)
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)
