"""C++ identifiers for a model's names: the names themselves, wherever that is safe."""

from __future__ import annotations

import re
import unicodedata
from typing import Iterable

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
operator or or_eq private protected public register reinterpret_cast requires return short signed
sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = """
assert bcmp complex errno i386 linux math_errhandling sched_priority stderr stdin stdout unix I
"""
RESERVED = frozenset((_KEYWORDS + _MACROS).split())


def _spelt(character: str) -> str:
    if character.isascii():
        return character if character.isalnum() else "_"
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if not greek:
        return f"u{ord(character):04x}"
    word = greek[2].lower().replace("lamda", "lambda")
    return word if greek[1] == "SMALL" else word.title()


def identifier(name: str) -> str:
    """In ASCII, and clear of the keywords and of what the standard headers may define."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    word = re.sub("_+", "_", "".join(map(_spelt, letters))).lstrip("_")
    word = word if word[:1].isalpha() else f"n{word}"
    like_a_macro = word[0].isupper() and len(word) > 2 and not word.endswith("_")
    return f"{word}_" if word in RESERVED or like_a_macro else word


class Scope:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    def fresh(self, name: str) -> str:
        word, count = identifier(name), 1
        stem = word.rstrip("_")
        while word in self.taken:
            count += 1
            word = identifier(f"{stem}_{count}")
        self.taken.add(word)
        return word

    def assign(self, names: Iterable[str]) -> dict[str, str]:
        """Names that need no change come first, so that no other takes their place."""
        order = sorted(dict.fromkeys(names), key=lambda k: identifier(k) != k or k in self.taken)
        return {name: self.fresh(name) for name in order}
