"""Takes one sample from a dataset, in the way that its loader would."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from loaderlens.record.torch_hooks import is_stream, posing_as_worker
from loaderlens.run.inspection.copier import DatasetCopy
from loaderlens.run.inspection.positions import Positions


class StreamEndedError(IndexError):
    """The stream has only `count` items."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count


@dataclass(frozen=True)
class Source:
    """A dataset, and how it is fetched from.

    Attributes
    ----------
    batched
        Use its `__getitems__` if it has one, as a loader that batches does.
    in_worker
        `get_worker_info` answers as in the only worker, after `worker_init_fn` has run.
    """

    dataset: Any
    stream: bool = False
    batched: bool = True
    in_worker: bool = False
    worker_init_fn: Callable[[int], None] | None = None

    @classmethod
    def of(cls, given: Any) -> "Source":
        """For a dataset or a loader."""
        if not isinstance(given, DataLoader):
            return cls(given, stream=isinstance(given, IterableDataset))
        in_worker = given.num_workers > 0
        return cls(
            given.dataset,
            stream=is_stream(given),
            batched=given.batch_sampler is not None,
            in_worker=in_worker,
            worker_init_fn=given.worker_init_fn if in_worker else None,
        )


class Fetcher:
    """Fetches from a copy of its own. A stream's items must be asked for in rising order."""

    def __init__(self, source: Source, positions: Positions) -> None:
        self.copy = DatasetCopy(source.dataset, positions)
        self.taken = 0
        self._source = source
        self._items: Iterator[Any] | None = None
        self._needs_init = source.worker_init_fn

    def as_worker(self) -> AbstractContextManager[None]:
        return posing_as_worker(self.copy.dataset) if self._source.in_worker else nullcontext()

    def prepare(self, index: Any) -> None:
        """All that comes before the fetch of `index`, and is no part of it."""
        init, self._needs_init = self._needs_init, None
        if init is not None:
            init(0)
        while self._source.stream and self.taken < index:
            self.fetch(self.taken)

    def fetch(self, index: Any) -> Any:
        dataset = self.copy.dataset
        if self._source.stream:
            return self._next_item()
        if not (self._source.batched and getattr(type(dataset), "__getitems__", None)):
            return dataset[index]
        samples = dataset.__getitems__([index])
        # Some return a whole batch, for a `collate_fn` that expects one.
        return samples[0] if type(samples) is list and len(samples) == 1 else samples

    def _next_item(self) -> Any:
        if self._items is None:
            self._items = iter(self.copy.dataset)
        try:
            item = next(self._items)
        except StopIteration:
            raise StreamEndedError(self.taken) from None
        self.taken += 1
        return item
