"""Each finding on a real loader, its fix, and healthy loaders that look alike."""

import json
import re
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, TensorDataset

import loaderlens as ll
from loaderlens.model.finding import UseCollateFn
from tests.collation.support import find, findings_of, loud, only, pasted

Step = namedtuple("Step", "frames reward")


@dataclass
class Move:
    board: torch.Tensor
    score: float


class Stream(IterableDataset):
    def __init__(self, samples):
        self.samples = samples

    def __iter__(self):
        return iter(self.samples)


def eight(usual, odd=None, at=(5,)):
    """Eight samples, with odd ones in the second batch of four."""
    return [odd() if odd and index in at else usual() for index in range(8)]


def ones(*shape, **options):
    return lambda: torch.ones(shape, **options)


def under(key, samples):
    return [{"id": index, key: sample} for index, sample in enumerate(samples)]


ALL = list(range(8))
MENDABLE = {
    "floats": (eight(lambda: ([0.0, 1.0, 2.0], 1)), "list-transposed", "[0]", ALL),
    "matrix": (under("m", eight(lambda: [[1, 2], [3, 4]])), "list-transposed", "['m']", ALL),
    "words": (under("w", eight(lambda: ["a", "b"])), "list-transposed", "['w']", ALL),
    "size": (under("s", eight(lambda: (480, 640))), "list-transposed", "['s']", ALL),
    "double": (eight(lambda: (np.ones(3), 1)), "float64", "[0]", ALL),
    "record": (eight(lambda: Step(torch.ones(2), 0.5)), "float64", ".reward", ALL),
    "dtypes": (eight(ones(2), ones(2, dtype=torch.float64)), "mixed-dtypes", None, [5]),
    "extra": (eight(lambda: {"a": 1}, lambda: {"a": 1, "b": 2}), "dropped-key", "['b']", [5]),
    "lacking": (eight(lambda: {"a": 1, "b": 2}, lambda: {"a": 1}), "missing-key", "['b']", [5]),
    "caption": (under("c", eight(lambda: "a", lambda: None)), "none-value", "['c']", [5]),
    "first": (under("p", eight(ones(4, 2), ones(3, 2), [4])), "ragged-tensors", "['p']", [4]),
    "audio": (eight(ones(2, 9), ones(2, 7), [4, 7]), "ragged-tensors", None, [4, 7]),
    "rank": (eight(ones(), ones(1)), "ragged-tensors", None, [5]),
    "grey": (eight(ones(3, 6, 6), ones(1, 6, 6)), "ragged-tensors", None, [5]),
    "sizes": (eight(ones(3, 6, 6), ones(3, 7, 8)), "ragged-tensors", None, [5]),
    "named": ([Step(f, 1) for f in eight(ones(2), ones(3))], "ragged-tensors", ".frames", [5]),
    "tags": (under("t", eight(lambda: [1, 2], list)), "ragged-lists", "['t']", [5]),
    "array": (eight(ones(2), lambda: np.ones(2, "f4")), "mixed-types", None, [5]),
    "lucky": (eight(ones(2), lambda: np.ones(2, "f4"), [4]), "mixed-types", None, [4]),
    "flip": (
        eight(lambda: np.arange(3), lambda: np.arange(3)[::-1]),
        "negative-strides",
        None,
        [5],
    ),
    "move": (eight(lambda: Move(torch.ones(2), 0.5)), "unsupported-type", None, ALL[:4]),
    "image": (eight(lambda: (Image.new("L", (5, 5)), 1)), "unsupported-type", "[0]", ALL[:4]),
}


@pytest.mark.parametrize(("samples", "kind", "field", "indices"), MENDABLE.values(), ids=MENDABLE)
def test_the_fault_is_found_and_its_code_mends_it(samples, kind, field, indices):
    found = findings_of(samples, batch_size=4)
    assert loud(found) == [(kind, field)]
    assert found[0].indices == found[0].rows == indices
    assert found[0].edit == UseCollateFn(found[0].code)
    assert "4 samples" in found[0].tried
    fixed = ll.trace(DataLoader(samples, batch_size=4, collate_fn=pasted(found[0].code)))
    assert fixed.complete
    assert loud(find(fixed.recording)) == []


