"""Looking changes nothing: a traced run equals an untraced one in all that a user can notice."""

import copy
import inspect
import pickle
import random
import warnings
from collections.abc import Mapping

import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
    dataloader,
)
from torch.utils.data.datapipes.iter import IterableWrapper

import loaderlens as ll
from tests.record import datasets as d
from tests.record.observe import observe, random_states, seed_everything, snapshot

HAS_IN_ORDER = "in_order" in inspect.signature(DataLoader).parameters

DATASETS = {
    "map": d.Signed,
    "bulk": d.Bulk,
    "stream": d.SignedStream,
    "subset": lambda: Subset(Subset(d.Signed(20), range(19, -1, -1)), [1, 3, 5, 7, 2, 4, 6, 0, 9]),
    "bulk subset": lambda: Subset(d.Bulk(), [5, 4, 3, 2, 1, 0, 8]),
    "concat": lambda: ConcatDataset([d.Signed(5), d.Signed(6)]),
}


def random_setup(seed):
    """A dataset, loader options and a way to iterate, all drawn from `seed`."""
    choose = random.Random(seed).choice
    name = list(DATASETS)[seed % len(DATASETS)]
    dataset = DATASETS[name]()
    options = {"num_workers": choose([0, 0, 1, 2, 3]), "batch_size": choose([None, 1, 3, 4])}
    if options["batch_size"]:
        options["drop_last"] = choose([False, True])
        options["collate_fn"] = choose([None, None, d.keep_as_list, d.noisy_collate])
    if options["num_workers"]:
        options["persistent_workers"] = choose([False, True])
        options["worker_init_fn"] = choose([None, d.reseed_by_type])
        options["prefetch_factor"] = choose([1, 2])
    options["pin_memory"] = choose([False, False, True])
    options["generator"] = choose([None, torch.Generator().manual_seed(seed)])
    sampling = (
        "plain" if name == "stream" else choose(["plain", "shuffle", "weights", "ranks", "own"])
    )
    if sampling == "shuffle":
        options["shuffle"] = True
    elif sampling == "weights":
        options["sampler"] = WeightedRandomSampler([1.0] * len(dataset), 9)
    elif sampling == "ranks":
        options["sampler"] = DistributedSampler(dataset, num_replicas=2, rank=1)
    elif sampling == "own":
        options |= {"batch_size": 1, "drop_last": False}
        options["batch_sampler"] = BatchSampler(RandomSampler(dataset), 4, drop_last=False)
    # How far persistent workers had prefetched at a break is a race, with or without tracing.
    break_after = None if options.get("persistent_workers") else choose([None, None, 2])
    return dataset, options, {"epochs": choose([1, 2]), "break_after": break_after}


def run(make, how="plain", detail="full", **iteration):
    seed_everything(7)
    if how == "class":
        loader = make(lambda *args, **options: ll.TracedDataLoader(*args, detail=detail, **options))
        return observe(loader, **iteration), loader.trace
    loader = make(DataLoader)
    if how == "plain":
        return observe(loader, **iteration), None
    with ll.watch(detail=detail) as watched:
        seen = observe(loader, **iteration)
    assert len(watched.traces) == 1
    return seen, watched.traces[0]


def rows_in(batch):
    """(index, worker) as the dataset wrote them into a batch."""
    if isinstance(batch[1], list):
        return [pair for sample in batch[1] for pair in rows_in(sample)]
    index, worker = (batch[1][key][-1] for key in ("index", "worker"))
    return (
        list(zip(index, worker, strict=True))
        if isinstance(index, list)
        else [(int(index), int(worker))]
    )


@pytest.mark.parametrize("seed", range(48))
def test_a_seeded_setup_runs_the_same_and_each_sample_is_credited_to_its_worker(seed):
    def make(loader_class):
        dataset, options, _ = random_setup(seed)
        return loader_class(dataset, **options)

    dataset, _, iteration = random_setup(seed)
    how, detail = (
        random.Random(-seed).choice(["watch", "class"]),
        "light" if seed % 5 == 0 else "full",
    )
    plain, _ = run(make, **iteration)
    traced, trace = run(make, how, detail, **iteration)
    assert traced == plain

    written = [pair for batch, _ in traced[0] for pair in rows_in(batch)]
    delivered = trace.samples[trace.samples.delivered]
    assert delivered.worker.tolist() == [worker for _, worker in written]
    if type(dataset) in (d.Signed, d.Bulk):
        assert delivered.dataset_index.tolist() == [index for index, _ in written]
    assert len(trace.batches) == len(traced[0])
    assert all(epoch.seen for epoch in trace.recording.epochs)
    assert len(trace.recording.epochs) == iteration["epochs"]


