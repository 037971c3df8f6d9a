"""The samples that `diagnose` inspects."""

import dataclasses
import multiprocessing
import os
import time

import msgspec
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader

import loaderlens as ll
from tests.inspection.datasets import Calls, Chain, Counting, Flip, Photos, row


def indices(trace):
    return [int(each.datasets[0].index) for each in trace.recording.inspections]


def test_spread_samples_are_summed_and_saved(tmp_path):
    trace = ll.diagnose(DataLoader(Photos(Chain(Flip(0.5))), 4, shuffle=True))
    assert sorted(indices(trace)) == [0, 3, 5, 8, 11, 14, 16, 19]
    assert " ".join(trace.steps) == "name file line calls duration share"
    flip = row(trace.steps, "Flip")
    assert flip.calls == 8
    assert 0 < flip.share < 1
    flips = [s for each in trace.recording.inspections for s in each.steps if s.name == "Flip"]
    assert len({step.random_state for step in flips}) == 8
    assert "Inspected 8 samples" in repr(trace)

    trace.save(tmp_path / "run.llens")
    loaded = ll.load(tmp_path / "run.llens")
    assert loaded.recording.inspections == trace.recording.inspections
    pd.testing.assert_frame_equal(loaded.steps, trace.steps)

    broken = msgspec.structs.replace(trace.recording.inspections[0], values=())
    ll.Trace(dataclasses.replace(trace.recording, inspections=(broken,))).save(tmp_path / "bad")
    with pytest.raises(ll.TraceFileError, match="steps and values"):
        ll.load(tmp_path / "bad")


def test_a_plain_trace_has_no_steps():
    assert ll.trace(DataLoader(Photos())).steps.empty


def test_a_stream_gives_its_first_items():
    assert indices(ll.diagnose(DataLoader(Counting(3)))) == [0, 1, 2]


def test_the_sample_that_raised_comes_first():
    trace = ll.diagnose(DataLoader(Calls(lambda self, index: 1 / (index - 13)), 4))
    assert indices(trace)[0] == 13
    assert trace.recording.inspections[0].error.type_name == "ZeroDivisionError"


def test_without_values_no_contents_are_kept():
    def fetch(self, index):
        name = self.names[index]
        return self.photos[index]["image"], name, 987654 + index

    dataset = Calls(fetch, names=["Ada Lovelace"] * 20, photos=Photos())
    inspections = ll.diagnose(DataLoader(dataset, 4), values=False).recording.inspections
    assert b"Lovelace" not in msgspec.json.encode(inspections)
    values = [value for each in inspections for value in each.values]
    assert (3, 24, 32) in {value.summary.shape for value in values}
    assert {(v.thumbnail, v.sketch, v.summary.maximum) for v in values} == {(b"", b"", None)}
    assert {v.summary.text for v in values if v.summary.sort == "number"} == {""}


def outside_the_loader(action):
    def fetch(self, index):
        if index == 0 and os.getpid() != self.home:
            action()
        return index

    return DataLoader(Calls(fetch, home=os.getpid()), 4)


def never_yields():
    while True:
        try:  # noqa: SIM105
            time.sleep(60)
        except BaseException:
            pass


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (lambda: os._exit(1), "ended the process"),
        (never_yields, "`max_seconds`"),
        (lambda: 1 / 0, "could not be fetched outside the loader"),
    ],
)
def test_a_sample_that_crashes_or_hangs_costs_only_itself(action, reason):
    children = multiprocessing.active_children()
    trace = ll.diagnose(outside_the_loader(action), max_seconds=1.5)
    assert trace.complete
    assert indices(trace)[0] == 19
    assert 0 not in indices(trace)
    assert reason in trace.recording.uninspected_because
    assert set(multiprocessing.active_children()) <= set(children)


def test_a_dataset_with_an_open_file_is_left_alone(tmp_path):
    with (tmp_path / "log").open("w") as file:
        trace = ll.diagnose(DataLoader(Calls(lambda self, index: index, log=file)))
    assert trace.steps.empty
    assert "No sample was inspected step by step, because `dataset.log` holds an open file" in repr(
        trace
    )


class KeepsItsLastTensor(torch.utils.data.Dataset):
    def __init__(self):
        self.last = torch.zeros(2)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        # Sending a tensor shares it too, but in another thread, and so at no certain time.
        self.last = torch.rand(2).share_memory_()
        return self.last


@pytest.mark.parametrize("persistent", [False, True])
def test_a_tensor_that_a_worker_made_and_sent_does_not_prevent_inspection(persistent):
    dataset = KeepsItsLastTensor()
    loader = DataLoader(
        dataset, None, num_workers=1, persistent_workers=persistent, multiprocessing_context="fork"
    )
    recording = ll.diagnose(loader, epochs=2).recording
    assert recording.inspections, recording.uninspected_because
    assert not dataset.last.is_shared()
    assert dataset.last.tolist() == [0, 0]
