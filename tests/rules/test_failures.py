"""Errors, deaths, hangs and slow samples."""

import contextlib
import ctypes
import inspect
import os
import threading
import time

import pytest
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

import loaderlens as ll
from tests.rules.support import Stream, Table, alarms, kinds, load, needs_fork, only, row

pytestmark = needs_fork


def acting(action, at, length=24):
    def get(self, index):
        if index in at:
            action()
        return row(index)

    return Table(get, length)


def fail(*_):
    raise ValueError("bad row")


@pytest.mark.parametrize("workers", [0, 2])
def test_getitem_error(workers):
    trace = ll.trace(load(acting(fail, {9}), workers))
    finding = only(trace, "getitem-error")
    assert alarms(trace) == ["getitem-error"]
    assert (finding.indices, finding.batches) == ([9], [(0, 2)])
    assert finding.workers == [0 if workers else -1]
    for part in ("bad row", "index 9", "batch 2 (indices 8–11)", "in `fail`"):
        assert part in finding.message


def test_error_beneath_a_subset_gives_both_indices():
    message = only(ll.trace(load(Subset(acting(fail, {20}), [5, 20]), 0)), "getitem-error").message
    assert "for index 1" in message
    assert "that is index 20" in message


def test_errors_that_a_loop_catches_are_one_finding():
    with ll.watch() as watched:
        batches = iter(load(acting(fail, {1, 9, 17}), 0))
        for _ in range(6):
            with contextlib.suppress(ValueError):
                next(batches)
    assert only(watched.traces[0], "getitem-error").indices == [1, 9, 17]


def test_error_in_a_stream_counts_what_came_before():
    stream = Stream(lambda w, n: (row(i) if i < 6 else fail() for i in range(12)))
    assert "after yielding 6 samples" in only(ll.trace(load(stream, 0)), "getitem-error").message


def test_error_in_worker_init_fn():
    trace = ll.trace(load(acting(fail, ()), worker_init_fn=fail))
    assert only(trace, "getitem-error").message.startswith("`worker_init_fn` raised")


class NoLength(Dataset):
    def __getitem__(self, index):
        return len(index)


class NoGetItem(Dataset):
    def __len__(self):
        return 4


class ReturnsList(IterableDataset):
    def __iter__(self):
        return [1, 2]


@pytest.mark.parametrize(
    ("dataset", "workers", "fix"),
    [
        (NoLength(), 0, "Give `NoLength` a `__len__(self)`"),
        (NoGetItem(), 1, "Give your dataset a `__getitem__(self, index)`"),
        (ReturnsList(), 0, "`ReturnsList.__iter__` must give an iterator"),
        (NoGetItem, 0, "Pass an instance of your dataset"),
        ((n for n in range(4)), 0, "A generator is not a dataset"),
        (DataLoader(range(4)), 0, "This loader was given another loader"),
        (Subset(NoLength(), [0]), 0, "Mend that sample"),  # a `len` in the user's own code
    ],
)
def test_a_dataset_of_the_wrong_form_is_told_what_it_lacks(dataset, workers, fix):
    assert only(ll.trace(load(dataset, workers)), "getitem-error").fix.startswith(fix)


def test_error_in_the_sampler_is_not_lost():
    trace = ll.trace(load(acting(fail, ()), 0, sampler=(i if i < 5 else fail() for i in range(9))))
    assert "bad row" in only(trace, "getitem-error").message


@pytest.mark.parametrize(
    ("action", "said"),
    [(lambda: ctypes.string_at(0), "SIGSEGV"), (lambda: os._exit(3), "exited with code 3")],
    ids=["crash", "exit"],
)
def test_worker_killed(action, said):
    trace = ll.trace(load(acting(action, {6})))
    finding = only(trace, "worker-killed")
    assert alarms(trace) == ["worker-killed"]
    assert (finding.indices, finding.workers) == ([6], [1])
    assert said in finding.message


