"""State that workers lose, miss or damage, and the many sound ways to keep state."""

import collections
import functools
import multiprocessing
import os
import random
import re

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset, TensorDataset, get_worker_info

import loaderlens as ll
from tests.rules.support import Table, alarms, load, needs_fork, only, row, watch_epochs

pytestmark = needs_fork


def attributes_named(finding):
    return re.findall(r"`(dataset\b[^`]*)`", finding.message)


def appends(self, index):
    self.state.append(index)
    return row(index)


def adds(self, index):
    self.state.add(index)
    return row(index)


def counts(self, index):
    self.state += 1
    return row(index)


def counts_some(self, index):
    if index % 5 == 0:
        self.state = self.state + 1
    return row(index)


def tallies(self, index):
    self.state[index % 3] += 1
    return row(index)


def tallies_by_name(self, index):
    self.state["seen"] += 1
    return row(index)


def caches(self, index):
    if index not in self.state:
        self.state[index] = row(index)
    return self.state[index]


def learns_words(self, index):
    return row(index) + self.state.setdefault(f"word {index % 3}", len(self.state))


def logs_a_word(self, index):
    self.state.append("fetched")
    return row(index)


def logs_some(self, index):
    if index % 4 == 3:
        self.state.append(index)
    return row(index)


def collects_labels(self, index):
    self.state.add(index % 2)
    return row(index)


LOST = {
    "list": (appends, list),
    "deque": (appends, collections.deque),
    "set": (adds, set),
    "counter": (counts, int),
    "counter of rare events": (counts_some, int),
    "Counter": (tallies, collections.Counter),
    "array of counts": (tallies, lambda: np.zeros(3, int)),
    "dict of counts": (tallies_by_name, lambda: {"seen": 0}),
    "cache": (caches, dict),
    "vocabulary": (learns_words, dict),
}


@pytest.mark.parametrize("name", LOST)
def test_lost_state(name):
    get, make = LOST[name]
    trace = ll.diagnose(load(Table(get, state=make())))
    assert alarms(trace) == ["worker-state-lost"]
    finding = only(trace, "worker-state-lost")
    assert (attributes_named(finding), finding.workers) == (["dataset.state"], [0, 1])
    assert alarms(ll.diagnose(load(Table(get, state=make()), 0))) == []


@pytest.mark.parametrize(
    ("get", "make"),
    [
        (logs_a_word, list),
        (logs_some, list),
        (collects_labels, set),
        (tallies_by_name, collections.Counter),
    ],
)
def test_state_is_lost_also_where_workers_have_equal_shares(get, make):
    assert alarms(ll.trace(load(Table(get, 16, state=make())))) == ["worker-state-lost"]


def test_log_of_batches_is_lost_though_all_workers_write_the_same():
    sizes = []

    def collate(samples):
        sizes.append(len(samples))
        return torch.stack(samples)

    loader = load(Table(lambda self, index: row(index), 16), collate_fn=collate)
    assert alarms(ll.trace(loader)) == ["worker-state-lost"]


def fills_a_list(self, index):
    if not self.table:
        self.table.extend(range(self.size))
    return row(index) + self.table[index % self.size]


def fills_a_dict(self, index):
    if not self.table:
        self.table.update({key: key * key for key in range(self.size)})
    return row(index) + self.table[index % self.size]


@pytest.mark.parametrize("size", [2, 16, 1000])
@pytest.mark.parametrize(("get", "make"), [(fills_a_list, list), (fills_a_dict, dict)])
def test_table_that_each_worker_fills_alike_is_only_a_note(get, make, size):
    trace = ll.diagnose(load(Table(get, 16, table=make(), size=size), shuffle=True))
    assert alarms(trace) == []
    finding = only(trace, "worker-state-lost")
    assert (finding.severity, finding.workers, finding.code) == ("note", [0, 1], "")


def test_lost_counter_is_found_without_values():
    trace = ll.trace(load(Table(counts, state=4200)), values=False)
    assert "4200" not in only(trace, "worker-state-lost").message


