"""Where the cost of recording goes: `python -m benchmarks.stages`.

Stages are added one at a time, and each epoch is timed whole. A clock around a stage would miss
how much it slows the code after it, by pushing that out of the processor's caches.
"""

import statistics
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from operator import attrgetter, countOf
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from xxhash import xxh3_64_intdigest

from benchmarks.isolation import apart
from benchmarks.turns import SLICES, Run, take_turns, traced, untraced, variant
from benchmarks.workloads import WORKLOADS, make_loader, pad_sentences
from loaderlens.record.measure.catalogue import MEASUREMENTS
from loaderlens.record.measure.structure import StructureMeasurement
from loaderlens.values.hashing import ADDRESS_SPACE

ROUNDS = 5
_NBYTES, _DTYPE, _PACK = attrgetter("nbytes"), attrgetter("dtype"), struct.Struct("q").pack


@contextmanager
def _undescribed() -> Iterator[None]:
    everything = list(MEASUREMENTS)
    MEASUREMENTS.remove(StructureMeasurement)
    try:
        yield
    finally:
        MEASUREMENTS[:] = everything


RECORDER: dict[str, Run] = {
    "indices, times, batch shapes": partial(traced, detail="light", tables=False),
    "+ building the tables": partial(traced, detail="light"),
    "+ NaN, sampled checks, snapshots": partial(traced, detail="full", during=_undescribed),
    "+ structures, fingerprints": partial(traced, detail="full"),
}


def pad_after_reading(samples: list[dict[str, Any]], hashing: bool) -> Any:
    """The least that describing a batch of text takes: straight code, and nothing is recorded."""
    count = len(samples)
    assert countOf(map(type, samples), dict) == count
    assert countOf(map(tuple, samples), tuple(samples[0])) == count
    *columns, labels = zip(*map(dict.values, samples), strict=False)
    assert countOf(map(type, labels), int) == count
    hashes = [map(xxh3_64_intdigest, map(_PACK, labels))]
    for column in columns:
        assert countOf(map(type, column), torch.Tensor) == count
        assert countOf(map(_DTYPE, column), torch.int64) == count
        sizes, joined = list(map(_NBYTES, column)), torch.cat(column)
        if hashing:
            start = joined.data_ptr()
            read = BytesIO(ADDRESS_SPACE[start : start + joined.nbytes]).read
            hashes.append(map(xxh3_64_intdigest, map(read, sizes)))
    if hashing:
        list(map(hash, zip(*hashes, strict=False)))
    return pad_sentences(samples)


def bare(loader: DataLoader, turn: int, hashing: bool) -> Iterator[None]:
    return untraced(variant(loader, collate_fn=partial(pad_after_reading, hashing=hashing)), turn)


BARE: dict[str, Run] = {
    "types, keys, dtypes, sizes, one join a field": partial(bare, hashing=False),
    "+ hashes": partial(bare, hashing=True),
}


def measure(name: str, stages: str) -> str:
    runs = list((BARE if stages == "bare" else RECORDER).values())
    with tempfile.TemporaryDirectory() as folder:
        loader = make_loader(name, Path(folder), 0)
        take_turns(runs, variant(loader, sampler=range(256)), 1)  # imports and caches
        order = [untraced, *runs]
        turns = [order[n % len(order) :] + order[: n % len(order)] for n in range(ROUNDS)]
        times = [take_turns(each, loader, SLICES) for each in turns]
    medians = [statistics.median(each[run] / each[untraced] for each in times) for run in runs]
    return f"| {name} | " + " | ".join(f"{median:.2f}" for median in medians) + " |"


def main() -> None:
    print(f"Epoch time over untraced time, 0 workers: median of {ROUNDS} rounds")
    for stages, titles, names in (("recorder", RECORDER, WORKLOADS), ("bare", BARE, ["text"])):
        print("\n| workload | " + " | ".join(titles) + " |")
        print("|---" * (1 + len(titles)) + "|", flush=True)
        for name in names:
            apart(measure, name, stages)


if __name__ == "__main__":
    main()
