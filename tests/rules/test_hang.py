"""A loop that gave up waiting: stuck, only slow, or waiting for a batch that cannot be sent."""

import multiprocessing
import threading
from dataclasses import replace

import numpy as np
import pytest

import loaderlens as ll
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.events import Unpicklable
from tests.rules.support import Table, alarms, load, needs_fork, only, row
from tests.rules.timed import found, stopped, timed


def hang(seconds, batch, waited, *, in_dataset=True, **settings):
    recording = timed(np.resize(seconds, 400), **settings)
    return found(stopped(recording, batch, waited, in_dataset=in_dataset), "hang")


@pytest.mark.parametrize(
    ("seconds", "options", "batch", "threshold"),
    [
        (0.001, {}, 0, 5),
        (0.001, {}, 3, 0.5),
        (0.025, {}, 3, 2),
        ([0.001] * 7 + [3], {}, 3, 6),
        (0.001, {"step": 1}, 9, 3),
        (0.001, {"step": 1}, 90, 5),
    ],
    ids=[
        "nothing to compare with",
        "quick batches",
        "twenty usual batches",
        "twice the slowest batch",
        "a quarter of the run",
        "a long run",
    ],
)
def test_hang_thresholds(seconds, options, batch, threshold):
    assert hang(seconds, batch, threshold * 0.97, **options) is None
    finding = hang(seconds, batch, threshold * 1.03, **options)
    assert (finding.indices, finding.batches) == ([batch * 4], [(0, batch)])


def test_a_worker_may_take_long_to_start():
    assert hang(0.001, 0, 29, in_dataset=False, num_workers=2) is None
    finding = hang(0.001, 0, 31, in_dataset=False, num_workers=2)
    assert (finding.indices, finding.workers) == ([], [0])


def test_the_loaders_own_timeout_is_a_hang_however_short():
    assert hang(0.001, 3, 0.1, num_workers=2) is None
    finding = hang(0.001, 3, 0.1, num_workers=2, timeout=0.1)
    assert (finding.indices, finding.workers) == ([12], [1])
    assert "`timeout`" in finding.advice


@pytest.mark.parametrize(
    ("settings", "blocks"),
    [({"num_workers": 2}, True), ({"num_workers": 2, "in_order": False}, False), ({}, False)],
)
def test_only_a_worker_whose_turn_it_is_holds_up_the_rest(settings, blocks):
    assert ("in order" in hang(0.001, 3, 10, **settings).message) == blocks


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("batch", [1, 5, 60])
def test_a_slow_uneven_loader_that_meets_the_time_limit_is_not_stuck(seed, batch):
    seconds = 0.3 * np.random.default_rng(seed).lognormal(sigma=0.7, size=400)
    assert hang(seconds, batch, waited=seconds[batch * 4 : batch * 4 + 4].sum()) is None


@pytest.mark.parametrize("path", ["[2]['f0']", "['f0'][2]", "['f0']"])
def test_a_batch_that_cannot_be_sent_is_no_hang_and_names_the_samples_field(path):
    recording = timed(np.full(8, 0.001), num_workers=1, timeout=1)
    waiting = stopped(recording, 1, 1, in_dataset=False)
    assert found(waiting, "hang")
    event = Unpicklable("batch", path, "Tensor", ErrorInfo("TypeError", "no"), worker=0, fetch=0)
    unsent = replace(waiting, events=(*waiting.events, event))
    assert found(unsent, "hang") is None
    finding = found(unsent, "unpicklable-batch")
    assert (finding.field, finding.indices, finding.workers) == ("['f0']", [0, 1, 2, 3], [0])


def time_out_after(event, loader):
    """The loop asks only once the worker has got there, so the worker may take any time."""
    with ll.watch() as watched:
        batches = iter(loader)
        event.wait()
        with pytest.raises(RuntimeError, match="timed out"):
            next(batches)
    return watched.traces[0], batches


@needs_fork
def test_a_real_worker_that_is_stuck():
    reached, released = (multiprocessing.get_context("fork").Event() for _ in range(2))

    def get(self, index):
        if index == 2:
            reached.set()
            released.wait()
        return row(index)

    trace, _batches = time_out_after(reached, load(Table(get), 1, timeout=0.1))
    released.set()
    assert alarms(trace) == ["hang"]
    assert only(trace, "hang").indices == [2]
    assert "test_hang.py" in only(trace, "hang").message


@needs_fork
@pytest.mark.filterwarnings("ignore:Got pickle error")
def test_a_real_batch_that_cannot_be_sent():
    first_is_lost = multiprocessing.get_context("fork").Event()

    class SentNext:
        def __reduce__(self):
            first_is_lost.set()
            return int, ()

    def get(self, index):
        return {"x": row(index), "lock": threading.Lock() if index < 4 else SentNext()}

    loader = load(Table(get, 8), 1, collate_fn=list, timeout=0.1)
    trace, _batches = time_out_after(first_is_lost, loader)
    assert alarms(trace) == ["unpicklable-batch"]
    assert only(trace, "unpicklable-batch").field == "['lock']"
