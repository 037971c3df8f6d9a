"""The recorder beside a GPU: pinning, samples on the device, and the device's generators."""

import inspect
import time

import pytest
import torch
from torch.utils.data import DataLoader, default_collate, get_worker_info

import loaderlens as ll
from tests.record.observe import random_states, seed_everything

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class Noisy:
    def __init__(self, device="cpu", dtype=torch.float32, nan_at=None, slow=None, generator=None):
        self.device, self.dtype, self.generator = device, dtype, generator
        self.nan_at, self.slow = nan_at, slow

    def __len__(self):
        return 24

    def __getitem__(self, index):
        time.sleep(0.5 if index == self.slow else 0)
        x = torch.rand(3, 8, device=self.device, dtype=self.dtype, generator=self.generator)
        if index == self.nan_at:
            x[1, 2] = float("nan")
        worker = get_worker_info()
        return {"x": x, "index": index, "worker": -1 if worker is None else worker.id}


def to_device(samples):
    return {
        name: tensor.cuda(non_blocking=True) for name, tensor in default_collate(samples).items()
    }


def run(make, loader_class):
    seed_everything(0)
    loader = make(loader_class)
    batches = [
        {name: (t.device.type, t.is_pinned(), t.tolist()) for name, t in batch.items()}
        for _ in range(2)
        for batch in loader
    ]
    return (batches, random_states(), torch.cuda.get_rng_state().tolist()), loader


def compare(make):
    """The traced loader's batches and trace, once they are known to equal the untraced ones."""
    seen, loader = run(make, ll.TracedDataLoader)
    assert seen == run(make, DataLoader)[0]
    samples = loader.trace.samples
    for column, name in (("dataset_index", "index"), ("worker", "worker")):
        assert samples[column].tolist() == [n for batch in seen[0] for n in batch[name][2]]
    assert loader.trace.complete
    assert "not-traced" not in [each.kind for each in loader.trace.findings]
    return seen[0], loader.trace


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_pinned_batches_equal_the_untraced_ones(workers, persistent):
    options = {"num_workers": workers, "persistent_workers": persistent, "pin_memory": True}
    batches, _ = compare(lambda new: new(Noisy(), 4, shuffle=True, **options))
    assert all(batch["x"][1] for batch in batches)


@pytest.mark.skipif("in_order" not in inspect.signature(DataLoader).parameters, reason="old torch")
def test_pinned_batches_out_of_order_are_matched_to_their_fetches():
    loader = ll.TracedDataLoader(Noisy(slow=0), 2, num_workers=2, pin_memory=True, in_order=False)
    batches = list(loader)
    samples = loader.trace.samples
    assert all(batch["x"].is_pinned() for batch in batches)
    assert samples.dataset_index.tolist() == torch.cat([b["index"] for b in batches]).tolist()
    assert samples.worker.tolist() == torch.cat([b["worker"] for b in batches]).tolist()
    assert not samples.dataset_index.is_monotonic_increasing


def test_samples_drawn_on_the_device_are_the_same_and_have_fingerprints():
    batches, trace = compare(lambda new: new(Noisy("cuda"), 4, shuffle=True))
    assert batches[0]["x"][0] == "cuda"
    assert trace.samples.sample_id.nunique() == 48


def test_a_datasets_own_cuda_generator_is_left_alone():
    compare(lambda new: new(Noisy("cuda", generator=torch.Generator("cuda").manual_seed(1)), 4))


def test_a_loader_with_a_cuda_generator_under_a_default_device():
    with torch.device("cuda"):
        compare(
            lambda new: new(
                Noisy("cuda"), 4, shuffle=True, generator=torch.Generator("cuda").manual_seed(1)
            )
        )


def test_a_fingerprint_does_not_depend_on_the_device():
    rows = list(torch.rand(8, 5))
    on_cpu, on_gpu = (ll.trace(DataLoader([r.to(d) for r in rows], 4)) for d in ("cpu", "cuda"))
    assert on_cpu.samples.sample_id.tolist() == on_gpu.samples.sample_id.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("moved_by", ["dataset", "collate_fn"])
def test_nan_on_the_device_is_found(dtype, moved_by):
    device, collate_fn = ("cuda", None) if moved_by == "dataset" else ("cpu", to_device)
    trace = ll.trace(DataLoader(Noisy(device, dtype, nan_at=21), 2, collate_fn=collate_fn))
    assert [list(each.indices) for each in trace.findings if each.kind == "non-finite"] == [[21]]


def test_diagnose_finds_no_fault_in_a_healthy_loader_on_the_device():
    trace = ll.diagnose(DataLoader(Noisy("cuda"), 4, shuffle=True))
    assert [each.kind for each in trace.findings if each.severity != "note"] == []
