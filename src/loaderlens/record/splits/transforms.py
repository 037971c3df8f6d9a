"""Lists the transforms that a dataset holds, with each `Compose` opened."""

import types
from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset

from loaderlens.model.splits import HeldStep
from loaderlens.model.steps import Parameter
from loaderlens.model.text import clip
from loaderlens.record.state.bytecode import is_library
from loaderlens.values.arrays import view
from loaderlens.values.attributes import attributes
from loaderlens.values.summary import is_a

_MOST_STEPS = 64
_DEEPEST = 6
_PARAMETERS = ("mean", "std", "size", "p")


def is_transform(attribute: str, value: Any) -> bool:
    """A library's callable object, or what is held under torchvision's word for one.

    Any other function of the user's may be where the data comes from.
    """
    if not callable(value) or is_a(value, (type, Dataset)):
        return False
    module = type(value).__module__
    return "transform" in attribute or (module not in _WRAPPERS and is_library(module))


_WRAPPERS = ("builtins", "functools")


def held_steps(dataset: Any, owner: str, *, values: bool) -> Iterator[HeldStep]:
    for attribute, value in attributes(dataset).items():
        # torchvision's datasets hold their two transforms a second time, in one of these.
        if is_transform(attribute, value) and type(value).__name__ != "StandardTransform":
            for within, step, composed_by in _opened(value, "", "", _DEEPEST):
                is_function = type(step) is types.FunctionType
                named = step if is_function else type(step)
                name, module = clip(named.__name__, 80), str(named.__module__)
                numbers = _numbers(step)
                chance = numbers.pop("p", 1)
                by_chance = None if chance == 1 else chance != 0
                kept = numbers if values else {}
                yield HeldStep(name, module, owner, attribute, within, composed_by, kept, by_chance)


def _opened(step: Any, within: str, composed_by: str, depth: int) -> Iterator[tuple[str, Any, str]]:
    parts = attributes(step).get("transforms")
    if type(step).__name__ != "Compose" or type(parts) not in (list, tuple) or not depth:
        yield within, step, composed_by
        return
    for number, part in enumerate((parts or [])[:_MOST_STEPS]):
        path = f"{within}.transforms[{number}]"
        yield from _opened(part, path, type(step).__module__, depth - 1)


def _numbers(step: Any) -> dict[str, Parameter]:
    found: dict[str, Parameter] = {}
    for name, value in attributes(step).items():
        if name not in _PARAMETERS:
            continue
        array = view(value)
        held = array.ravel()[:9].tolist() if array is not None else value
        items = held if type(held) in (list, tuple) else [held]
        if len(items) <= 8 and all(
            type(item) in (int, float) and abs(item) < 1e9 for item in items
        ):
            found[name] = tuple(items) if items is held else held
    return found
