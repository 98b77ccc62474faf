"""Writes Python's Unicode data as the C++ tables that Unicode.cpp includes."""

import itertools
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

POINTS = range(sys.maxunicode + 1)


def list_categories() -> Iterator[str]:
    for name, run in itertools.groupby(POINTS, lambda c: unicodedata.category(chr(c))):
        yield f'CATEGORY({next(run)}, "{name}")'


def list_cases() -> Iterator[str]:
    """The simple mappings, of one character to one. Python has only the full ones."""
    for point in POINTS:
        letter = chr(point)
        lower = letter.lower()[0]
        upper = letter.upper()
        if len(upper) > 1:
            upper = letter.title() if len(letter.title()) == 1 else letter
        if lower != letter or upper != letter:
            yield f"CASE({point}, {ord(lower)}, {ord(upper)})"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "UnicodeCategories.inc").write_text("\n".join(list_categories()) + "\n")
    (folder / "UnicodeCases.inc").write_text("\n".join(list_cases()) + "\n")
