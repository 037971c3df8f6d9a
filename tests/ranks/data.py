"""Datasets for the tests of ranks, and a way to trace all ranks in one process."""

import torch
from torch.utils.data import Dataset, IterableDataset

import loaderlens as ll
from loaderlens.model.merge import merge
from loaderlens.record.session import pretend_rank


class Rows(Dataset):
    def __init__(self, numbers):
        self.numbers = list(range(numbers) if isinstance(numbers, int) else numbers)

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, index):
        return torch.tensor([self.numbers[index], 0.5])


class Stream(IterableDataset):
    def __init__(self, numbers):
        self.numbers = list(numbers)

    def __iter__(self):
        return (torch.tensor([number, 0.5]) for number in self.numbers)


def joined(build, world_size=2, ranks=None, **options):
    """`build(rank, world_size)` traced for each rank in turn, as one trace."""
    recordings = []
    for rank in range(world_size) if ranks is None else ranks:
        with pretend_rank(rank, world_size):
            recordings.append(ll.trace(build(rank, world_size), **options).recording)
    return ll.Trace(merge(recordings))


def rank_findings(trace):
    assert not [each for each in trace.findings if "fault in loaderlens" in each.advice]
    return {each.kind: each.severity for each in trace.findings if each.kind.startswith("rank-")}
