"""What the emulator raises."""

from __future__ import annotations

from typing import Any


class CodeletError(Exception):
    """A codelet, or the graph around it, is at fault.

    Attributes:
        check: the name of the check that failed, such as ``"out-of-bounds"`` or ``"race"``.
        vertex, field, index, tile, worker: where it failed; ``None`` where one does not apply.
            The index of a two-dimensional field is a pair.
        location: ``"file:line"`` in the codelet's source, where it is known.
    """

    def __init__(
        self,
        message: str,
        *,
        check: str = "",
        vertex: str | None = None,
        field: str | None = None,
        index: int | tuple[int, int] | None = None,
        tile: int | None = None,
        worker: int | None = None,
        location: str | None = None,
    ) -> None:
        super().__init__(message)
        self.check = check
        self.vertex = vertex
        self.field = field
        self.index = index
        self.tile = tile
        self.worker = worker
        self.location = location


def host_line(added_at: str) -> str:
    """The last line of a message about a vertex that a C++ program added."""
    return f"\n  the vertex was added at {added_at}" if added_at else ""


class CompileError(CodeletError):
    """A codelet could not be compiled. The message holds the compiler's diagnostics.

    Attributes:
        cure: flags with which it does compile, if any were found.
        codelets: the file that they are for.
    """

    cure: tuple[str, ...] = ()
    codelets: Any = None


class Unavailable(CompileError, OSError):
    """The emulator cannot run on this machine, whatever the codelet. The message says why."""


class GraphError(CodeletError, ValueError):
    """A graph is malformed. This is found before anything runs."""


class TileMemoryError(GraphError):
    """A graph needs more memory on some tile than the tile has."""
