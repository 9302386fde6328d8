"""Delimited text, read as a stream: where its rows start, and the cells of each."""

from __future__ import annotations

import contextlib
import csv
import gzip
import io
import itertools
import json
import re
from pathlib import Path
from typing import IO, Callable, Iterable, Iterator, NamedTuple

MAX_BYTES = 1 << 30
_HEAD_LINES = 200
_SEPARATORS = ";\t|, "
_WORDS = {"true": 1.0, "false": 0.0}
#: Anything that may be a value, in any base and with any separator of thousands.
_VALUE = re.compile(
    r"'?[-+\u2212]?([\d.,]*\d\.?([ed][-+]?\d+)?|0x[\da-f.]+(p[-+]?\d+)?|\d*'[hbd][\da-fxz_]+"
    r"|nan(\(\w*\))?|inf(inity)?|true|false)",
    re.IGNORECASE,
)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|\S+[!?])")
_END = "\uffff"


class NoTable(ValueError):
    """Text in which no line is a header or a row of values."""


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def number(cell: str) -> float:
    """A cell as C, Python, Fortran or a spreadsheet prints it."""
    text = cell.strip().lstrip("'").replace("\u2212", "-").lower()
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"[-+]?0x.*p.*", text):
        return float.fromhex(text)
    return float(re.sub(r"(?<=nan)\(\w*\)$", "", text).replace(",", ".", 1).replace("d", "e"))


@contextlib.contextmanager
def lines_of(path: Path) -> Iterator[Iterator[str]]:
    """The lines of a text file, which may be gzipped, each with its line end."""
    opener: Callable[..., IO[bytes]] = gzip.open if path.suffix.lower() == ".gz" else open  # type: ignore[assignment]
    with opener(path, "rb") as stream:
        # Names and numbers are ASCII, so an 8-bit encoding can differ only in titles and remarks.
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        yield _limited(io.TextIOWrapper(stream, encoding, "replace", newline=""))


def _limited(text: IO[str]) -> Iterator[str]:
    left = MAX_BYTES
    while line := text.readline(left + 1):
        left -= len(line)
        if left < 0:
            raise ValueError(f"it is larger than the {MAX_BYTES >> 20} MiB allowed for text")
        yield line.lstrip("\ufeff").rstrip("\x1a").replace("\0", "\ufffd")


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (re.sub(r"[^\S\r\n]+", " ", line).strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(split([line], separator), [])]


def _is_row(cells: list[str]) -> bool:
    """Whether these cells are mostly values, as a title's are not."""
    filled = [cell for cell in cells if cell]
    values = [c for c in filled if is_value(c) or _SPREADSHEET_ERROR.fullmatch(c)]
    return 2 * len(values) > len(filled) and (not filled[0].startswith("#") or filled[0] in values)


class Start(NamedTuple):
    """``skip`` counts the lines before the rows, and ``titles`` those of them that say anything.

    ``header`` is empty if there is none, and ``sure`` if it holds names that are known.
    """

    skip: int
    separator: str
    width: int
    header: list[str]
    sure: bool
    titles: int


def find_start(path: Path, is_known: Callable[[str], bool]) -> Start:
    """The header is the line above the rows that has the most known names, if most of its are."""
    with lines_of(path) as lines:
        head = list(itertools.islice(lines, _HEAD_LINES))
    best: tuple[int, int, str, list[str]] | None = None
    rows: list[tuple[int, str, list[str]]] = []
    for index, line in enumerate(head):
        if best and _is_row(_cells(line, best[2])):
            break
        for separator in _SEPARATORS:
            cells = _cells(line.lstrip("#% "), separator)
            known = sum(map(is_known, cells))
            if 2 * known > len([cell for cell in cells if cell]) and (not best or known > best[0]):
                best = known, index, separator, cells
        if best is None:
            rows += [(index, *found) for found in _as_row(line)]
            if len(rows) > 20:
                break
    if best:
        _, index, separator, header = best
        for early, _, cells in rows:
            if len([cell for cell in cells if cell]) >= max(len([c for c in header if c]), 2):
                raise ValueError(f"line {early + 1} holds values, but is above the header")
        return Start(index + 1, separator, len(header), header, True, _titles(head[:index]))
    if not rows:
        raise NoTable("it holds no table" if _titles(head) else "it is empty")
    index, separator, cells = rows[0]
    while not cells[-1]:  # a separator at the end of each line
        cells.pop()
    above = [k for k in range(index) if _titles([head[k]])]
    header = _cells(head[above[-1]].lstrip("#% "), separator) if above else []
    while header and not header[-1]:
        header.pop()
    if any(map(is_value, header)) and not head[above[-1]].startswith(("#", "%")):
        if len(header) == len(cells) > 2:  # a first row that is damaged, which must not be skipped
            return Start(above[-1], separator, len(cells), [], False, len(above) - 1)
        header = []
    if len(header) != len(cells) or not all(header[1:]):
        header = []
    return Start(index, separator, len(cells), header, False, len(above) - bool(header))


