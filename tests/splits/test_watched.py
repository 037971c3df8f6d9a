"""Names, roles and findings between the loaders of one block."""

import weakref

import pytest
import torch
from torch.utils.data import DataLoader, Subset

import loaderlens as ll
from loaderlens.cli import main
from loaderlens.model.splits import split_name
from tests.splits.support import Rows, jitter, rows, verdict


@pytest.mark.parametrize(
    ("variable", "name"),
    [
        ("trainloader", "train"),
        ("validDataLoader", "valid"),
        ("dl_test", "test"),
        ("val_loader2", "val_2"),
        ("loader", ""),
        ("latest", ""),
        ("values", ""),
    ],
)
def test_split_name(variable, name):
    assert split_name(variable) == name


def evaluate(test_loader):
    with torch.no_grad():
        list(test_loader)


def test_a_leak_is_found_in_the_block_and_in_its_folder(tmp_path, capsys):
    data, fetched = rows(40), []

    def counting(row):
        fetched.append(1)
        return jitter(row)

    loaders = {
        "train": DataLoader(Subset(Rows(data, counting), range(30)), 8),
        "val": DataLoader(Subset(Rows(data), range(25, 40)), 8),
    }
    with ll.watch(tmp_path) as watched:
        list(loaders["train"])
        evaluate(loaders["val"])
    assert len(fetched) == 30
    assert [trace.name for trace in watched.traces] == ["train", "val"]
    assert [f.indices for f in watched.findings if f.kind == "split-leak"] == [[0, 1, 2, 3, 4]]
    assert ll.load_all(tmp_path)[1].findings == watched.traces[1].findings
    assert main(["check", str(tmp_path)]) == 1
    said = capsys.readouterr().out
    assert "Loader 1: val, Subset" in said and "split-leak" in said


@pytest.mark.parametrize("validates_first", [False, True])
def test_folds_and_a_training_set_that_is_evaluated_on_purpose(validates_first):
    data = Rows(rows(30))
    with ll.watch() as watched:
        for fold in range(3):
            train_loader = DataLoader(Subset(data, [i for i in range(30) if i % 3 != fold]), 8)
            val_loader = DataLoader(Subset(data, range(fold, 30, 3)), 8)
            train_eval_loader = DataLoader(train_loader.dataset, 8)
            if validates_first:
                evaluate(val_loader)
            list(train_loader)
            evaluate(train_eval_loader)
            evaluate(val_loader)
    assert verdict(watched) == []


def test_loaders_of_unknown_role_are_not_compared():
    one, other = (DataLoader(Rows(rows(8)), 4) for _ in range(2))
    with ll.watch() as watched:
        list(one), list(other)
    assert ([trace.name for trace in watched.traces], verdict(watched)) == ([None, None], [])


def test_reading_a_name_keeps_no_variable_alive():
    model, train_loader = torch.nn.Identity(), DataLoader(range(4))
    reference = weakref.ref(model)
    with ll.watch():
        for _ in train_loader:
            model = None
        assert reference() is None
