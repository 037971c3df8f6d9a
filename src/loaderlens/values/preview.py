"""A few real values of samples and of their batch, as short text."""

import enum
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.collation import SamplePreview
from loaderlens.model.credentials import (
    HIDDEN,
    is_named_secret,
    is_secret_name,
    without_remembered,
    without_secrets,
)
from loaderlens.model.structure import CONTAINERS
from loaderlens.model.text import clip
from loaderlens.values.arrays import view
from loaderlens.values.containers import (
    children,
    classify,
    kind_of,
    length_of,
    packed_items,
    traits_of,
)
from loaderlens.values.thumbnail import thumbnail

MAX_FIELDS = 24
MAX_VALUES = 4
"""Of a tensor, and of a sequence that is longer than `MAX_SHORT`."""
MAX_SHORT = 6
MAX_ROWS = 8
MAX_TEXT = 160
_MAX_DEPTH = 12
_MAX_STRING = 40
_MAX_SEARCHED = 400


def value_text(value: Any, path: str = "") -> str:
    """A number or a string as a cell shows it. No `__repr__` of the user's runs."""
    if value is None or issubclass(type(value), (bool, np.bool_)):
        return str(value)
    if path and is_secret_name(path):
        return HIDDEN
    if issubclass(type(value), (float, np.floating)):
        return _float_text(
            float.__float__(value) if issubclass(type(value), float) else float(value)
        )
    if issubclass(type(value), (int, np.integer)):
        whole = int.__index__(value) if issubclass(type(value), int) else int(value)
        return int.__repr__(whole) if whole.bit_length() < 100 else f"{whole.bit_length()}-bit int"
    if issubclass(type(value), str):
        return _string_text(value, path)
    if issubclass(type(value), bytes):
        return clip(repr(bytes.__getitem__(value, slice(_MAX_SEARCHED))), _MAX_STRING)
    if issubclass(type(value), PurePath):
        return clip(PurePath.__str__(value), _MAX_STRING)
    if issubclass(type(value), enum.Enum):
        return clip(f"{type(value).__name__}.{value._name_}", _MAX_STRING)
    return "PIL image" if "image" in traits_of(value) else clip(type(value).__name__, _MAX_STRING)


def _string_text(value: str, path: str) -> str:
    """Its start and its end. A credential is known by its whole form, so it is starred first."""
    start, end = (
        str.__getitem__(value, s) for s in (slice(_MAX_SEARCHED), slice(-_MAX_SEARCHED, None))
    )
    if is_named_secret(start, path):
        return HIDDEN
    if str.__len__(value) > _MAX_SEARCHED and without_secrets(start) != start:
        end = ""  # The credential may go on, with nothing at the end to tell it by.
    start, end = (without_secrets(without_remembered(text)) for text in (start, end))
    return clip(
        repr(start if len(start) <= _MAX_STRING else f"{start[:24]}…{end[-14:]}"), 2 * _MAX_STRING
    )


def _float_text(number: float) -> str:
    if 1000 <= abs(number) < 1e8:
        return f"{number:.1f}"
    text = f"{number:.2g}" if abs(number) < 0.1 else f"{number:.4g}"
    return text + ".0" if text.lstrip("-").isdigit() else text


def preview(position: int, sample: Any) -> SamplePreview:
    reader = _Reader()
    text = clip(reader.read(sample, "", 0), MAX_TEXT)
    for path, value in reader.possible_images:
        if picture := thumbnail(value):
            return SamplePreview(position, text, picture, path, reader.cells)
    return SamplePreview(position, text, cells=reader.cells)


