"""A finding that needs a control run counts as fixed only where one ran, or none is needed."""

import pytest
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import loaderlens as ll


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
