"""Checks what users pass to `trace` and its relatives, and says what to pass instead."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from torch.utils.data import DataLoader, Dataset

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
    require_number("epochs", epochs, Integral, whole)
    if max_batches is not None:
        require_number("max_batches", max_batches, Integral, f"{whole}, or None")
    return Limits(int(epochs), max_batches, checked_seconds(max_seconds))


def checked_seconds(max_seconds: Any) -> float | None:
    if max_seconds is None:
        return None
    require_number("max_seconds", max_seconds, Real, "a number above 0, or None")
    return float(max_seconds)


def require_number(name: str, value: Any, kind: type, wanted: str, above: int = 0) -> None:
    right_type = isinstance(value, kind) and not isinstance(value, bool)
    if not (right_type and value > above):
        raise (ValueError if right_type else TypeError)(f"{name} must be {wanted}, not {value!r}.")
