"""Writes a fetch's indices into its record, without reading them before torch does."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from loaderlens.model.caching import cached
from loaderlens.model.labels import without_text
from loaderlens.record.spool import format as fmt
from loaderlens.record.spool.writer import CellFile, Spool
from loaderlens.record.tracebacks import hidden_frame
from loaderlens.values.attributes import class_attribute
from loaderlens.values.reprs import without_own_code

_STORES: tuple[Any, ...] = (list, tuple, range, deque, set, frozenset, dict, np.ndarray)


def stored_indices(batch: Any) -> list[Any] | None:
    """None if reading the batch would use it up, or run the user's code."""
    cls = type(batch)
    if cls is torch.Tensor:
        return list(batch)
    return list(iter(batch)) if _is_store(cls) else None


@cached
def _is_store(cls: type) -> bool:
    own = class_attribute(cls, "__iter__")
    bases = [base for base in _STORES if own is base.__iter__]
    return bool(bases) and (bases[0] is not np.ndarray or cls is np.ndarray)


def write_header(
    spool: Spool,
    record: memoryview,
    task: int,
    indices: list[Any],
    columns: int,
    flags: int,
    *,
    values: bool,
) -> None:
    """The indices come straight after it, and are written in the same step."""
    count = len(indices)
    write = fmt.header(count).pack_into
    if not count or type(indices[0]) is int or _is_number(indices[0]):
        try:
            write(record, 0, task + 1, count, columns, flags | fmt.NUMBERED, *indices)
            return
        except (struct.error, TypeError):
            pass
    labels = [_label_id(spool, index, values=values) for index in indices]
    write(record, 0, task + 1, count, columns, flags | fmt.LABELLED, *labels)
    spool.flush()


def _label_id(spool: Spool, index: Any, *, values: bool) -> int:
    plain = without_own_code(index)
    return spool.ids.label_id(plain if values else without_text(plain))


def _is_number(index: Any) -> bool:
    cls = type(index)
    # A tensor of one index would pass for a number.
    return (
        not index.ndim if cls in (torch.Tensor, np.ndarray) else issubclass(cls, int | np.integer)
    )


@hidden_frame
def as_drawn(batch: Any, on_index: Callable[[Any], None]) -> Iterator[Any]:
    """Stands in for a batch that makes its indices one by one, such as a generator."""
    for index in batch:
        on_index(index)
        yield index


def with_last_index(
    spool: Spool, records: CellFile, record: memoryview, indices: list[Any], *, values: bool
) -> memoryview:
    """The record, with a cell more in each column for the last of `indices`."""
    count, columns = record[fmt.F_COUNT], record[fmt.F_COLUMNS]
    record = records.lengthen(record, columns)
    for column in reversed(range(columns)):
        old = fmt.HEADER_CELLS + column * count
        new = old + column
        record[new : new + count] = record[old : old + count]
        record[new + count] = 0
    record[fmt.F_COUNT] = count + 1
    flags, last = record[fmt.F_FLAGS], indices[-1]
    if flags & fmt.NUMBERED and _is_number(last) and abs(number := _as_int(last)) < 1 << 63:
        record[fmt.HEADER_CELLS + count] = number
        return record
    for place in range(0 if flags & fmt.NUMBERED else count, count + 1):
        record[fmt.HEADER_CELLS + place] = _label_id(spool, indices[place], values=values)
    record[fmt.F_FLAGS] = flags & ~fmt.NUMBERED | fmt.LABELLED
    spool.flush()
    return record


def _as_int(index: Any) -> int:
    return int.__index__(index) if issubclass(type(index), int) else int(index)
