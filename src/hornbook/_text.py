"""Small helpers for the text that people read."""

import unicodedata
from collections.abc import Sequence

_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    r"""Spell out the characters that would steer a terminal, or that a page cannot hold.

    >>> print(printable("año\x1b[2J"))
    año\x1b[2J
    """
    if text.isprintable():
        return text
    return "".join(ascii(mark)[1:-1] if _steers(mark) else mark for mark in text)


def _steers(mark: str) -> bool:
    return (
        unicodedata.category(mark) in ("Cc", "Cs", "Cn", "Zl", "Zp")
        or unicodedata.bidirectional(mark) in _DIRECTION_CONTROLS
    )


def shortened(text: str, length: int) -> str:
    """Cut text to `length` characters, and show the cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun.

    >>> counted(1, "row"), counted(1200, "class", "classes")
    ('1 row', '1,200 classes')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 5) -> str:
    """Join items as in a sentence.

    >>> listed("abc"), listed("abcd", most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else [*items]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
