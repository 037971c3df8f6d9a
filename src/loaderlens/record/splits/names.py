"""Finds a loader's name: from the framework that iterates it, or from the user's variable."""

import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from loaderlens.model.splits import split_name
from loaderlens.record.state.bytecode import is_library
from loaderlens.values.attributes import attributes

_FRAMEWORKS = ("lightning", "pytorch_lightning", "transformers")
# The first row with a function among the callers decides: evaluation runs inside training.
_STAGES = (
    ("test", {"Trainer._test_impl"}),
    ("predict", {"Trainer._predict_impl"}),
    ("test", {"Trainer.predict"}),
    ("val", {"_EvaluationLoop.run", "_EvaluationLoop.setup_data", "Trainer.evaluation_loop"}),
    ("train", {"_FitLoop.run", "Trainer._inner_training_loop"}),
)
_SANITY_CHECK = "Trainer._run_sanity_check"
_MOST_KEYS = 16
_LONGEST = 60


class Naming(NamedTuple):
    name: str = ""
    variable: str = ""
    sanity_check: bool = False


def read_name(loader: Any) -> Naming:
    """The outermost variable counts: a function's `test_loader` may be given any loader."""
    functions: set[str] = set()
    found = unnamed = Naming()
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package in _FRAMEWORKS:
            functions.add(frame.f_code.co_qualname)
        elif package != "loaderlens" and not is_library(module):
            namings = list(_namings(loader, frame.f_globals | _locals_of(frame)))
            found = next((each for each in namings if each.name), found)
            unnamed = next(iter(namings), unnamed)
        frame = frame.f_back
    stage = next((name for name, callers in _STAGES if callers & functions), found.name)
    return Naming(stage, found.variable or unnamed.variable, _SANITY_CHECK in functions)


def _locals_of(frame: FrameType) -> dict[str, Any]:
    shown = frame.f_locals
    variables = dict(shown)
    # Before Python 3.13 the frame keeps this copy of a function's variables, and so their values.
    is_copy = type(shown) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(shown) <= 3:
        for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars):
            shown.pop(name, None)
    return variables


def _namings(loader: Any, variables: dict[str, Any]) -> Iterator[Naming]:
    for variable, value in variables.items():
        if type(variable) is not str or variable.startswith("_"):
            continue
        places = [(variable, variable, value)]
        if type(value) is dict and len(value) <= _MOST_KEYS:
            keys = [key for key in list(value) if type(key) is str]
            places = [(key, f"{variable}[{key!r}]", value.get(key)) for key in keys]
        elif variable == "self":
            places = [(key, f"self.{key}", held) for key, held in attributes(value).items()]
        for word, spelled, held in places:
            if _is(held, loader) and len(word) <= _LONGEST:
                name = split_name(word)
                if name or type(value) is not dict:  # any other key may be the user's data
                    yield Naming(name, spelled)


def _is(value: Any, loader: Any) -> bool:
    if value is loader:
        return True
    prepared = type(value).__name__ in ("DataLoaderShard", "DataLoaderDispatcher")  # Accelerate's
    return prepared and attributes(value).get("base_dataloader") is loader
