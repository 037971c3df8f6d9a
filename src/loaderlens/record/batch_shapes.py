"""Gives each batch its layout, remembering the batches that it has met."""

from typing import Any, NamedTuple

import torch

from loaderlens.collation.forms import Form
from loaderlens.collation.scan import form_of
from loaderlens.collation.signature import UnusualError, signature
from loaderlens.record.spool import Spool

_REMEMBERED = 4096


class BatchShape(NamedTuple):
    """`paths` are those of the batch's tensors; None if it holds more than `signature` knows."""

    layout: int
    form: Form
    paths: tuple[str, ...] | None


class BatchShapes:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._known: dict[object, BatchShape] = {}

    def of(self, batch: Any) -> tuple[BatchShape, list[torch.Tensor]]:
        """The batch's shape, and the tensors at its `paths`."""
        tensors: list[torch.Tensor] = []
        try:
            key = signature(batch, tensors)
        except UnusualError:
            form = form_of(batch)
            return BatchShape(self._spool.layout_id(form), form, None), []
        shape = self._known.get(key)
        if shape is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            form = form_of(batch)
            paths = tuple(_tensor_paths(form, ""))
            shape = self._known[key] = BatchShape(self._spool.layout_id(form), form, paths)
        return shape, tensors


def _tensor_paths(form: Form, path: str) -> list[str]:
    if form[0].kind == "tensor":
        return [path]
    pairs = zip(form[0].steps, form[2:], strict=True)
    return [each for step, child in pairs for each in _tensor_paths(child, path + step)]
