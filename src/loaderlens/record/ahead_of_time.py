"""Finds the loader of an iterator that was made before recording began. torch keeps no link."""

import gc
import weakref
from typing import Any

from torch.utils.data import DataLoader

from loaderlens.record import torch_hooks
from loaderlens.values.containers import attributes


class EarlierIterators:
    """Forgets all that it knows when a block opens, since that block may want the iterators."""

    def __init__(self) -> None:
        # No WeakSet, whose callback is Python code, in which an interrupt would be dropped.
        self.considered: set[weakref.ref[Any]] = set()
        self._loaders: list[weakref.ref[Any]] | None = None

    def loader_of(self, iterator: Any) -> Any:
        """The loader itself if it still lives; else one that has the iterator's settings."""
        if self._loaders is None:  # this search is slow, and so is made once
            found = [each for each in gc.get_objects() if issubclass(type(each), DataLoader)]
            self._loaders = list(map(weakref.ref, found))
        living = [loader for reference in self._loaders if (loader := reference()) is not None]
        settings = torch_hooks.loader_attributes(iterator)
        for loader in living:
            if torch_hooks.keeps_iterator(loader, iterator):
                return loader
        names = (
            "dataset",
            "collate_fn",
            "batch_sampler" if settings["batch_sampler"] is not None else "sampler",
        )
        for loader in living:
            held = attributes(loader)
            if all(held.get(name) is settings[name] for name in names):
                return loader
        stand_in = object.__new__(DataLoader)
        vars(stand_in).update(settings)
        return stand_in
