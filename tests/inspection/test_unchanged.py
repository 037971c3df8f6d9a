"""`inspect` leaves the user's objects, generators and hooks as they were."""

import gc
import random
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, IterableDataset

import loaderlens as ll
from loaderlens.run.inspection import copier
from tests.inspection.datasets import Calls, Flip, Photos

SHARED = np.random.default_rng(3)


def test_the_sample_is_the_one_that_the_next_fetch_gives():
    def fetch(self, index):
        held = self.flip.generator.random(), SHARED.random()
        return torch.rand(1).item(), np.random.rand(), random.random(), *held

    dataset = Calls(fetch, flip=Flip())
    assert ll.inspect(dataset).sample == dataset[0]


@pytest.mark.parametrize("is_large", [False, True])
def test_data_that_the_fetch_changes_in_place_stays_as_it_was(is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(copier, "MAX_BYTES", 0)
        monkeypatch.setattr(copier, "MAX_ITEMS", 0)

    def fetch(self, index):
        tensor, array, record = self.tensor[index], self.array[index], self.records[index]
        tensor /= 2
        array /= 2
        record["label"] += 1
        self.seen.append(index)
        self.weights[index] += 1
        return tensor, array, record

    records = [{"label": 0} for _ in range(100)]
    dataset = Calls(
        fetch,
        tensor=torch.ones(20, 2),
        array=np.ones((20, 2)),
        records=records,
        seen=[],
        weights=torch.zeros(20),
    )
    tensor, array, record = ll.inspect(dataset, 3).sample
    assert (tensor.tolist(), array.tolist(), record) == ([0.5, 0.5], [0.5, 0.5], {"label": 1})
    assert dataset.weights.max() == 0
    assert dataset.tensor.min() == dataset.array.min() == 1
    assert (dataset.records[3], dataset.seen) == ({"label": 0}, [])


def test_a_lambda_that_captured_the_dataset_gets_the_copy():
    class Logging(Dataset):
        def __init__(self):
            self.log = []
            self.note = lambda index: self.log.append(index)

        def __getitem__(self, index):
            self.note(index)
            return len(self.log)

    dataset = Logging()
    assert ll.inspect(dataset).sample == 1
    assert dataset.log == []


def test_an_open_file_stays_open_and_in_its_place(tmp_path):
    class Lines(IterableDataset):
        def __init__(self, path):
            self.file = path.open()

        def __iter__(self):
            yield from map(str.strip, self.file)

        def __del__(self):
            self.file.close()

    (tmp_path / "rows.txt").write_text("a\nb\nc\n")
    lines = Lines(tmp_path / "rows.txt")
    assert ll.inspect(lines, 1).sample == "b"
    gc.collect()
    assert list(lines) == ["a", "b", "c"]


def test_a_stream_that_would_be_used_up_is_refused():
    class Once(IterableDataset):
        def __init__(self):
            self.rows = (number for number in range(3))

        def __iter__(self):
            return self.rows

    stream = Once()
    with pytest.raises(TypeError, match="`rows` holds a generator"):
        ll.inspect(stream)
    assert list(stream) == [0, 1, 2]


def test_another_hook_is_put_back_and_one_that_the_fetch_sets_stays():
    def coverage(frame, event, argument):
        return None

    before = sys.gettrace()
    try:
        sys.settrace(coverage)
        seen = ll.inspect(Photos())
        after_plain = sys.gettrace()
        ll.inspect(Calls(lambda self, index: sys.settrace(debugger)))
        after_breakpoint = sys.gettrace()
    finally:
        sys.settrace(before)
    assert (after_plain, after_breakpoint) == (coverage, debugger)
    assert "Flip" in seen.steps.name.tolist()


def debugger(frame, event, argument):
    return None


def test_what_the_fetch_prints_is_seen_once(capsys):
    ll.inspect(Calls(lambda self, index: print("fetching", index)), 2)
    assert capsys.readouterr().out == "fetching 2\n"
