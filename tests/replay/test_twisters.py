"""Memory is read only where it holds what the public getters give."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset

import loaderlens as ll
from loaderlens.record.replay import generators, twisters

GENERATORS = [random.Random(1), np.random.RandomState(1), torch.Generator()]


class Noise(Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return random.gauss(0, 1), np.random.randn(), torch.randn(1)


def shifted(found):
    return found._replace(state=[view[4:] for view in found.state])


def unmoving(found):
    return found._replace(signs=[memoryview(b"0")])


def missing(found):
    raise AttributeError("_cdata")


@pytest.fixture(params=[shifted, unmoving, missing])
def other_layouts(request, monkeypatch):
    for kind, layout in dict(twisters._LAYOUTS).items():
        monkeypatch.setitem(twisters._LAYOUTS, kind, lambda each, f=layout: request.param(f(each)))
    twisters._is_laid_out_as_assumed.cache_clear()
    yield
    twisters._is_laid_out_as_assumed.cache_clear()


def test_these_releases_are_read_in_place():
    assert all(map(generators.signs_of_draws, GENERATORS))


def test_another_layout_is_read_by_the_public_getters(other_layouts):
    assert not any(map(generators.signs_of_draws, GENERATORS))
    loader, batches = ll.TracedDataLoader(Noise()), []
    for batch in loader:
        batches.append(batch)
        random.random(), np.random.rand(), torch.rand(1)
    replay = loader.trace.replay(37)
    assert replay.exact
    assert all(map(torch.equal, replay.batch, batches[37]))
