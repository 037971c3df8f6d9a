"""Asks a copy of a dataset for its length, which only a run that loaderlens drives may do."""

import dis
from collections.abc import Iterator
from typing import Any

from loaderlens.values import rng
from loaderlens.values.containers import attributes, kind_of
from loaderlens.values.copies import ShallowCopier


class _HelperCopier(ShallowCopier):
    """Also copies the user's helper objects, in which `__len__` may open a file."""

    holds_iterator = False

    def _follows(self, held: Any) -> bool:
        self.holds_iterator |= issubclass(type(held), Iterator)
        return super()._follows(held) or kind_of(held) == "object"


def length_of_copy(dataset: Any) -> int | None:
    """``len(dataset)``, which may count by reading. The global generators are put back."""
    if not hasattr(type(dataset), "__len__"):
        return None
    try:
        copier = _HelperCopier()
        copied = copier.of(dataset)
        own_iterator = any(issubclass(type(x), Iterator) for x in attributes(dataset).values())
        if (own_iterator or copier.holds_iterator) and _counts_by_iterating(type(dataset)):
            return None
        with rng.restored():
            return len(copied)
    except Exception:
        return None


def _counts_by_iterating(cls: Any) -> bool:
    """A `__len__` that loops might use up an iterator which the copy shares."""
    code = getattr(cls.__len__, "__code__", None)
    if code is None:
        return False
    loops = any(step.opname == "GET_ITER" for step in dis.get_instructions(code))
    return loops or bool({"list", "tuple", "sum", "next"} & set(code.co_names))
