"""Stand-ins for a fetcher's dataset or iterator, in place only while one fetch runs.

Each runs for every sample, so it reads the clock once and does little else: a sample begins when
the one before it ends.
"""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from torch.utils.data import Subset

from loaderlens.record.tracebacks import hidden_frame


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

    def __init__(self, samples: list[Any], sources: memoryview) -> None:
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
        self._starts = starts
        self._on_return = on_return or (lambda sample: None)

    def __iter__(self) -> Iterator[Any]:
        return self

    @hidden_frame
    def __getitem__(self, index: Any) -> Any:
        self._starts[len(self._wrapper.samples)] = perf_counter()
        sample = self._wrapper[index]
        self._on_return(sample)
        return sample

    @hidden_frame
    def __next__(self) -> Any:
        self._starts[len(self._wrapper.samples)] = perf_counter()
        sample = next(self._wrapper)
        self._on_return(sample)
        return sample


def beneath_subsets(dataset: Any) -> tuple[list[Any], Any]:
    """The Subsets, outermost first, that only pass indices on, and the dataset beneath them."""
    layers = []
    while getattr(type(dataset), "__getitems__", None) is Subset.__getitems__:
        layers.append(dataset)
        dataset = dataset.dataset
    return layers, dataset


def subsets_over(wrapper: Any, layers: list[Any]) -> Any:
    """The same Subsets over the wrapper. The user's own objects stay as they are."""
    dataset = wrapper
    for layer in reversed(layers):
        twin = object.__new__(Subset)
        twin.dataset, twin.indices = dataset, layer.indices
        dataset = twin
    return dataset
