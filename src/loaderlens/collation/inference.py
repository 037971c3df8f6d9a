"""What a custom `collate_fn` did, inferred from what went in and what came out."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from loaderlens.collation.glimpse import value_text
from loaderlens.collation.live import (
    first_children,
    holds_plain_values,
    items,
    kind_of,
    view,
)
from loaderlens.collation.naming import is_within, varying_dims
from loaderlens.collation.pieces import (
    Array,
    Fit,
    Piece,
    fit,
    fit_end_to_end,
    fit_rows,
    take_piece,
)
from loaderlens.collation.source import Order, Source
from loaderlens.model.collation import Route
from loaderlens.model.structure import CONTAINERS, PLAIN_VALUES

Match = tuple[Route, Order]
MAX_TARGETS = 64
MAX_MEASUREMENTS = 48
"""Pairs of fields that are compared in search of lengths and masks."""
MAX_GUESSES = 2000
"""Comparisons that one batch may spend on fields that were renamed or reordered."""


class Inference:
    """Made from `gather_columns` before `collate_fn` runs, and asked about its result."""

    def __init__(self, columns: dict[str, list[Any]], *, complete: bool, values: bool) -> None:
        # In sorted order, a container's fields follow it at once.
        paths = sorted(columns)
        parents = {path for path, after in pairwise(paths) if is_within(after, path)}
        self.sources = [Source(p, column, p not in parents) for p, column in columns.items()]
        self.count = len(columns[""])
        self.complete, self.values = complete, values
        self.order: Order | None = None
        self.guesses, self.measurements = MAX_GUESSES, MAX_MEASUREMENTS
        self.arrays: dict[str, Array] = {}
        self.matches: dict[str, Match | None] = {}

    def explain(self, batch: Any) -> tuple[list[Route], Order | None]:
        """The routes, and the sample in each row if that is not simply 0, 1, 2, ..."""
        self._survey("", batch, 0)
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

    def _survey(self, path: str, value: Any, depth: int) -> None:
        if len(self.matches) >= MAX_TARGETS or depth > 8:
            self.complete = False
            return
        kind, array = kind_of(value), view(value)
        match = self._match_objects(path, value)
        inside = first_children(value, MAX_TARGETS + 1) if kind in CONTAINERS else []
        if kind == "sequence" and not match:
            match = self._match_transposed(path, items(value))
            is_record = len(inside) <= 16 and not holds_plain_values(items(value))
            inside = inside if is_record else []
            if not match and not inside and (piece := take_piece(value)):
                array = piece.values if piece.values.shape == piece.shape else None
        if match or not inside:
            self._note(path, match)
            if not match and array is not None and array.ndim and array.size:
                self.arrays[path] = array
            return
        for step, child in inside:
            self._survey(path + step, child, depth + 1)

    def _candidates(self, target: str) -> list[Source]:
        """The sources, those with the target's name first."""
        name = _last_name(target)
        return sorted(
            self.sources, key=lambda s: (s.path != target, not name or _last_name(s.path) != name)
        )

    def _match_objects(self, path: str, value: Any) -> Match | None:
        held = items(value) if kind_of(value) == "sequence" else ()
        for source in self._candidates(path):
            if id(value) in source.identities and kind_of(value) not in ("none", "scalar"):
                sharers = tuple(p for p, v in enumerate(source.column) if v is value)
                # One list may have been extended in place with the others' contents.
                if len(sharers) == self.count or not held or isinstance(value, tuple):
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
        if not 1 < len(held) <= 4096 or kind_of(held[0]) != "tensor":
            return None
        for source in self._candidates(path):
            # Only two positions are compared, so the names must agree too.
            shapes = {piece.shape for piece in source.pieces.values()}
            if _last_name(source.path) == _last_name(path) and shapes == {(len(held),)}:
                ends = [view(held[0]), view(held[-(-len(held) // 64)])]
                wanted = [[p.values[k] for p in source.pieces.values()] for k in (0, 1)]
                if all(np.array_equal(a, b) for a, b in zip(ends, wanted, strict=True)):  # type: ignore[arg-type]
                    return Route("transposed", source.path, path), source.present
        return None

    def _match_array(self, path: str, target: Array) -> Match | None:
        sources = [source for source in self._candidates(path) if source.ndim is not None]
        # A field that already has a home is the last resort: equal values may be a coincidence.
        used = {match[0].source for match in self.matches.values() if match}
        sources.sort(key=lambda source: source.path in used and source.path != path)
        for search in (False, True):
            for source in sources:
                self.guesses -= 1
                if self.guesses < 0 and source is not sources[0]:
                    break
                if match := self._match_source(path, target, source, search):
                    return match
        return None

    def _match_source(self, path: str, target: Array, source: Source, search: bool) -> Match | None:
        if source.ndim == 0 and target.ndim > 1 and target.size == len(target):
            target = target.reshape(-1)
        if target.ndim - 1 == source.ndim:
            for batch_dim in range(min(2, target.ndim)):
                rows = target.swapaxes(0, batch_dim)
                for order in self._searched(source, rows) if search else self._likely(source):
                    fits = fit_rows(rows, source.pieces_in(order), len(order) == self.count)
                    if fits:
                        route = Route("stacked", source.path, path, batch_dim)
                        return self._with_padding(route, rows, source.pieces_in(order), fits), order
        elif target.ndim == source.ndim and not search:
            for order in self._likely(source):
                for dim in range(target.ndim):
                    if action := fit_end_to_end(target, source.pieces_in(order), dim):
                        return Route(action, source.path, path, dim), order  # type: ignore[arg-type]
        return None

    def _likely(self, source: Source) -> Iterator[Order]:
        if self.order and self.order != source.present and set(self.order) <= set(source.present):
            yield self.order
        yield source.present
        if not self.order and source.longest_first != source.present:
            yield source.longest_first

    def _searched(self, source: Source, rows: Array) -> Iterator[Order]:
        """An order in which each row finds a piece of its own."""
        if self.guesses < 0 or len(rows) > len(source.present) or not source.is_telling:
            return
        unused, order = deque(source.present), []
        for place in range(len(rows)):
            for _ in range(len(unused)):
                self.guesses -= 1
                if self.guesses < 0:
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
        padded = [found for found in fits if found.pad is not None]
        truncated = any(found.truncated for found in fits)
        if not padded and not truncated:
            return route
        shapes = [piece.shape for piece in pieces]
        return replace(
            route,
            action="truncated" if truncated else "padded",
            dims=tuple(varying_dims([rows.shape[1:], *shapes]) or ()),
            pad_value=value_text(padded[0].pad[0]) if padded and self.values else None,  # type: ignore[index]
            pad_left=any(found.left for found in padded),
            real=int(np.minimum(shapes, rows.shape[1:]).prod(axis=1).sum()),
            total=rows.size,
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
        if (
            self.measurements > 0
            and path in self.arrays
            and (derived := self._derived(path, self.arrays[path], order))
        ):
            return derived
        return Route("unknown", None, path)

    def _derived(self, path: str, target: Array, order: Order | None) -> Route | None:
        for source in self.sources:
            if not source.ndim or not order or not set(order) <= set(source.present):
                continue
            self.measurements -= 1
            shapes = np.array([piece.shape for piece in source.pieces_in(order)])
            for dim in varying_dims(shapes.tolist()) or [0]:
                sizes = shapes[:, dim]
                if source.is_leaf and np.array_equal(target, sizes):
                    return Route("lengths", source.path, path, dims=(dim,))
                if target.ndim == 2 and len(target) == len(sizes) and target.size <= 1 << 18:
                    counts = np.count_nonzero(target, axis=1)
                    real = np.minimum(sizes, target.shape[1])
                    marks = (counts == real).all() or (counts == target.shape[1] - real).all()
                    if source.is_leaf and marks and target.min() >= 0 and target.max() <= 1:
                        return Route("mask", source.path, path, dims=(dim,))
        return None

    def _account_for_the_rest(self, routes: list[Route]) -> list[Route]:
        """Pair what is left by name. Only when one side is used up is the other's fate known."""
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
        if (
            not left
            and self.complete
            and not any(r.action == "unknown" and r.source for r in routes)
        ):
            return [replace(r, action="added") if r.source is None else r for r in routes]
        open_ends = not self.complete or any(route.action == "unknown" for route in routes)
        return routes + [Route("unknown" if open_ends else "dropped", path) for path in left]


def _last_name(path: str) -> str:
    return path[max(path.rfind("["), path.rfind(".")) + 1 :].strip("]'\"").rstrip("s")
