"""Follows a loader's indices down to the rows that they stand for, without fetching any."""

import uuid
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch.utils import data
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from loaderlens.model.credentials import is_secret_name, scrubbed, unguessable
from loaderlens.model.epoch import Epoch
from loaderlens.model.events import Origins
from loaderlens.model.splits import Basis, DatasetOrigins, RowKeys
from loaderlens.record.splits.columns import (
    Hashes,
    file_keys,
    mixed,
    read_column,
    row_count,
    whole_numbers,
)
from loaderlens.record.splits.transforms import held_steps, is_transform
from loaderlens.record.state.digests import state_kind
from loaderlens.record.state.entries import describe_attribute
from loaderlens.values.attributes import attributes
from loaderlens.values.hashing import hash_text
from loaderlens.values.summary import is_a

Indices = NDArray[np.int64]


class Budget(NamedTuple):
    """The most rows to follow, bytes of a column to digest, and digests to keep."""

    rows: int
    column_bytes: int
    kept: int


WHILE_WATCHING = Budget(2_000_000, 256 << 20, 20_000)
WHILE_DIAGNOSING = Budget(20_000_000, 2 << 30, 2_000_000)
_DEEPEST = 8
_told: deque[int] = deque(maxlen=256)
_tokens: dict[int, tuple[Any, str]] = {}


def read_origins(loader: Any, epoch: Epoch, budget: Budget, *, values: bool) -> DatasetOrigins:
    """Without `values`, transforms have no numbers, and no guess can be tested against a digest."""
    dataset = getattr(loader, "dataset", None)
    datasets = dict(datasets_within(dataset))
    reader, all_used = _Reader(budget), False
    length = epoch.dataset_length
    if not epoch.settings.stream and (length or 0) <= budget.rows:
        used = _used_indices(loader, dataset, length or 0)
        indices, all_used = np.arange(length or 0) if used is None else used, used is not None
        with suppress(Exception):  # rows that cannot be followed are still compared as fetched
            reader.follow(dataset, indices, indices, length, _DEEPEST)
    steps = (held_steps(each, path, values=values) for path, each in datasets.items())
    origins = DatasetOrigins(
        objects={path: _token(each) for path, each in datasets.items()},
        folders=tuple(path for path, each in datasets.items() if _is_folder(each)),
        steps=tuple(chain.from_iterable(steps)),
        rows=reader.row_keys(values=values),
        all_used=all_used,
    )
    return scrubbed(origins)


def origins_event(loader: Any, epoch: Epoch, key: int, *, values: bool) -> Origins | None:
    """For a watched loader that has a name. `key` is the same for all its epochs; one gets it."""
    if loader is None or not epoch.caller.name or key in _told:
        return None
    _told.append(key)
    try:
        return Origins(read_origins(loader, epoch, WHILE_WATCHING, values=values))
    except Exception:
        return None


def datasets_within(
    dataset: Any, path: str = ".dataset", depth: int = _DEEPEST
) -> Iterator[tuple[str, Any]]:
    """The dataset and those beneath it, each with the path that reaches it from the loader."""
    yield path, dataset
    inner = {f".{name}": each for name, each in attributes(dataset).items() if is_a(each, Dataset)}
    if type(dataset) is ConcatDataset:
        inner = {f".datasets[{n}]": each for n, each in enumerate(dataset.datasets[:_DEEPEST])}
    for step, each in inner.items() if depth else ():
        if each is not dataset:
            yield from datasets_within(each, path + step, depth - 1)


def _is_folder(dataset: Any) -> bool:
    fetch = getattr(type(dataset), "__getitem__", None)
    return getattr(fetch, "__module__", "") == "torchvision.datasets.folder"


def _token(thing: Any) -> str:
    """Equal only for the very same object. An `id` could be that of one that has been freed."""
    key = id(thing)
    if key not in _tokens or _tokens[key][0]() is not thing:
        try:
            _tokens[key] = weakref.ref(thing, lambda _: _tokens.pop(key, None)), uuid.uuid4().hex
        except TypeError:
            return uuid.uuid4().hex
    return _tokens[key][1]


def _used_indices(loader: Any, dataset: Any, length: int) -> Indices | None:
    batching = getattr(loader, "batch_sampler", None)
    if batching is not None and type(batching) is not data.BatchSampler:
        return None
    sampler = getattr(loader, "sampler", None) if batching is None else batching.sampler
    held = attributes(sampler)
    if type(sampler) in (data.SequentialSampler, data.RandomSampler, data.DistributedSampler):
        is_whole = held.get("data_source", held.get("dataset")) is dataset
        return np.arange(length) if is_whole else None
    listed = held["indices"] if type(sampler) is data.SubsetRandomSampler else sampler
    numbers = whole_numbers(listed)
    return None if numbers is None else np.unique(numbers)


