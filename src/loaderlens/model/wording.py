"""Counts and lists as findings, notes and views all write them."""

from collections.abc import Iterable

_PLURALS = {"index": "indices", "entry": "entries", "copy": "copies"}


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
