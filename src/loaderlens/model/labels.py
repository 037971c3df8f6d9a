"""Indices, sample names and field paths, stored as JSON text so that they keep their type."""

import hashlib
import json
from typing import Any

from loaderlens.model.credentials import scrubbed
from loaderlens.model.text import safe_repr

MAX_LABEL_ITEMS = 4096


def encode_label(value: Any) -> str:
    """Numbers, strings, and lists and tuples of them survive; anything else becomes its repr."""
    return json.dumps(scrubbed(_plain(value, depth=0)))


def without_text(index: Any) -> Any:
    """An index of numbers as it is, and any other as a digest that tells it from the rest."""
    label = json.dumps(_plain(index, depth=0))
    has_text = '"' in label.replace('{"tuple":', "")
    return f"#{hashlib.sha256(label.encode()).hexdigest()[:16]}" if has_text else index


def decode_label(label: str) -> Any:
    try:
        return json.loads(label, object_hook=lambda tagged: tuple(tagged["tuple"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return label


def _plain(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value).__module__.partition(".")[0] in ("numpy", "torch") and hasattr(value, "tolist"):
        return _plain(value.tolist(), depth + 1)
    if isinstance(value, list | tuple | range) and depth < 8:
        items = [_plain(item, depth + 1) for item in value[:MAX_LABEL_ITEMS]]
        return {"tuple": items} if isinstance(value, tuple) else items
    if hasattr(type(value), "__fspath__"):
        return str(value)
    return safe_repr(value, 1000)
