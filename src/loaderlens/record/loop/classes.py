"""Reads the names of a dataset's classes, as torchvision's convention stores them."""

from inspect import getattr_static
from typing import Any

from torch.utils.data import Dataset, Subset

from loaderlens.model.statistics import MAX_DISTINCT
from loaderlens.model.text import clip
from loaderlens.values.containers import attributes

_DEEPEST = 8


def read_classes(dataset: Any) -> tuple[dict[int, str], bool]:
    """Each class's name by its number, and whether something may change the numbers on their way.

    No property runs, nor any other code of the dataset's.
    """
    may_relabel = False
    for _ in range(_DEEPEST):
        held = attributes(dataset)
        if names := _own_classes(dataset):
            return names, may_relabel or held.get("target_transform") is not None
        inner = [each for each in held.values() if Dataset in type(each).__mro__]
        if len(inner) != 1:
            break
        may_relabel |= type(dataset) is not Subset
        dataset = inner[0]
    return {}, False


def _own_classes(dataset: Any) -> dict[int, str]:
    numbers = getattr_static(dataset, "class_to_idx", None)
    names = getattr_static(dataset, "classes", None)
    if type(numbers) is dict and len(numbers) <= MAX_DISTINCT:
        pairs = [(number, name) for name, number in numbers.items()]
    elif type(names) in (list, tuple) and len(names or ()) <= MAX_DISTINCT:
        pairs = list(enumerate(names or ()))
    else:
        return {}
    if not all(type(n) is int and abs(n) < 2**31 and type(name) is str for n, name in pairs):
        return {}
    return {number: clip(name, 120) for number, name in sorted(pairs)}