def is_unknown(cell: str) -> bool:
    """As a simulator prints a number that has unknown bits."""
    return bool(re.fullmatch("[xzu]+", cell, re.IGNORECASE))


def with_unknown_rows(path: Path, start: Start) -> Start:
    """Rows that a design printed before it had values are neither titles nor a header."""
    with lines_of(path) as lines:
        head = list(itertools.islice(lines, start.skip))
    for index, line in enumerate(head):
        cells = _cells(line, start.separator)
        if len(cells) == start.width and all(is_value(c) or is_unknown(c) for c in cells):
            return Start(index, start.separator, start.width, [], False, _titles(head[:index]))
    return start


def _as_row(line: str) -> list[tuple[str, list[str]]]:
    """The separator under which a line is a row of values, if there is one, and its cells."""
    for separator in [s for s in _SEPARATORS if s in line.strip()] or [","]:
        cells = _cells(line, separator)
        if _is_row(cells) and (len(cells) > 1 or separator == ","):
            return [(separator, cells)]
    return []


def _titles(lines: list[str]) -> int:
    return sum(bool(line.strip(_SEPARATORS + '"\r\n')) for line in lines)


class Rows:
    """The rows after the start, each with its line. ``comments`` counts the lines passed over."""

    def __init__(self, path: Path, start: Start) -> None:
        self.path, self.start, self.comments = path, start, 0
        self._record: list[str] = []
        self._line = 0

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        start, self.comments, self._record = self.start, 0, []
        header = [cell.strip("#% ").lower() for cell in start.header]
        last = header[-1] if header else None
        with lines_of(self.path) as lines:
            try:
                for row in split(self._uncommented(lines), start.separator):
                    if len(self._record) > 1:
                        self._check_quotes()
                    self._record.clear()
                    if row == [_END] or not "".join(row).strip():
                        continue
                    if row[-1].strip().lower() == last and header == [
                        cell.strip("#% ").lower() for cell in row
                    ]:
                        continue  # the header again, as in files that were joined
                    yield self._line, row
            except csv.Error as error:
                self._check_quotes()
                raise ValueError(f"line {self._line}: {error}") from None

    def _uncommented(self, lines: Iterator[str]) -> Iterator[str]:
        numbered = itertools.islice(enumerate(lines, 1), self.start.skip, None)
        for count, line in numbered:
            if not self._record:
                if "#" in line and self._is_comment(line):
                    self.comments += 1
                    continue
                self._line = count
            self._record.append(line)
            yield line
        self._record.append(_END)
        yield _END

    def _is_comment(self, line: str) -> bool:
        """Not a row in which a spreadsheet put ``#NUM!`` or ``####`` for the first value."""
        cells = _cells(line, self.start.separator)
        first, *rest = [cell for cell in cells if cell]
        if not first.startswith("#") or _SPREADSHEET_ERROR.fullmatch(first):
            return False
        spoilt = re.fullmatch(r"#[^\s\d.+-]+", first) and len(cells) >= self.start.width
        return not (spoilt and any(map(is_value, rest)))

    def _check_quotes(self) -> None:
        """A quoted cell may span lines, but not the rest of the file or another row."""
        separator = self.start.separator
        for line in self._record[1:]:
            cells = [cell.strip('" \r\n') for cell in line.split(separator)]
            if line == _END or (len(cells) >= self.start.width and any(map(is_value, cells[:-1]))):
                raise ValueError(f"line {self._line} opens a quote and does not close it")

    def line_of(self, row: int) -> int:
        """Found by reading again, since only a message needs it."""
        return next(itertools.islice(Rows(self.path, self.start), row, None))[0]