@pytest.mark.parametrize("workers", [pytest.param(0, marks=pytest.mark.extended), 2])
def test_hang_without_a_timeout(workers):
    trace = ll.trace(load(acting(lambda: time.sleep(60), {13}), workers), max_seconds=3)
    assert alarms(trace) == ["hang"]
    assert only(trace, "hang").indices == [13]
    assert "test_failures.py" in only(trace, "hang").message
    assert ("all later ones wait" in only(trace, "hang").message) == bool(workers)


@pytest.mark.skipif(
    "in_order" not in inspect.signature(DataLoader).parameters, reason="this torch is too old"
)
def test_hang_does_not_hold_up_batches_that_may_overtake():
    trace = ll.trace(load(acting(lambda: time.sleep(60), {13}), in_order=False), max_seconds=3)
    assert "in order" not in only(trace, "hang").message


@pytest.mark.parametrize("workers", [0, 2])
def test_slow_loader_that_meets_the_time_limit_is_not_stuck(workers):
    slow = acting(lambda: time.sleep(0.1), range(400), 400)
    trace = ll.trace(load(slow, workers), max_seconds=1)
    assert alarms(trace) == []
    assert "time limit" in only(trace, "not-traced").message


def test_unpicklable_batch_names_the_field_of_the_sample():
    dataset = Table(lambda self, index: {"x": row(index), "lock": threading.Lock()})
    trace = ll.trace(load(dataset, collate_fn=list, timeout=1))
    assert alarms(trace) == ["unpicklable-batch"]
    assert only(trace, "unpicklable-batch").field == "['lock']"


def test_unpicklable_attribute():
    loader = DataLoader(acting(fail, ()), num_workers=1, multiprocessing_context="spawn")
    trace = ll.trace(loader)
    assert alarms(trace) == ["unpicklable-spawn"]
    assert "`dataset.get`" in only(trace, "unpicklable-spawn").message


def test_stragglers_in_every_epoch():
    trace = ll.diagnose(load(acting(lambda: time.sleep(0.1), {5, 14}), shuffle=False))
    assert only(trace, "straggler").indices == [5, 14]


def test_straggler_in_a_stream():
    stream = Stream(lambda w, n: (time.sleep(0.3 * (i == 9)) or row(i) for i in range(24)))
    assert "Sample 1 of batch 2 took" in only(ll.trace(load(stream, 0)), "straggler").message


def test_straggler_in_a_bulk_fetch():
    class Bulk(Table):
        def __getitems__(self, indices):
            return [self[index] for index in indices]

    dataset = Bulk(acting(lambda: time.sleep(0.3), {9}).get, 40)
    assert only(ll.trace(load(dataset, 0)), "straggler").batches == [(0, 2)]


def warms_up(self, index):
    if not self.warm:
        time.sleep(0.3)
        self.warm = True
    return row(index)


def stalls_once(self, index):
    self.fetched += 1
    time.sleep(0.3 * (self.fetched == 7))
    return row(index)


@pytest.mark.parametrize(
    "make",
    [
        lambda: load(Table(warms_up, warm=False)),
        lambda: load(Table(warms_up, warm=False), 0),
        lambda: load(Table(stalls_once, fetched=0), 0),
        lambda: load(acting(lambda: time.sleep(0.06), range(8), 8)),
    ],
    ids=["start-up", "start-up in main", "a stall that does not recur", "all slow"],
)
def test_no_straggler(make):
    assert "straggler" not in kinds(ll.diagnose(make()))


def test_input_bound_needs_the_users_loop():
    loader = load(acting(lambda: time.sleep(0.02), range(24)), 0)
    assert "input-bound" not in kinds(ll.trace(loader))
    with ll.watch() as watched:
        for _ in loader:
            time.sleep(0.01)
    assert "num_workers=2" in only(watched.traces[0], "input-bound").advice
