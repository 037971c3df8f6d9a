"""Records the batches of an iterator that cannot be seen into."""

from collections.abc import Iterator
from typing import Any, Self

from loaderlens.record.tracebacks import drop_hidden_frames, hidden_frame


class BatchesOnlyIterator:
    def __init__(self, iterator: Iterator[Any], observer: Any) -> None:
        self._iterator = iterator
        self._observer = observer

    def __iter__(self) -> Self:
        return self

    @hidden_frame
    def __next__(self) -> Any:
        try:
            return self._observer.next(self._iterator, next)
        except BaseException as error:
            drop_hidden_frames(error)
            raise

    def __len__(self) -> int:
        return len(self._iterator)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)

    def __del__(self) -> None:
        self._observer.finish("break")
