"""Takes a live batch apart into fields, and each field into the part of each sample."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loaderlens.model.statistics import FieldStatistics
from loaderlens.model.structure import EVERY, MAX_DEPTH
from loaderlens.text.structures import label, outline, size_ranges
from loaderlens.values.arrays import has_values, plain_torch, view
from loaderlens.values.containers import attributes, children, items, kind_of, loaded_image
from loaderlens.values.statistics import add_numbers
from loaderlens.values.structure.walk import describe

MAX_FIELDS = 32
_MOST_IN_A_RECORD = 8
"""A longer sequence is taken for a collection, and not for a sample's fields."""


@dataclass(eq=False)
class BatchField:
    """`rows` has an item for each sample: an array if `is_numeric`, and else the value itself.

    It is empty if the field cannot be divided among the samples. `arrays` are all its numbers.
    """

    path: str
    description: str
    rows: Any = ()
    arrays: Sequence[NDArray[Any]] = ()
    sample_dim: int = 0
    box_format: str = ""  # as torchvision's BoundingBoxes state it

    @property
    def is_numeric(self) -> bool:
        return len(self.rows) > 0 and len(self.arrays) > 0

    @property
    def is_float(self) -> bool:
        return any(array.dtype.kind == "f" for array in self.arrays if array.size)

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of each row, or of one if they are stacked."""
        stacked = isinstance(self.rows, np.ndarray)
        return [self.rows.shape[1:]] if stacked else [row.shape for row in self.rows]

    @cached_property
    def statistics(self) -> FieldStatistics:
        statistics = FieldStatistics()
        for array in self.arrays:
            add_numbers(statistics, array, array.dtype.name)
        return statistics

    def has_key(self, *keys: str) -> bool:
        """For the keys that libraries prescribe."""
        return self.path.endswith(tuple(f"[{key!r}]" for key in keys))


class BatchFields:
    """`count` is how many samples the batch holds, which a `collate_fn` may have changed."""

    def __init__(self, batch: Any, samples: Sequence[Any], *, batched: bool, custom: bool) -> None:
        self._samples, self._custom = samples, custom
        self.count = len(samples)
        sizes = list(islice(_leading_sizes(batch, 0), 4 * MAX_FIELDS))
        if batched:
            if custom and sizes and not any(self.count in each for each in sizes):
                firsts = Counter(each[0] for each in sizes if each)
                self.count = firsts.most_common(1)[0][0] if firsts else self.count
            found = self._visit(batch, "", 0)
        elif _is_ready_batch(batch, sizes):
            self.count, self._custom = sizes[0][0], True
            found = self._visit(batch, "", 0)
        else:
            self.count = 1
            found = _gather([batch], "", 0)
        fields = list(islice(found, MAX_FIELDS + 1))
        self.fields, self.has_more = fields[:MAX_FIELDS], len(fields) > MAX_FIELDS

    def keeps_order(self) -> bool:
        """Whether some field shows that row n is sample n: it starts with that sample's numbers."""
        for own in islice(_gather(list(self._samples), "", 0), MAX_FIELDS):
            if own.is_numeric and len({row.tobytes() for row in own.rows}) == self.count:
                numeric = (each for each in self.fields if each.is_numeric)
                if any(all(map(_starts_with, each.rows, own.rows)) for each in numeric):
                    return True
        return False

    def _visit(self, value: Any, path: str, depth: int) -> Iterator[BatchField]:
        if kind_of(value) == "sequence" and self._is_by_sample(items(value), depth):
            yield from _gather(list(items(value)), path + EVERY, depth, whole=value)
        elif depth < MAX_DEPTH and (parts := children(value, MAX_FIELDS + 1)):
            for step, child in parts:
                yield from self._visit(child, path + step, depth + 1)
        else:
            yield self._stacked(value, path)

    def _is_by_sample(self, parts: Sequence[Any], depth: int) -> bool:
        if len(parts) != self.count or not parts:
            return False
        if kind_of(parts[0]) == "text":
            return all(kind_of(part) == "text" for part in parts)
        if not self._custom:
            return False
        if depth > 0 or len(parts) > _MOST_IN_A_RECORD:
            return True
        # At the top, a pair of fields must not pass for a batch of two samples.
        pairs = zip(parts, self._samples, strict=False)
        return all(outline(describe(part)) == outline(describe(sample)) for part, sample in pairs)

    def _stacked(self, value: Any, path: str) -> BatchField:
        field = BatchField(path, label(describe(value)), box_format=_box_format(value))
        if (array := numbers_of(value)) is not None:
            field.arrays = [array]
            if self.count in array.shape[: 2 if self._custom else 1]:
                field.sample_dim = array.shape.index(self.count)
                field.rows = np.moveaxis(array, field.sample_dim, 0)
        elif kind_of(value) in ("text", "none"):
            field.rows = [value] * self.count
        return field


