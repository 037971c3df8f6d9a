from dataclasses import dataclass

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.analysis.scan_structure import judge_structure
from loaderlens.model.scan import ScanRecord
from loaderlens.values.scan_fields import FieldTallier
from tests.scan.datasets import Made

LENGTH = 200


def judged(make, batching="unknown"):
    record = ScanRecord("Made", LENGTH, batching, timeout=30)
    tallier = FieldTallier(record.tally)
    for start in range(0, LENGTH, 50):
        block = range(start, start + 50)
        tallier.add(list(map(make, block)), block)
        record.tally.scanned.append(block)
    judge_structure(record)
    return record


def detection(count):
    boxes = torch.tensor([[0.0, 0.0, 1.0, 1.0]] * count)
    return torch.zeros(3, 8, 8), {"boxes": boxes, "labels": torch.tensor([1] * count)}


def tokens(length):
    return {"input_ids": [7] * length, "attention_mask": [1] * length}


def cyclic(index):
    sample = {"x": 1.0}
    sample["a"] = sample["b"] = sample
    return sample


@dataclass
class Step:
    reward: float
    state: torch.Tensor


HEALTHY = {
    "mostly one box": lambda i: detection({7: 2, 9: 0}.get(i, 1)),
    "mostly three boxes": lambda i: detection(4 if i == 7 else 3),
    "mostly one mask": lambda i: torch.zeros({7: 2, 9: 3}.get(i, 1), 8, 8),
    "mostly truncated": lambda i: tokens(100 if i == 7 else 128),
    "a few short clips": lambda i: torch.zeros(1, 100 - i if i < 8 else 100),
    "any length": lambda i: torch.zeros(i + 1, 4),
    "portrait and landscape": lambda i: np.zeros((6, 9, 3) if i % 5 else (9, 6, 3), np.uint8),
    "unresized pictures": lambda i: Image.new("RGB", (9 if i == 7 else 8, 8)),
    "whole numbers in JSON": lambda i: {"area": 2 if i == 7 else 2.5, "name": "x" * i},
    "COCO": lambda i: (0, [{"segmentation": {"counts": "a"} if i == 7 else [[1.0, 2.0]]}]),
    "an optional caption": lambda i: {"caption": None if i % 3 else "a cat"},
    "strings in an array": lambda i: np.array(["long" if i == 7 else "a"]),
    "a list of ids": lambda i: [1] * (2 if i == 7 else i % 9 + 3),
    "an additive mask": lambda i: torch.tensor([0, -torch.inf]),
    "a dataclass": lambda i: Step(1.0, torch.ones(2, requires_grad=True).bfloat16()),
    "sparse": lambda i: torch.eye(3).to_sparse(),
    "a cycle": cyclic,
}


@pytest.mark.parametrize("name", HEALTHY)
def test_data_that_varies_by_nature_is_good(name):
    assert judged(HEALTHY[name]).tally.bad == {}


ODD = {
    "grey": (lambda i: torch.zeros(1 if i == 7 else 3, 5 + i, 8), ""),
    "no channels": (lambda i: (np.zeros((8, 8) if i == 7 else (8, 8, 3)), 0), "[0]"),
    "mode": (lambda i: Image.new("CMYK" if i == 7 else "RGB", (8, 8)), ""),
    "size": (lambda i: {"x": torch.zeros(15 if i == 7 else 16)}, "['x']"),
    "dtype": (lambda i: np.zeros(2, "float64" if i == 7 else "float32"), ""),
    "None": (lambda i: None if i == 7 else detection(1), ""),
    "a label as text": (lambda i: (torch.zeros(2), "1" if i == 7 else 1), "[1]"),
    "a missing key": (lambda i: {"x": 0} if i == 7 else {"x": 0, "y": 1}, ""),
    "an extra item": (lambda i: (0, 1, 2) if i == 7 else (0, 1), ""),
}


@pytest.mark.parametrize("name", ODD)
def test_the_one_odd_sample_is_found(name):
    make, field = ODD[name]
    (sample,) = judged(make).tally.bad.values()
    assert (sample.index, sample.cause.problem, sample.cause.field) == (7, "odd-structure", field)


def test_the_loader_says_whether_sizes_must_be_equal():
    dataset = Made(50, lambda i: torch.zeros(2 if i == 7 else 1, 4))
    assert ll.scan(DataLoader(dataset, 4)).bad.dataset_index.tolist() == [7]
    assert ll.scan(DataLoader(dataset, 4, collate_fn=list)).bad.empty


@pytest.mark.parametrize(
    "holding",
    [
        lambda value, i: torch.tensor([0.0] * (i % 4) + [value]),
        lambda value, i: np.full((2, 2), value).T,
        lambda value, i: {"rows": [[0.0] * (i % 3), [value]]},
        lambda value, i: {"mask": torch.tensor([-torch.inf]), "x": value},
        lambda value, i: Step(0.0, torch.tensor(value).half()),
    ],
)
def test_nan_is_pinned_on_its_sample(holding):
    bad = judged(lambda i: holding(np.nan if i == 77 else 1.0, i)).tally.bad
    assert {index: each.cause.problem for index, each in bad.items()} == {77: "non-finite"}
