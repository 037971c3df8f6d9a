"""What `inspect` sees."""

import time

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    Subset,
    TensorDataset,
    get_worker_info,
)

import loaderlens as ll
from loaderlens.run.inspection import tracer, value_table
from loaderlens.values.summary import summarize
from tests.inspection.datasets import Calls, Chain, Counting, Flip, Photos, row


def fetch_of(seen):
    (fetch,) = seen.recording.inspections
    assert fetch.is_consistent
    return fetch


def test_a_row_for_each_line_that_made_a_value_and_each_transform():
    seen = ll.inspect(Photos(), 4)
    steps = seen.steps
    assert " ".join(steps) == (
        "depth name file line source type dtype value_shape minimum maximum duration random"
    )
    assert steps[steps.depth == 0].name.tolist() == ["image", "label", "image", "return"]
    first = steps.iloc[0]
    assert first.source == "image = self.images[index]"
    assert first.file.endswith("datasets.py")
    assert (first.type, first["dtype"], first.value_shape) == ("Tensor", "uint8", (3, 24, 32))
    assert (first.minimum, first.maximum) == (0, 255)
    assert row(steps, "Chain").depth < row(steps, "Flip").depth
    scaled = row(steps, "lambda")
    assert (scaled.source, scaled.maximum) == ("lambda image: image / 255", 1)
    assert (steps.duration > 0).all()
    assert seen.error is None
    assert seen.findings == []
    assert torch.equal(seen.sample["image"], Photos()[4]["image"])


def test_a_value_is_followed_from_its_line_to_its_field():
    fetch = fetch_of(ll.inspect(Photos(), 4))
    first, flip, scale = (
        next(step for step in fetch.steps if step.name == name)
        for name in ("image", "Flip", "lambda")
    )
    assert flip.inputs == {"image": first.outputs["image"]}
    assert scale.inputs == {"image": flip.outputs["return"]}
    assert fetch.fields["['image']"] == scale.outputs["return"]
    assert fetch.steps[fetch.values[fetch.fields["['image']"]].made_by] is scale
    assert flip.parameters == {"p": 1.0}


def test_a_reshape_keeps_the_fingerprint_and_a_change_in_place_does_not():
    def fetch(self, index):
        pixels = torch.arange(24.0).reshape(2, 4, 3)
        reshaped = pixels.reshape(3, 2, 4)
        permuted = pixels.permute(2, 0, 1)
        pixels.add_(1)
        return reshaped, permuted

    seen = fetch_of(ll.inspect(Calls(fetch)))
    lines = [step for step in seen.steps if step.kind == "line"][1:5]
    assert [step.name for step in lines] == ["pixels", "reshaped", "permuted", "pixels"]
    made, reshaped, permuted, changed = (
        seen.values[step.outputs[step.name]].fingerprint for step in lines
    )
    assert made == reshaped
    assert len({made, permuted, changed}) == 3


GLOBAL_GENERATOR = np.random.default_rng(0)


def test_random_marks_the_steps_that_drew_from_any_generator():
    def fetch(self, index):
        of_torch = torch.rand(1)
        of_numpy = np.random.rand()
        held = torch.rand(1, generator=self.generator)
        of_module = GLOBAL_GENERATOR.random()
        plain = index + 1
        return of_torch, of_numpy, held, of_module, plain

    steps = ll.inspect(Calls(fetch, generator=torch.Generator())).steps
    drew = steps[steps.random & (steps.depth == 2)].name.tolist()
    assert drew == ["of_torch", "of_numpy", "held", "of_module"]
    steps = ll.inspect(Photos()).steps
    assert row(steps, "Flip").random
    assert not row(steps, "lambda").random


def test_a_statement_of_several_lines_is_one_step():
    def fetch(self, index):
        total = sum(
            [number * index for number in range(3)],
            start=1,
        )
        return total + 1

    steps = ll.inspect(Calls(fetch), 2).steps
    assert steps.name.tolist() == ["return", "fetch", "total", "return"]
    assert row(steps, "total").source.count("\n") == 3
    assert row(steps, "total").maximum == 7


def test_a_class_without_source_still_has_steps():
    names = {"__name__": "__main__"}
    exec("class Rows:\n def __getitem__(self, i):\n  x = i * 2\n  return x + 1", names)
    steps = ll.inspect(names["Rows"](), 4).steps
    assert steps[["name", "line", "maximum"]].values.tolist() == [["x", 3, 8], ["return", 4, 9]]


def test_subsets_and_concatenations_give_each_index():
    seen = ll.inspect(Subset(ConcatDataset([Photos(), Photos()]), [1, 27]), -1)
    assert repr(seen).startswith("Subset[1] → ConcatDataset[27] → Photos[7] · ")
    assert seen.steps.name.tolist() == ll.inspect(Photos(), 7).steps.name.tolist()


def test_a_streams_index_counts_items():
    stream = Counting()
    seen = ll.inspect(DataLoader(stream), 3)
    assert seen.sample.tolist() == [6] * 4
    assert seen.steps.name.tolist() == ["number", "row", "self.given", "return"]
    assert stream.given == 0
    with pytest.raises(IndexError, match="no item 5: it ends after 5 items"):
        ll.inspect(stream, 5)


