"""Real limits on open files, in child processes; a full /dev/shm and a device are stood in for."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import loaderlens as ll
from loaderlens.examples.loaders.too_many_files import allow_few_files
from loaderlens.model.resource_errors import resource_of
from tests.rules.support import Table, findings_of, load, needs_fork

pytestmark = needs_fork
# A tensor needs descriptors too, and which use of one fails first is a race.
LEAKY = {"worker_init_fn": allow_few_files, "collate_fn": list}


def errors(trace):
    return [each for each in findings_of(trace) if each.severity == "error"]


def in_child(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def keep_batches(first_in_loop):
    torch.set_num_threads(1)
    allow_few_files(0)
    kept, loader = [], ll.TracedDataLoader(torch.arange(400), batch_size=4, num_workers=1)
    with suppress(RuntimeError, OSError):
        for batch in loader:
            names = {"batch": batch}
            exec(first_in_loop, names)
            kept.append(names["batch"])
    count = len(kept)
    kept.clear()
    return count, errors(loader.trace)


def test_kept_batches_and_the_fix_as_printed():
    _, (found,) = in_child(keep_batches, "")
    assert (found.kind, found.workers, found.indices) == ("too-many-files", [-1], [])
    assert in_child(keep_batches, found.code) == (100, [])


def test_many_tensors_and_the_fix_as_printed():
    def run(init, **options):
        boxes = [{"boxes": torch.rand(3, 4)} for _ in range(100)]
        loader = load(boxes, 1, batch_size=100, collate_fn=list, worker_init_fn=init)
        return ll.trace(loader, **options)

    (found,) = errors(run(allow_few_files, max_seconds=3))  # torch waits for ever
    assert found.kind == "too-many-files" and "100 tensors" in found.message
    names = {"torch": torch}
    exec(found.code, names)
    fixed = run(lambda worker: (allow_few_files(worker), names["share_by_name"](worker)))
    assert fixed.complete and not errors(fixed)


@pytest.mark.parametrize("values", [True, False])
def test_a_leak_blames_no_sample(values):
    dataset = Table(lambda self, index: os.open(os.devnull, os.O_RDONLY), 400)
    (found,) = errors(ll.trace(load(dataset, 1, **LEAKY), values=values))
    assert (found.kind, found.indices) == ("too-many-files", []) and "Close" in found.advice


def no_room(samples):
    raise RuntimeError("unable to allocate shared memory(shm) for file </torch_1_2_0>")


def bus_error(samples):
    os.kill(os.getpid(), signal.SIGBUS)


@pytest.mark.parametrize("collate_fn", [no_room, bus_error])
def test_shared_memory(collate_fn):
    (found,) = errors(ll.trace(load(range(8), 1, collate_fn=collate_fn)))
    assert found.kind == "shared-memory-full" and "shm-size" in found.advice


def test_cuda_in_a_forked_worker(monkeypatch):
    def on_gpu(self, index):
        monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
        torch.cuda.init()

    (found,) = errors(ll.trace(load(Table(on_gpu), 1)))
    assert (found.kind, found.indices) == ("device-error", []) and "spawn" in found.advice


def test_the_words_for_pinning_are_those_of_torch():
    source = Path(torch.utils.data._utils.pin_memory.__file__).read_text()
    assert resource_of(source) == "pinning"


def test_why_meets_a_leak_again_in_a_worker_only():
    dataset = Table(lambda self, index: os.open(os.devnull, os.O_RDONLY), 400)
    loader = load(dataset, 1, **LEAKY)
    with pytest.raises(OSError, match="open files") as caught:
        for _ in loader:
            pass
    assert [each.kind for each in ll.why(caught.value).findings] == ["too-many-files"]


def why_kept_batches():
    allow_few_files(0)
    kept = []
    try:
        for batch in load(range(400), 1):
            kept.append(batch)
    except (RuntimeError, OSError) as error:
        kept.clear()
        return ll.why(error).findings


def test_why_speaks_of_kept_batches():
    assert "clone" in in_child(why_kept_batches)[0].advice