def batch_cells(batch: Any, count: int) -> dict[str, tuple[str, ...]]:
    """Each of the first rows as text, for the first fields of a batch of `count`."""
    cells: dict[str, tuple[str, ...]] = {}
    waiting = [("", batch)]
    for _ in range(4 * MAX_FIELDS):
        if not waiting or len(cells) >= MAX_FIELDS:
            break
        path, value = waiting.pop()
        array = None if is_secret_name(path) else view(value)
        if array is not None and array.size:
            rows = np.atleast_1d(array)[:MAX_ROWS]
            cells[path] = _row_texts(rows)
        elif kind_of(value) == "sequence" and _is_gathered(value, count):
            cells[path] = tuple(value_text(item, path) for item in packed_items(value)[:MAX_ROWS])
        else:
            waiting += [(path + step, child) for step, child in reversed(_shown(value))]
    return cells


def _row_texts(rows: NDArray[Any]) -> tuple[str, ...]:
    """All values of short vectors, with spaces between them; of any other rows, the first."""
    if rows.ndim == 2 and rows.shape[1] <= MAX_SHORT:
        return tuple(" ".join(map(value_text, row)) for row in rows.tolist())
    corners: Any = (slice(None), *[0] * (rows.ndim - 1))
    return tuple(map(value_text, rows[corners].tolist()))


def _is_gathered(sequence: Any, count: int) -> bool:
    return length_of(sequence) == count > 0 and kind_of(packed_items(sequence)[0]) == "text"


def _shown(value: Any) -> list[tuple[str, Any]]:
    if kind_of(value) != "sequence":
        return children(value, MAX_FIELDS)
    is_record = issubclass(type(value), tuple) and length_of(value) <= MAX_FIELDS
    return children(value, MAX_FIELDS if is_record or length_of(value) <= MAX_SHORT else MAX_VALUES)


def _key_text(kind: str, step: str) -> str:
    if kind == "sequence":
        return ""
    return f"{without_secrets(step[1:-1])}: " if kind == "mapping" else f"{step[1:]}="


class _Reader:
    """Writes a sample as one line, and keeps the values that it passes."""

    def __init__(self) -> None:
        self.cells: dict[str, tuple[str, ...]] = {}
        self.possible_images: list[tuple[str, Any]] = []
        self.visits = 0

    def read(self, value: Any, path: str, depth: int) -> str:
        self.visits += 1
        kind, traits = classify(type(value))
        if kind in CONTAINERS:
            return "…" if depth >= _MAX_DEPTH else self.container(value, path, depth)
        if kind in ("tensor", "array") or "image" in traits:
            self.possible_images.append((path, value))
        if kind not in ("tensor", "array"):
            self.cells[path] = (value_text(value, path),)
            return self.cells[path][0]
        name = "tensor" if kind == "tensor" else "array"
        array = view(value)
        if array is None and kind == "array" and np.asarray(value).dtype.kind in "US":
            array = np.ndarray.view(value, np.ndarray)
        if array is None:
            return f"{name}(…)"
        shown = self.cells[path] = tuple(
            value_text(v, path) for v in array.flat[:MAX_VALUES].tolist()
        )
        inner = ", ".join((*shown, "…") if array.size > len(shown) else shown)
        shape = f", shape={list(array.shape)}" if array.ndim > 1 or array.size > MAX_VALUES else ""
        return f"{name}([{inner}]{shape})" if array.ndim else f"{name}({inner})"

    def container(self, value: Any, path: str, depth: int) -> str:
        kind = kind_of(value)
        parts = []
        for step, child in _shown(value):
            if len(self.cells) >= MAX_FIELDS or self.visits > 4 * MAX_FIELDS:
                parts.append("…")
                break
            parts.append(_key_text(kind, step) + self.read(child, path + step, depth + 1))
        if kind == "sequence" and length_of(value) > len(parts) and parts[-1:] != ["…"]:
            parts.append(f"… {length_of(value) - len(parts):,} more")
        inner = ", ".join(parts)
        if kind == "sequence":
            return f"({inner})" if issubclass(type(value), tuple) else f"[{inner}]"
        return f"{{{inner}}}" if kind == "mapping" else f"{type(value).__name__}({inner})"
