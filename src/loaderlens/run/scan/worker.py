"""What runs in a scan's worker. Samples never leave it: only their tally does."""

import faulthandler
import multiprocessing
import random
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import wait
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, Subset

from loaderlens.model.scan import BadSample, Cause, Tally
from loaderlens.model.text import safe_str
from loaderlens.record import torch_hooks
from loaderlens.record.state.snapshot import remember_credentials
from loaderlens.record.workers.stacks import StackFile
from loaderlens.run.scan.files import FileWatcher, listed_files
from loaderlens.run.scan.places import cause_of_error
from loaderlens.values.containers import children, traits_of
from loaderlens.values.frames.paths import files_of_error
from loaderlens.values.scan_fields import FieldTallier
from loaderlens.values.surroundings.reader import read_dataset_failure

SEVERAL = -1
"""In `WorkerSetup.position`: the work in hand is on several samples at once."""

_REPLY_AFTER = 0.5
# A block is the samples that are held at once. It ends by time too, so that large ones are few.
_BLOCK_LENGTH = 256
_BLOCK_SECONDS = 0.004
_FETCHED_TOGETHER = 32
_MOST_READ = 16


class WorkerSetup(NamedTuple):
    """
    Attributes
    ----------
    num_workers
        As torch means it: with 0 the one process does not pose as a worker.
    position
        Shared memory that holds the index being fetched, and outlives a crash.
    """

    worker: int
    num_workers: int
    seed: int
    folder: Path
    position: Any
    pipe: Any


class Chunk(NamedTuple):
    """Scan these, or the first of them, and reply with a `Tally`."""

    indices: range
    singly: bool = False


class Look(NamedTuple):
    """Fetch this again. Reply with a `Touched` for each file, and then with a `Tally`."""

    dataset_index: int


class Touched(NamedTuple):
    """`listed` is for a file that the dataset lists at the index, and that may not be read."""

    file: str
    listed: bool = False


class Started(NamedTuple):
    """`error` is the traceback of `worker_init_fn`, if that raised."""

    error: str | None = None


def run_worker(setup: WorkerSetup, job: tuple[Any, Callable[[int], None] | None]) -> None:
    dataset, worker_init_fn = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    faulthandler.disable()
    StackFile(setup.folder, setup.worker).catch_crashes()
    torch.set_num_threads(1)
    random.seed(setup.seed)
    torch.manual_seed(setup.seed)
    np.random.seed(setup.seed % 2**32)
    if not setup.num_workers:
        _serve(setup, dataset)
        return
    with torch_hooks.posing_as_worker(dataset, setup.worker, setup.num_workers, setup.seed):
        try:
            if worker_init_fn is not None:
                worker_init_fn(setup.worker)
        except Exception:
            setup.pipe.send(Started(traceback.format_exc()))
            return
        _serve(setup, dataset)


def _serve(setup: WorkerSetup, dataset: Any) -> None:
    pipe, parent = setup.pipe, multiprocessing.parent_process()
    assert parent is not None
    remember_credentials(dataset)
    scanner = _Scanner(dataset, setup.position)
    watcher = None
    pipe.send(Started())
    while parent.sentinel not in wait([pipe, parent.sentinel]) and (job := pipe.recv()):
        if isinstance(job, Chunk):
            pipe.send(scanner.scan(job))
            continue
        index = job.dataset_index
        for file in listed_files(dataset, index):
            pipe.send(Touched(file, listed=True))
        watcher = watcher or FileWatcher(lambda file: pipe.send(Touched(file)))
        with watcher.watching():
            tally = scanner.scan(Chunk(range(index, index + 1), singly=True))
        pipe.send(tally)


