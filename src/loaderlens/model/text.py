"""Users' text and objects, made safe to store."""

from typing import Any


def clip(text: str, limit: int) -> str:
    """Cut text to `limit` characters, and escape the lone surrogates that UTF-8 cannot hold."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return text.encode("utf-8", "backslashreplace").decode()


def safe_repr(value: Any, limit: int = 80) -> str:
    """A bounded `repr` that never raises."""
    try:
        return clip(repr(value[:limit] if type(value) in (str, bytes) else value), limit)
    except Exception:
        return f"<{type(value).__name__} whose repr raises>"


def safe_str(value: Any, limit: int) -> str:
    """A bounded `str` that never raises."""
    try:
        return clip(str(value), limit)
    except Exception:
        return f"<{type(value).__name__} whose str raises>"


def name_of(thing: Any) -> str:
    """The name by which a user knows a function, class or callable object."""
    name = getattr(thing, "__name__", None)
    return clip(name if isinstance(name, str) else type(thing).__name__, 120)
