"""Gives each batch its layout, remembering the batches that it has met."""

from typing import Any, NamedTuple

import torch

from loaderlens.record.spool.writer import Interner
from loaderlens.values.structure.fast import UnusualError, signature
from loaderlens.values.structure.packed import PackedNode, leading_sizes
from loaderlens.values.structure.walk import pack

_REMEMBERED = 4096


class BatchShape(NamedTuple):
    """What all batches of one signature have in common.

    Attributes
    ----------
    paths
        Those of the batch's tensors; None if it holds more than `signature` knows.
    floats
        The places in `paths` of the tensors that a quick search for NaN can read.
    quick
        Whether those are all of the batch's floats.
    """

    layout: int
    leading_sizes: frozenset[int]
    paths: tuple[str, ...] | None = None
    floats: tuple[int, ...] = ()
    quick: bool = False


class BatchShapes:
    def __init__(self, ids: Interner) -> None:
        self._ids = ids
        self._known: dict[object, BatchShape] = {}

    def of(self, batch: Any, tensors: list[torch.Tensor]) -> BatchShape:
        """The batch's shape. The tensors at its `paths` are added to `tensors`."""
        try:
            key = signature(batch, tensors)
        except (UnusualError, RuntimeError):
            return self._interned(pack(batch))
        shape = self._known.get(key)
        if shape is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            form = pack(batch)
            floats = tuple(place for place, tensor in enumerate(tensors) if _is_searched(tensor))
            paths = tuple(_tensor_paths(form, ""))
            quick = len(floats) == sum(map(torch.is_floating_point, tensors))
            shape = self._interned(form)._replace(paths=paths, floats=floats, quick=quick)
            self._known[key] = shape
        return shape

    def _interned(self, form: PackedNode) -> BatchShape:
        return BatchShape(self._ids.layout_id(self._ids.layout_of(form)), leading_sizes(form))


def _is_searched(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.is_cpu and tensor.layout is torch.strided


def _tensor_paths(form: PackedNode, path: str) -> list[str]:
    if form[0].kind == "tensor":
        return [path]
    pairs = zip(form[0].steps, form[2:], strict=True)
    return [each for step, child in pairs for each in _tensor_paths(child, path + step)]
