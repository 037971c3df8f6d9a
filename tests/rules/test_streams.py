"""How a stream is divided between workers: each fault in several forms, and its look-alikes."""

import itertools
import random

import numpy as np
import pytest
import torch
from torch.utils.data import get_worker_info

import loaderlens as ll
from tests.rules.support import Stream, alarms, kinds, load, needs_fork, numbers, only, row

pytestmark = needs_fork


def shuffled(count, seed):
    items = list(range(count))
    random.Random(seed).shuffle(items)
    return items


def draws(seed, values, count):
    return np.random.default_rng(seed).integers(values, size=count).tolist()


COPIED = {
    "in order": lambda w, n: map(row, range(12)),
    "shuffled by each worker": lambda w, n: map(row, shuffled(12, w)),
    "plain strings": lambda w, n: (f"line {i}" for i in range(5)),
    "with a few repeats of its own": lambda w, n: map(row, [*range(30), 3, 4, 5]),
    "tokens from a small alphabet": lambda w, n: draws(0, 5, 200),
    "augmented, with an id": lambda w, n: ({"id": i, "x": torch.rand(3)} for i in shuffled(12, w)),
    "augmented, with a text": lambda w, n: ((torch.rand(3), f"{i}.png") for i in shuffled(12, w)),
}


@pytest.mark.parametrize("name", COPIED)
def test_copied_stream(name):
    trace = ll.trace(load(Stream(COPIED[name])))
    assert alarms(trace) == ["duplicated-stream"]
    assert only(trace, "duplicated-stream").workers == [0, 1]


def test_copied_stream_states_its_numbers_and_rows():
    finding = only(ll.trace(load(Stream(COPIED["in order"]), 3)), "duplicated-stream")
    assert numbers(finding) == [3, 12, 3, 36, 9, 12]
    assert finding.rows == list(range(36))
    assert finding.batches == [(0, batch) for batch in range(9)]
    assert "get_worker_info" in finding.code


@pytest.mark.parametrize(
    "read",
    [lambda w, n: map(row, itertools.count()), lambda w, n: map(row, itertools.cycle(range(12)))],
    ids=["counting", "cycling"],
)
def test_endless_copied_stream(read):
    trace = ll.diagnose(load(Stream(read)), max_batches=30)
    assert alarms(trace) == ["duplicated-stream"]
    message = only(trace, "duplicated-stream").message
    assert message.startswith("Both workers yield the same") and "before the run stopped" in message


def test_control_finds_copies_under_randomness_that_no_snapshot_sees():
    def read(worker, workers):
        noise = np.random.default_rng()
        return ((noise.random(3, np.float32), row(i)) for i in range(12))

    assert alarms(ll.diagnose(load(Stream(read)))) == ["duplicated-stream"]


def test_sample_id_shows_copies_and_names_lost_samples():
    def read(worker, workers):
        share = 11 // workers
        return (
            {"name": f"n{i}", "x": torch.rand(2)}
            for i in range(worker * share, (worker + 1) * share)
        )

    trace = ll.diagnose(load(Stream(read)), sample_id=lambda sample: sample["name"])
    finding = only(trace, "lost-samples")
    assert numbers(finding) == [1, 11, 2, 5, 5, 10]
    assert "'n10'" in finding.message


