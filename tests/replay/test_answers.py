"""What a replay says where it cannot be exact, and what it leaves alone."""

import dataclasses
import gc
import os
import pickle
import random
import time
import weakref

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, default_collate

import loaderlens as ll
from loaderlens.model.events import Checkpoint
from loaderlens.record.replay import generators


class Rows(Dataset):
    def __init__(self, fetch=None, length=8):
        self.data, self.scale, self.rng = torch.arange(float(length)), 1, np.random.default_rng(0)
        self.fetch, self.seen = fetch, []

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        self.seen.append(index)
        value = self.data[index] * self.scale + self.rng.random()
        return {"x": self.fetch(index, value) if self.fetch else value, "label": index}


def forked(workers):
    """For a dataset that holds a lambda, which cannot be pickled."""
    return {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}


def verdict(replay):
    assert "Replay of batch" in replay._repr_html_()
    return " ".join(repr(replay).split())


def test_the_users_objects_and_the_generators_stay_as_they_were():
    def init(worker):
        torch.manual_seed(1), np.random.seed(1), torch.set_num_threads(2)

    def states():
        each = random._inst, np.random.mtrand._rand, torch.default_generator, dataset.rng
        return [generators.state_reader(one)() for one in each], torch.get_num_threads()

    dataset = Rows(lambda index, value: value + torch.rand(()) + random.random())
    trace = ll.trace(DataLoader(dataset, 2, worker_init_fn=init, **forked(1)))
    before = states()
    replay = trace.replay(2)
    assert replay.exact
    assert "replayed exactly" in repr(replay.inspect(1))
    assert (states(), dataset.seen) == (before, [])
    assert torch.utils.data.get_worker_info() is None


def test_a_changed_dataset_is_told_with_the_field_and_the_attribute():
    dataset = Rows()
    trace = ll.trace(DataLoader(dataset, 2))
    dataset.scale = 2
    replay = trace.replay(0)
    assert not replay.exact
    assert replay.reasons == [
        "1 of 2 samples differs from the recording, in `['x']`.",
        "`dataset.scale` was 1, and is now 2.",
    ]
    assert "not as in the run" in repr(replay.inspect(1))


def test_a_collate_fn_that_cannot_be_repeated_is_not_called_exact():
    def collate(samples):
        return default_collate(samples)["x"] + np.random.default_rng().random()

    replay = ll.trace(DataLoader(Rows(), 2, collate_fn=collate)).replay(1)
    assert not replay.exact
    assert "`collate_fn`" in replay.reasons[0]


def test_another_collate_fn_is_not_called_exact():
    trace = ll.trace(DataLoader(Rows(), 2))
    assert not trace.replay(1, loader=DataLoader(Rows(), 2, collate_fn=list)).exact
    assert trace.replay(1, loader=DataLoader(Rows(), 2)).exact


def test_light_detail_stores_nothing_and_proves_nothing():
    trace = ll.trace(DataLoader(range(8), 2), detail="light")
    replay = trace.replay(-1)
    assert trace.recording.events_of(Checkpoint) == []
    assert (replay.exact, replay.batch.tolist()) == (False, [6, 7])
    assert "not proved" in verdict(replay)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: Subset(rows, range(8))])
