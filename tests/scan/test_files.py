import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset

import loaderlens as ll
from tests.scan.datasets import Made, Pictures, misbehave


def paths(result):
    return dict(zip(result.bad.dataset_index, result.bad.path, strict=True))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:900])
    return str(path)


def read_in_c(path):
    """As OpenCV does: no audit event, and None for a bad file."""
    try:
        return torch.from_file(str(path), size=4)
    except RuntimeError:
        return None


def test_the_very_file_is_named_through_subset_and_concat(tmp_path):
    first, second = Pictures(tmp_path / "a", 6), Pictures(tmp_path / "b", 6)
    (tmp_path / "a/1.jpg").write_text("<html>")
    (tmp_path / "a/4.png").unlink()
    expected = {
        0: cut_short(tmp_path / "b/3.jpg"),
        1: cut_short(tmp_path / "b/2.png"),
        2: str(tmp_path / "a/4.png"),
        3: str(tmp_path / "a/1.jpg"),
    }
    assert paths(ll.scan(Subset(ConcatDataset([first, second]), [9, 8, 4, 1, 0]))) == expected


def test_an_image_that_is_returned_unread_is_decoded(tmp_path):
    folder = Pictures(tmp_path / "a", 4).folder
    broken = cut_short(folder / "2.jpg")
    assert paths(ll.scan(Made(4, lambda i: (Image.open(folder / f"{i}.jpg"), 0)))) == {2: broken}


def test_every_one_of_many_files_is_named_though_the_error_names_none(tmp_path):
    for index in range(90):
        (tmp_path / f"{index}.json").write_text("[1]" if index % 3 else "[1")
    result = ll.scan(Made(90, lambda i: json.loads((tmp_path / f"{i}.json").read_text())))
    assert paths(result) == {i: str(tmp_path / f"{i}.json") for i in range(0, 90, 3)}
    assert len(result.findings) == 1


def test_the_file_of_a_crash_a_hang_and_a_nan(tmp_path):
    words = ["1", "segfault", "1", "hang", "nan", "1"]
    for index, word in enumerate(words):
        (tmp_path / f"{index}.txt").write_text(word)

    def read(index):
        word = (tmp_path / f"{index}.txt").read_text()
        misbehave(word)
        return float(word)

    expected = {index: str(tmp_path / f"{index}.txt") for index in (1, 3, 4)}
    assert paths(ll.scan(Made(6, read), timeout=2)) == expected


class Listed:
    def __init__(self, folder, names):
        self.folder, self.names = str(folder), names

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        name = self.names.name[index] if hasattr(self.names, "name") else self.names[index]
        return torch.from_file(f"{self.folder}/{name}", size=4).log()


@pytest.mark.parametrize("listing", [list, np.array, lambda names: pd.DataFrame({"name": names})])
def test_a_file_that_no_variable_holds_is_found_in_the_datasets_list(tmp_path, listing):
    for index in range(6):
        np.full(4, -1 if index == 4 else 1, np.float32).tofile(tmp_path / f"{index}.bin")
    dataset = Listed(tmp_path, listing([f"{index}.bin" for index in range(6)]))
    assert paths(ll.scan(ConcatDataset([[torch.ones(4)], dataset]))) == {5: str(tmp_path / "4.bin")}


def test_a_reader_in_c_that_returns_none(tmp_path):
    for index in (0, 1, 3):
        np.ones(4, np.float32).tofile(tmp_path / f"{index}.bin")
    result = ll.scan(Made(4, lambda i: read_in_c(os.fspath(tmp_path / f"{i}.bin")) * 2))
    assert paths(result) == {2: str(tmp_path / "2.bin")}


def test_a_file_that_good_samples_read_too_is_not_blamed(tmp_path):
    for name, text in {"scale": "2", "0": "1", "1": "nan", "2": "1"}.items():
        (tmp_path / f"{name}.txt").write_text(text)

    def read(name):
        return float((tmp_path / f"{name}.txt").read_text())

    assert paths(ll.scan(Made(3, lambda i: read("scale") * read(i)))) == {1: f"{tmp_path}/1.txt"}


def test_where_the_file_is_in_doubt_the_others_are_named(tmp_path):
    for name in ("x.txt", "y.txt"):
        (tmp_path / name).write_text("0")
    read = lambda name: int(Path(tmp_path, name).read_text())  # noqa: E731
    (row,) = ll.scan(Made(1, lambda i: read("x.txt") / read("y.txt"))).bad.itertuples()
    assert row.path == str(tmp_path / "y.txt") and str(tmp_path / "x.txt") in row.detail