def test_persistent_worker_keeps_a_cache_but_not_a_log():
    options = {"persistent_workers": True, "shuffle": True}
    assert alarms(ll.diagnose(load(Table(caches, state={}), **options))) == []
    assert alarms(ll.diagnose(load(Table(appends, state=[]), **options))) == ["worker-state-lost"]


def remembers(self, index):
    self.last, self.sample, self.name = index, row(index), f"row {index}"
    return self.sample


def uses_scratch(self, index):
    self.scratch[:] = index
    self.parts.clear()
    self.parts.append(index)
    return self.scratch[:2].copy()


def uses_a_big_scratch(self, index):
    self.scratch[:] = torch.rand(64) + index
    return self.scratch[:2].clone()


def loads_lazily(self, index):
    if self.rows is None:
        self.rows = torch.arange(24.0).reshape(12, 2)
    return self.rows[index]


def fills_slots(self, index):
    if self.slots[index] is None:
        self.slots[index] = row(index)
    return self.slots[index]


def fills_flagged(self, index):
    if not self.filled[index]:
        self.slots[index], self.filled[index] = row(index), True
    return self.slots[index]


def counts_shared(self, index):
    with self.total.get_lock():
        self.total.value += 1
    self.visits[index] += 1
    return row(index)


def keeps_a_few(self, index):
    self.recent[index] = row(index)
    if len(self.recent) > 3:
        self.recent.popitem(last=False)
    return row(index)


def swaps_chunks(self, index):
    if index // 4 != self.number:
        self.number, self.chunk = index // 4, torch.arange(8.0).reshape(4, 2) + 8 * (index // 4)
    return self.chunk[index % 4]


def opens_handles(self, index):
    if index % 2 not in self.files:
        self.files[index % 2] = open(__file__, "rb")  # noqa: PTH123, SIM115
    return row(index)


class Memoised(Table):
    @functools.cached_property
    def rows(self):
        return [row(index) for index in range(12)]


def flags():
    return torch.zeros(12, dtype=torch.bool)


SOUND = {
    "last values": lambda: Table(remembers, last=0, sample=torch.ones(2), name=""),
    "scratch": lambda: Table(uses_scratch, scratch=np.ones(5, np.float32), parts=[]),
    "big scratch": lambda: Table(uses_a_big_scratch, scratch=torch.rand(64)),
    "lazy load": lambda: Table(loads_lazily, rows=None),
    "cached property": lambda: Memoised(lambda self, index: self.rows[index]),
    "slots": lambda: Table(fills_slots, slots=[None] * 12),
    "unset memory with flags": lambda: Table(
        fills_flagged, slots=torch.rand(12, 2), filled=flags()
    ),
    "shared cache": lambda: Table(
        fills_flagged, slots=torch.zeros(12, 2).share_memory_(), filled=flags().share_memory_()
    ),
    "shared counters": lambda: Table(
        counts_shared, total=multiprocessing.Value("i"), visits=torch.zeros(12).share_memory_()
    ),
    "bounded cache": lambda: Table(keeps_a_few, recent=collections.OrderedDict()),
    "current chunk": lambda: Table(swaps_chunks, number=0, chunk=torch.arange(8.0).reshape(4, 2)),
    "handles": lambda: Table(opens_handles, files={}),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", SOUND)
def test_sound_state_is_quiet(name, workers):
    dataset = SOUND[name]()
    assert alarms(ll.trace(load(dataset, workers, shuffle=True))) == []
    assert alarms(ll.diagnose(load(dataset, workers, shuffle=True))) == []


class Reshuffled(IterableDataset):
    def __init__(self, items):
        self.items, self.buffer = items, []

    def __iter__(self):
        np.random.shuffle(self.items)
        for item in self.items[:25]:
            self.buffer.append(int(item))
            if len(self.buffer) == 2:
                yield torch.tensor(self.buffer)
                del self.buffer[:]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "items", [list(range(1, 26)), np.arange(1, 26), list(range(1, 5000))], ids=len
)
def test_stream_that_shuffles_in_place_and_packs_is_quiet(items, workers):
    assert alarms(ll.diagnose(load(Reshuffled(items), workers))) == []


