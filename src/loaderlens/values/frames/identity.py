"""Recognises a value as a part of the batch by identity or by the memory that it shares."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

import torch

from loaderlens.values.arrays import has_values
from loaderlens.values.summary import is_a, key_text, stored_items, stored_mapping

_MAX_PARTS = 64
Answer = TypeVar("Answer")


def parts_of(container: Any) -> Iterator[tuple[str, Any]]:
    if (store := stored_mapping(container)) is not None:
        for key, part in islice(stored_items(store), _MAX_PARTS):
            yield f"[{key_text(key)}]", part
    elif type(container) in (list, tuple):
        for position, part in enumerate(container[:_MAX_PARTS]):
            yield f"[{position}]", part


def step_to_part(container: Any, part: Any) -> str | None:
    return next((step for step, each in parts_of(container) if each is part), None)


def _storage(value: Any) -> int:
    is_dense = type(value) is torch.Tensor and value.layout is torch.strided and has_values(value)
    return int(value.untyped_storage().data_ptr()) if is_dense else 0


class KnownValues(Generic[Answer]):
    """`into` gives the answer for a part of a value, and `viewed` that for a view of one."""

    def __init__(
        self, into: Callable[[Answer, str], Answer], viewed: Callable[[Answer], Answer]
    ) -> None:
        self._into, self._viewed = into, viewed
        self._known: list[tuple[Any, Answer]] = []

    def add(self, value: Any, answer: Answer, depth: int = 2) -> None:
        # Small numbers, strings and None are shared by unrelated code.
        if is_a(value, (torch.Tensor, list, tuple)) or stored_mapping(value) is not None:
            self._known.append((value, answer))
        for step, part in parts_of(value) if depth else ():
            self.add(part, self._into(answer, step), depth - 1)

    def flow_of(self, value: Any) -> Answer | None:
        for known, answer in self._known:
            if known is value:
                return answer
        address = _storage(value)
        sharing = (answer for known, answer in self._known if _storage(known) == address != 0)
        return next(map(self._viewed, sharing), None)