def numbers_of(value: Any) -> NDArray[Any] | None:
    """Of a tensor on any device, an array, a decoded image, a number, or lists of numbers."""
    kind = kind_of(value)
    array = view(value)
    if array is None and kind == "tensor":
        with plain_torch():
            is_dense = value.layout is torch.strided and not value.is_nested
            if is_dense and has_values(value) and not (value.is_complex() or value.is_quantized):
                copy = value.detach().cpu().resolve_neg()
                array = view(copy.float() if copy.is_floating_point() else copy.long())
    elif kind == "scalar" or loaded_image(value) or _holds_numbers(value):
        try:
            array = np.asarray(items(value) if kind == "sequence" else value)
        except ValueError:  # ragged
            return None
    return array if array is not None and array.dtype.kind in "biuf" else None


def _starts_with(padded: NDArray[Any], own: NDArray[Any]) -> bool:
    corner = tuple(map(slice, own.shape))
    return padded.ndim == own.ndim and np.array_equal(padded[corner], own, equal_nan=True)


def _holds_numbers(value: Any, depth: int = 0) -> bool:
    if kind_of(value) != "sequence" or depth > 2:
        return False
    return all(kind_of(x) == "scalar" or _holds_numbers(x, depth + 1) for x in items(value))


def _gather(rows: list[Any], path: str, depth: int, whole: Any = None) -> Iterator[BatchField]:
    """The fields of a list that has an item for each sample."""
    arrays = [numbers_of(row) for row in rows]
    if all(array is not None for array in arrays):
        yield _of_arrays(rows, [array for array in arrays if array is not None], path)
        return
    if depth < MAX_DEPTH and (columns := _columns(rows)):
        for step, column in columns.items():
            yield from _gather(column, path + step, depth + 1)
    elif whole is None:
        yield BatchField(path, label(describe(rows[0])), rows)
    else:
        yield BatchField(path.removesuffix(EVERY), label(describe(whole)), rows)


def _columns(rows: list[Any]) -> dict[str, list[Any]]:
    """By step. In lists of annotations, as COCO's are, each key's values make one list."""
    if all(kind_of(row) == "sequence" for row in rows):
        notes = [note for row in rows for note in items(row)]
        if notes and all(type(note) is dict for note in notes):
            keys = [key for key in notes[0] if type(key) is str and all(key in n for n in notes)]
            return {
                f"{EVERY}[{key!r}]": [[note[key] for note in items(row)] for row in rows]
                for key in keys
            }
        lengths = {len(items(row)) for row in rows}
        if len(lengths) > 1 or max(lengths) > _MOST_IN_A_RECORD:
            return {}
    parts = [dict(children(row, MAX_FIELDS + 1)) for row in rows]
    steps = dict.fromkeys(step for part in parts for step in part)
    return {step: [part.get(step) for part in parts] for step in steps}


def _of_arrays(rows: list[Any], arrays: list[NDArray[Any]], path: str) -> BatchField:
    if all(array.ndim == 0 for array in arrays):
        stacked = np.array(arrays)
        return BatchField(path, label(describe(rows[0])), stacked, [stacked])
    first = describe(rows[0])
    filled = [array for array in arrays if array.size] or arrays
    description = label(first)
    if len({array.ndim for array in filled}) == 1:
        kind = first.dtype if first.kind == "tensor" else first.type_name
        description = f"{kind} [{size_ranges([array.shape for array in filled])}]"
    return BatchField(path, description, arrays, arrays, box_format=_box_format(rows[0]))


def _box_format(value: Any) -> str:
    stated = attributes(value).get("format") if kind_of(value) == "tensor" else None
    return str(getattr(stated, "name", "")).lower()


def _leading_sizes(value: Any, depth: int) -> Iterator[tuple[int, ...]]:
    """For each part, the sizes that could be the number of samples."""
    kind = kind_of(value)
    if kind in ("tensor", "array"):
        yield tuple(describe(value).shape or ())[:2]
    elif kind == "sequence" and (depth > 0 or len(items(value)) > _MOST_IN_A_RECORD):
        yield (len(items(value)),)
    elif depth < MAX_DEPTH and (parts := children(value, MAX_FIELDS)):
        if kind == "sequence" and all(
            kind_of(part) not in ("tensor", "array") for _, part in parts
        ):
            yield (len(parts),)
        for _, part in parts:
            yield from _leading_sizes(part, depth + 1)
    else:
        yield ()


def _is_ready_batch(item: Any, sizes: list[tuple[int, ...]]) -> bool:
    """Under ``batch_size=None`` an item is one sample, or a batch that the dataset made."""
    if not sizes or not all(sizes) or len({each[0] for each in sizes}) > 1:
        return False
    arrays = (numbers_of(part) for part in (item, *(part for _, part in children(item, 8))))
    shapes = [array.shape for array in arrays if array is not None]
    are_images = all(len(shape) == 3 and min(shape[0], shape[2]) <= 4 for shape in shapes)
    return not are_images and any(len(shape) > 1 for shape in shapes)