def halves(self, index):
    item = self.rows[index]
    item *= 0.5
    return item


def extends(self, index):
    self.rows[index]["tokens"].append(0)
    return torch.tensor(self.rows[index]["tokens"][-3:])


def adds_noise(self, index):
    self.rows[index] += torch.randn(2)
    return self.rows[index]


MUTATING = {
    "tensor": lambda: Table(halves, rows=torch.rand(12, 2) + 1),
    "large array": lambda: Table(halves, rows=np.ones((12, 3, 64, 64), np.float32).cumsum(0)),
    "list of tensors": lambda: Table(halves, rows=[row(index + 1) for index in range(12)]),
    "list of records": lambda: Table(extends, rows=[{"tokens": [i, i, i]} for i in range(12)]),
    "random noise": lambda: Table(adds_noise, rows=torch.rand(12, 2)),
    "beneath a Subset": lambda: Subset(Table(halves, rows=torch.rand(12, 2)), range(8)),
    "joined": lambda: ConcatDataset([Table(halves, rows=torch.rand(12, 2)) for _ in range(2)]),
}


@pytest.mark.parametrize(
    "options",
    [{"workers": 0}, {}, pytest.param({"persistent_workers": True}, marks=pytest.mark.extended)],
    ids=["main", "workers", "persistent"],
)
@pytest.mark.parametrize("name", MUTATING)
def test_mutation(name, options):
    assert alarms(ll.diagnose(load(MUTATING[name](), **options))) == ["dataset-mutated"]


def test_mutation_by_collate_fn_names_the_tensor():
    def collate(samples):
        return torch.stack([features.mul_(2) for (features,) in samples])

    trace = ll.trace(load(TensorDataset(torch.rand(12, 2)), 0, collate_fn=collate))
    assert attributes_named(only(trace, "dataset-mutated")) == ["dataset.tensors[0]"]


@pytest.mark.parametrize(
    "rows",
    [torch.ones(12, 2), torch.nn.Parameter(torch.ones(12, 2), False), np.ones((12, 2), "f4")],
    ids=lambda rows: type(rows).__name__,
)
def test_the_suggested_copy_works_for_the_type_that_is_stored(rows):
    dataset = Table(halves, rows=rows)
    names = {"self": dataset, "index": 0}
    exec(only(ll.trace(load(dataset, 0)), "dataset-mutated").code, names)
    names["x"] *= 0
    assert rows[0].tolist() == [0.5, 0.5]


def test_mutation_that_starts_from_zeros_shows_in_the_second_epoch():
    def increments(self, index):
        self.rows[index] += index + 1
        return self.rows[index]

    assert alarms(ll.diagnose(load(Table(increments, rows=torch.zeros(12, 2)), 0))) == [
        "dataset-mutated"
    ]


@pytest.mark.parametrize("workers", [0, 2])
def test_the_loops_own_writes_are_no_alarm(workers):
    dataset = Table(lambda self, index: self.rows[index].clone(), rows=torch.rand(12, 2))
    loader = load(dataset, workers)
    with ll.watch() as watched:
        for _ in range(2):
            for _ in loader:
                dataset.rows += 1
    assert alarms(watched.traces[0]) == []


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return x * self.factor


class Curriculum:
    def __init__(self):
        self.level = 0

    def advance(self):
        self.level += 1


def settable():
    return Table(
        lambda self, index: self.steps[0](self.rows[index]),
        rows=torch.rand(12, 2),
        steps=[Scale(1)],
        config={"mode": "easy"},
        files=list(range(100)),
        plan=Curriculum(),
        pick=lambda x: x,
    )


