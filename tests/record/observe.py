"""Everything about a run of a loader that its user could notice, in a form that can be compared."""

import random
import re
import traceback
import warnings
from collections.abc import Mapping
from itertools import count

import numpy as np
import torch


def seed_everything(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def random_states():
    return random.random(), np.random.rand(), torch.rand(1).item()


def snapshot(value):
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage()
        marks = value.dtype, value.shape, value.stride(), value.is_shared(), storage.resizable()
        return type(value), marks, value.tolist()
    if isinstance(value, Mapping):
        return type(value), {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [snapshot(item) for item in value]
    return type(value), repr(value)


def observe(loader, epochs=1, break_after=None, ask_length=False):
    seen, ends = [], []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if ask_length:
            len(loader)
        for _ in range(epochs):
            try:
                iterator = iter(loader)
                for _ in count() if break_after is None else range(break_after):
                    seen.append((snapshot(next(iterator)), random_states()))
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                ends.append((type(error), str(error), [(f.filename, f.name) for f in frames]))
                # torch leaves its iterator in a cycle, which takes 5 s a worker to collect.
                traceback.clear_frames(error.__traceback__)
            iterator = None
    addressless = [
        (w.category, re.sub(r"0x[0-9a-f]+", "", str(w.message)), w.filename, w.lineno)
        for w in caught
        if w.category is not ResourceWarning and "multi-threaded" not in str(w.message)
    ]
    own = None if loader.generator is None else loader.generator.get_state().tolist()
    return seen, addressless, random_states(), own, ends
