"""Whole numbers as a design holds them: words of so many bits, which may be signed or unknown."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple, Optional, Sequence

import numpy as np

from snnref.files.arrange import arranged
from snnref.files.fields import Field
from snnref.files.reading import AXES, Contents, Request
from snnref.spec import UsageError

#: A word's bits as an unsigned number, or ``None`` if any of them is unknown.
Bits = Optional[int]


class Word(NamedTuple):
    bits: int
    signed: bool

    @classmethod
    def holding(cls, low: float, high: float) -> Word:
        """The narrowest that holds a range."""
        top, bottom = max(int(high), 0), max(~int(low), 0)
        if low >= 0:
            return cls(max(top.bit_length(), 1), False)
        return cls(max(top, bottom).bit_length() + 1, True)

    @classmethod
    def parse(cls, text: str) -> Word:
        found = re.fullmatch(r"([su])([1-9]\d?)", text.strip().lower())
        if not found or int(found[2]) > 64:
            raise UsageError(
                f"--bits takes a sign and up to 64 bits, as in v=s12 or v=u8: {text!r}"
            )
        return cls(int(found[2]), found[1] == "s")

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{self.bits}"


def declared(request: Request, name: str) -> tuple[Word, bool]:
    """A signal's word, and whether the user gave it. If not, it follows from its range."""
    names = request.names
    for written, text in request.reading.bits.items():
        if request.name(written) not in request.known:
            raise UsageError(f"--bits names {written}, which is no signal of this neuron")
        if request.name(written) == name:
            return Word.parse(text), True
    if name in (*AXES, "spikes", "spikes0"):
        return Word(63, False), False
    ends = names.ranges.get(f"{name}0" if name in names.states else name)
    if ends is None:
        raise ValueError(
            f"{name} has no range in the model, so its sign is not known: "
            f"declare it, as in --bits {name}=s16 or --bits {name}=u16"
        )
    return Word.holding(*ends), False


def decoded(name: str, words: Sequence[Bits], word: Word, request: Request) -> np.ndarray:
    """An unknown word of an output becomes NaN, which the judge fails."""
    largest = max((bits for bits in words if bits is not None), default=0)
    if largest >> word.bits:
        raise ValueError(
            f"{name} holds {largest:#x}, which does not fit {word}: give its width, as in "
            f"--bits {name}={Word(min(largest.bit_length(), 64), word.signed)}"
        )
    if word.bits > 64 or (largest >> 63 and not word.signed):
        raise ValueError(f"{name} is wider than int64")
    sign = word.signed << word.bits - 1
    values = [np.nan if bits is None else (bits ^ sign) - sign for bits in words]
    if None not in words:
        return np.array(values, np.int64)
    if name not in request.names.known_outputs:
        raise ValueError(f"the input {name} has unknown bits in row {words.index(None)}")
    return np.array(values, np.float64)


def tabled(
    request: Request,
    fields: Sequence[Field],
    columns: Mapping[int, np.ndarray],
    rows: int,
    stem: str,
) -> Contents:
    """Each field takes its own of the decoded columns, as in any other table."""
    for field in fields:
        field.chunks = [(0, None, np.stack([columns[k] for k in field.columns], 1))]
    return arranged(request, fields, rows, lambda row: f"row {row}", stem)


def check_integer(request: Request) -> None:
    if not request.names.integer:
        raise ValueError("it holds words of bits, which only an integer model can take")