def test_every_field_at_fault_is_named_with_its_worker():
    def sample(index):
        boxes = torch.ones(3 if index == 6 else 2, 4)
        return torch.ones(2), {"target": {"boxes": boxes}, "weight": None if index == 7 else 1}

    found = findings_of(list(map(sample, range(8))), batch_size=4, num_workers=2)
    assert [(f.kind, f.field, f.indices, f.workers, f.batches) for f in found[:2]] == [
        ("ragged-tensors", "[1]['target']['boxes']", [6], [1], [(0, 1)]),
        ("none-value", "[1]['weight']", [7], [1], [(0, 1)]),
    ]
    assert re.findall(r"\[\d, 4\]", found[0].message)[:2] == ["[2, 4]", "[3, 4]"]
    assert "`[1]['target']` list of 4" in found[0].tried


def test_many_keys_still_give_a_short_function():
    samples = [{"name": "a", **dict.fromkeys(range(60), 0.5)}] * 4
    found = findings_of(samples, batch_size=4)
    assert len(loud(found)) == 60
    assert len(found[0].code.splitlines()) < 15
    batch = pasted(found[0].code)(samples)
    assert (batch["name"], batch[59].dtype, len(batch)) == (["a"] * 4, torch.float32, 61)


def test_shapes_without_a_usual_one_are_given_as_a_range():
    (finding,) = ll.explain([torch.ones(n, 3) for n in (7, 2, 9, 4, 5, 6)]).findings
    assert re.findall(r"\[(\d), 3\] \(index (\d)\)", finding.message) == [("2", "1"), ("9", "2")]
    assert finding.indices == list(range(6))


def test_a_long_list_of_odd_shapes_ends_as_a_sentence(snapshot):
    (finding,) = ll.explain([torch.ones(n) for n in [9] * 12 + [1, 1, 2, 3, 4, 5, 6, 7]]).findings
    assert finding.indices == list(range(12, 20))
    assert finding.message.partition(" Batch")[0] == snapshot


def test_an_error_in_collate_fn_names_the_users_own_line():
    def parse(samples):
        return json.loads(samples[0])

    message = only(findings_of(["{"], collate_fn=parse), "collate-error").message
    assert "test_collation.py" in message
    assert "`return json.loads(samples[0])`" in message


def test_padding_keeps_every_value():
    samples = [torch.rand(2, n) for n in (3, 1, 2)]
    padded = pasted(ll.explain(samples).findings[0].code)(samples)
    assert all(torch.equal(row[:, : s.shape[1]], s) for row, s in zip(padded, samples, strict=True))


def test_requires_grad_fails_only_in_a_worker():
    samples = eight(lambda: torch.ones(2, requires_grad=True) * 2)
    assert ll.explain(samples).findings == []
    finding = only(ll.explain(samples, in_worker=True).findings, "requires-grad")
    assert ll.explain(samples, pasted(finding.code), in_worker=True).batch.shape == (8, 2)


@pytest.mark.parametrize(("odd", "worker_only"), [(torch.float32, True), (torch.uint64, False)])
def test_no_workers_is_mentioned_only_where_it_avoids_the_error(odd, worker_only):
    samples = [torch.tensor([1]), torch.ones(1).to(odd)]
    assert (ll.explain(samples).error is None) == worker_only
    explanation = ll.explain(samples, in_worker=True)
    assert [step.in_worker for step in explanation.steps] == [worker_only]
    assert ("num_workers=0" in only(explanation.findings, "mixed-dtypes").message) == worker_only


def test_a_reused_buffer():
    class Refilled:
        buffer = np.zeros(2, dtype=np.float32)

        def __len__(self):
            return 8

        def __getitem__(self, index):
            self.buffer[:] = index
            return self.buffer, index

    finding = only(findings_of(Refilled(), batch_size=4), "aliased-samples")
    assert (finding.field, finding.indices) == ("[0]", [0, 1, 2, 4, 5, 6])
    assert "indices 3 and 7" in finding.message


