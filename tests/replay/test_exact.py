"""A replay gives the batch that the loop got, whatever the loader's options."""

import copy
import random

import numpy as np
import pytest
import torch
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    default_collate,
    get_worker_info,
)

import loaderlens as ll
from loaderlens.record.session import pretend_rank

SHARED = np.random.default_rng()


class Jitter:
    def __init__(self):
        self.generators = [np.random.default_rng(), np.random.RandomState(), random.Random()]
        self.torch = torch.Generator()
        self.torch.seed()

    def __getstate__(self):
        """torch cannot send a `Generator` to a worker that is not forked."""
        return self.generators, self.torch.get_state().numpy()

    def __setstate__(self, state):
        self.generators, self.torch = state[0], torch.Generator()
        self.torch.set_state(torch.from_numpy(state[1]))

    def __call__(self):
        modern, legacy, python = self.generators
        held = torch.randn(1, generator=self.torch).item()
        return [modern.integers(9, dtype=np.uint32), legacy.randn(), python.gauss(0, 1), held]


class Noisy(Dataset):
    offset = 0

    def __init__(self, length=80):
        self.length, self.jitter, self.epoch, self.calls, self.lazy = length, Jitter(), 0, 0, None

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        info = get_worker_info()
        if self.lazy is None:
            self.lazy = np.random.default_rng(torch.initial_seed())
        self.calls += 1
        where = [info.id, info.num_workers, info.seed % 1000] if info else [-1, 0, 0]
        drawn = [random.gauss(0, 1), np.random.randn(), torch.randn(1).item(), SHARED.random()]
        own = [self.lazy.random(), self.offset, self.epoch, self.calls]
        return torch.tensor([*drawn, *self.jitter(), *own, *where], dtype=torch.float64), index


class Bulk(Noisy):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class Stream(IterableDataset):
    def __init__(self):
        self.source = Noisy(38)

    def __iter__(self):
        order = torch.randperm(len(self.source)).tolist()
        return (self.source[index] for index in order)


def reseed(worker):
    dataset = get_worker_info().dataset
    while not isinstance(dataset, Noisy):
        dataset = dataset.source if isinstance(dataset, Stream) else dataset.dataset
    dataset.jitter, dataset.offset = Jitter(), 100 + worker
    np.random.seed()


def mixup(samples):
    values, indices = default_collate(samples)
    return values * np.random.beta(1, 1) + torch.rand(1), indices


def same(one, other):
    return all(torch.equal(*map(torch.as_tensor, pair)) for pair in zip(one, other, strict=True))


def train(loader, inner=None, epochs=2):
    """A loop that draws between batches, as dropout and mixup do."""
    batches, chance = [], random.Random(0)
    for epoch in range(epochs):
        if inner is not None:
            inner.epoch = epoch
        for batch in loader:
            batches.append(copy.deepcopy(batch))
            if chance.random() < 0.7:
                torch.randn(chance.choice([1, 700])), np.random.randn(), random.random()
                SHARED.random()
    return batches


@pytest.mark.parametrize("seed", range(16))
def test_any_step_is_exact_under_any_options(seed, tmp_path):
    chance = random.Random(seed)
    workers, sort = (0, 2)[seed % 2], ("plain", "subset", "bulk", "stream")[seed // 2 % 4]
    dataset = {"bulk": Bulk, "stream": Stream}.get(sort, Noisy)()
    inner = dataset.source if sort == "stream" else dataset
    if sort == "subset":
        dataset = Subset(dataset, range(79, 3, -1))
    batch_size = chance.choice([None, 1, 2, 3])
    loader = DataLoader(
        dataset,
        batch_size,
        shuffle=sort != "stream" and chance.random() < 0.5,
        num_workers=workers,
        persistent_workers=bool(workers) and chance.random() < 0.5,
        worker_init_fn=chance.choice([None, reseed]),
        collate_fn=chance.choice([None, mixup]) if batch_size else None,
        generator=chance.choice([None, inner.jitter.torch]),
    )
    with ll.watch() as watched:
        batches = train(loader, inner)
    trace, given = watched.traces[0], None
    if chance.random() < 0.5:
        trace.save(tmp_path / "run.llens")
        trace, given = ll.load(tmp_path / "run.llens"), loader
    for step in [0, len(batches) - 1, *chance.sample(range(len(batches)), 4)]:
        replay = trace.replay(step=step, loader=given)
        assert replay.exact, (step, replay)
        assert same(replay.batch, batches[step])
    assert same(replay.inspect(-1).sample, replay.samples[-1])


@pytest.mark.parametrize("run", [ll.trace, ll.diagnose])
def test_a_trace_keeps_what_it_needs_of_a_loader_that_nothing_else_holds(run):
    trace = run(DataLoader(Noisy(), 4, shuffle=True, collate_fn=lambda samples: mixup(samples)))
    replay = trace.replay(3)
    assert replay.exact
    assert replay.indices == trace.samples.query("epoch == 0 and batch == 3").dataset_index.tolist()


def test_the_batch_in_hand_is_replayed_without_disturbing_the_loop():
    def run(replaying):
        torch.manual_seed(0)
        loader, batches = ll.TracedDataLoader(Dropout(), 2, shuffle=True), []
        for step, batch in enumerate(loader):
            batches.append(batch + torch.rand(1))
            if replaying:
                assert torch.equal(loader.trace.replay(step=step).batch, batch)
        return batches

    assert same(run(replaying=True), run(replaying=False))


class Dropout(Dataset):
    """Only some samples draw."""

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return torch.rand(2) if index % 5 == 4 else torch.zeros(2)


def test_each_rank_has_its_own_draws(tmp_path):
    from loaderlens.model.merge import merge

    loader, batches, recordings = DataLoader(Noisy(8), 2), [], []
    for rank in range(2):
        with pretend_rank(rank, 2), ll.watch() as watched:
            batches.append(train(loader))
        recordings.append(watched.traces[0].recording)
    trace = ll.Trace(merge(recordings))
    for rank in range(2):
        replay = trace.replay(step=6, global_rank=rank, loader=loader)
        assert replay.exact
        assert same(replay.batch, batches[rank][6])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_late_batch_costs_at_most_32_fetches(workers, monkeypatch):
    trace = ll.trace(DataLoader(Noisy(330), 1, num_workers=workers))
    calls, original = [], Noisy.__getitem__
    monkeypatch.setattr(Noisy, "__getitem__", lambda *given: calls.append(1) or original(*given))
    assert trace.replay(319).exact
    assert 1 <= len(calls) <= 32


class Seldom(Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, index):
        return torch.rand(1) if index in (100, 101, 192, 195) else torch.zeros(1)


def test_a_generator_that_came_to_rest_is_noticed_when_it_moves_again():
    loader, batches = ll.TracedDataLoader(Seldom()), []
    for step, batch in enumerate(loader):
        batches.append(batch)
        if step in (2, 99, 193):
            torch.rand(1)
    for step in (100, 101, 192, 195):
        assert torch.equal(loader.trace.replay(step).batch, batches[step])
