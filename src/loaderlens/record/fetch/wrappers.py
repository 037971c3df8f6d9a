"""Stand-ins for a fetcher's dataset or iterator, in place only while one fetch runs.

Each runs for every sample, so it reads the clock once and does little else: a sample begins when
the one before it ends.
"""

from collections.abc import Callable, Iterator
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Subset

from loaderlens.model.caching import cached
from loaderlens.record.spool import format as fmt
from loaderlens.record.tracebacks import hidden_frame
from loaderlens.values.attributes import class_attribute, has_attribute_hooks, sees_every_lookup

_NUMBERS = (np.integer, Tensor)


class Timed:
    __slots__ = ("ends", "samples", "source")

    def __init__(self, samples: list[Any]) -> None:
        self.samples = samples
        self.source: Any = None
        self.ends: Any = None


class TimedDataset(Timed):
    __slots__ = ()

    @hidden_frame
    def __getitem__(self, index: Any) -> Any:
        sample = self.source[index]
        self.ends[len(self.samples)] = perf_counter()
        self.samples.append(sample)
        return sample


class TimedIterator(Timed):
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return self

    @hidden_frame
    def __next__(self) -> Any:
        sample = next(self.source)
        self.ends[len(self.samples)] = perf_counter()
        self.samples.append(sample)
        return sample


class TimedSubsetSource(Timed):
    """Sits beneath a Subset, where it also sees the index into the whole dataset."""

    __slots__ = ("sources",)

    def __init__(self, samples: list[Any], sources: Any) -> None:
        super().__init__(samples)
        self.sources = sources

    @hidden_frame
    def __getitem__(self, index: Any) -> Any:
        place = len(self.samples)
        try:  # noqa: SIM105 - `suppress` would cost more than all the rest
            self.sources[place] = index + 1 if index >= 0 else index
        except (TypeError, ValueError, RuntimeError):
            pass
        sample = self.source[index]
        self.ends[place] = perf_counter()
        self.samples.append(sample)
        return sample


class StartTimer:
    """Goes over another wrapper and writes each start, where other work comes between samples.

    `on_return` is such work: it is shown each sample.
    """

    def __init__(self, wrapper: Any, starts: Any, on_return: Callable[[Any], None] | None) -> None:
        self._wrapper = wrapper
        self.starts = starts
        self._on_return = on_return or (lambda sample: None)

    def __iter__(self) -> Iterator[Any]:
        return self

    @hidden_frame
    def __getitem__(self, index: Any) -> Any:
        self.starts[len(self._wrapper.samples)] = perf_counter()
        sample = self._wrapper[index]
        self._on_return(sample)
        return sample

    @hidden_frame
    def __next__(self) -> Any:
        self.starts[len(self._wrapper.samples)] = perf_counter()
        sample = next(self._wrapper)
        self._on_return(sample)
        return sample


class MaybeBulk:
    """Over a dataset whose own code decides whether it has `__getitems__`. Only torch asks."""

    def __init__(self, wrapper: Any, dataset: Any, on_bulk: Callable[[], None]) -> None:
        self._wrapper, self._dataset, self._on_bulk = wrapper, dataset, on_bulk

    @property
    @hidden_frame
    def __getitems__(self) -> Any:
        found = self._dataset.__getitems__
        if callable(found):
            self._on_bulk()
        return found

    @hidden_frame
    def __getitem__(self, index: Any) -> Any:
        return self._wrapper[index]


@cached
def computes_bulk_reader(cls: type) -> bool:
    """Whether asking an instance for `__getitems__` may run the user's code."""
    declared = class_attribute(cls, "__getitems__")
    if declared is None:
        return has_attribute_hooks(cls)
    return sees_every_lookup(cls) or type(declared) is not FunctionType


def point_at(record: memoryview | None, timed: Any, outer: Any) -> None:
    """Have wrappers write to a record that has grown, or to nowhere."""

    def cells(column: int, code: Any) -> Any:
        return {} if record is None else fmt.column(record, column).cast("B").cast(code)

    timed.ends = cells(fmt.S_END, "d")
    if type(timed) is TimedSubsetSource:
        timed.sources = cells(fmt.S_SOURCE, "q")
    if outer is not timed:
        outer.starts = cells(fmt.S_START, "d")


@cached
def _only_passes_on(cls: type) -> bool:
    computed = sees_every_lookup(cls) or hasattr(cls, "indices") or hasattr(cls, "dataset")
    return class_attribute(cls, "__getitems__") is Subset.__getitems__ and not computed


def beneath_subsets(dataset: Any) -> tuple[list[Any], Any]:
    """The Subsets, outermost first, that only pass indices on, and the dataset beneath them."""
    layers = []
    while _only_passes_on(type(dataset)):
        layers.append(dataset)
        dataset = dataset.dataset
    return layers, dataset


def holds_numbers(subset: Any) -> bool:
    """Whether a Subset's indices are plain numbers, on which arithmetic runs no user's code."""
    indices = subset.indices
    if type(indices) is list or type(indices) is tuple:
        return bool(indices) and (type(indices[0]) is int or issubclass(type(indices[0]), _NUMBERS))
    return type(indices) in (range, np.ndarray, Tensor)


def subsets_over(wrapper: Any, layers: list[Any]) -> Any:
    """The same Subsets over the wrapper. The user's own objects stay as they are."""
    dataset = wrapper
    for layer in reversed(layers):
        twin = object.__new__(Subset)
        twin.dataset, twin.indices = dataset, layer.indices
        dataset = twin
    return dataset
