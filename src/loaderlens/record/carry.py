"""Carries a notebook's classes and functions into spawned workers, which cannot import them."""

import io
import pickle
import sys
import types
from collections import ChainMap
from multiprocessing.reduction import ForkingPickler
from typing import Any, ClassVar

import cloudpickle

from loaderlens.record.frames import unseen


def main_is_interactive() -> bool:
    """Whether a spawned process has no way to run `__main__` again."""
    main = sys.modules.get("__main__")
    return not getattr(main, "__file__", None) and getattr(main, "__spec__", None) is None


def defined_in_main(thing: Any) -> bool:
    return isinstance(thing, type | types.FunctionType) and thing.__module__ == "__main__"


class _Pickler(cloudpickle.Pickler):
    # With multiprocessing's reducers, shared tensors, locks and queues stay shared.
    dispatch_table: ClassVar[Any] = ChainMap(
        cloudpickle.Pickler.dispatch_table,
        ForkingPickler._extra_reducers,  # type: ignore[attr-defined]
    )

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.carried: list[Any] = []

    def reducer_override(self, thing: Any) -> Any:
        if defined_in_main(thing):
            self.carried.append(thing)
        # Until something from the notebook turns up, succeed and fail just as plain torch does.
        return super().reducer_override(thing) if self.carried else NotImplemented


class Parcel:
    """Arrives in the worker as its contents.

    The contents go in one pickle, so that functions which shared globals still do, and they are
    pickled as the process starts, the only moment at which locks and queues allow it.
    """

    def __init__(self, contents: Any, carried: dict[str, None]) -> None:
        self._contents = contents
        self._carried = carried

    @unseen
    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        pickler = _Pickler(file)
        pickler.dump(self._contents)
        pickler.dump(list(pickler.carried))
        names = (thing.__qualname__.partition(".")[0] for thing in pickler.carried)
        self._carried.update(dict.fromkeys(names))
        return _unpack, (file.getvalue(),)


def _unpack(data: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    contents, carried = unpickler.load(), unpickler.load()
    # Batches go back by plain pickle, which looks a class up under its name.
    for thing in carried:
        if thing.__qualname__.isidentifier():
            setattr(sys.modules["__main__"], thing.__qualname__, thing)
    return contents