def test_nan_is_traced_to_its_sample_or_to_collate_fn():
    samples = under("x", eight(ones(3), lambda: torch.tensor([1, torch.nan, 1])))
    finding = only(findings_of(samples, batch_size=4), "non-finite")
    assert (finding.field, finding.indices, finding.batches) == ("['x']", [5], [(0, 1)])
    found = findings_of(eight(ones(3)), batch_size=4, collate_fn=lambda b: torch.stack(b) / 0)
    made = only(found, "non-finite")
    assert (made.severity, made.indices, made.batches) == ("warning", [], [(0, 0), (0, 1)])


def test_double_batching():
    batches = [(torch.ones(n, 5), torch.ones(n)) for n in (8, 8, 8, 3)]
    finding = only(findings_of(Stream(batches)), "double-batching")
    assert (finding.severity, finding.rows) == ("warning", [0, 1, 2, 3])
    assert "[1, 8, 5]" in finding.message
    lists = Stream([[{"x": torch.ones(2), "y": 1}] * 4] * 3)
    assert loud(findings_of(lists)) == [("double-batching", None)]
    table = TensorDataset(torch.ones(8, 5))
    found = findings_of(table, sampler=BatchSampler(range(8), 4, drop_last=False))
    assert loud(found) == [("double-batching", None)]


def test_strings_and_tuples_get_notes():
    found = findings_of(Stream([({"label": "0"}, 1)]))
    assert [(f.kind, f.severity) for f in found] == [
        ("strings-gathered", "note"),
        ("tuple-to-list", "note"),
    ]
    assert "`['0']`" in found[0].message
    assert "batch_size=None" in found[0].fix


def test_a_sample_that_is_one_numpy_string_is_called_a_string(snapshot):
    (finding,) = ll.explain(list(np.array(["a", "b"]))).findings
    assert (finding.kind, finding.message) == ("strings-gathered", snapshot)


MASK = torch.tensor([0, -torch.inf])
HEALTHY = {
    "list as a record": (eight(lambda: [torch.ones(2), 1]), 4),
    "text and label": (eight(lambda: ["some text", 1]), 4),
    "user and item": (eight(lambda: (3, 7, 1)), 4),
    "two views": (eight(lambda: ([torch.ones(2), torch.ones(2)], 1)), 4),
    "doubles on purpose": (eight(ones(2, dtype=torch.float64)), 4),
    "int and numpy int": (eight(lambda: 1, lambda: np.int64(1)), 4),
    "tuple and list": (eight(lambda: (torch.ones(1), 1), lambda: [torch.ones(1), 1]), 4),
    "keys in any order": (eight(lambda: {"a": 1, "b": 2}, lambda: {"b": 2, "a": 1}), 4),
    "attention mask": (eight(lambda: MASK), 4),
    "ragged, one at a time": (eight(ones(2), ones(3)), 1),
    "tokens and mask": (Stream(eight(lambda: (torch.ones(16), torch.ones(16)))), 1),
    "image pairs": (Stream(eight(lambda: (torch.ones(3, 8, 8), torch.ones(3, 8, 8)))), 1),
    "image and mask": (Stream(eight(lambda: (torch.ones(8, 8, 3), torch.ones(8, 8)))), 1),
    "x and y": (eight(lambda: [3, 1]), 4),
    "sentences": (Stream([(torch.ones(n, 4), torch.ones(n)) for n in (3, 9, 4, 7)]), 1),
    "unbatched lists": (eight(lambda: ([0.5, 1.5, 2.5], None)), None),
}


@pytest.mark.parametrize(("dataset", "batch_size"), HEALTHY.values(), ids=HEALTHY)
def test_healthy_look_alikes_are_quiet(dataset, batch_size):
    assert loud(findings_of(dataset, batch_size=batch_size)) == []


def test_float64_is_fine_where_it_is_the_default():
    torch.set_default_dtype(torch.float64)
    try:
        assert ll.explain([0.5, 1.5]).findings == []
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_loaded_file_explains_every_batch(tmp_path):
    trace = ll.trace(DataLoader([([0.0, 1.0, 2.0], 1)] * 100, batch_size=4))
    trace.save(tmp_path / "trace.zip")
    loaded = ll.load(tmp_path / "trace.zip")
    assert repr(loaded.collation(0)) == repr(trace.collation(0))
    late = loaded.collation(24)
    assert late.steps == trace.collation(0).steps
    assert late.findings[0].kind == "list-transposed"
    assert "No values are shown" in repr(late)