class _Scanner:
    def __init__(self, dataset: Any, position: Any) -> None:
        self._dataset = dataset
        self._position = position
        self._causes_read: set[Cause] = set()
        self._fetches_together = _fetches_together(dataset)
        # Decoding is all that a search for images can add, so it ends if the first sample has none.
        self._has_images: bool | None = None
        source = _under_subsets(dataset)
        has_getitem = getattr(type(source), "__getitem__", None) not in (None, Dataset.__getitem__)
        self._fetch = dataset.__getitem__ if has_getitem else self._fetch_as_batch

    def scan(self, chunk: Chunk) -> Tally:
        tally = Tally()
        tallier = FieldTallier(tally)
        due = perf_counter() + _REPLY_AFTER
        left = chunk.indices
        while left and perf_counter() < due:
            samples: list[Any] = []
            if self._fetches_together and not chunk.singly:
                block = self._fetch_together(left[:_FETCHED_TOGETHER], samples)
            else:
                block = left[:0]
            block = block or self._fetch_each(
                left[: 1 if chunk.singly else _BLOCK_LENGTH], samples, tally
            )
            self._position.value = block[0] if len(block) == 1 else SEVERAL
            if samples:
                complete = len(samples) == len(block)
                tallier.add(
                    samples, block if complete else [i for i in block if i not in tally.bad]
                )
            left = left[len(block) :]
        tally.scanned.append(range(chunk.indices.start, chunk.indices.stop - len(left)))
        return tally

    def _fetch_each(self, indices: range, samples: list[Any], tally: Tally) -> range:
        """Returns those of `indices` that it got to."""
        fetch, position = self._fetch, self._position
        due = perf_counter() + _BLOCK_SECONDS
        for index in indices:
            position.value = index
            try:
                sample = fetch(index)
                if self._has_images is not False:
                    self._decode(sample)
                samples.append(sample)
            except BaseException as error:  # `sys.exit()` in a dataset is that sample's error too
                bad = tally.bad[index] = _failed(index, error)
                if bad.cause not in self._causes_read and len(self._causes_read) < _MOST_READ:
                    self._causes_read.add(bad.cause)
                    bad.read = read_dataset_failure(error, self._dataset)
            if perf_counter() > due:
                return range(indices.start, index + 1)
        return indices

    def _fetch_together(self, indices: range, samples: list[Any]) -> range:
        """As torch fetches a batch. Returns no index if they must be fetched one by one."""
        self._position.value = SEVERAL
        try:
            fetched = self._dataset.__getitems__(list(indices))
            if not isinstance(fetched, list) or len(fetched) != len(indices):
                self._fetches_together = False  # it collates, too
                return indices[:0]
            for sample in fetched:
                if self._has_images is not False:
                    self._decode(sample)
        except BaseException:
            return indices[:0]
        samples += fetched
        return indices

    def _fetch_as_batch(self, index: int) -> Any:
        fetched = self._dataset.__getitems__([index])
        return fetched[0] if isinstance(fetched, list) and len(fetched) == 1 else fetched

    def _decode(self, sample: Any) -> None:
        """`Image.open` reads only the header, and so passes a file that is cut short."""
        images = _images_in(sample, depth=3)
        if sample is not None:
            self._has_images = self._has_images or bool(images)
        for image in images:
            image.load()


def _images_in(value: Any, depth: int) -> list[Any]:
    if "image" in traits_of(value):
        return [value]
    found = children(value, 64) if depth else []
    return [image for _, child in found for image in _images_in(child, depth - 1)]


def _under_subsets(dataset: Any) -> Any:
    while getattr(type(dataset), "__getitem__", None) is Subset.__getitem__:
        dataset = dataset.dataset
    return dataset


def _fetches_together(dataset: Any) -> bool:
    """A `Subset` always has `__getitems__`, which gains nothing unless its dataset has."""
    source = _under_subsets(dataset)
    return not isinstance(source, Subset) and callable(getattr(source, "__getitems__", None))


def _failed(index: int, error: BaseException) -> BadSample:
    files, is_certain = files_of_error(error)
    message = safe_str(error, 500).strip()
    detail = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return BadSample(index, cause_of_error(error), detail, files, is_certain)
