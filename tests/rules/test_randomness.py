"""Generators that repeat themselves, and seeding that is meant to."""

import functools
import random
import re

import numpy as np
import pytest
import torch
from torch.utils.data import IterableDataset, Subset, default_collate, get_worker_info

import loaderlens as ll
from tests.rules.support import Table, alarms, load, needs_fork, only, row, watch_epochs

pytestmark = needs_fork
MODULE_RNG = np.random.default_rng(0)


def noisy(index, noise):
    return row(index) + float(noise)


def enclosing():
    generator = random.Random(1)
    return lambda self, index: noisy(index, generator.random())


def jitter(samples, generator):
    return default_collate(samples) + generator.random()


class OnTheClass(Table):
    rng = np.random.RandomState(0)


class Slotted:
    __slots__ = ("rng",)

    def __init__(self):
        self.rng = random.Random(0)


def held(**attributes):
    return Table(lambda self, index: noisy(index, self.rng.random()), **attributes)


HELD = {
    "dataset.rng": lambda: load(held(rng=random.Random(0))),
    "dataset.dataset.rng": lambda: load(Subset(held(rng=np.random.default_rng()), range(12))),
    "dataset.g": lambda: load(
        Table(lambda self, i: torch.rand(2, generator=self.g), g=torch.Generator())
    ),
    "dataset.parts['a'].rng": lambda: load(
        Table(lambda self, i: noisy(i, self.parts["a"].rng.random()), parts={"a": Slotted()})
    ),
    "MODULE_RNG": lambda: load(Table(lambda self, index: noisy(index, MODULE_RNG.random()))),
    "generator in dataset.get": lambda: load(Table(enclosing())),
    "collate_fn.keywords['generator']": lambda: load(
        [row(i) for i in range(12)], collate_fn=functools.partial(jitter, generator=random.Random())
    ),
}


@pytest.mark.parametrize("name", HELD)
def test_copied_generator_is_named(name):
    trace = ll.trace(HELD[name]())
    assert alarms(trace) == ["repeated-random"]
    assert f"`{name}`" in only(trace, "repeated-random").message


@pytest.mark.parametrize("name", ["dataset.rng", "dataset.dataset.rng", "dataset.g", "MODULE_RNG"])
def test_suggested_code_cures_it(name):
    loader = HELD[name]()
    code = only(ll.diagnose(loader), "repeated-random").code
    namespace = {"torch": torch, "np": np, "MODULE_RNG": MODULE_RNG}
    exec(code, namespace)
    loader.worker_init_fn = namespace["seed_worker"]
    assert alarms(ll.diagnose(loader)) == []


def test_generator_on_the_class_and_draws_that_vary_by_sample():
    dataset = OnTheClass(lambda self, index: noisy(index, self.rng.rand(index + 1).sum()))
    assert alarms(ll.trace(load(dataset))) == ["repeated-random"]


def test_field_that_holds_the_draw_is_counted():
    dataset = Table(
        lambda self, index: (index, np.float32(self.rng.random())), 16, rng=random.Random()
    )
    message = only(ll.trace(load(dataset)), "repeated-random").message
    assert re.findall(r"\d+", message.partition("`[1]`")[2]) == ["8", "16"]


def test_one_worker_repeats_only_across_epochs():
    loader = load(held(rng=random.Random(0)), 1)
    assert alarms(ll.trace(loader)) == []
    finding = only(ll.diagnose(loader), "repeated-random")
    assert (finding.severity, finding.workers) == ("warning", [0])


def from_globals(self, index):
    return noisy(index, random.random() + np.random.rand() + torch.rand(()))


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@pytest.mark.parametrize("init", [lambda worker: seed_all(0), seed_all], ids=["fixed", "worker id"])
def test_three_global_generators_are_one_cause(init):
    finding = only(ll.diagnose(load(Table(from_globals), worker_init_fn=init)), "repeated-random")
    assert finding.severity == "warning"
    assert re.findall(r"([\w.]+)\(seed\)", finding.code) == [
        "random.seed",
        "np.random.seed",
        "torch.manual_seed",
    ]