class _Reader:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._found: dict[Basis, list[tuple[Hashes, Indices]]] = {}
        self._continuous = True

    def follow(
        self, dataset: Any, rows: Indices, asked: Indices, length: int | None, depth: int
    ) -> None:
        """`rows` of this dataset are what the loader gets for the indices `asked`."""
        if not len(rows) or not depth:
            return
        fetch = getattr(type(dataset), "__getitem__", None)
        if fetch is ConcatDataset.__getitem__:
            ends = dataset.cumulative_sizes
            for part, start, end in zip(dataset.datasets, [0, *ends], ends, strict=False):
                own = (start <= rows) & (rows < end)
                self.follow(part, rows[own] - start, asked[own], end - start, depth - 1)
            return
        held = _data_of(dataset)
        inner = [each for each in held.values() if is_a(each, Dataset)]
        lists = [each for each in held.values() if row_count(each) is not None]
        if fetch is Subset.__getitem__:
            inner, lists = [dataset.dataset], [dataset.indices]
        if len(inner) == 1 and len(lists) == 1 and _lists_indices(fetch, lists[0], length):
            self.follow(inner[0], np.asarray(whole_numbers(lists[0]))[rows], asked, None, depth - 1)
        elif len(inner) == 1 and not lists and _hands_on(held, inner[0], length):
            self.follow(inner[0], rows, asked, length, depth - 1)
        else:
            self._read_rows(dataset, held, rows, asked, length)

    def _read_rows(
        self, dataset: Any, held: dict[str, Any], rows: Indices, asked: Indices, length: int | None
    ) -> None:
        counts = {name: row_count(each) or 0 for name, each in held.items()}
        # Beneath a Subset only the user's `__len__` knows the length.
        # A tuple holds settings, such as a folder's extensions, and `classes` holds no rows.
        sizes = [
            counts[n] for n, each in held.items() if type(each) is not tuple and n != "classes"
        ]
        length = length or min((size for size in sizes if size > rows.max()), default=None)
        listed = {name: each for name, each in held.items() if counts[name] == length}
        others = {name: each for name, each in held.items() if name not in listed}
        files = file_keys(list(listed.values()), list(others.values()), rows)
        if files is not None:
            self._add("file", files, asked)

        whole = np.zeros(length or 1, dtype=np.uint64)
        columns = []
        for name, each in listed.items():
            if column := read_column(each, self._budget.column_bytes):
                columns.append(column)
                whole = mixed(whole, column.hashes)
            else:
                others[name] = each
        if len(columns) == len(listed) and any(column.is_content for column in columns):
            self._add("content", whole[rows], asked)
            self._continuous &= any(column.continuous for column in columns)

        digests = [f"{name}={_digest(name, each, dataset)}" for name, each in others.items()]
        context = hash_text(f"{type(dataset).__qualname__} {sorted(digests)}")
        names_rows = bool(columns) and len(columns) == len(listed)
        is_named = names_rows and not any(column.is_content for column in columns)
        if is_named and len(np.unique(whole)) == len(whole):
            self._add("index", mixed(whole[rows], context), asked)
        else:
            everything = int(mixed(whole, np.arange(len(whole), dtype=np.uint64)).sum())
            self._add("index", mixed(rows, context ^ everything), asked)

    def _add(self, basis: Basis, keys: Hashes, asked: Indices) -> None:
        self._found.setdefault(basis, []).append((keys, asked))

    def row_keys(self, *, values: bool) -> tuple[RowKeys, ...]:
        found = []
        for basis, parts in self._found.items():
            keys, indices = (np.concatenate(each) for each in zip(*parts, strict=True))
            if not values:  # the splits of one process still agree
                keys = mixed(mixed(keys, unguessable(1)), unguessable(2))
            share = min(1.0, self._budget.kept / len(keys))
            kept = keys / 2.0**64 <= share
            packed = keys[kept].astype("<u8").tobytes(), indices[kept].astype("<i8").tobytes()
            found.append(RowKeys(basis, *packed, share, basis == "content" and self._continuous))
        return tuple(found)


def _data_of(dataset: Any) -> dict[str, Any]:
    """Its attributes, less its transforms, which differ between splits of the same data."""
    if row_count(dataset) is not None:
        return {"": dataset}
    held = attributes(dataset)
    if is_a(dataset, TensorDataset):
        held |= {f"tensors[{n}]": each for n, each in enumerate(held.pop("tensors"))}
    return {
        name: each
        for name, each in held.items()
        if each is not None and not is_transform(name, each) and not is_secret_name(name)
    }


def _lists_indices(fetch: Any, listed: Any, length: int | None) -> bool:
    """Whether a wrapper's one list holds indices into its dataset, and not labels."""
    numbers = whole_numbers(listed)
    if numbers is None or fetch is Subset.__getitem__:
        return numbers is not None
    return len(np.unique(numbers)) == len(numbers) == length


def _hands_on(held: dict[str, Any], inner: Any, length: int | None) -> bool:
    """Whether a wrapper asks its dataset for the index that it was given."""
    if length is None:
        return len(held) == 1
    return length in map(row_count, _data_of(inner).values())


def _digest(name: str, value: Any, owner: Any) -> object:
    """By content where that can be read, and else by which object it is."""
    kind = state_kind(type(value))
    is_plain = kind == "value" and not callable(value)
    if is_plain or (kind in ("array", "sequence", "mapping", "set") and _holds_data(value)):
        entry = describe_attribute(name, value, values=False, contents=True)[0]
        if entry.digest:
            return entry.digest
    return _token(value) if hasattr(type(value), "__weakref__") else _token(owner)


def _holds_data(value: Any) -> bool:
    """A digest of a container of other objects would cover only their types."""
    if type(value) not in (list, tuple, dict) or not value:
        return True
    first = next(iter(value.values() if type(value) is dict else value))
    return state_kind(type(first)) in ("value", "array", "sequence", "mapping")
