"""What is read from a dataset to compare it with the other splits."""

import pytest
import torch
from torch.utils.data import DataLoader, Dataset

import loaderlens as ll
from loaderlens.analysis.splits.roles import origins_of
from tests.privacy.test_markers import key, markers


class Shift:
    def __init__(self):
        self.mean, self.std, self.size, self.p, self.note = 0.123, 0.456, 789, 0.321, "HELDstep"

    def __call__(self, row):
        return row


class Notes(Dataset):
    def __init__(self, numbers):
        self.texts = [f"HELDrow of patient {number}" for number in numbers]
        self.transform = Shift()
        setattr(self, f"transform {key('name')}", Shift())

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        return torch.tensor(int(self.texts[index].split()[-1]))


def traces(how, values, folder):
    train_loader, val_loader = DataLoader(Notes(range(40)), 8), DataLoader(Notes(range(30, 50)), 8)
    if how == "diagnose":
        splits = ll.diagnose_splits(train=train_loader, val=val_loader, epochs=1, values=values)
        return list(splits.traces.values())
    with ll.watch(folder, values=values) as watched:
        list(train_loader), list(val_loader)
    return watched.traces


@pytest.mark.parametrize("how", ["watch", "diagnose"])
def test_origins_hold_nothing_private_and_still_show_a_leak(how, tmp_path):
    digests = {}
    for values in (True, False):
        folder = tmp_path / str(values)
        folder.mkdir()
        _, val = traces(how, values, folder)
        assert set().union(*markers(val, folder).values()) == set()
        (leak,) = [finding for finding in val.findings if finding.kind == "split-leak"]
        assert leak.indices == list(range(10))

        origins = origins_of(val.recording)
        numbers = {"mean": 0.123, "std": 0.456, "size": 789} if values else {}
        assert [step.parameters for step in origins.steps] == [numbers] * 2
        digests[values] = {row for each in origins.rows for row in memoryview(each.keys).cast("Q")}
    assert digests[False] and digests[False].isdisjoint(digests[True])
