"""Tells the user's code from a library's, and transforms from a library's other machinery."""

import inspect
import sys
from functools import cached_property
from types import CodeType, FrameType
from typing import Any, Literal

import torch

from loaderlens.record.state.bytecode import is_library
from loaderlens.run.inspection.statements import Statement, lambda_source, statements_of
from loaderlens.values.summary import is_a

Role = Literal["fetch", "call", "function", "ignored"]

_FETCHES = ("__getitem__", "__getitems__", "__iter__", "__next__")
_CALLS = ("__call__", "forward")
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>", "<module>")
_MACHINERY = sys.stdlib_module_names | {"numpy", "pandas", "PIL", "torch", "typing_extensions"}
_OUR_DATASETS = ("loaderlens.examples", "loaderlens.workshop")


class Code:
    """What is known of one function before it runs."""

    def __init__(self, frame: FrameType) -> None:
        self.code: CodeType = frame.f_code
        self._globals = frame.f_globals
        self.module = str(self._globals.get("__name__"))
        self.is_users = not is_library(self.module)
        self.is_lambda = self.code.co_name == "<lambda>"
        self.is_generator = bool(self.code.co_flags & inspect.CO_GENERATOR)
        self.role = self._role()

    def _role(self) -> Role:
        name = self.code.co_name
        is_ours = self.module.startswith("loaderlens") and not self.module.startswith(_OUR_DATASETS)
        makes_namedtuple = "_tuple_new" in self.code.co_names
        if is_ours or makes_namedtuple or name in _COMPREHENSIONS:
            return "ignored"
        if name in _FETCHES:
            return "fetch"
        if name in _CALLS and self.code.co_qualname != name:
            return "call"
        return "ignored" if name.startswith("__") and name.endswith("__") else "function"

    @property
    def name(self) -> str:
        return "lambda" if self.is_lambda else self.code.co_qualname.rpartition("<locals>.")[2]

    @cached_property
    def statements(self) -> dict[int, Statement]:
        return statements_of(self.code, self._globals)

    @cached_property
    def source(self) -> str:
        return lambda_source(self.code, self._globals) if self.is_lambda else ""


def arguments_of(frame: FrameType) -> dict[str, Any]:
    """By name, with ``*args`` and ``**kwargs`` spread out."""
    names, packed, keywords, held = inspect.getargvalues(frame)
    found = {name: held[name] for name in names if name in held}
    if packed and type(held.get(packed)) is tuple:
        found |= {f"{packed}[{place}]": item for place, item in enumerate(held[packed])}
    if keywords and type(held.get(keywords)) is dict:
        found |= held[keywords]
    return found


def owner_of(frame: FrameType) -> Any:
    """The object whose method this frame runs."""
    code = frame.f_code
    return frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None


def can_be_transform(thing: Any) -> bool:
    """Enums, dtypes, decorators and torch's operators are callable too."""
    if is_a(thing, torch.nn.Module):
        return True
    return not is_a(thing, type) and type(thing).__module__.partition(".")[0] not in _MACHINERY


def is_model(thing: Any) -> bool:
    """A module with weights is one step, however many layers it has."""
    is_module = is_a(thing, torch.nn.Module)
    return is_module and next(torch.nn.Module.parameters(thing), None) is not None