ODD_LOADERS = {
    "error": lambda new, **o: new(d.Faulty("error"), 3, **o),
    "error under a subset": lambda new, **o: new(Subset(d.Faulty("error"), range(8)), 3, **o),
    "index out of a subset": lambda new, **o: new(Subset(d.Signed(), [0]), 2, sampler=[0, 4], **o),
    "error of two arguments": lambda new, **o: new(d.Faulty("odd_error"), 3, **o),
    "StopIteration": lambda new, **o: new(d.Faulty("stop"), 3, **o),
    "ragged": lambda new, **o: new(d.Faulty("ragged"), 3, **o),
    "warnings": lambda new, **o: new(d.Faulty("warn"), 3, **o),
    "stream error": lambda new, **o: new(d.FaultyStream("next"), 3, **o),
    "iter error": lambda new, **o: new(d.FaultyStream("iter"), 3, **o),
    "init error": lambda new, **o: new(d.Signed(), 3, worker_init_fn=d.failing_init, **o),
    "nested loader": lambda new, **o: new(d.Nested(), 2, **o),
    "namedtuples": lambda new, **o: new(d.Pairs(), 3, **o),
    "string keys": lambda new, **o: new({"a": 1, "b": 2}, 2, sampler=["b", "a"], **o),
    "list indices": lambda new, **o: new(torch.arange(6), None, sampler=[[0, 1], [5]], **o),
    "datapipe": lambda new, **o: new(IterableWrapper(range(9)).shuffle().sharding_filter(), 2, **o),
    "empty": lambda new, **o: new([], 2, **o),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", ODD_LOADERS)
def test_errors_and_warnings_keep_their_text_and_place(name, workers):
    def make(loader_class):
        return ODD_LOADERS[name](loader_class, num_workers=workers)

    assert run(make, "class" if workers else "watch")[0] == run(make)[0]


@pytest.mark.parametrize("ask_length", [False, True])
def test_the_length_warning_is_neither_armed_nor_moved(ask_length):
    def make(loader_class):
        return loader_class(d.UnsplitStream(), num_workers=2)

    plain, _ = run(make, epochs=2, ask_length=ask_length)
    assert sum("was reported to be" in text for _, text, *_ in plain[1]) == 10 * ask_length
    assert run(make, "watch", epochs=2, ask_length=ask_length)[0] == plain


@pytest.mark.parametrize("subclass", [d.Doubling, d.OwnIterator])
def test_subclasses_run_the_same_and_are_seen(subclass):
    def make(_):
        return subclass(d.Signed(), batch_size=4, num_workers=2, shuffle=True)

    traced, trace = run(make, "watch")
    assert traced == run(make)[0]
    assert trace.workers.samples.tolist() == [8, 4]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_every_start_method(method):
    def make(loader_class):
        options = {"multiprocessing_context": method, "persistent_workers": True}
        return loader_class(d.Signed(), 3, shuffle=True, num_workers=2, **options)

    traced, trace = run(make, "class", epochs=2)
    assert traced == run(make, epochs=2)[0]
    assert trace.recording.settings.start_method == method
    assert trace.samples.worker.tolist() == [w for batch, _ in traced[0] for _, w in rows_in(batch)]
    assert trace.samples.sample_id.nunique() == 24


@pytest.mark.skipif(not HAS_IN_ORDER, reason="this torch has no in_order")
@pytest.mark.parametrize("in_order", [True, False])
def test_batches_are_matched_when_pinning_rebuilds_them(in_order, monkeypatch):
    """Without an accelerator, torch's real pinning thread runs with a copy in place of the pin."""
    if not torch.accelerator.is_available():
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
        monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
        monkeypatch.setattr(torch.accelerator, "set_device_index", lambda _: None)
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self, *_: self.clone())
    options = {"num_workers": 2, "pin_memory": True, "in_order": in_order}
    loader = ll.TracedDataLoader(d.Signed(24, slow=0), 2, **options)
    batches = list(loader)
    assert not batches[0]["index"].is_shared()
    samples = loader.trace.samples
    assert samples.dataset_index.tolist() == torch.cat([b["index"] for b in batches]).tolist()
    assert samples.worker.tolist() == torch.cat([b["worker"] for b in batches]).tolist()
    assert samples.dataset_index.is_monotonic_increasing == in_order