OVERLAPPING = {
    "ranges one too long": (
        2,
        lambda w, n: map(row, range(w * 24 // n, min((w + 1) * 24 // n + 1, 24))),
    ),
    "split for two of four": (4, lambda w, n: map(row, range(w % 2, 40, 2))),
    "shuffled before the split": (3, lambda w, n: map(row, shuffled(60, w)[w::n])),
    "offset with no stride": (2, lambda w, n: map(row, range(6 * w, 24))),
}


@pytest.mark.parametrize("run", [ll.trace, ll.diagnose])
@pytest.mark.parametrize("name", OVERLAPPING)
def test_overlapping_shards(name, run):
    workers, read = OVERLAPPING[name]
    assert alarms(run(load(Stream(read), workers)))[0] == "overlapping-shards"


LOSING = {
    "rounded down": lambda w, n: map(row, range(w * (17 // n), (w + 1) * (17 // n))),
    "one file a worker": lambda w, n: map(row, range(24) if n == 1 else range(8 * w, 8 * w + 8)),
    "augmented": lambda w, n: (torch.rand(2) for _ in range(17 // n)),
}


@pytest.mark.parametrize("detail", ["full", "light"])
@pytest.mark.parametrize("name", LOSING)
def test_lost_samples(name, detail):
    assert alarms(ll.diagnose(load(Stream(LOSING[name])), detail=detail)) == ["lost-samples"]


SOUND = {
    "strided": lambda w, n: map(row, range(w, 24, n)),
    "coin flips": lambda w, n: draws(w, 2, 40 // n),
    "dice": lambda w, n: draws(w, 6, 24 // n),
    "periodic labels": lambda w, n: (i % 4 for i in range(48 // n)),
    "constant": lambda w, n: (torch.zeros(2) for _ in range(16 // n)),
    "drawn with replacement": lambda w, n: map(row, draws(w, 100, 120 // n)),
    "noise": lambda w, n: (torch.rand(2) for _ in range(24 // n)),
    "a random number of samples": lambda w, n: (
        row(i) for i in range(w, 400, n) if random.random() < 0.5
    ),
    "a row that occurs twice": lambda w, n: map(row, [*range(9), 4, *range(10, 24)][w::n]),
    "placeholders": lambda w, n: (row(i if i % 5 else 0) for i in range(w, 60, n)),
    "line numbers of separate files": lambda w, n: (
        {"line": i, "file": f"f{f}", "x": torch.rand(2)} for f in range(w, 2, n) for i in range(12)
    ),
    "steps counted by each worker": lambda w, n: (
        {"step": step, "x": row(i)} for step, i in enumerate(range(w, 24, n))
    ),
    "shared labels": lambda w, n: ((torch.rand(2), i // 2 % 3) for i in range(w, 24, n)),
    "shuffled alike, then split": lambda w, n: map(row, shuffled(24, 7)[w::n]),
}


@pytest.mark.parametrize("run", [ll.trace, pytest.param(ll.diagnose, marks=pytest.mark.extended)])
@pytest.mark.parametrize("name", SOUND)
def test_sound_stream_is_quiet(name, run):
    if (name, run) == ("a random number of samples", ll.diagnose):
        # Two epochs are equally long by chance one time in 25; four hardly ever are.
        assert alarms(run(load(Stream(SOUND[name])), epochs=4)) == []
    else:
        assert alarms(run(load(Stream(SOUND[name])))) == []


@pytest.mark.parametrize("values", [3, 50, 1000, 100_000])
def test_endless_random_stream_is_quiet(values):
    def read(worker, workers):
        generator = random.Random(worker)
        while True:
            yield row(generator.randrange(values))

    assert alarms(ll.diagnose(load(Stream(read), batch_size=16), max_batches=20)) == []


def test_idle_workers_need_a_whole_epoch():
    stream = Stream(lambda w, n: map(row, range(24) if w == 0 else ()))
    finding = only(ll.trace(load(stream, 3)), "idle-workers")
    assert finding.workers == [1, 2]
    assert "num_workers=1" in finding.advice
    assert alarms(ll.trace(load(stream, 3), max_batches=2)) == []


class Sized(Stream):
    def __init__(self, read, length):
        super().__init__(read)
        self.length = length

    def __len__(self):
        return self.length


@pytest.mark.parametrize(("length", "word"), [(30, "shorter"), (10, "longer")])
def test_length_mismatch(length, word):
    finding = only(ll.trace(load(Sized(SOUND["strided"], length))), "length-mismatch")
    assert word in finding.title
    assert numbers(finding)[:2] == [length, 24]


def test_length_is_not_judged_on_a_cut_epoch_or_by_what_drop_last_leaves():
    assert alarms(ll.trace(load(Sized(SOUND["strided"], 24)), max_batches=2)) == []
    assert (
        alarms(ll.trace(load(Sized(SOUND["strided"], 24), 0, batch_size=5, drop_last=True))) == []
    )


def test_drop_last_warns_only_if_workers_make_it_worse():
    worse = ll.trace(load(Stream(SOUND["strided"]), batch_size=8, drop_last=True))
    finding = only(worse, "drop-last-per-worker")
    assert (finding.severity, len(finding.rows)) == ("warning", 8)
    assert not worse.samples.loc[finding.rows].delivered.any()
    same = ll.trace(load(Stream(SOUND["strided"]), batch_size=5, drop_last=True))
    assert only(same, "drop-last-per-worker").severity == "note"


def test_short_batches_need_several_workers():
    stream = Stream(SOUND["strided"])
    short = only(ll.trace(load(stream, batch_size=5)), "short-batches")
    assert short.batches == [(0, 4), (0, 5)]
    assert numbers(short) == [0, 1, 2, 2, 5, 6, 5]
    assert "short-batches" not in kinds(ll.trace(load(stream, 1, batch_size=5)))


class Cursor(torch.utils.data.IterableDataset):
    def __init__(self, rewind):
        self.rewind, self.place = rewind, 0

    def __iter__(self):
        if self.rewind:
            self.place = 0
        return self

    def __next__(self):
        info = get_worker_info()
        if self.place == 8:
            raise StopIteration
        self.place += 1
        return row(self.place + (100 * info.id if info else 0))


@pytest.mark.parametrize("options", [{"workers": 0}, {"persistent_workers": True}])
def test_exhausted_cursor(options):
    assert alarms(ll.diagnose(load(Cursor(rewind=False), **options))) == ["exhausted"]
    assert alarms(ll.diagnose(load(Cursor(rewind=True), **options))) == []


def test_cursor_that_is_rewound_is_no_lost_state():
    assert alarms(ll.diagnose(load(Cursor(rewind=True)))) == []


@pytest.mark.parametrize(
    ("read", "said"),
    [
        (lambda w, n: (), "yielded nothing"),
        (lambda w, n: map(row, range(w, 6, n)), "spread over 2"),
    ],
)
def test_empty_stream(read, said):
    assert said in only(ll.diagnose(load(Stream(read), drop_last=True)), "empty-loader").message
