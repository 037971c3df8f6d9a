"""Stand-ins for a fetcher's dataset or iterator, in place only while one fetch runs."""

from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import Any

from torch.utils.data import Subset

from loaderlens.record.frames import unseen
from loaderlens.record.spool_format import S_END, S_SOURCE, S_START, SAMPLE_WIDTH

_TO_END = S_END - S_START
_TO_SOURCE = S_SOURCE - S_START
_NO_CELLS = memoryview(b"").cast("q")


class Tap:
    """Writes when each sample begins and ends. It runs for every sample, so it does no more."""

    __slots__ = ("cells", "cursor", "on_return", "samples", "source")

    def __init__(self) -> None:
        self.release()

    def arm(
        self, source: Any, cells: memoryview, first: int, on_return: Callable[[Any], None] | None
    ) -> None:
        self.source = source
        self.cells = cells
        self.cursor = first + S_START
        self.on_return = on_return

    def release(self) -> None:
        self.source = None
        self.cells = _NO_CELLS
        self.cursor = 0
        self.on_return = None
        self.samples: list[Any] = []


class IndexTap(Tap):
    __slots__ = ()

    @unseen
    def __getitem__(self, index: Any) -> Any:
        cells, cursor = self.cells, self.cursor
        self.cursor = cursor + SAMPLE_WIDTH
        cells[cursor] = perf_counter_ns()
        sample = self.source[index]
        cells[cursor + _TO_END] = perf_counter_ns()
        self.samples.append(sample)
        if self.on_return is not None:
            self.on_return(sample)
        return sample


class SubsetTap(IndexTap):
    """Sits beneath a Subset, where it also sees the index into the whole dataset."""

    __slots__ = ()

    @unseen
    def __getitem__(self, index: Any) -> Any:
        try:
            self.cells[self.cursor + _TO_SOURCE] = index + 1 if index >= 0 else index
        except (TypeError, ValueError, RuntimeError):
            self.cells[self.cursor + _TO_SOURCE] = 0
        return IndexTap.__getitem__(self, index)


class StreamTap(Tap):
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return self

    @unseen
    def __next__(self) -> Any:
        cells, cursor = self.cells, self.cursor
        cells[cursor] = perf_counter_ns()
        try:
            sample = next(self.source)
        except StopIteration:
            cells[cursor] = 0
            raise
        cells[cursor + _TO_END] = perf_counter_ns()
        self.cursor = cursor + SAMPLE_WIDTH
        self.samples.append(sample)
        if self.on_return is not None:
            self.on_return(sample)
        return sample


def reads_in_bulk(dataset: Any) -> bool:
    return bool(getattr(dataset, "__getitems__", None))


def subset_layers(dataset: Any) -> tuple[list[Any], Any]:
    """The Subsets, outermost first, that only pass indices on, and the dataset beneath them."""
    layers = []
    while getattr(type(dataset), "__getitems__", None) is Subset.__getitems__:
        layers.append(dataset)
        dataset = dataset.dataset
    return layers, dataset


def subsets_over(tap: Tap, layers: list[Any]) -> Any:
    """The same Subsets over the tap. The user's own objects stay as they are."""
    dataset: Any = tap
    for layer in reversed(layers):
        twin = object.__new__(Subset)
        twin.dataset, twin.indices = dataset, layer.indices
        dataset = twin
    return dataset
