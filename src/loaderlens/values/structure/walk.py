"""Finds the structure and the fingerprint of live values.

All samples of a batch are walked together, one field at a time, so that the work for each sample
is done by `map` and `zip`. Where samples differ, the column is split into groups that do not. A
sample's result does not depend on its neighbours.

Hashes of fields are combined by Python's hash of a tuple of ints, which is xxHash and has no salt.
"""

import marshal
from collections.abc import Hashable, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from loaderlens.model.caching import cached
from loaderlens.model.structure import EVERY, MAX_DEPTH, MAX_KEYS, Node
from loaderlens.values.containers import classify, entries, items, step_to
from loaderlens.values.hashing import hash_text
from loaderlens.values.structure import leaves
from loaderlens.values.structure.leaves import MARSHAL_VERSION, Walked, plain_node
from loaderlens.values.structure.packed import (
    Head,
    PackedNode,
    cut,
    head,
    sequence_node,
    split_sizes,
    to_skeleton,
)
from loaderlens.values.structure.tensors import walk_tensors

RECORD_LENGTH = 8
"""Sequences up to this long are walked position by position; longer ones one at a time."""
_FIRST_CYCLE_CHECK = 4
_WORK_ALLOWED = 50_000
_WORK_PER_VALUE = 200

LEAF_WALKERS = {
    "tensor": walk_tensors,
    "array": leaves.walk_arrays,
    "scalar": leaves.walk_scalars,
    "text": leaves.walk_texts,
    "none": leaves.walk_nones,
    "opaque": leaves.walk_opaque,
}
# marshal writes a one-letter tag before each item, so one slice shows whether all are alike.
_MARSHAL_TAGS = {int: (b"i", 5), float: (b"g", 9)}
_MARSHAL_HEADER = 5
_FLAT_TYPES = frozenset({int, float, bool, str})

Column = Sequence[Any]
Above = tuple[Column, ...]


class FieldHashes(NamedTuple):
    """The hashes of one field, for the values at `positions`."""

    path: str
    positions: Sequence[int]
    hashes: list[int]


def describe(value: Any) -> Node:
    """The structure of one value."""
    stripped, sizes = split_sizes(pack(value))
    return to_skeleton(stripped).with_sizes(iter(sizes))


def pack(value: Any) -> PackedNode:
    return _Walk(1, hashing=False).column([value], None, "", ())[0][0]


def fingerprint(value: Any) -> int:
    """A 64-bit hash of all of a value's content, or 0 if part of it cannot be read."""
    return walk([value])[1][0] % (1 << 64)


def walk(values: Column, fields: list[FieldHashes] | None = None) -> Walked:
    """Each value's node and signed fingerprint. Each field's hashes are added to `fields`."""
    positions = None if fields is None else range(len(values))
    nodes, hashes = _Walk(len(values), True, fields).column(values, positions, "", ())
    return nodes, signed(hashes)


def walk_field(cls: type, values: Column, hashing: bool) -> Walked:
    """As a leaf's walker, for values of any kind. The hashes are those that a parent combines."""
    return _Walk(len(values), hashing).column(values, None, "", ())


def signed(hashes: list[int]) -> list[int]:
    """The same 64 bits. The hash of a leaf is unsigned, and that of a container signed."""
    return [each - (1 << 64) if each >= 1 << 63 else each for each in hashes]


