"""Checks what users pass to `trace` and its relatives, and says what to pass instead."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from torch.utils.data import DataLoader, Dataset

from loaderlens.analysis.lookup import is_whole
from loaderlens.run.driver import Limits, loaders_within


def require_loader(loader: Any, function: str = "trace") -> None:
    """Accept a DataLoader, or an iterable that wraps one."""
    if isinstance(loader, DataLoader):
        return
    name, call = type(loader).__name__, f"loaderlens.{function}"
    wrap = f"`{call}(DataLoader(dataset, batch_size=8))`"
    if isinstance(loader, type):
        problem = f"the class {loader.__name__}. Make a loader first: {wrap}."
    elif isinstance(loader, Iterator) and not isinstance(loader, Dataset):
        problem = f"an iterator ({name}). Pass the loader itself, not `iter(loader)`."
    elif isinstance(loader, Sequence | Mapping) and not isinstance(loader, str | bytes):
        problem = (
            f"a {name}. If it holds samples, wrap it as a dataset, {wrap}, or see how it collates "
            "with `loaderlens.explain(samples)`. If it holds loaders, trace one at a time."
        )
    elif isinstance(loader, Iterable) and loaders_within(loader):
        return
    elif isinstance(loader, Dataset) or (hasattr(loader, "__getitem__") and name != "str"):
        problem = f"a dataset ({name}). Wrap it in a loader: {wrap}."
    else:
        problem = (
            f"a {name}. Pass a torch DataLoader. If other code makes the loader, run that code "
            "inside `with loaderlens.watch() as watched:`."
        )
    raise TypeError(f"{function}() needs a DataLoader, but got {problem}")


def checked_limits(epochs: Any, max_batches: Any, max_seconds: Any) -> Limits:
    whole = "a whole number of at least 1"
    _require_positive("epochs", epochs, is_whole(epochs), whole)
    if max_batches is not None:
        _require_positive("max_batches", max_batches, is_whole(max_batches), f"{whole}, or None")
    if max_seconds is not None:
        is_number = isinstance(max_seconds, Real) and not isinstance(max_seconds, bool)
        _require_positive("max_seconds", max_seconds, is_number, "a number above 0, or None")
    return Limits(int(epochs), max_batches, None if max_seconds is None else float(max_seconds))


def _require_positive(name: str, value: Any, right_type: bool, wanted: str) -> None:
    if not (right_type and value > 0):
        raise (ValueError if right_type else TypeError)(f"{name} must be {wanted}, not {value!r}.")
