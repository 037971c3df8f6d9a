"""Numbers the values of one fetch, so that each can be followed from step to step."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import replace
from torch.utils.data import Dataset
from xxhash import xxh3_64_intdigest

from loaderlens.model.credentials import unguessable
from loaderlens.model.steps import Value
from loaderlens.run.inspection.pictures import picture, pixels_of, sketch, smoother_shape
from loaderlens.values.arrays import view
from loaderlens.values.containers import entries, kind_of, loaded_image, traits_of
from loaderlens.values.structure.walk import fingerprint
from loaderlens.values.summary import (
    MAX_KEYS,
    is_a,
    key_text,
    pandas_class,
    stored_items,
    stored_mapping,
    summarize,
)

MAX_PICTURES = 100
_MAX_DEPTH = 4
_MAX_VISITS = 200
_RECORD_LENGTH = 8
_HASHED_NUMBERS = 1 << 22
_HASHED_ITEMS = 2000
_MEASURED_NUMBERS = 1 << 26
_PLAIN = (bool, int, float, str, bytes)


@dataclass
class _Sighting:
    number: int
    content: tuple[Any, ...]
    # Weak, or else the fetch would keep every image that it makes, and none of its files close.
    reference: Callable[[], Any] | None
    awaits_pixels: bool


class ValueTable:
    """With `values` false it keeps types, shapes and fingerprints, but no contents."""

    def __init__(self, *, values: bool, picture_side: int, on_sight: Callable[[Any], None]) -> None:
        self.values: list[Value] = []
        self._with_contents, self._picture_side, self._on_sight = values, picture_side, on_sight
        self._sightings: dict[int, _Sighting] = {}
        self._pictures = 0
        self._visits = 0

    def number(self, value: Any, name: str = "", made_by: int | None = None) -> int:
        """The same number for as long as the object lives unchanged."""
        self._visits = 0
        with np.errstate(all="ignore"):
            return self._number(value, name, made_by, _MAX_DEPTH)

    def _number(self, value: Any, name: str, made_by: int | None, depth: int) -> int:
        self._visits += 1
        parts: dict[str, int] = {}
        digest = 0
        with suppress(Exception):  # one odd object must not end the user's fetch
            self._on_sight(value)
            for step, part in _parts(value) if depth else ():
                if self._visits < _MAX_VISITS:
                    parts[step] = self._number(part, name + step, made_by, depth - 1)
            digest = self._fingerprint(value, parts)
        numbers = view(value)
        content = type(value), digest, parts, None if numbers is None else numbers.shape
        last = self._sightings.get(id(value))
        if last and (last.reference is None or last.reference() is value):
            if last.content == content:
                return last.number
            if last.awaits_pixels:
                # PIL decodes a file on first use. It is the same image, and can now be described.
                maker = self.values[last.number].made_by
                self.values[last.number] = self._describe(value, name, digest, parts, maker)
                last.content, last.awaits_pixels = content, False
                return last.number
        self.values.append(self._describe(value, name, digest, parts, made_by))
        awaits_pixels = "image" in traits_of(value) and not loaded_image(value)
        sighting = _Sighting(len(self.values) - 1, content, _reference(value), awaits_pixels)
        self._sightings[id(value)] = sighting
        return sighting.number

    def _fingerprint(self, value: Any, parts: dict[str, int]) -> int:
        if parts:
            digests = [self.values[part].fingerprint for part in parts.values()]
            length = summarize(value, values=False, depth=0).length
            return _digest([length, *parts, *digests]) if all(digests) else 0
        numbers = np.asarray(value) if loaded_image(value) else view(value)
        if numbers is not None:
            if _is_too_large(value):
                return 0
            stride = -(-numbers.size // _HASHED_NUMBERS)
            return xxh3_64_intdigest((numbers.flat[::stride] if stride > 1 else numbers).tobytes())
        if base := pandas_class(value):
            rows = value if base.__name__ == "Index" else value.iloc
            return fingerprint([value.shape, rows[:: len(value) // _HASHED_ITEMS + 1].to_numpy()])
        if type(value) in (list, tuple, dict, set):
            items = list(islice(value.items() if type(value) is dict else value, _HASHED_ITEMS))
            return _digest((len(value), items)) if _is_plain(items) else 0
        is_simple = kind_of(value) in ("scalar", "text", "none", "opaque")
        return fingerprint(value) if is_simple else 0

    def _describe(
        self, value: Any, name: str, digest: int, parts: dict[str, int], made_by: int | None
    ) -> Value:
        with_contents = self._with_contents and not _is_too_large(value)
        summary = summarize(value, values=with_contents, name=name, depth=0)
        if summary.sort in ("text", "path", "sequence", "mapping") or summary.withheld:
            digest = unguessable(digest)
        described = Value(summary, digest, made_by, parts)
        with suppress(Exception):
            if with_contents and (pixels := pixels_of(value)) is not None:
                described = replace(
                    described, sketch=sketch(pixels), smoother_as=smoother_shape(value)
                )
                self._pictures += 1
                if self._pictures <= MAX_PICTURES:
                    described = replace(described, thumbnail=picture(pixels, self._picture_side))
        return described


def _digest(plain: Any) -> int:
    return xxh3_64_intdigest(ascii(plain).encode())


def _parts(value: Any) -> list[tuple[str, Any]]:
    if (mapping := stored_mapping(value)) is not None:
        # So many keys are a lookup table, and not the fields of a record.
        pairs = stored_items(mapping) if dict.__len__(mapping) <= MAX_KEYS else ()
        return [(f"[{key_text(key)}]", item) for key, item in pairs]
    if kind_of(value) in ("namedtuple", "object") and not is_a(value, Dataset):
        public = [(f".{key}", part) for key, part in entries(value).items() if key[0] != "_"]
        return public[:MAX_KEYS]
    if not is_a(value, (list, tuple)):
        return []
    base: Any = tuple if is_a(value, tuple) else list
    items = list(islice(base.__iter__(value), MAX_KEYS + 1))
    is_record = base is tuple and len(items) <= _RECORD_LENGTH
    if not is_record and _is_plain(items):
        return []
    kept = items if len(items) <= MAX_KEYS and base is tuple else items[:_RECORD_LENGTH]
    return [(f"[{place}]", item) for place, item in enumerate(kept)]


def _is_plain(items: Any, depth: int = 2) -> bool:
    """Only numbers and strings, or short rows of them."""
    return all(
        type(item) in _PLAIN
        or (depth > 0 and type(item) in (list, tuple) and _is_plain(item[:MAX_KEYS], depth - 1))
        for item in items
    )


def _is_too_large(value: Any) -> bool:
    """Measuring all of a dataset's data, or of a mapped file, could take minutes."""
    numbers = view(value)
    limit = _HASHED_NUMBERS if is_a(value, np.memmap) else _MEASURED_NUMBERS
    return numbers is not None and numbers.size > limit


def _reference(value: Any) -> Callable[[], Any] | None:
    try:
        return weakref.ref(value)
    except TypeError:
        return None