CHANGES = {
    "dataset.steps[0].factor": lambda dataset: setattr(dataset.steps[0], "factor", 2),
    "dataset.steps": lambda dataset: dataset.steps.append(Scale(3)),
    "dataset.config['mode']": lambda dataset: dataset.config.update(mode="hard"),
    "dataset.plan.level": lambda dataset: dataset.plan.advance(),
    "dataset.pick": lambda dataset: setattr(dataset, "pick", lambda x: -x),
    "dataset.rows": lambda dataset: dataset.rows.add_(1),
    "dataset.files": lambda dataset: random.Random(0).shuffle(dataset.files),
}


@pytest.mark.parametrize("name", CHANGES)
def test_stale_workers(name):
    def run(**options):
        dataset = settable()
        return watch_epochs(load(dataset, **options), before=lambda e: e and CHANGES[name](dataset))

    trace = run(persistent_workers=True)
    assert alarms(trace) == ["stale-workers"]
    finding = only(trace, "stale-workers")
    assert (attributes_named(finding), finding.workers) == ([name], [0, 1])
    assert alarms(run()) == []


@pytest.mark.parametrize(
    ("first", "second", "offered"), [(0.5, 1e-05, True), (0, 0.5, False), (None, 2, False)]
)
def test_a_shared_number_is_offered_only_if_it_can_hold_the_new_value(first, second, offered):
    loader = load(Table(lambda self, index: row(index), rate=first), 1, persistent_workers=True)
    trace = watch_epochs(loader, before=lambda e: e and setattr(loader.dataset, "rate", second))
    shared = [code] if (code := only(trace, "stale-workers").code) else []
    assert bool(shared) == offered
    if offered:
        exec(shared[0], {"self": loader.dataset, "loader": loader, "torch": torch})
        assert loader.dataset.rate.item() == pytest.approx(second)


def test_change_in_shared_memory_is_not_stale():
    dataset = Table(
        lambda self, index: row(index) * self.scale, scale=torch.ones(()).share_memory_()
    )
    trace = watch_epochs(load(dataset, persistent_workers=True), 3, dataset.scale.fill_)
    assert alarms(trace) == []


def test_looking_at_a_sample_between_epochs_is_not_stale():
    for dataset in (Table(caches, state={}), SOUND["lazy load"](), SOUND["last values"]()):
        loader = load(dataset, persistent_workers=True)
        assert alarms(watch_epochs(loader, before=lambda e, d=dataset: e and d[3])) == []


@pytest.fixture
def records(tmp_path):
    path = tmp_path / "records.bin"
    path.write_bytes(np.arange(40_000, dtype=np.int32).tobytes())
    with path.open("rb") as file:
        yield file


def seeks(self, index):
    self.file.seek(9000 * index)
    return torch.tensor(list(self.file.read(4).ljust(4)))


def test_shared_file(records):
    trace = ll.trace(load(Table(seeks, file=records)))
    assert alarms(trace) == ["shared-file-handle"]
    assert only(trace, "shared-file-handle").workers == [0, 1]
    assert alarms(ll.trace(load(Table(seeks, file=records), 1))) == []


def test_shared_file_inside_an_archive(tmp_path):
    np.savez(tmp_path / "rows.npz", *np.ones((12, 3000), np.float32))
    with np.load(tmp_path / "rows.npz") as archive:
        trace = ll.trace(load(Table(lambda self, i: self.archive[f"arr_{i}"], archive=archive)))
    assert "dataset.archive" in only(trace, "shared-file-handle").message


def test_file_that_is_reopened_or_read_without_its_position_is_quiet(records):
    def reopen(worker):
        dataset = get_worker_info().dataset
        dataset.file.close()
        dataset.file = open(dataset.file.name, "rb")  # noqa: PTH123, SIM115

    def preads(self, index):
        return torch.tensor(list(os.pread(self.file.fileno(), 4, 4 * index)))

    assert alarms(ll.diagnose(load(Table(seeks, file=records), worker_init_fn=reopen))) == []
    assert alarms(ll.diagnose(load(Table(preads, file=records)))) == []
