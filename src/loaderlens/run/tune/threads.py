"""Keeps other libraries to one thread in a worker, as torch does for itself."""

import importlib
import sys
from dataclasses import dataclass
from typing import Any

LIMITERS = {"cv2": ("setNumThreads", 0), "threadpoolctl": ("threadpool_limits", 1)}
"""The function of each module, and its argument for one thread."""


def thread_libraries() -> tuple[str, ...]:
    return tuple(name for name in LIMITERS if name in sys.modules)


@dataclass(frozen=True)
class OneThread:
    """A `worker_init_fn` that goes on to the user's own."""

    libraries: tuple[str, ...]
    then: Any = None

    def __call__(self, worker_id: int) -> None:
        for name in self.libraries:
            function, argument = LIMITERS[name]
            getattr(importlib.import_module(name), function)(argument)
        if self.then is not None:
            self.then(worker_id)

    def code(self) -> tuple[str, ...]:
        """The same as lines to paste, which define `one_thread`."""
        lines = [f"import {name}" for name in self.libraries]
        lines += ["", "def one_thread(worker_id):"]
        lines += [f"    {name}.{LIMITERS[name][0]}({LIMITERS[name][1]})" for name in self.libraries]
        if self.then is not None:
            lines.insert(len(self.libraries), "own_init = loader.worker_init_fn")
            lines.append("    own_init(worker_id)")
        return (*lines, "")
