"""A finding counts as fixed only where the later run could have shown it."""

import contextlib
import dataclasses

import pytest
import torch
from msgspec.structs import replace
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import loaderlens as ll
from tests.render.synthetic import synthetic


class LosesTheRemainder(IterableDataset):
    def __init__(self, length, held=None):
        self.length, self.held = length, held

    def __iter__(self):
        worker = get_worker_info()
        share = self.length // worker.num_workers
        return iter(range(worker.id * share, (worker.id + 1) * share))


def diagnosed(dataset):
    return ll.diagnose(DataLoader(dataset, 5, num_workers=2))


@pytest.fixture(scope="module")
def broken():
    return diagnosed(LosesTheRemainder(11))


@pytest.mark.parametrize("dataset", [LosesTheRemainder(10), range(10)], ids=["ran", "map-style"])
def test_a_control_that_ran_or_is_not_needed_confirms_the_fix(broken, dataset):
    assert ll.compare(broken, diagnosed(dataset)).fixed == ["lost-samples"]


def test_a_control_that_was_not_safe_to_run_confirms_nothing(broken):
    still_broken = diagnosed(LosesTheRemainder(11, held=iter([1, 2])))
    assert still_broken.recording.controls[0].recording is None
    change = ll.compare(broken, still_broken)
    assert (change.fixed, change.unconfirmed) == ([], ["lost-samples"])


class UnsplitAndSigned(IterableDataset):
    """Each worker's copy of a row has other content, and only its name gives it away."""

    def __iter__(self):
        return ({"row": row, "by": f"{get_worker_info().id} {row}"} for row in range(6))


def test_a_run_without_the_names_that_showed_a_fault_confirms_nothing():
    loader = DataLoader(UnsplitAndSigned(), 2, num_workers=2, collate_fn=list)
    named = ll.trace(loader, detail="light", sample_id=lambda sample: sample["row"])
    change = ll.compare(named, ll.trace(loader, detail="light"))
    assert (change.fixed, change.unconfirmed) == ([], ["duplicated-stream"])
    assert "had no sample_id" in repr(change)


def waiting(seconds, driver="user"):
    """A loop that waits so long for each batch, in the second that each takes."""
    recording = synthetic()
    fetches = dataclasses.replace(
        recording.fetches, wait_start=recording.fetches.wait_end - seconds
    )
    about = replace(recording.about, driver=driver)
    return ll.Trace(dataclasses.replace(recording, about=about, fetches=fetches))


def test_only_a_run_with_a_training_step_confirms_that_the_loop_waits_less():
    faster = ll.compare(waiting(0.7), waiting(0.01))
    assert (faster.fixed, faster.unconfirmed) == (["input-bound"], [])
    no_step = ll.compare(waiting(0.7), waiting(0.7, driver="trace"))
    assert (no_step.fixed, no_step.unconfirmed) == ([], ["input-bound"])


def photographs(grey=True):
    return [torch.ones(1 if grey and index == 7 else 3, 6, 6) * index for index in range(12)]


def one_batch(dataset, indices):
    return ll.trace(DataLoader(dataset, 4, sampler=indices), max_batches=1)


@pytest.mark.parametrize(
    ("later", "is_fixed"),
    [
        (lambda: one_batch(photographs(), range(12)), False),
        (lambda: ll.trace(DataLoader(photographs(), 16, drop_last=True)), False),
        (lambda: ll.trace(DataLoader(photographs(), 4, sampler=range(4))), False),
        (lambda: one_batch(photographs(grey=False), range(4, 12)), True),
        (lambda: ll.trace(DataLoader(photographs(grey=False), 4, shuffle=True)), True),
    ],
    ids=["other batch", "nothing", "other samples", "same batch", "all"],
)
def test_an_error_is_fixed_only_if_its_sample_came_again(later, is_fixed):
    change = ll.compare(one_batch(photographs(), range(4, 12)), later())
    assert ("ragged-tensors" in change.fixed) == is_fixed
    assert ("ragged-tensors" in change.unconfirmed) != is_fixed
    assert ("no longer fails" in repr(change)) == is_fixed


PAIRS = [(torch.ones(n), 0) for n in (2, 3, 4, 5)]


def in_a_loop(collate_fn):
    loader = DataLoader(PAIRS, 4, collate_fn=collate_fn)
    with contextlib.suppress(ValueError), ll.watch() as watched:
        for _x, _y in loader:
            pass
    return watched.traces[0]


def three_items(samples):
    return 1, 2, 3


def test_a_fix_that_breaks_the_loop_confirms_nothing():
    change = ll.compare(ll.trace(DataLoader(PAIRS, 4)), in_a_loop(three_items))
    assert (change.fixed, change.unconfirmed) == ([], ["ragged-tensors"])
    assert change.introduced == ["loop-error"]


def test_only_the_loop_can_confirm_that_it_no_longer_raises():
    raised = in_a_loop(three_items)
    no_loop = ll.trace(DataLoader(PAIRS, 4, collate_fn=three_items))
    assert ll.compare(raised, no_loop).unconfirmed == ["loop-error"]
    assert ll.compare(raised, in_a_loop(lambda samples: (1, 2))).fixed == ["loop-error"]
