"""Counts and lists as findings, notes and views all write them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.text import safe_repr

_PLURALS = {"index": "indices", "entry": "entries", "copy": "copies"}

_SHORTEST_RANGE = 4


def plural(number: int, noun: str, many: str | None = None) -> str:
    """``sample`` or ``samples``; with `many`, also ``is`` or ``are``."""
    if number == 1:
        return noun
    *qualifiers, last = noun.split(" ")
    regular = last + ("es" if last.endswith(("s", "x", "sh", "tch")) else "s")
    return many or " ".join([*qualifiers, _PLURALS.get(last, regular)])


def counted(number: int, noun: str, many: str | None = None) -> str:
    """``1 batch``, ``1,200 batches``."""
    return f"{number:,} {plural(number, noun, many)}"


def join(parts: Iterable[object], limit: int = 8) -> str:
    """``a, b and c``, or past the limit ``a, b and 7 more``."""
    items = list(parts)
    texts = [str(item) for item in items[:limit]]
    if len(items) > limit:
        texts.append(f"{len(items) - limit:,} more")
    return f"{', '.join(texts[:-1])} and {texts[-1]}" if len(texts) > 1 else "".join(texts)


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def capital(text: str) -> str:
    """Start a sentence. Unlike `str.capitalize`, this leaves the rest alone."""
    return text[:1].upper() + text[1:]


def listing(values: Iterable[Any], limit: int = 8) -> str:
    """Values in the order given, with runs as ranges, such as ``4, 9 and 900 more``."""
    items = values if isinstance(values, list | np.ndarray) else list(values)
    if len(items) and isinstance(items[0], int | np.integer):
        try:
            numbers = np.asarray(items)
        except ValueError:
            numbers = np.empty(0, dtype=object)
        if numbers.dtype.kind in "iu":
            return _number_listing(numbers, limit)
    shown = [safe_repr(item, 60) for item in items[:limit]]
    rest = [f"{len(items) - limit:,} more"] if len(items) > limit else []
    return join(shown + rest, limit + 1)


def _number_listing(numbers: NDArray[Any], limit: int) -> str:
    run_ends = np.append(np.flatnonzero(np.diff(numbers) != 1) + 1, len(numbers))
    parts: list[str] = []
    place = 0
    while place < len(numbers) and len(parts) < limit:
        end = int(run_ends[np.searchsorted(run_ends, place, side="right")])
        if end - place >= _SHORTEST_RANGE and numbers[place] >= 0:
            parts.append(f"{numbers[place]}–{numbers[end - 1]}")
            place = end
        else:
            parts.append(str(numbers[place]))
            place += 1
    if place < len(numbers):
        parts.append(f"{len(numbers) - place:,} more")
    return join(parts, limit + 1)


def numbered(noun: str, values: Iterable[Any], limit: int = 8) -> str:
    """``index 4``, ``indices 4 and 9``, ``epochs 0 and 1``."""
    items = values if isinstance(values, list | np.ndarray) else list(values)
    return f"{plural(len(items), noun)} {listing(items, limit)}"


def article(noun: str) -> str:
    if noun == "None":
        return "`None`"
    return f"{'an' if noun[:1].lower() in 'aeio' else 'a'} {noun}"
