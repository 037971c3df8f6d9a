"""Keeps a trace from using up the checkpoint that a loader was about to resume from."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def checkpoints_kept(loaders: Iterable[Any]) -> Iterator[None]:
    """Each `StatefulDataLoader` resumes from a copy of its checkpoint, and gets it back after.

    torchdata forgets a loaded checkpoint as soon as a pass begins.
    """
    kept = [(each, vars(each).get("next_iter_state")) for each in loaders]
    kept = [(loader, state) for loader, state in kept if state is not None]
    for loader, state in kept:
        loader.load_state_dict(copy.deepcopy(state))
    try:
        yield
    finally:
        for loader, state in kept:
            loader.load_state_dict(state)