class _Walk:
    """One walk. `positions` is None wherever field hashes are not wanted."""

    __slots__ = ("fields", "hashing", "work_left")

    def __init__(self, count: int, hashing: bool, fields: list[FieldHashes] | None = None) -> None:
        self.hashing = hashing
        self.fields = [] if fields is None else fields
        self.work_left = _WORK_ALLOWED + _WORK_PER_VALUE * count

    def column(self, values: Column, positions: Any, path: str, above: Above) -> Walked:
        cls = type(values[0])
        classes = list(map(type, values))
        if classes.count(cls) != len(classes):
            return self._in_groups(values, classes, positions, path, above)
        kind = classify(cls)[0]
        try:
            walk_leaves = LEAF_WALKERS.get(kind)
            if walk_leaves is not None:
                return self._field(walk_leaves(cls, values, self.hashing), positions, path)
            self.work_left -= 1 + len(values) // 8
            if self.work_left < 0:
                return self._cut(cls, "size", len(values))
            if len(above) >= _FIRST_CYCLE_CHECK:
                stopped = self._stop_deep(cls, values, positions, path, above)
                if stopped is not None:
                    return stopped
            if kind == "sequence":
                return self._sequences(cls, values, positions, path, above)
            return self._records(cls, values, positions, path, above)
        except Exception:
            if len(values) == 1:
                return self._cut(cls, "unreadable", 1)
            return self._in_groups(values, range(len(values)), positions, path, above)

    def _stop_deep(
        self, cls: type, values: Column, positions: Any, path: str, above: Above
    ) -> Walked | None:
        if len(above) >= MAX_DEPTH:
            return self._cut(cls, "depth", len(values))
        ancestors = {id(value) for level in above for value in level}
        loops = [id(value) in ancestors for value in values]
        if all(loops):
            return self._cut(cls, "cycle", len(values))
        return self._in_groups(values, loops, positions, path, above) if any(loops) else None

    def _records(
        self, cls: type, values: Column, positions: Any, path: str, above: Above
    ) -> Walked:
        records = values if cls is dict else list(map(entries, values))
        keys = list(map(tuple, records))
        if keys.count(keys[0]) != len(keys):
            return self._in_groups(values, keys, positions, path, above)
        top, order, salt = record_head(cls, keys[0][: MAX_KEYS + 1])
        above = (*above, values)
        columns = zip(*[record.values() for record in records], strict=True)
        walked = [
            self.column(column, positions, path + step, above)
            for step, column in zip(top.steps, columns, strict=False)
        ]
        count = len(values)
        children = [each[0] for each in walked]
        if _all_alike(children, count):
            nodes = [(top, None, *[column[0] for column in children])] * count
        else:
            nodes = list(zip(repeat(top), repeat(None), *children))
        if not self.hashing:
            return nodes, []
        hashes = [[salt] * count, *[walked[place][1] for place in order]]
        if len(keys[0]) > MAX_KEYS:
            rest = [list(islice(record.items(), MAX_KEYS, None)) for record in records]
            hashes.append(self.column(rest, None, path, above)[1])
        return nodes, _combine(hashes, count)

    def _sequences(
        self, cls: type, values: Column, positions: Any, path: str, above: Above
    ) -> Walked:
        if cls is bytearray or cls is range:
            return self._field(self._packed(cls, values), positions, path)
        rows = values if cls is list or cls is tuple else list(map(items, values))
        lengths = set(map(len, rows))
        if min(lengths) > RECORD_LENGTH:
            return self._field(self._long(cls, values, rows, above), positions, path)
        if len(lengths) > 1:
            groups = [min(len(row), RECORD_LENGTH + 1) for row in rows]
            return self._in_groups(values, groups, positions, path, above)

        above = (*above, values)
        walked = [
            self.column(column, positions, f"{path}[{place}]", above)
            for place, column in enumerate(zip(*rows, strict=True))
        ]
        count = len(values)
        children = [each[0] for each in walked]
        if _all_alike(children, count):
            nodes = [_short_node(cls, tuple([column[0] for column in children]))] * count
        else:
            nodes = list(map(_short_node, repeat(cls), zip(*children, strict=True)))
        return nodes, _combine([each[1] for each in walked], count) if self.hashing else []

    def _long(self, cls: type, values: Column, rows: Column, above: Above) -> Walked:
        nodes, hashes = [], []
        for value, row in zip(values, rows, strict=True):
            item_type = type(row[0])
            packed = _pack_flat(row, item_type) if item_type in _FLAT_TYPES else None
            if packed is not None:
                nodes.append(_flat_node(cls, item_type, len(row)))
                hashes.append(xxh3_64_intdigest(packed))
                continue
            item_nodes, item_hashes = self.column(row, None, "", (*above, (value,)))
            nodes.append(sequence_node(cls.__name__, classify(cls)[1], item_nodes))
            hashes.append(0 if 0 in item_hashes else hash(tuple(item_hashes)))
        return nodes, hashes if self.hashing else []

    def _packed(self, cls: type, values: Column) -> Walked:
        """Sequences of ints that would be far larger as lists."""
        nodes = [
            _flat_node(cls, int, len(value)) if value else _short_node(cls, ()) for value in values
        ]
        if not self.hashing:
            return nodes, []
        return nodes, [
            hash_text(repr(value)) if cls is range else xxh3_64_intdigest(value) for value in values
        ]

    def _in_groups(
        self, values: Column, keys: Sequence[Hashable], positions: Any, path: str, above: Above
    ) -> Walked:
        groups: dict[Hashable, list[int]] = {}
        for place, key in enumerate(keys):
            groups.setdefault(key, []).append(place)
        nodes: list[PackedNode] = [()] * len(values)
        hashes = [0] * len(values) if self.hashing else []
        for places in groups.values():
            where = None if positions is None else [positions[place] for place in places]
            found = self.column([values[place] for place in places], where, path, above)
            for place, node in zip(places, found[0], strict=True):
                nodes[place] = node
            for place, digest in zip(places, found[1], strict=False):
                hashes[place] = digest
        return nodes, hashes

    def _field(self, walked: Walked, positions: Any, path: str) -> Walked:
        if positions is not None:
            self.fields.append(FieldHashes(path, positions, signed(walked[1])))
        return walked

    def _cut(self, cls: type, reason: str, count: int) -> Walked:
        return [cut(cls.__name__, reason)] * count, [0] * count if self.hashing else []


