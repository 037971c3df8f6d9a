"""A snapshot sees much, changes nothing, and agrees between processes."""

import multiprocessing
import os
import pickle
import queue
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import loaderlens as ll
from loaderlens.model.state import StateEntry
from loaderlens.record.state.snapshot import take_snapshot
from tests.rules.support import Table, load, needs_fork, row


def snapshot(values=True, **attributes):
    entries = take_snapshot(Table(None, **attributes), None, values=values)
    return {entry.attribute.removeprefix("dataset."): entry for entry in entries}


def tripwire(base):
    def trip(self, *args, **kwargs):
        TRIPPED.append(base)
        raise AssertionError

    hooks = ("__len__", "__iter__", "__getitem__", "__repr__", "__str__", "__eq__", "__bool__")
    members = dict.fromkeys((*hooks, "__getattr__", "items", "keys", "getstate"), trip)
    return type("Wired", (base,), {**members, "secret": property(trip), "__hash__": None})


TRIPPED = []


class Spy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        TRIPPED.append(function)
        return super().__torch_function__(function, types, args, kwargs)


def test_no_code_of_the_users_runs():
    held = {
        "object": tripwire(object)(),
        "list": tripwire(list)([1, 2]),
        "dict": tripwire(dict)(a=1),
        "text": tripwire(str)("a"),
        "number": tripwire(int)(3),
        "rng": tripwire(random.Random)(),
        "array": np.ones(3).view(tripwire(np.ndarray)),
        "tensor": torch.ones(3).as_subclass(Spy),
    }
    TRIPPED.clear()
    found = snapshot(**held, nested=list(held.values()))
    assert TRIPPED == []
    assert all(found[name].digest for name in (*held, "nested"))


def test_nothing_moves(tmp_path):
    (tmp_path / "lines").write_text("a\nb\n" * 10_000)
    rows, generator, tensor = iter([1, 2]), np.random.default_rng(0), torch.ones(3)
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    with (tmp_path / "lines").open() as file:
        next(file)
        offset = os.lseek(file.fileno(), 0, os.SEEK_CUR)
        found = snapshot(file=file, rows=rows, generator=generator, tensor=tensor)
        assert found["file"].offset == offset == os.lseek(file.fileno(), 0, os.SEEK_CUR)
        assert next(file) == "b\n"
    assert before == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    assert next(rows) == 1
    assert generator.random() == np.random.default_rng(0).random()
    tensor.resize_(1000)


def test_kinds(tmp_path):
    found = snapshot(
        queue=queue.Queue(),
        pipe=multiprocessing.Queue(),
        lock=multiprocessing.Lock(),
        value=multiprocessing.Value("i", 7),
        shared=torch.ones(2).share_memory_(),
        view=np.frombuffer(multiprocessing.RawArray("f", 4), np.float32),
        mapped=np.memmap(tmp_path / "map", mode="w+", shape=(4,)),
        plain=torch.ones(2),
    )
    assert [found[name].kind for name in ("queue", "pipe", "lock")] == [
        "channel",
        "channel",
        "lock",
    ]
    shared = {name for name, entry in found.items() if "shared" in entry.traits}
    assert shared == {"pipe", "lock", "value", "shared", "view", "mapped"}
    assert found["value"].summary == "shared c_int = 7"


def test_an_older_entry_gets_its_typed_fields_from_its_summary():
    held = {
        "count": -3,
        "rate": 0.5,
        "tensor": torch.arange(3.0),
        "array": np.arange(3),
        "torch": torch.Generator(),
        "numpy": np.random.default_rng(0),
    }
    found = snapshot(**held, digits="3")
    for name in held:
        stored = msgspec.to_builtins(found[name])
        older = {
            key: stored[key] for key in stored.keys() - {"type_name", "is_number", "value_range"}
        }
        assert msgspec.convert(older, StateEntry) == found[name]
    assert {name for name in (*held, "digits") if found[name].is_number} == {"count", "rate"}
    assert found["tensor"].value_range == "0 to 2"


def test_white_images_are_not_taken_for_empty_slots():
    white = torch.full((8, 4, 4), 255, dtype=torch.uint8)
    found = snapshot(tensor=white, array=white.numpy(), slots=torch.full((8,), -1))
    assert {name for name, entry in found.items() if "blank" in entry.traits} == {"slots"}