def test_a_failed_batch_has_its_error(workers, wrap):
    dataset = Rows(lambda index, value: value + 1 // (index - 5))
    replay = ll.trace(DataLoader(wrap(dataset), 4, **forked(workers))).replay(1)
    assert isinstance(replay.error, ZeroDivisionError)
    assert (replay.exact, replay.batch, replay.indices) == (True, None, [4, 5, 6, 7])
    assert isinstance(replay.inspect(1).error, ZeroDivisionError)
    assert [finding.severity for finding in replay.findings] == ["error"]
    assert ".inspect(1)" in verdict(replay)


def test_a_batch_that_killed_its_worker_is_not_run():
    dataset = Rows(lambda index, value: os._exit(3) if index == 0 else value)
    replay = ll.trace(DataLoader(dataset, 2, **forked(1))).replay(0)
    assert (replay.exact, replay.samples) == (False, [])
    assert "died" in str(replay.error)


def test_the_sample_with_nan_is_pointed_out_and_text_stays_text():
    dataset = Rows(lambda index, value: [value + (np.nan if index == 37 else 0), "<b>"], 40)
    replay = ll.trace(DataLoader(dataset, 20)).replay(step=1)
    assert replay.exact
    assert "non-finite" in [finding.kind for finding in replay.findings]
    assert ".inspect(17)" in verdict(replay)
    assert "&lt;b&gt;" in replay._repr_html_()


def test_a_stream_stops_at_max_seconds():
    class Stream(IterableDataset):
        pause = 0

        def __iter__(self):
            return (time.sleep(self.pause) or number for number in range(8))

    trace = ll.trace(DataLoader(Stream(), 2))
    Stream.pause = 60
    replay = trace.replay(3, max_seconds=0.01)
    assert isinstance(replay.error, TimeoutError)
    assert not replay.exact


def test_bad_arguments_name_the_way_out(tmp_path):
    trace = ll.trace(DataLoader(Rows(), 2))
    with pytest.raises(IndexError, match="batches 0 to 3"):
        trace.replay(4)
    with pytest.raises(IndexError, match="steps 0 to 3"):
        trace.replay(step=4)
    with pytest.raises(TypeError, match="one way"):
        trace.replay(1, step=1)
    with pytest.raises(IndexError, match="has 2 samples"):
        trace.replay(1).inspect(2)
    with pytest.raises(TypeError, match="Wrap it in a loader"):
        trace.replay(1, loader=Rows())
    trace.save(tmp_path / "run.llens")
    with pytest.raises(ValueError, match="loader=loader"):
        ll.load(tmp_path / "run.llens").replay(1)


def test_watching_keeps_no_dataset_alive():
    dataset = Rows()
    with ll.watch() as watched:
        list(DataLoader(dataset, 2))
    assert watched.traces[0].replay(1).exact
    alive = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert alive() is None
    with pytest.raises(ValueError, match="is gone"):
        watched.traces[0].replay(1)


def test_a_trace_keeps_no_loader_and_pickles_without_its_dataset():
    loader = DataLoader(Rows(lambda index, value: value), 2)
    trace, alive = ll.trace(loader), weakref.ref(loader)
    del loader
    assert alive() is None
    assert pickle.loads(pickle.dumps(trace)).recording.delivered_batches == 4


def test_nothing_is_stored_for_draws_of_the_loop_alone():
    with ll.watch() as watched:
        for _ in DataLoader(range(200), 1):
            torch.rand(700)
    assert len(watched.traces[0].recording.events_of(Checkpoint)) <= 2


def test_random_states_keep_to_their_share_of_the_cap():
    loader = DataLoader(Rows(lambda index, value: value + torch.rand(()), 100), 1)
    with ll.watch(max_bytes=1 << 20) as watched:
        for _ in loader:
            torch.rand(700)
    trace = watched.traces[0]
    assert trace.complete
    assert trace.replay(3).exact
    assert "`max_bytes`" in trace.replay(99).reasons[-1]


@pytest.mark.parametrize(
    ("generator", "draw"),
    [
        (random.Random(1), lambda each: each.gauss(0, 1)),
        (np.random.RandomState(1), lambda each: each.randn()),
        (np.random.RandomState(np.random.PCG64(1)), lambda each: each.randn()),
        (np.random.Generator(np.random.Philox(1)), lambda each: each.integers(9, dtype="u4")),
        (np.random.Generator(np.random.MT19937(1)), lambda each: each.random()),
        (torch.Generator(), lambda each: torch.randn(1, generator=each).item()),
    ],
)
def test_a_saved_state_gives_the_same_draws(generator, draw):
    read = generators.state_reader(generator)
    for _ in range(4):  # every other normal number is a spare one
        saved = generators.to_saved(generator, read())
        twin = generators.new_generator(saved)
        generators.restore(twin, saved)
        assert [draw(twin) for _ in range(701)] == [draw(generator) for _ in range(701)]


@pytest.mark.parametrize(
    ("generator", "draw"),
    [
        (random.Random(1), lambda each: each.getrandbits(32 * 624)),
        (np.random.RandomState(1), lambda each: each.randn()),
        (np.random.RandomState(1), lambda each: each.rand(312)),
        (torch.Generator(), lambda each: torch.randn(1, generator=each)),
        (torch.Generator(), lambda each: torch.randn(1, generator=each, dtype=torch.float64)),
        (torch.Generator(), lambda each: torch.rand(624, generator=each)),
    ],
)
def test_every_draw_leaves_a_sign(generator, draw):
    signs, seen = generators.signs_of_draws(generator), set()
    for _ in range(6):
        seen.add(b"".join(signs))
        draw(generator)
    assert len(seen) == 6


def test_a_replay_shows_no_credential():
    def fetch(index, value):
        if index == 3:
            raise OSError("https://user:SECRETerror@example.org/SHOWN")
        return "https://user:SECRETvalue@example.org"

    replay = ll.trace(DataLoader(Rows(fetch), 2)).replay(1)
    shown = repr(replay) + replay._repr_html_()
    assert "SHOWN" in shown
    assert "SECRET" not in shown


def test_a_trace_without_random_states_says_so():
    loader = DataLoader(Rows(), 2)
    recording = ll.trace(loader).recording
    events = tuple(each for each in recording.events if not isinstance(each, Checkpoint))
    replay = ll.Trace(dataclasses.replace(recording, events=events)).replay(1, loader=loader)
    assert not replay.exact
    assert "no random states" in replay.reasons[-1]


@pytest.mark.parametrize(
    "other",
    [
        lambda x: {"x": x.view(torch.int32)},
        lambda x: {"x": x.view(2, 1)},
        lambda x: {"y": x},
        lambda x: {"x": x.flip(0)},
    ],
)
def test_the_same_bytes_in_another_form_are_not_exact(other):
    def loader(form):
        return DataLoader(range(8), 2, collate_fn=lambda rows: form(torch.tensor(rows).float()))

    trace = ll.trace(loader(lambda x: {"x": x}))
    assert trace.replay(2).exact
    assert not trace.replay(2, loader=loader(other)).exact