def _all_alike(columns: list[list[PackedNode]], count: int) -> bool:
    """If so, one node serves every sample, and comparing it later is a test of identity."""
    return all(column[0] is column[-1] and column.count(column[0]) == count for column in columns)


def _combine(columns: list[list[int]], count: int) -> list[int]:
    if not columns:
        return [hash(())] * count
    combined = list(map(hash, zip(*columns, strict=True)))
    for column in columns:
        if not all(column):
            combined = [whole if part else 0 for whole, part in zip(combined, column, strict=True)]
    return combined


def _pack_flat(row: Any, item_type: type) -> bytes | None:
    """The bytes of a list whose items are all of one plain type; None for any other."""
    tagged = _MARSHAL_TAGS.get(item_type)
    if tagged is not None:
        try:
            packed = marshal.dumps(row, MARSHAL_VERSION)
        except ValueError:
            return None
        if packed[_MARSHAL_HEADER :: tagged[1]] == tagged[0] * len(row):
            return packed
    return marshal.dumps(row, MARSHAL_VERSION) if len(set(map(type, row))) == 1 else None


@cached
def _flat_node(cls: type, item_type: type, length: int) -> PackedNode:
    top = head("sequence", cls.__name__, None, classify(cls)[1], (EVERY,))
    return (top, (length,), plain_node(item_type))


@cached
def _short_node(cls: type, contents: tuple[PackedNode, ...]) -> PackedNode:
    return sequence_node(cls.__name__, classify(cls)[1], contents)


@cached
def record_head(cls: type, keys: tuple[Hashable, ...]) -> tuple[Head, list[int], int]:
    """The head, the order in which to hash the fields, and a hash of their names."""
    kind, traits = classify(cls)
    if len(keys) > MAX_KEYS:
        traits += ("truncated",)
    steps = tuple(step_to(kind, key) for key in keys[:MAX_KEYS])
    # Two dicts with the same items are the same sample, whatever the order of their keys.
    order = sorted(range(len(steps)), key=steps.__getitem__)
    return head(kind, cls.__name__, None, traits, steps), order, hash_text("".join(sorted(steps)))
