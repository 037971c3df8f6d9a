"""Finds the question or exercise that a learner names."""

import difflib
from collections.abc import Mapping
from typing import TypeVar

Entry = TypeVar("Entry")


def look_up(name: object, entries: Mapping[str, Entry], what: str) -> Entry:
    """The entry of that name, or an error that offers the names there are."""
    if not isinstance(name, str):
        raise TypeError(
            f"The {what}'s name comes first, such as {next(iter(entries))!r}; "
            f"got a {type(name).__name__}."
        )
    if name not in entries:
        close = difflib.get_close_matches(name, entries, n=1)
        offer = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(entries)}."
        raise ValueError(f"There is no {what} named {name!r}. {offer}")
    return entries[name]
