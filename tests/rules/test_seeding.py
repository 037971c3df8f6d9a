"""Each printed way to seed, applied as printed."""

import random
import textwrap

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import loaderlens as ll
from tests.rules.support import Table, alarms, load, needs_fork, only

pytestmark = needs_fork
STREAM = """
class Stream(IterableDataset):
    def __init__(self):
        self.rng = random.Random(0)

    def __iter__(self):
{code}
        info, items = get_worker_info(), list(range(40))
        {generator}.shuffle(items)
        yield from items[info.id :: info.num_workers]
"""


def stream(code="", generator="self.rng", persistent=False):
    names = {"IterableDataset": IterableDataset, "get_worker_info": get_worker_info}
    names |= {"random": random, "torch": torch, "__name__": __name__}
    exec(STREAM.format(code=textwrap.indent(code, " " * 8), generator=generator), names)
    return DataLoader(names["Stream"](), 4, num_workers=2, persistent_workers=persistent)


def assert_shuffles_anew(loader):
    first, second = (torch.cat(list(loader)).tolist() for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(40))
    assert alarms(ll.diagnose(loader)) == []


@pytest.mark.parametrize("persistent", [False, True])
def test_the_shared_seed_is_new_in_each_epoch(persistent):
    code = only(ll.diagnose(stream()), "repeated-random").code
    assert_shuffles_anew(stream(code, persistent=persistent))


def test_a_persistent_worker_keeps_its_seed():
    loader = stream(generator="random.Random(info.seed - info.id)", persistent=True)
    finding = only(ll.diagnose(loader), "same-order")
    assert finding.severity == "warning"
    assert_shuffles_anew(stream(finding.code, "random.Random(seed)", persistent=True))


def test_a_fixed_seed_under_persistent_workers_may_be_meant():
    loader = stream("rng = random.Random()\nrng.seed(0)", "rng", persistent=True)
    assert "same-order" not in alarms(ll.diagnose(loader))


def test_every_generator_gets_a_seed_of_its_own():
    def draws(self, index):
        return torch.tensor([self.first.random(), self.second.random(), self.third.random()])

    generators = {"first": random.Random(0), "second": random.Random(1)}
    loader = load(Table(draws, third=np.random.default_rng(0), **generators))
    names = {"torch": torch}
    exec(only(ll.trace(loader), "repeated-random").code, names)
    loader.worker_init_fn = names["seed_worker"]
    drawn = torch.cat([*loader, *loader])
    assert len(drawn.unique()) == drawn.numel()
