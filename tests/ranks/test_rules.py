"""What is a fault between ranks, and what only looks like one."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
    random_split,
)

from tests.ranks.data import Rows, Stream, joined, rank_findings
from tests.ranks.jobs import finding

OVERLAP, GAP, IMBALANCE = "rank-overlap", "rank-gap", "rank-imbalance"


def sampled(dataset, rank, world_size, **options):
    return DataLoader(dataset, 4, sampler=DistributedSampler(dataset, world_size, rank, **options))


def shuffled(count, seed):
    return random.Random(seed).sample(range(count), count)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


class Augmented(Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        return torch.rand(3), index % 5


class MadeUp(Augmented):
    def __getitem__(self, index):
        return torch.rand(3)


class AugmentedStream(IterableDataset):
    def __init__(self, numbers):
        self.numbers = list(numbers)

    def __iter__(self):
        return ({"path": f"{number}.png", "image": torch.rand(3)} for number in self.numbers)


class SizedStream(Stream):
    def __len__(self):
        return 48


class RepeatedAugmentation(DistributedSampler):
    def __iter__(self):
        thrice = [index for index in shuffled(len(self.dataset), 0) for _ in range(3)]
        return iter(thrice[self.rank :: self.num_replicas][: self.num_samples])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(2, 5), st.integers(1, 9), *[st.booleans()] * 3)
def test_a_distributed_sampler_is_never_at_fault(length, ranks, size, shuffle, cut, drop_last):
    def build(rank, world_size):
        sampler = DistributedSampler(Rows(length), world_size, rank, shuffle, drop_last=cut)
        return DataLoader(Rows(length), size, sampler=sampler, drop_last=drop_last)

    assert rank_findings(joined(build, ranks, detail="light")) == {}


def coins(rank, world_size):
    return DataLoader(Stream(random.Random(rank).choices(range(6), k=64)), 4)


HEALTHY = {
    "a dataset for each rank": lambda r, w: DataLoader(Rows(range(r * 24, r * 24 + 24)), 4),
    "a subset for each rank": lambda r, w: DataLoader(Subset(Rows(48), range(r, 48, w)), 4),
    "a split stream": lambda r, w: DataLoader(Stream(range(r, 48, w)), 4),
    "a split augmented stream": lambda r, w: DataLoader(AugmentedStream(range(r, 48, w)), 4),
    "duplicates in the dataset": lambda r, w: sampled(Rows([*range(24)] * 2), r, w),
    "a duplicate in the stream": lambda r, w: DataLoader(Stream([*range(r, 46, w), 99]), 4),
    "few possible values": coins,
    "one value": lambda r, w: DataLoader(Stream([1] * 24), 4),
    "the training part": lambda r, w: DataLoader(Rows(60), 4, sampler=shuffled(60, 0)[:48][r::w]),
    "the first half": lambda r, w: DataLoader(Rows(48), 4, sampler=range(r, 24, w)),
    "a random half": lambda r, w: DataLoader(
        Rows(48), 4, sampler=SubsetRandomSampler(shuffled(48, 0)[:24][r::w])
    ),
    "one random_split": lambda r, w: sampled(random_split(Rows(60), [48, 12], seeded(0))[0], r, w),
    "weighted draws": lambda r, w: DataLoader(
        Rows(48), 4, sampler=WeightedRandomSampler([1.0] * 48, 24, generator=seeded(r))
    ),
    "padding by hand": lambda r, w: DataLoader(Rows(45), 4, sampler=[*range(45), 0, 1, 2][r::w]),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_healthy_ranks_get_no_finding(case):
    assert rank_findings(joined(HEALTHY[case])) == {}


FAULTY = {
    "no sampler": (lambda r, w: DataLoader(Rows(48), 4), {OVERLAP}),
    "no sampler, one batch": (lambda r, w: DataLoader(Rows(4), 4), {OVERLAP}),
    "no sampler, shuffled": (lambda r, w: DataLoader(Rows(48), 4, shuffle=True), {OVERLAP}),
    "no sampler, augmented": (lambda r, w: DataLoader(Augmented(), 4, shuffle=True), {OVERLAP}),
    "always rank 0": (lambda r, w: sampled(Rows(48), 0, w), {OVERLAP, GAP}),
    "a seed for each rank": (lambda r, w: sampled(Rows(48), r, w, seed=r), {OVERLAP, GAP}),
    "a shuffle for each rank": (lambda r, w: sampled(Rows(shuffled(48, r)), r, w), {OVERLAP, GAP}),
    "a list for each rank": (
        lambda r, w: DataLoader(Rows(48), 4, sampler=shuffled(48, r)[r::w]),
        {OVERLAP, GAP},
    ),
    "a subset of an own shuffle": (
        lambda r, w: DataLoader(Subset(Rows(48), shuffled(48, r)[r::w]), 4),
        {OVERLAP, GAP},
    ),
    "one seed for weighted draws": (
        lambda r, w: DataLoader(
            Rows(48), 4, sampler=WeightedRandomSampler([1.0] * 48, 24, generator=seeded(0))
        ),
        {OVERLAP},
    ),
    "a subset, then a sampler": (
        lambda r, w: sampled(Subset(Rows(48), range(r, 48, w)), r, w),
        {GAP},
    ),
    "a slice, then a sampler": (lambda r, w: sampled(Rows(range(r, 48, w)), r, w), {GAP}),
    "too many replicas": (lambda r, w: sampled(Rows(48), r, 4), {GAP}),
    "an unsplit stream": (lambda r, w: DataLoader(Stream(range(48)), 4), {OVERLAP}),
    "an unsplit shuffled stream": (lambda r, w: DataLoader(Stream(shuffled(48, r)), 4), {OVERLAP}),
    "an unsplit cycle": (lambda r, w: DataLoader(Stream([*range(12)] * 4), 4), {OVERLAP}),
    "an unsplit augmented stream": (
        lambda r, w: DataLoader(AugmentedStream(range(48)), 4),
        {OVERLAP},
    ),
    "a stream with a seed for each rank": (
        lambda r, w: DataLoader(SizedStream(shuffled(48, r)[r::w]), 4),
        {OVERLAP, GAP},
    ),
    "a stream that is split twice": (
        lambda r, w: DataLoader(SizedStream(range(48)[r::w][r::w]), 4),
        {GAP},
    ),
    "unequal shards": (
        lambda r, w: DataLoader(Stream([range(40), range(40, 48)][r]), 4),
        {IMBALANCE},
    ),
}


@pytest.mark.parametrize("case", FAULTY)
def test_a_fault_gets_its_warnings(case):
    build, kinds = FAULTY[case]
    assert rank_findings(joined(build)) == dict.fromkeys(kinds, "warning")


DOUBTFUL = {
    "samples made up at random": (lambda r, w: DataLoader(MadeUp(), 4), 2),
    "tensor parallelism": (lambda r, w: sampled(Rows(48), r // 2, 2), 4),
    "tensor parallelism on a stream": (lambda r, w: DataLoader(Stream(range(r // 2, 48, 2)), 4), 4),
    "repeated augmentation": (
        lambda r, w: DataLoader(Rows(48), 4, sampler=RepeatedAugmentation(Rows(48), w, r)),
        4,
    ),
    "random data on each rank": (lambda r, w: sampled(list(torch.rand(48, 2)), r, w), 2),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_what_may_be_meant_is_at_most_a_note(case):
    assert "warning" not in rank_findings(joined(*DOUBTFUL[case])).values()


@pytest.mark.parametrize("case", ["no sampler", "unequal shards"])
def test_an_evaluation_gets_a_note(case):
    build, kinds = FAULTY[case]
    with torch.no_grad():
        assert rank_findings(joined(build)) == dict.fromkeys(kinds, "note")


@pytest.mark.parametrize(
    "case", ["too many replicas", "unequal shards", "a subset, then a sampler"]
)
def test_a_run_cut_short_claims_nothing_about_the_whole_epoch(case):
    assert rank_findings(joined(FAULTY[case][0], max_batches=1)) == {}


def test_overlap_needs_no_whole_epoch_but_a_peek_is_a_note():
    build = FAULTY["an unsplit stream"][0]
    assert rank_findings(joined(build, max_batches=3)) == {OVERLAP: "warning"}
    assert rank_findings(joined(build, max_batches=1)) == {OVERLAP: "note"}


def test_a_missing_rank_leaves_no_gap():
    assert rank_findings(joined(lambda r, w: sampled(Rows(48), r, w), 3, ranks=[0, 2])) == {}


def test_light_detail_goes_by_index():
    trace = joined(FAULTY["a seed for each rank"][0], detail="light")
    assert rank_findings(trace) == {OVERLAP: "warning", GAP: "warning"}
    own = joined(HEALTHY["a dataset for each rank"], detail="light")
    assert rank_findings(own) == {OVERLAP: "note"}


def test_findings_name_exactly_the_samples_at_fault():
    first, second = (set(DistributedSampler(range(48), 2, rank, seed=rank)) for rank in (0, 1))
    trace = joined(FAULTY["a seed for each rank"][0], epochs=2)
    overlap, gap = finding(trace, OVERLAP), finding(trace, GAP)
    assert overlap.indices == sorted(first & second)
    assert set(trace.samples.dataset_index[overlap.rows]) == first & second
    assert gap.indices == sorted(set(range(48)) - first - second)
    assert "`seed` differs" in overlap.message
    assert "The same holds in epoch 1." in gap.message


def test_imbalance_names_the_batches_without_a_partner():
    trace = joined(FAULTY["unequal shards"][0])
    assert finding(trace, IMBALANCE).batches == [(0, batch) for batch in range(2, 10)]