@pytest.mark.parametrize("workers", [0, 2])
def test_trace_leaves_loader_and_generators_as_plain_iteration_does(workers):
    def after(iterate):
        seed_everything(3)
        loader = DataLoader(d.Signed(), 4, shuffle=True, num_workers=workers)
        before = dict(vars(loader))
        iterate(loader)
        assert vars(loader) == before
        pickle.dumps(loader)
        return random_states(), snapshot(list(loader))

    assert after(ll.trace) == after(lambda loader: [None for _ in loader])


def test_persistent_workers_go_on_untraced_and_can_be_traced_again():
    def make():
        seed_everything(1)
        return DataLoader(d.Signed(), 4, num_workers=2, persistent_workers=True)

    loader = make()
    plain = [snapshot(list(loader)) for _ in range(4)]
    loader = make()
    first = ll.trace(loader)
    second = snapshot(list(loader))
    third = ll.trace(loader, sample_id=lambda sample: f"row {sample['index']}")
    assert [second, snapshot(list(loader))] == [plain[1], plain[3]]
    assert type(loader._iterator) is dataloader._MultiProcessingDataLoaderIter
    assert (len(first.samples), first.complete, third.complete) == (12, True, True)
    assert third.samples.sample_id.tolist() == [f"row {index}" for index in range(12)]


def test_torch_is_put_back_as_it_was():
    owners = (DataLoader, d.OwnIterator, dataloader._DatasetKind, dataloader._BaseDataLoaderIter)
    before = [dict(vars(owner)) for owner in owners]
    with ll.watch() as watched:

        class Late(DataLoader):
            def _get_iterator(self):
                return dataloader._SingleProcessDataLoaderIter(self)

        list(Late(range(4)))
        unfinished = iter(DataLoader(range(4)))
        next(unfinished)
    assert [dict(vars(owner)) for owner in owners] == before
    assert type(unfinished) is dataloader._SingleProcessDataLoaderIter
    assert [batch.item() for batch in unfinished] == [1, 2, 3]
    assert [len(trace.samples) for trace in watched.traces] == [4, 1]


class Lazy(Mapping):
    reads = 0

    def __getitem__(self, key):
        Lazy.reads += 1
        return random.random()

    def __iter__(self):
        return iter("ab")

    def __len__(self):
        return 2


def test_a_sample_that_computes_on_access_is_not_read():
    Lazy.reads = 0
    trace = ll.trace(DataLoader([Lazy(), Lazy()], 2, collate_fn=len))
    assert (Lazy.reads, trace.error) == (0, None)
    assert trace.samples.sample_id.isna().all()


class CountsByReading(torch.utils.data.IterableDataset):
    passes = 0

    def __iter__(self):
        self.passes += 1
        return (np.random.rand() for _ in range(4))

    def __len__(self):
        return sum(1 for _ in self)


def test_asking_a_stream_its_length_leaves_no_mark():
    def after(iterate):
        seed_everything(0)
        dataset = CountsByReading()
        iterate(DataLoader(dataset, 2))
        return dataset.passes, random_states()

    assert after(ll.trace) == after(lambda loader: [None for _ in loader])


def test_a_warning_that_python_shows_once_is_still_shown_once():
    class Warns(d.Signed):
        def __getitem__(self, index):
            warnings.warn("old format", stacklevel=1)
            return [float(index), 2.0]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        list(ll.TracedDataLoader(Warns(), 2))
    assert [str(each.message) for each in caught] == ["old format"]


def test_a_copied_or_pickled_traced_loader_has_its_own_trace():
    loader = ll.TracedDataLoader(TensorDataset(torch.arange(6)), 2, detail="light")
    list(loader)
    for twin in (copy.copy(loader), copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert len(list(twin)) == 3
        assert (len(twin.trace.samples), twin.trace.recording.about.detail) == (6, "light")
    assert len(loader.trace.samples) == 6
