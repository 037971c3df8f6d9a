"""Finds the part of a dataset or batch that pickle refused."""

import pickle
import types
from typing import Any

import numpy as np
import torch

from loaderlens.collation.containers import attributes, children
from loaderlens.model.structure import MAX_DEPTH
from loaderlens.record.carry import defined_in_main

_MOST_CHILDREN = 10_000


class _Nowhere:
    def write(self, data: Any) -> None:
        pass


class _Trial(pickle.Pickler):
    """Passes over what only multiprocessing can pickle, and what would be costly or be moved."""

    carrying = False

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, torch.Tensor):
            sendable = thing.is_leaf or not thing.requires_grad
            if not sendable:
                raise RuntimeError("a tensor that is part of a graph cannot be sent")
            return int, ()
        bulky = isinstance(thing, np.ndarray) and not thing.dtype.hasobject
        shared = type(thing).__module__.startswith("multiprocessing.")
        if bulky or shared or (self.carrying and defined_in_main(thing)):
            return int, ()
        return NotImplemented


def find_unpicklable(value: Any, path: str, *, carrying: bool = False) -> tuple[str, str] | None:
    """The path and type of the innermost part that cannot be pickled, or None if all can."""

    def fails(part: Any) -> bool:
        trial = _Trial(_Nowhere())
        trial.carrying = carrying
        try:
            trial.dump(part)
        except Exception:
            return True
        return False

    if not fails(value):
        return None
    visited = {id(value)}
    for _ in range(MAX_DEPTH):
        if fails(type(value)):
            break  # the class itself cannot be found by name, whatever the object holds
        parts = children(value) or [(f".{name}", part) for name, part in attributes(value).items()]
        fresh = ((step, part) for step, part in parts[:_MOST_CHILDREN] if id(part) not in visited)
        culprit = next(((step, part) for step, part in fresh if fails(part)), None)
        if culprit is None:
            break
        path, value = path + culprit[0], culprit[1]
        visited.add(id(value))
    is_lambda = isinstance(value, types.FunctionType) and value.__name__ == "<lambda>"
    return path, "lambda" if is_lambda else type(value).__name__