def test_odd_values_are_all_described():
    loop = []
    loop.append(loop)
    odd = {
        "loop": loop,
        "sparse": torch.eye(3).to_sparse(),
        "meta": torch.empty(3, device="meta"),
        "empty": torch.empty(0, 3),
        "scalar": torch.tensor(2.0),
        "bfloat": torch.ones(3, dtype=torch.bfloat16),
        "complex": torch.ones(3, dtype=torch.complex128),
        "expanded": torch.ones(1).expand(10**6, 10**6),
        "graded": torch.ones(3, requires_grad=True) * 2,
        "objects": np.array([None, {}]),
        "words": np.array(["a", "bcd"]),
        "dates": np.arange(3).astype("datetime64[D]"),
        "records": np.zeros(3, [("a", "i4"), ("b", "f8")]),
        "nan": np.full(3, np.nan),
        "huge": 10**5000,
        "surrogate": "\udc80",
    }
    found = snapshot(**odd)
    assert odd.keys() <= found.keys()
    stored = msgspec.json.encode(list(found.values()))
    assert msgspec.json.decode(stored, type=list[StateEntry]) == list(found.values())


def test_big_data_is_not_copied_and_entries_are_bounded():
    big = {
        "paths": [f"{number}.png" for number in range(200_000)],
        "index": dict.fromkeys(range(200_000)),
        "images": torch.empty(2000, 3, 64, 64),
        "columns": np.ones((200_000, 8)).T,
        "wide": [Table(None, parts=[Table(None) for _ in range(30)]) for _ in range(30)],
    }
    snapshot(**big)
    tracemalloc.start()
    try:
        found = snapshot(**big)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000
    assert len(found) < 200
    assert all(found[name].digest for name in big)


def test_no_contents_without_values():
    held = {"name": "Ada", "age": 31415, "by_name": {"Grace": 27182}, "x": torch.tensor([16180.0])}
    assert "Grace" in repr(snapshot(**held))
    words = " ".join(
        f"{e.attribute} {e.summary.partition('#')[0]}" for e in snapshot(False, **held).values()
    )
    assert not [secret for secret in ("Ada", "31415", "Grace", "27182", "16180") if secret in words]


VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=40) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=40,
)


@given(VALUES)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
def test_a_copy_has_the_same_snapshot(value):
    assert snapshot(held=value) == snapshot(held=pickle.loads(pickle.dumps(value)))


def portable():
    return {
        "words": {"a", "b", "c"},
        "many": {str(number) for number in range(1000)},
        "records": [{"name": "a", "none": None, "x": row(1)}] * 50,
        "strided": np.arange(200_000.0).reshape(500, 400)[:, ::2],
        "transposed": torch.arange(200_000.0).reshape(500, 400).T,
        "path": Path("a/b"),
        "generators": [random.Random(0), np.random.default_rng(0), np.random.RandomState(0)],
    }


def digests(attributes):
    found = snapshot(**attributes, g=torch.Generator().manual_seed(1))
    return [entry.digest for entry in found.values() if entry.attribute.startswith("dataset")]


@pytest.mark.extended
def test_digests_agree_in_a_new_interpreter():
    script = (
        "import pickle, sys; from tests.record.test_snapshot import digests;"
        "print(digests(pickle.load(sys.stdin.buffer)))"
    )
    there = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(portable()),
        capture_output=True,
        check=True,
        cwd=Path(__file__).parents[2],
    )
    assert there.stdout.decode().strip() == str(digests(portable()))


@pytest.mark.parametrize("shape", [(50,), (10**6,), (5000, 784), (3, 10**5)])
def test_change_to_every_row_shows_at_any_size(shape):
    rows = torch.rand(shape)
    before = snapshot(rows=rows)["rows"]
    assert not snapshot(rows=rows.clone())["rows"].differs_from(before)
    assert snapshot(rows=rows.mul_(2))["rows"].differs_from(before)


@needs_fork
def test_state_table():
    def logs(self, index):
        self.log.append(index)
        return row(index)

    state = ll.trace(load(Table(logs, 16, log=[], constant=3))).state
    log = state[state.attribute == "dataset.log"]
    assert log.worker.tolist() == [-1, 0, 1]
    assert log.before.tolist() == ["list of 0"] * 3
    assert [text.partition(" #")[0] for text in log.after] == [
        "list of 0",
        "list of 8",
        "list of 8",
    ]
    assert log.changed.tolist() == [False, True, True]
    assert "dataset.constant" not in set(state.attribute)
    assert ll.trace(load(Table(logs, log=[]), 0), detail="light").state.empty
