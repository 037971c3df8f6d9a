import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.run.loader_spec import new_generator


def overwrite(table):
    for name in table.select_dtypes("number"):
        table[name] *= 1000
        table.loc[:, name] = 7


@pytest.mark.parametrize("name", ["samples", "batches", "fields", "workers", "state", "steps"])
def test_editing_a_table_leaves_the_trace_as_it_was(name):
    trace = ll.diagnose(DataLoader(range(8), 4))
    before = getattr(trace, name).copy(deep=True)
    overwrite(getattr(trace, name))
    pd.testing.assert_frame_equal(getattr(trace, name), before)
    pd.testing.assert_frame_equal(getattr(ll.Trace(trace.recording), name), before)


def test_editing_the_batch_in_hand_leaves_the_trace_as_it_was():
    loader = ll.TracedDataLoader(range(8), 4)
    for _ in loader:
        overwrite(loader.current)
    assert loader.trace.samples.dataset_index.tolist() == list(range(8))


def test_a_new_generator_is_on_the_device_of_the_loaders_own_or_the_default_one(monkeypatch):
    own = torch.Generator()
    monkeypatch.setattr(torch, "Generator", str)
    monkeypatch.setattr(torch, "get_default_device", lambda: torch.device("cuda:1"))
    assert (new_generator(own), new_generator(None)) == ("cpu", "cuda:1")