def fixed_seed(self, index):
    np.random.seed(0)
    return noisy(index, np.random.rand())


def test_fixed_seed_for_each_sample():
    finding = only(ll.trace(load(Table(fixed_seed))), "repeated-random")
    assert (finding.severity, finding.workers, finding.code) == ("warning", [0, 1], "")
    assert "`__getitem__`" in finding.message


def made_on_first_use(self, index):
    if self.rng is None:
        self.rng = np.random.default_rng(self.seed())
    return noisy(index, self.rng.random())


def test_generator_made_on_first_use():
    def run(seed):
        return alarms(ll.diagnose(load(Table(made_on_first_use, 16, rng=None, seed=seed))))

    assert run(lambda: 42) == ["repeated-random"]
    assert run(torch.initial_seed) == []


def seeded_by_index(self, index):
    seed_all(index)
    return from_globals(self, index)


def replaced_by_index(self, index):
    self.rng = np.random.default_rng(index)
    return noisy(index, self.rng.random())


def reseeded_by_index(self, index):
    self.rng.seed(index)
    return noisy(index, self.rng.random())


class AgreedShuffle(IterableDataset):
    def __init__(self):
        self.rng = random.Random(0)

    def __iter__(self):
        info = get_worker_info()
        items = list(range(24))
        self.rng.shuffle(items)
        return map(row, items[info.id :: info.num_workers])


class SeededInIter(IterableDataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __iter__(self):
        info = get_worker_info()
        self.rng = np.random.default_rng(info.seed)
        return (noisy(i, self.rng.random()) for i in range(info.id, 24, info.num_workers))


def test_agreed_shuffle_gets_a_fix_that_keeps_the_split():
    assert alarms(ll.trace(load(AgreedShuffle()))) == []
    assert "info.seed - info.id" in only(ll.diagnose(load(AgreedShuffle())), "repeated-random").code


SOUND = {
    "global generators": lambda: load(Table(from_globals)),
    "seeded from torch's seed": lambda: load(
        Table(from_globals), worker_init_fn=lambda _: seed_all(torch.initial_seed() % 2**32)
    ),
    "seeded but never drawn from": lambda: load(
        Table(lambda self, i: row(i), rng=random.Random(0)), worker_init_fn=lambda _: seed_all(0)
    ),
    "no workers": lambda: load(held(rng=random.Random(0)), 0),
    "persistent, seeded by id": lambda: load(
        Table(from_globals), worker_init_fn=seed_all, persistent_workers=True
    ),
    "globals seeded by index": lambda: load(Table(seeded_by_index)),
    "replaced by index": lambda: load(Table(replaced_by_index, rng=np.random.default_rng(0))),
    "reseeded by index": lambda: load(Table(reseeded_by_index, rng=random.Random(0))),
    "local generator": lambda: load(Table(lambda self, i: noisy(i, random.Random(i).random()))),
    "agreed shuffle": lambda: load(AgreedShuffle(), persistent_workers=True),
    "seeded in __iter__": lambda: load(SeededInIter()),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_randomness_is_quiet(name):
    assert alarms(ll.diagnose(SOUND[name]())) == []


@pytest.mark.parametrize("workers", [0, 2])
def test_seeding_before_each_validation_epoch_is_no_alarm(workers):
    with torch.random.fork_rng():
        loader = load(Table(from_globals), workers)
        assert alarms(watch_epochs(loader, before=lambda _: torch.manual_seed(0))) == []


def test_enclosed_generator_is_not_taken_for_an_attribute_by_its_name():
    dataset_rng = random.Random(0)
    trace = ll.trace(load(Table(lambda self, index: torch.tensor(dataset_rng.random()))))
    finding = only(trace, "repeated-random")
    assert "`dataset_rng in dataset.get`" in finding.message
    assert finding.code == ""  # no `worker_init_fn` can reach it
