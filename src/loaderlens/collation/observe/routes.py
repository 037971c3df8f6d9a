"""What a custom `collate_fn` did, inferred from what went in and what came out."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from loaderlens.collation.observe.matching import (
    Array,
    Fit,
    Order,
    Piece,
    Source,
    fit,
    fit_end_to_end,
    fit_rows,
    lattice,
    take_piece,
)
from loaderlens.model.collation import Route
from loaderlens.model.structure import CONTAINERS, PLAIN_VALUES, is_within, varying_dims
from loaderlens.values.arrays import view
from loaderlens.values.columns import MAX_RECORD, Columns
from loaderlens.values.containers import children, holds_plain_values, kind_of, packed_items
from loaderlens.values.preview import value_text

Match = tuple[Route, Order]
"""A route, and the sample whose value was found in each row."""

MAX_TARGETS = 64
MAX_MEASUREMENTS = 48
"""Pairs of fields that are compared in search of lengths and masks."""
MAX_GUESSES = 2000
"""Comparisons that one batch may spend on fields that were renamed or reordered."""
_MAX_DEPTH = 8
_MAX_TRANSPOSED = 4096
_MAX_MASK = 1 << 18


class Inference:
    """Made from `gather_columns` before `collate_fn` runs, and asked about its result.

    A source is a field of the samples, and a target is a field of the batch.
    """

    def __init__(self, columns: Columns, *, complete: bool, values: bool) -> None:
        # In sorted order, a container's fields follow it at once.
        paths = sorted(columns)
        parents = {path for path, after in pairwise(paths) if is_within(after, path)}
        self.sources = [Source(p, column, p not in parents) for p, column in columns.items()]
        self.count = len(columns[""])
        self.complete, self.values = complete, values
        self.order: Order | None = None  # the longest that any match has shown
        self.guesses_left, self.measurements_left = MAX_GUESSES, MAX_MEASUREMENTS
        self.arrays: dict[str, Array] = {}  # the targets that have to be matched by value
        self.matches: dict[str, Match | None] = {}

    def explain(self, batch: Any) -> tuple[list[Route], Order | None]:
        """The routes, and the sample in each row if that is not simply 0, 1, 2, ..."""
        self._list_targets("", batch, 0)
        # Rich fields first: they settle the order, which a column of labels cannot.
        for path in sorted(self.arrays, key=lambda path: -self.arrays[path].size):
            self._note(path, self._match_array(path, self.arrays[path]))
        order = self._settled_order()
        routes = [self._route(path, order) for path in self.matches]
        routes = self._account_for_the_rest(routes)
        return routes, None if order == tuple(range(self.count)) else order

    def _note(self, path: str, match: Match | None) -> None:
        self.matches[path] = match
        if match and len(match[1]) > len(self.order or ()):
            self.order = match[1]

    def _list_targets(self, path: str, value: Any, depth: int) -> None:
        """List the targets, and match those that hold the samples' own objects or lists."""
        if len(self.matches) >= MAX_TARGETS or depth > _MAX_DEPTH:
            self.complete = False
            return
        kind, array = kind_of(value), view(value)
        match = self._match_objects(path, value)
        inside = children(value, MAX_TARGETS + 1) if kind in CONTAINERS else []
        if kind == "sequence" and not match:
            match = self._match_transposed(path, packed_items(value))
            is_record = len(inside) <= MAX_RECORD and not holds_plain_values(packed_items(value))
            inside = inside if is_record else []
            # A list of numbers counts as an array, if it is short enough to be read whole.
            if not match and not inside and (piece := take_piece(value)):
                array = piece.values if piece.values.shape == piece.shape else None
        if match or not inside:
            self._note(path, match)
            if not match and array is not None and array.ndim and array.size:
                self.arrays[path] = array
            return
        for step, child in inside:
            self._list_targets(path + step, child, depth + 1)

    def _candidates(self, target: str) -> list[Source]:
        """The sources, those with the target's name first."""
        name = _last_name(target)
        return sorted(
            self.sources, key=lambda s: (s.path != target, not name or _last_name(s.path) != name)
        )

    def _match_objects(self, path: str, value: Any) -> Match | None:
        held = packed_items(value) if kind_of(value) == "sequence" else ()
        for source in self._candidates(path):
            if id(value) in source.identities and kind_of(value) not in ("none", "scalar"):
                sharers = tuple(p for p, v in enumerate(source.column) if v is value)
                # One list may have been extended in place with the others' contents.
                if len(sharers) == self.count or not held or issubclass(type(value), tuple):
                    return Route("passed", source.path, path), sharers
            if 0 < len(held) <= self.count and id(held[0]) in source.identities:
                order = self._order_of_objects(source, held)
                if order is not None:
                    return Route("kept", source.path, path), order
        return None

    def _order_of_objects(self, source: Source, held: Sequence[Any]) -> Order | None:
        for order in (self.order, tuple(range(self.count)), source.present):
            if order and [id(source.column[p]) for p in order] == list(map(id, held)):
                return order
        if len(source.identities) < self.count and kind_of(held[0]) in PLAIN_VALUES:
            return None  # equal numbers and strings are often one object
        places: dict[int, deque[int]] = defaultdict(deque)
        for position, value in enumerate(source.column):
            places[id(value)].append(position)
        found = tuple(places[id(value)].popleft() for value in held if places[id(value)])
        return found if len(found) == len(held) else None

    def _match_transposed(self, path: str, held: Sequence[Any]) -> Match | None:
        if not 1 < len(held) <= _MAX_TRANSPOSED or kind_of(held[0]) != "tensor":
            return None
        # Only the first two points of the lattice are compared, so the names must agree too.
        firsts = [view(tensor) for tensor in held[lattice((len(held),))[0]][:2]]
        for source in self._candidates(path):
            shapes = {piece.shape for piece in source.pieces.values()}
            if _last_name(source.path) == _last_name(path) and shapes == {(len(held),)}:
                wanted = [[p.values[k] for p in source.pieces.values()] for k in (0, 1)]
                if all(map(np.array_equal, firsts, wanted)):  # type: ignore[arg-type]
                    return Route("transposed", source.path, path), source.present
        return None

    def _match_array(self, path: str, target: Array) -> Match | None:
        sources = [source for source in self._candidates(path) if source.ndim is not None]
        # A field that is matched already is the last resort: equal values may be a coincidence.
        used = {match[0].source for match in self.matches.values() if match}
        sources.sort(key=lambda source: source.path in used and source.path != path)
        for search in (False, True):  # the likely orders of every source, before any search
            for source in sources:
                self.guesses_left -= 1
                if self.guesses_left < 0 and source is not sources[0]:
                    break
                if match := self._match_source(path, target, source, search):
                    return match
        return None

    def _match_source(self, path: str, target: Array, source: Source, search: bool) -> Match | None:
        if source.ndim == 0 and target.ndim > 1 and target.size == len(target):
            target = target.reshape(-1)  # labels as a column
        if target.ndim - 1 == source.ndim:
            for batch_dim in range(min(2, target.ndim)):
                rows = target.swapaxes(0, batch_dim)
                for order in self._searched(source, rows) if search else self._likely(source):
                    pieces = source.pieces_in(order)
                    if fits := fit_rows(rows, pieces, may_truncate=len(order) == self.count):
                        route = Route("stacked", source.path, path, batch_dim)
                        return self._with_padding(route, rows, pieces, fits), order
        elif target.ndim == source.ndim and not search:
            for order in self._likely(source):
                for dim in range(target.ndim):
                    if action := fit_end_to_end(target, source.pieces_in(order), dim):
                        return Route(action, source.path, path, dim), order
        return None

    def _likely(self, source: Source) -> Iterator[Order]:
        if self.order and self.order != source.present and set(self.order) <= set(source.present):
            yield self.order
        yield source.present
        if not self.order and source.longest_first != source.present:
            yield source.longest_first

    def _searched(self, source: Source, rows: Array) -> Iterator[Order]:
        """An order in which each row finds a piece of its own."""
        if self.guesses_left < 0 or len(rows) > len(source.present) or not source.is_distinctive:
            return
        unused, order = deque(source.present), []
        for place in range(len(rows)):
            for _ in range(len(unused)):
                self.guesses_left -= 1
                if self.guesses_left < 0:
                    return
                if fit(rows[place, ...], source.pieces[unused[0]], may_truncate=False):
                    order.append(unused.popleft())
                    break
                unused.rotate(-1)
            else:
                return
        yield tuple(order)

    def _with_padding(
        self, route: Route, rows: Array, pieces: list[Piece], fits: list[Fit]
    ) -> Route:
        shapes = [piece.shape for piece in pieces]
        if set(shapes) <= {rows.shape[1:]}:
            return route
        pads = [found.pad for found in fits if found.pad is not None]
        return replace(
            route.with_sizes(shapes, rows.shape[1:], len(rows)),
            pad_value=value_text(pads[0][0]) if pads and self.values else None,
            pad_left=any(found.left for found in fits),
        )

    def _settled_order(self) -> Order | None:
        """The order of the rows, unless a sample that it lacks could be elsewhere in the batch."""
        order = self.order
        if order is None or len(order) == self.count:
            return order
        elsewhere = any(
            match and not set(match[1]) <= set(order) for match in self.matches.values()
        )
        unexplained = [array for path, array in self.arrays.items() if not self.matches[path]]
        other_sizes = any(
            len(order) not in array.shape[:2] or len(array) == self.count for array in unexplained
        )
        # One sample's own object, such as a shared setting, says nothing of the others.
        actions = {match[0].action for match in self.matches.values() if match}
        only_passed = actions == {"passed"} and not all(self.matches.values())
        return None if elsewhere or other_sizes or only_passed else order

    def _route(self, path: str, order: Order | None) -> Route:
        match = self.matches[path]
        if match:
            source = next(source for source in self.sources if source.path == match[0].source)
            if match[1] in (order, source.present) or match[0].action == "passed":
                return match[0]
            return Route("unknown", source.path, path)
        return self._lengths_or_mask(path, order) or Route("unknown", None, path)

    def _lengths_or_mask(self, path: str, order: Order | None) -> Route | None:
        target = self.arrays.get(path)
        if target is None or not order or self.measurements_left <= 0:
            return None
        for source in self.sources:
            if not source.ndim or not set(order) <= set(source.present):
                continue
            self.measurements_left -= 1
            shapes = np.array([piece.shape for piece in source.pieces_in(order)])
            for dim in varying_dims(shapes.tolist()) or [0]:
                sizes = shapes[:, dim]
                if source.is_leaf and np.array_equal(target, sizes):
                    return Route("lengths", source.path, path, dims=(dim,))
                if source.is_leaf and _is_mask_for(target, sizes):
                    return Route("mask", source.path, path, dims=(dim,))
        return None

    def _account_for_the_rest(self, routes: list[Route]) -> list[Route]:
        """Pair what is left by name. Added or dropped is certain only if one side is used up."""
        carried = [r.source for r in routes if r.action not in ("lengths", "mask")]
        left = [
            source.path
            for source in self.sources
            if source.is_leaf
            and not any(p is not None and is_within(source.path, p) for p in carried)
        ]
        for place, route in enumerate(routes):
            if route.source is None and route.target in left:
                left.remove(route.target)
                routes[place] = replace(route, source=route.target)
        changed = any(route.action == "unknown" and route.source for route in routes)
        if self.complete and not left and not changed:
            return [replace(r, action="added") if r.source is None else r for r in routes]
        open_ends = not self.complete or any(route.action == "unknown" for route in routes)
        return routes + [Route("unknown" if open_ends else "dropped", path) for path in left]


def _is_mask_for(target: Array, sizes: Array) -> bool:
    """Whether each row marks as many places as its sample fills, or as many as it leaves."""
    if target.ndim != 2 or len(target) != len(sizes) or target.size > _MAX_MASK:
        return False
    marked, filled = np.count_nonzero(target, axis=1), np.minimum(sizes, target.shape[1])
    counts_agree = (marked == filled).all() or (marked == target.shape[1] - filled).all()
    return bool(counts_agree and target.min() >= 0 and target.max() <= 1)


def _last_name(path: str) -> str:
    """The last key or attribute, in the singular: ``label`` often becomes ``labels``."""
    return path[max(path.rfind("["), path.rfind(".")) + 1 :].strip("]'\"").rstrip("s")
