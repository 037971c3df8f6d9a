"""Small datasets made from a function, and checks on findings."""

import multiprocessing
import re

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

import loaderlens as ll
from loaderlens.analysis.analysis import Analysis
from loaderlens.rules.engine import find_all

needs_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="these datasets are not picklable"
)


class Stream(IterableDataset):
    """Yields what `read(worker, workers)` gives."""

    def __init__(self, read):
        self.read = read

    def __iter__(self):
        info = get_worker_info()
        yield from self.read(*((info.id, info.num_workers) if info else (0, 1)))


class Table(Dataset):
    """Gives `get(self, index)`, and holds any other attributes."""

    def __init__(self, get, length=12, **attributes):
        self.get, self.length = get, length
        vars(self).update(attributes)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.get(self, index)


def row(number):
    return torch.tensor([number, number / 4])


def load(dataset, workers=2, **options):
    context = "fork" if workers else None
    options = {"batch_size": 4, **options}
    return DataLoader(dataset, num_workers=workers, multiprocessing_context=context, **options)


def watch_epochs(loader, epochs=2, before=lambda epoch: None):
    with ll.watch() as watched:
        for epoch in range(epochs):
            before(epoch)
            for _ in loader:
                pass
    return watched.traces[0]


def findings_of(trace):
    """The findings, having checked that no rule broke and that each reads as a finding should."""
    for finding in find_all(Analysis(trace.recording), strict=True):
        assert finding.message.endswith((".", ".)")), finding.message
        assert "Traceback" not in finding.message, finding.message
    return trace.findings


def alarms(trace):
    """The kinds above a note, in order.

    A busy machine can hold up any one sample, so false stragglers are left to `test_speed.py`.
    """
    loud = [finding for finding in findings_of(trace) if finding.severity != "note"]
    return [finding.kind for finding in loud if finding.kind != "straggler"]


def only(trace, kind):
    (finding,) = [finding for finding in findings_of(trace) if finding.kind == kind]
    return finding


def kinds(trace):
    return [finding.kind for finding in findings_of(trace)]


def numbers(finding):
    """The whole numbers in its message, which a rewording must keep."""
    return [int(text.replace(",", "")) for text in re.findall(r"\b\d[\d,]*", finding.message)]
