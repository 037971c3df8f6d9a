"""The public interface as plain data: for each name, its parameters, or None if it is no call."""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
from unittest import mock

import loaderlens as ll
from loaderlens.cli import main

NO_DEFAULT = "required"


def public_objects():
    """Modules, classes, and the objects that users get without naming their classes."""
    trace = ll.trace(ll.TracedDataLoader([1, 2], batch_size=2), progress=False)
    explorer = trace.explore()
    modules = ("", ".examples", ".workshop", ".workshop.slow")
    objects = {f"ll{name}": importlib.import_module(f"loaderlens{name}") for name in modules}
    return objects | {
        "Trace": trace,
        "Trace.plot": trace.plot,
        "TracedDataLoader": ll.TracedDataLoader,
        "Explanation": trace.collation(),
        "Step": trace.collation().steps[0],
        "Comparison": ll.compare(trace, trace),
        "Finding": ll.Finding,
        "RecordedError": ll.RecordedError("message"),
        "Example": ll.examples.get("float64"),
        "watch()": ll.watch(),
        "explorer": explorer,
        "explorer.selection": explorer.selection,
        "playground(dataset)": ll.playground([1, 2]),
        "playground()": ll.playground(),
        "gallery()": ll.gallery("float64"),
        "Journey": objects["ll.workshop"].Journey,
        "Question": objects["ll.workshop"].Question,
        "Report": objects["ll.workshop"].Report,
        "library": objects["ll.workshop.slow"].library,
    }


def has_member(owner, name):
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    return name in dir(owner) or name in [field.name for field in fields]


def parameters(function):
    """Each parameter as ``name kind default``, in order."""
    return [
        f"{each.name} {each.kind.name} {_default(each)}"
        for each in inspect.signature(function).parameters.values()
    ]


def _default(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "any"
    return NO_DEFAULT if parameter.default is parameter.empty else repr(parameter.default)


def command_line():
    """For each command and flag, or positional argument by its place, how it is parsed."""
    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse_args, contextlib.suppress(SystemExit):
        main(["doctor"])
    return dict(_arguments("loaderlens", parse_args.call_args.args[0]))


def _arguments(command, parser):
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, subparser in action.choices.items():
                yield from _arguments(f"{command} {name}", subparser)
            continue
        for name in action.option_strings or [f"argument {positional.index(action)}"]:
            facts = [f"nargs={action.nargs}", f"default={action.default!r}"]
            facts += [f"choice={choice}" for choice in action.choices or ()]
            yield f"{command} {name}", facts + ([] if action.required else ["optional"])
