"""Fingerprints and structures of live values."""

import collections
import copy
import dataclasses
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import loaderlens as ll
from loaderlens.model.structure import MAX_DEPTH, VARIES
from loaderlens.values.non_finite import find_non_finite
from loaderlens.values.structure.walk import describe, fingerprint, walk

numbers = st.lists(st.integers(-3, 3), max_size=12)
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-2, 2),
    st.sampled_from([0.5, 2**40, "", "a", "\ud800", b"b"]),
    numbers,
    numbers.map(torch.tensor),
    numbers.map(lambda values: torch.tensor(values * 2)[::2]),
    numbers.map(lambda values: np.array(values, dtype=np.float32)),
)
samples = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=10),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(st.sampled_from("abc"), inner),
    ),
    max_leaves=12,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(samples, min_size=1, max_size=6))
def test_a_samples_result_depends_on_neither_its_neighbours_nor_its_address(batch):
    nodes, hashes = walk(batch)
    alone = [walk([copy.deepcopy(sample)]) for sample in batch]
    assert hashes == [each[1][0] for each in alone]
    assert nodes == [each[0][0] for each in alone]
    assert all(hashes)


@dataclasses.dataclass
class Row:
    value: object


def test_different_values_have_different_fingerprints():
    big = torch.zeros(400, 400)
    values = [
        *(-1, -2, 0, 1, 2**61 - 1, 1.0, True, "1", None, (1, 2), (2, 1), ((1,), 2), (), {}),
        *({"a": 1}, {"b": 1}, {"a": 1, "b": 2}, {"a": 2, "b": 1}, Path("a"), Path("b")),
        *(torch.zeros(6), torch.zeros(2, 3), torch.zeros(6, dtype=torch.int32), torch.zeros(0)),
        *(torch.ones(2, dtype=torch.bfloat16), torch.eye(2).to_sparse(), torch.eye(3).to_sparse()),
        *(big, big.index_fill(0, torch.tensor(399), 1), big.index_fill(0, torch.tensor(399), 1).T),
        *([0] * 99 + [1], [0] * 100, [0.0] * 100, Row(1), Row(2), np.array(["x"]), np.array(["y"])),
        *(Image.new("L", (2, 2), 1), Image.new("L", (2, 2), 2), range(5), bytearray(b"ab")),
        *({key: key == last for key in range(300)} for last in (298, 299)),
    ]
    prints = list(map(fingerprint, values))
    assert all(prints)
    assert len(set(prints)) == len(values)


def test_fingerprints_never_change():
    """`compare` matches the samples of saved traces by them."""
    sample = {"x": torch.arange(6.0).reshape(2, 3), "y": (1, 0.5, True, None), "z": ["é"] * 9}
    assert fingerprint(sample) == 0x4D2F425A848B4BD4


def test_many_rows_that_differ_little_do_not_collide():
    rows = [(torch.tensor([a, b]), a ^ b) for a in range(128) for b in range(128)]
    assert len(set(walk(rows)[1])) == len(rows)


def test_equal_content_has_one_fingerprint_however_it_is_held():
    grid = torch.arange(6.0).reshape(2, 3)
    assert len({fingerprint(each) for each in (grid, grid.T.contiguous().T, grid.numpy())}) == 1
    assert fingerprint({"a": 1, "b": 2}) == fingerprint(collections.UserDict(b=2, a=1))


def test_lazy_conjugates_have_the_fingerprint_of_their_values():
    numbers = torch.tensor([1 + 2j, 3 - 1j])
    assert (
        fingerprint(numbers.conj()) == fingerprint(numbers.conj_physical()) != fingerprint(numbers)
    )
    assert fingerprint(numbers.conj().imag) == fingerprint(torch.tensor([-2.0, 1.0]))


def test_content_that_cannot_be_read_has_no_fingerprint(tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "image.png")
    with Image.open(tmp_path / "image.png") as lazy:
        for value in (object(), (1, lambda: 0), torch.empty(2, device="meta"), lazy):
            assert fingerprint(value) == 0
        assert lazy.tile


def test_cycles_depth_and_breadth_are_cut_and_say_so():
    loop, deep, wide = [], 0, [0]
    loop += [loop] * 50
    for _ in range(5000):
        deep = [deep]
    for _ in range(22):
        wide = [wide, wide, wide]
    for value, reason in ((loop, "cycle"), (deep, "depth"), (wide, "size")):
        nodes = list(describe(value).walk())
        assert reason in {node.traits[0] for _, node in nodes if node.kind == "cut"}
        assert max(path.count("[") for path, _ in nodes) <= MAX_DEPTH
        assert (fingerprint(value), find_non_finite(value)) == (0, [])


def test_a_long_list_is_folded_and_sizes_that_differ_are_marked():
    node = describe([torch.zeros(length, 4) for length in range(1, 41)])
    assert (node.shape, node.child("[39]").shape, node.child("[40]")) == ((40,), (VARIES, 4), None)


@pytest.mark.parametrize("strided", [False, True])
def test_a_large_array_is_not_copied(strided):
    array = np.ones((4000, 2000), dtype=np.float32)
    array = array[:, ::2] if strided else array
    tracemalloc.start()
    assert fingerprint(array)
    assert not find_non_finite(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 4


def test_non_finite_values_are_counted_by_field_and_overflow_is_not_one():
    nan, inf = float("nan"), float("inf")
    sample = {
        "huge": torch.full((4,), 3e38),
        "half": torch.tensor([nan, inf, -inf, -inf]).half(),
        "row": Row((1, nan)),
        "list": [1.0, inf],
        "array": np.array([nan, nan]),
    }
    assert find_non_finite(sample) == [
        ("['half']", 1, 1, 2),
        ("['row'].value[1]", 1, 0, 0),
        ("['list']", 0, 1, 0),
        ("['array']", 2, 0, 0),
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: (torch.full((3,), float(n)), torch.tensor(n)),
        lambda n: {"grid": torch.arange(6.0).reshape(2, 3).T + n, "name": f"row {n}"},
        lambda n: torch.full((2,), n, dtype=torch.int32 if n % 7 == 6 else torch.int64),
        lambda n: {"a": torch.ones(2, requires_grad=n % 5 == 4) * n, "b": torch.zeros(0)},
        lambda n: [torch.full((80, 90), float(n)).T, np.full(2, n)],
    ],
)
def test_samples_read_from_the_rows_of_a_batch_match_those_read_alone(make):
    rows = [make(n) for n in range(80)]
    recording = ll.trace(torch.utils.data.DataLoader(rows, 4)).recording
    assert recording.samples.fingerprint.tolist() == list(map(fingerprint, rows))
    assert list(map(recording.layouts.node, recording.samples.layout)) == list(map(describe, rows))