def test_getitems_is_used_where_the_loader_would_use_it():
    class Bulk(Dataset):
        def __getitem__(self, index):
            return "single"

        def __getitems__(self, indices):
            rows = torch.tensor(indices) * 2
            return list(rows)

    assert ll.inspect(Bulk(), 3).sample == 6
    assert ll.inspect(Bulk(), 3).steps.name.tolist() == ["rows", "return"]
    assert ll.inspect(DataLoader(Bulk(), None, sampler=[3]), 3).sample == "single"


def test_a_dataset_that_needs_its_worker_gets_one():
    def open_store(worker):
        get_worker_info().dataset.store = range(100, 200)

    dataset = Calls(lambda self, index: self.store[index])
    assert (
        ll.inspect(DataLoader(dataset, num_workers=2, worker_init_fn=open_store), 5).sample == 105
    )
    assert not hasattr(dataset, "store")
    assert get_worker_info() is None


def test_an_error_is_kept_with_the_steps_that_led_to_it():
    seen = ll.inspect(Photos(Chain(Flip(), lambda image: image.view(7))))
    assert seen.sample is None
    assert isinstance(seen.error, RuntimeError)
    raised = [step.name for step in fetch_of(seen).steps if step.raised and step.kind != "line"]
    assert raised == ["Chain", "lambda"]
    assert "image: uint8 tensor [3, 24, 32]  0 … 255 (went in)" in repr(seen)


def test_an_image_is_described_once_the_users_code_has_decoded_it(tmp_path):
    path = tmp_path / "mask.png"
    Image.fromarray(np.random.default_rng(0).integers(8, size=(32, 32), dtype=np.uint8)).save(path)

    def fetch(self, index):
        mask = Image.open(path)
        return np.array(mask)

    assert row(ll.inspect(Calls(fetch)).steps, "mask").maximum == 7
    path.write_bytes(path.read_bytes()[:200])
    failed = fetch_of(ll.inspect(Calls(fetch))).steps[-1]
    assert (failed.source, failed.raised) == ("return np.array(mask)", "OSError")


def test_a_long_loop_is_bounded_and_what_follows_it_is_seen():
    def fetch(self, index):
        total = 0
        for number in range(100_000):
            total += number
        image = Flip()(torch.full((2,), total))
        return image + 1

    seen = ll.inspect(Calls(fetch))
    steps = seen.steps
    assert len(steps) < 60
    assert steps[steps.name == "total"].maximum.iloc[-1] == sum(range(100_000))
    assert "Flip" in steps.name.tolist()
    assert repr(seen).count("total += number") == 4


CLOCK = [0.0]


def test_times_come_from_a_run_that_describes_nothing(monkeypatch):
    def costly_summarize(*arguments, **options):
        CLOCK[0] += 1000
        return summarize(*arguments, **options)

    def fetch(self, index):
        CLOCK[0] += 2
        return torch.ones(3)

    monkeypatch.setattr(tracer, "perf_counter", lambda: CLOCK[0])
    monkeypatch.setattr(value_table, "summarize", costly_summarize)
    assert ll.inspect(Calls(fetch)).steps.duration.tolist() == [2, 2, 2, 0]


def test_a_stuck_fetch_is_stopped_and_shows_where():
    def fetch(self, index):
        path = f"{index}.png"
        time.sleep(60)
        return path

    seen = ll.inspect(Calls(fetch), max_seconds=0.3)
    assert (seen.sample, seen.error) == (None, None)
    assert seen.steps.source.iloc[-1] == "time.sleep(60)"
    assert "stopped here" in repr(seen)


def test_a_librarys_dataset_without_transforms_shows_its_sample():
    seen = ll.inspect(TensorDataset(torch.ones(4, 2), torch.arange(4)), np.int64(2))
    assert seen.steps.empty
    assert "[1]: int64 tensor []  2" in repr(seen)


@pytest.mark.parametrize(
    ("given", "index", "error", "says"),
    [
        (Photos(), 20, IndexError, "Pass an index from 0 to 19"),
        (Photos(), -21, IndexError, "its length is 20"),
        ([], 0, IndexError, "It is empty"),
        (Photos(), 1.5, TypeError, "whole number, not 1.5"),
        (Photos(), True, TypeError, "whole number, not True"),
        (Photos(), "cat", TypeError, "does not take 'cat' as an index"),
        (Counting(), -1, IndexError, "counted from 0"),
        (Photos, 0, TypeError, "the class Photos"),
        ("data/train", 0, TypeError, "the dataset that reads it"),
        (iter([1]), 0, TypeError, "would use it up"),
        ({"train": DataLoader([1])}, 0, TypeError, "one of the loaders"),
        (None, 0, TypeError, "got NoneType"),
    ],
)
def test_bad_input_gets_a_clear_answer(given, index, error, says):
    with pytest.raises(error, match=says):
        ll.inspect(given, index)
