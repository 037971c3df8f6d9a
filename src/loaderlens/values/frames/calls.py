"""The modules, transforms and library functions that were running, with what they were given."""

import inspect
import types
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from loaderlens.model.failure import Call
from loaderlens.model.value_summary import ValueSummary
from loaderlens.values.containers import attributes
from loaderlens.values.frames.evaluate import UNKNOWN, attribute, is_library_class
from loaderlens.values.frames.stack import Frame, last_users
from loaderlens.values.summary import is_a, summarize

_MAX_CALLS = 12
_MAX_ARGUMENTS = 16
_MAX_SETTINGS = 24
_MACHINERY = (
    "torch.utils.data",
    "torch.nn.modules.module",
    "torch.utils._contextlib",
    "loaderlens",
)


@dataclass(frozen=True)
class LiveCall:
    """`callee` is the module or transform, or `UNKNOWN` for a function."""

    frame: Frame
    callee: Any
    arguments: dict[str, Any]


def live_calls(frames: list[Frame]) -> list[LiveCall]:
    """Outermost first."""
    calls: list[LiveCall] = []
    users = last_users(frames)
    beneath = frames[frames.index(users) + 1 :] if users else frames
    called = next((frame for frame in beneath if users and not frame.only_forwards), None)
    functional = next((frame for frame in beneath if frame.module == "torch.nn.functional"), None)
    for frame in frames:
        is_module = is_a(frame.owner, torch.nn.Module)
        if frame.function == "__call__" or (is_module and frame.function in _MODULE_ENTRIES):
            is_new = frame.owner is not UNKNOWN and all(c.callee is not frame.owner for c in calls)
            if is_new and not frame.module.startswith("loaderlens.record"):
                arguments = _forward_arguments(frame) if is_module else frame.parameters
                calls.append(LiveCall(frame, frame.owner, arguments))
        elif frame is functional or (frame is called and _is_worth_naming(frame, calls)):
            calls.append(LiveCall(frame, UNKNOWN, frame.parameters))
    return calls[-_MAX_CALLS:]


_MODULE_ENTRIES = ("_wrapped_call_impl", "_call_impl", "forward")


def _is_worth_naming(frame: Frame, calls: list[LiveCall]) -> bool:
    is_constructor = frame.function == "__init__"
    inside_object = bool(calls) and frame.owner is calls[-1].callee
    return not inside_object and (is_constructor or not frame.module.startswith(_MACHINERY))


def _forward_arguments(frame: Frame) -> dict[str, Any]:
    """`Module.__call__` holds them as they were given, while `forward` may have rebound them."""
    if not frame.only_forwards or frame.function == "forward":
        return frame.parameters
    forward = attribute(frame.owner, "forward")
    names: list[str] = []
    if is_a(forward, types.MethodType) and is_a(forward.__func__, types.FunctionType):
        names = inspect.getargs(inspect.unwrap(forward.__func__).__code__).args[1:]
    given = frame.locals.get("args", ())
    names += [f"args[{position}]" for position in range(len(names), len(given))]
    return {**dict(zip(names, given, strict=False)), **frame.locals.get("kwargs", {})}


def describe_calls(calls: list[LiveCall], *, values: bool) -> tuple[Call, ...]:
    around = [UNKNOWN, *(call.callee for call in calls)]
    return tuple(_describe(call, outer, values) for call, outer in zip(calls, around, strict=False))


def _describe(call: LiveCall, outer: Any, values: bool) -> Call:
    arguments = {
        name: summarize(value, values=values, name=name)
        for name, value in islice(call.arguments.items(), _MAX_ARGUMENTS)
    }
    if call.callee is UNKNOWN:
        name = call.frame.code_object.co_qualname.removesuffix(".__init__")
        return Call(name, "function", call.frame.module, arguments=arguments)
    cls, is_module = type(call.callee), is_a(call.callee, torch.nn.Module)
    weights = summarize(call.callee).children if is_module else {}
    return Call(
        name=cls.__name__,
        sort="module" if is_module else "transform",
        library=cls.__module__ if is_library_class(cls) else "",
        bases=tuple(base.__name__ for base in cls.__mro__[:-1]),
        held_as=held_as(call.callee, outer),
        arguments=arguments,
        settings=_settings(call.callee, values=values or is_library_class(cls)),
        weights={step.removeprefix("."): weight for step, weight in weights.items()},
    )


def _settings(callee: Any, *, values: bool) -> dict[str, ValueSummary]:
    simple = (
        (name, value)
        for name, value in attributes(callee).items()
        if not name.startswith("_") and _is_simple(value)
    )
    return {
        name: summarize(value, values=values, name=name)
        for name, value in islice(simple, _MAX_SETTINGS)
    }


def _is_simple(value: Any) -> bool:
    if type(value) in (list, tuple):
        return len(value) <= 12 and all(type(item) in (int, float, str) for item in value)
    if type(value) is torch.Tensor:
        return value.numel() <= 12
    return type(value) in (bool, int, float, str, types.NoneType, torch.dtype)


def held_as(part: Any, holder: Any) -> str:
    """The attribute by which a module or transform holds another."""
    held = attributes(holder)
    for name, value in {**held, **held.get("_modules", {})}.items():
        if value is part:
            return str(name)
        if is_a(value, (torch.nn.ModuleList, torch.nn.Sequential)):
            value = list(attributes(value)["_modules"].values())
        if type(value) in (list, tuple):
            for position, item in enumerate(value[:1000]):
                if item is part:
                    return f"{name}[{position}]"
    return ""
