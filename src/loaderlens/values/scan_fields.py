"""Tallies the structure and the numbers of many samples, one field at a time.

A call into torch or numpy costs more than a small sample does, so small ones are measured joined.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loaderlens.model.scan import MINUS_INFINITY, Aspect, BadSample, Cause, Tally
from loaderlens.model.statistics import FieldStatistics
from loaderlens.model.structure import CONTAINERS, EVERY, MAX_DEPTH, MAX_ITEMS, MAX_KEYS
from loaderlens.values.arrays import plain_torch, view
from loaderlens.values.containers import classify, entries, items, loaded_image, step_to
from loaderlens.values.statistics import add_numbers

_MAX_FIELDS = 1024
_JOINED_UP_TO = 1 << 22
_PYTHON_NUMBERS = frozenset({bool, int, float})
_SHAPE, _DTYPE = attrgetter("shape"), attrgetter("dtype")

Column = Sequence[Any]
Indices = Sequence[int]
"""The dataset index of each value of a column. Inside a list, an index comes once for each item."""


class FieldTallier:
    """Adds blocks of samples to a tally."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._measured: dict[str, list[Indices]] = {}
        self._opened: set[int] = set()

    def add(self, samples: Column, indices: Indices) -> None:
        with plain_torch(), torch.no_grad():
            self._column(samples, indices, "", depth=0, in_list=False)
        for path, groups in self._measured.items():
            self._tally.statistics[path].batches += len(set(chain.from_iterable(groups)))
        self._measured.clear()

    def _column(
        self, values: Column, indices: Indices, path: str, *, depth: int, in_list: bool
    ) -> None:
        """The items of a list (`in_list`) may differ as they like, so only their numbers count."""
        for cls, column, owners in _groups(list(map(type, values)), values, indices):
            kind, traits = classify(cls)
            if not in_list:
                self._note(Aspect(path, "type"), [_type_name(cls)], owners)
            if kind in ("tensor", "array"):
                self._arrays(column, owners, path, in_list)
            elif kind == "scalar":
                self._numbers(path, _from_numbers(column), owners)
            elif "image" in traits:
                self._images(column, owners, path, in_list)
            elif kind in CONTAINERS and depth < MAX_DEPTH:
                column, owners = self._without_cycles(column, owners)
                ids = set(map(id, column))
                self._opened |= ids
                open_up = self._sequences if kind == "sequence" else self._records
                for step, children, child_owners in open_up(column, owners, path, in_list):
                    inside = in_list or step == EVERY
                    self._column(
                        children, child_owners, path + step, depth=depth + 1, in_list=inside
                    )
                self._opened -= ids

    def _without_cycles(self, values: Column, indices: Indices) -> tuple[Column, Indices]:
        if self._opened.isdisjoint(map(id, values)):
            return values, indices
        places = [place for place, value in enumerate(values) if id(value) not in self._opened]
        return [values[place] for place in places], [indices[place] for place in places]

    def _records(
        self, values: Column, indices: Indices, path: str, in_list: bool
    ) -> Iterator[tuple[str, Column, Indices]]:
        records = list(map(entries, values))
        for keys, column, owners in _groups(list(map(tuple, records)), records, indices):
            kind = classify(type(values[0]))[0]
            steps = [step_to(kind, key) for key in keys[:MAX_KEYS]]
            if not in_list:
                self._note(Aspect(path, "keys"), [tuple(sorted(steps))], owners)
            children = zip(*[record.values() for record in column], strict=True)
            for step, child in zip(steps, children, strict=False):
                yield step, child, owners

    def _sequences(
        self, values: Column, indices: Indices, path: str, in_list: bool
    ) -> Iterator[tuple[str, Column, Indices]]:
        """A short tuple, or a short list that is the whole sample, is a record: `(x, y)`."""
        if not values or isinstance(values[0], range | bytearray | memoryview):
            return
        rows = values if type(values[0]) in (list, tuple) else list(map(items, values))
        lengths = list(map(len, rows))
        is_tuple = isinstance(values[0], tuple)
        if is_tuple or not path:
            longest = MAX_ITEMS if is_tuple else 4
            keys = [length if length <= longest else None for length in lengths]
        else:
            keys = [None] * len(rows)
        for length, column, owners in _groups(keys, rows, indices):
            if length is None:
                yield from self._lists(column, owners, path, in_list)
                continue
            columns = list(zip(*column, strict=True))
            mixed = len(set(map(type, column[0]))) > 1
            if not in_list:
                is_record = not path and (is_tuple or mixed)
                aspect = Aspect(path, "items") if is_record else Aspect(path, "size", 0, 1)
                self._note(aspect, [length], owners)
            for place, children in enumerate(columns):
                yield f"[{place}]", children, owners

    def _lists(
        self, rows: Column, indices: Indices, path: str, in_list: bool
    ) -> Iterator[tuple[str, Column, Indices]]:
        lengths = list(map(len, rows))
        if not in_list:
            self._note(Aspect(path, "size", 0, 1), lengths, indices)
        joined = list(chain.from_iterable(rows))
        if not joined:
            return
        if set(map(type, joined)) <= _PYTHON_NUMBERS:
            self._numbers(path, _from_numbers(joined), indices, lengths)
        else:
            yield EVERY, joined, np.repeat(indices, lengths).tolist()

    def _images(self, images: Column, indices: Indices, path: str, in_list: bool) -> None:
        if not in_list:
            self._note(Aspect(path, "mode"), [image.mode for image in images], indices)
        for image, index in zip(images, indices, strict=True):
            if loaded_image(image):
                self._numbers(path, view(np.asarray(image)), [index])

    def _arrays(self, arrays: Column, indices: Indices, path: str, in_list: bool) -> None:
        if getattr(arrays[0], "is_nested", False):
            return
        for dtype, column, owners in _groups(list(map(_DTYPE, arrays)), arrays, indices):
            name = _dtype_name(dtype)
            shapes = list(map(_SHAPE, column))
            same_shape = shapes.count(shapes[0]) == len(shapes)
            if not in_list:
                self._note_shapes(shapes[:1] if same_shape else shapes, name, owners, path)
            sizes = [prod(shapes[0])] * len(shapes) if same_shape else list(map(prod, shapes))
            joined = None
            if len(column) > 1 and sum(sizes) <= _JOINED_UP_TO:
                with suppress(RuntimeError, TypeError, NotImplementedError):  # sparse, or on a GPU
                    joined = _numbers_of(_join(column, same_shape))
            if joined is not None:
                self._numbers(path, joined, owners, sizes, name)
                continue
            for array, index in zip(column, owners, strict=True):
                self._numbers(path, _numbers_of(array), [index], dtype=name)

    def _note_shapes(self, shapes: Column, dtype: str, indices: Indices, path: str) -> None:
        """One shape stands for all. `torch.tensor([])` has a dtype and dimensions by accident."""
        ndims = [None if shape == (0,) else len(shape) for shape in shapes]
        for ndim, column, owners in _groups(ndims, shapes, indices):
            if ndim is not None:
                self._note(Aspect(path, "ndim"), [ndim], owners)
                self._note(Aspect(path, "dtype"), [dtype], owners)
            for dim, sizes in enumerate(zip(*column, strict=True)):
                self._note(Aspect(path, "size", dim, len(column[0])), sizes, owners)

    def _note(self, aspect: Aspect, variants: Column, indices: Indices) -> None:
        """One variant stands for all."""
        aspects = self._tally.aspects
        is_full = aspect not in aspects and len(aspects) >= 8 * _MAX_FIELDS
        if not is_full and aspects.get(aspect, {}) is not None:
            groups = _groups(variants, indices, indices)
            self._tally.add_variants(aspect, {key: [owners] for key, _, owners in groups})

    def _numbers(
        self,
        path: str,
        numbers: NDArray[Any] | None,
        indices: Indices,
        sizes: Sequence[int] | None = None,
        dtype: str | None = None,
    ) -> None:
        """`sizes` says how many of the numbers each index has, if not equally many."""
        if numbers is None:
            return
        fields = self._tally.statistics
        statistics = fields.get(path) or FieldStatistics()
        if path in fields or len(fields) < _MAX_FIELDS:
            fields[path] = statistics
            self._measured.setdefault(path, []).append(indices)
        before = statistics.non_finite
        add_numbers(statistics, numbers, dtype or numbers.dtype.name)
        if statistics.non_finite == before:
            return
        ends = np.cumsum(sizes or [numbers.size // len(indices)] * len(indices))
        for index, part in zip(indices, np.split(numbers.ravel(), ends[:-1]), strict=True):
            if not np.isfinite(part).all():
                self._non_finite(index, path, part)

    def _non_finite(self, index: int, path: str, numbers: NDArray[Any]) -> None:
        tests: dict[str, Any] = {"NaN": np.isnan, "+inf": np.isposinf, MINUS_INFINITY: np.isneginf}
        counts = {name: count for name, test in tests.items() if (count := test(numbers).sum())}
        name = MINUS_INFINITY if counts.keys() == {MINUS_INFINITY} else ""
        earlier = self._tally.bad.get(index)
        # Minus infinity may be a mask, so it must not hide a NaN in a later field.
        if earlier is None or (earlier.cause.name == MINUS_INFINITY and not name):
            held = ", ".join(f"{count:,} {value}" for value, count in counts.items())
            detail = f"sample{path} holds {held}"
            self._tally.bad[index] = BadSample(index, Cause("non-finite", name, path), detail)


def _groups(
    keys: Sequence[Hashable], values: Column, indices: Indices
) -> list[tuple[Any, Column, Indices]]:
    """Each key, with the values and indices that have it."""
    if not keys:
        return []
    if keys.count(keys[0]) == len(keys):
        return [(keys[0], values, indices)]
    groups: dict[Hashable, tuple[list[Any], list[int]]] = {}
    for key, value, index in zip(keys, values, indices, strict=True):
        column, owners = groups.setdefault(key, ([], []))
        column.append(value)
        owners.append(index)
    return [(key, column, owners) for key, (column, owners) in groups.items()]


def _type_name(cls: type) -> str:
    """Classes that a loop would not tell apart have one name, as JSON's 1 and 1.5 do."""
    kind, traits = classify(cls)
    if "image" in traits:
        return "PIL image"
    if kind == "text":
        return "str" if issubclass(cls, str) else "bytes"
    names = {"scalar": "number", "none": "None", "sequence": "sequence", "mapping": "mapping"}
    return (names | {"tensor": "tensor", "array": "numpy array"}).get(kind, cls.__name__)


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, np.dtype):
        return "text" if dtype.kind in "SU" else dtype.name
    return str(dtype).removeprefix("torch.")


def _from_numbers(numbers: Column) -> NDArray[Any] | None:
    return view(np.array(numbers))


def _join(arrays: Column, same_shape: bool) -> Any:
    if not isinstance(arrays[0], torch.Tensor):
        return np.concatenate(arrays, axis=None)
    if same_shape:
        return torch.stack(list(arrays))
    return torch.cat([each if each.ndim == 1 else each.reshape(-1) for each in arrays])


def _numbers_of(array: Any) -> NDArray[Any] | None:
    if isinstance(array, torch.Tensor):
        return view(array.float() if array.dtype is torch.bfloat16 else array)
    return view(array)
