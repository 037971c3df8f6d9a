"""Users' text and objects, made safe to store and to print."""

import re
import sys
import unicodedata
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from loaderlens.model.credentials import without_remembered, without_secrets

Shown = TypeVar("Shown")

_PAST_THE_CUT = 400
"""A credential that the cut would halve is known only by what follows, as a password by its @."""
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STAND_INS = {
    "→": "->",
    "←": "<-",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "µ": "u",
    "±": "+-",
    "×": "x",
    "·": "|",
    "✓": "+",
    "✗": "x",
    "⚠": "!",
    "\N{EN DASH}": "-",
    "\N{EM DASH}": "-",
    "\N{MINUS SIGN}": "-",
}


def clip(text: str, limit: int) -> str:
    """Cut text to `limit` characters, star its credentials, and escape lone surrogates."""
    text = without_secrets(text[: limit + _PAST_THE_CUT])
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return text.encode("utf-8", "backslashreplace").decode()


def safe_repr(value: Any, limit: int = 80) -> str:
    """A bounded `repr` that never raises."""
    is_text = type(value) in (str, bytes)
    try:
        return clip(repr(value[: limit + _PAST_THE_CUT] if is_text else value), limit)
    except Exception:
        return f"<{type(value).__name__} whose repr raises>"


def safe_str(value: Any, limit: int) -> str:
    """A bounded `str` that never raises."""
    try:
        return clip(without_remembered(str(value)), limit)
    except Exception:
        return f"<{type(value).__name__} whose str raises>"


def name_of(thing: Any) -> str:
    """The name by which a user knows a function, class or callable object."""
    name = getattr(thing, "__name__", None)
    return clip(name if isinstance(name, str) else type(thing).__name__, 120)


def without_controls(text: str) -> str:
    """Escape what would move a terminal's cursor or reorder its text. Lines and tabs stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def printable(text: str, encoding: str | None = None) -> str:
    """Text that is safe to print: no controls, and nothing that stdout's encoding lacks."""
    text = without_controls(text)
    encoding = encoding or getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = [char for char in set(text) if not char.encode(encoding, "ignore")]
    return text.translate({ord(char): _stand_in(char) for char in lacking})


def _stand_in(char: str) -> str:
    if char in _STAND_INS:
        return _STAND_INS[char]
    if "\u2580" <= char <= "\u25ff":  # blocks and shapes, of which bars are drawn
        return "." if char in "░▁□○" else "#"
    if "\u2500" <= char <= "\u257f":  # lines
        return {"─": "-", "│": "|"}.get(char, "+")
    plain = unicodedata.normalize("NFKC", char)
    return plain if plain.isascii() else ascii(char)[1:-1]


def text_twin(method: Callable[[Shown], str]) -> Callable[[Shown], str]:
    """Mark the `__repr__` of a result, so that printing it is safe in any terminal."""

    @wraps(method)
    def twin(self: Shown) -> str:
        return printable(method(self))

    return twin
