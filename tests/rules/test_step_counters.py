import random

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import loaderlens as ll


class Stream(IterableDataset):
    def __init__(self, make, held=None):
        self.make, self.held = make, held

    def __iter__(self):
        return ({"n": n, "x": torch.randn(4), **self.make(n)} for n in range(48))


@pytest.mark.parametrize(
    ("make", "held", "severity"),
    [
        (lambda n: {}, None, "note"),
        (lambda n: {"time": torch.tensor([n / 10]), "done": n == 47}, torch.arange(48), "note"),
        (lambda n: {}, torch.zeros(48, 4), "warning"),
        (lambda n: {"label": random.Random(n).randrange(5)}, None, "warning"),
        (lambda n: {"box": torch.full((4,), n)}, None, "warning"),
    ],
    ids=["steps", "steps, times and done", "rows held", "equal labels", "equal boxes"],
)
def test_a_number_that_runs_alike_in_all_workers_needs_a_second_sign(make, held, severity):
    trace = ll.diagnose(DataLoader(Stream(make, held), 8, num_workers=2))
    assert [f.severity for f in trace.findings if f.kind == "duplicated-stream"] == [severity]
