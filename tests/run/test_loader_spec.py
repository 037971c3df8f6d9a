"""A loader that is taken apart and built again, with and without changes."""

import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset

from loaderlens.run.loader_spec import LoaderSpec


class Counting(IterableDataset):
    def __iter__(self):
        return iter(range(5))


class OwnBatchSampler(BatchSampler):
    pass


def loaders():
    data = list(range(10, 17))
    return {
        "shuffled": DataLoader(data, 2, shuffle=True, generator=torch.Generator().manual_seed(1)),
        "sampler": DataLoader(data, 2, sampler=[4, 2, 0], drop_last=True),
        "batch sampler": DataLoader(data, batch_sampler=OwnBatchSampler([5, 1, 3], 2, False)),
        "unbatched": DataLoader(data, None),
    }


def batches(loader):
    return [torch.as_tensor(batch).tolist() for batch in loader]


@pytest.mark.parametrize("name", loaders())
def test_a_rebuilt_loader_gives_the_next_epoch_and_leaves_it_to_the_original(name):
    loader = loaders()[name]
    spec = LoaderSpec.of(loader)
    assert batches(spec.build()) == batches(spec.build()) == batches(loader)


@pytest.mark.parametrize("name", loaders())
def test_the_indices_can_be_chosen_whatever_chose_them_before(name):
    spec = LoaderSpec.of(loaders()[name])
    assert batches(spec.build(batch_sampler=[[6, 0]])) == [[16, 10]]
    assert batches(spec.build(sampler=[3, 1], batch_size=1)) == [[13], [11]]
    assert batches(spec.build(sampler=[3, 1], batch_size=None)) == [13, 11]


def test_without_workers_their_arguments_are_left_out():
    loader = DataLoader(Counting(), 3, num_workers=2, persistent_workers=True, timeout=9)
    spec = LoaderSpec.of(loader)
    assert batches(spec.build(num_workers=0)) == [[0, 1, 2], [3, 4]]
    wider = spec.build(num_workers=3)
    assert (wider.num_workers, wider.persistent_workers, wider.timeout) == (3, True, 9)
