"""What recording adds to an epoch, beside two other tracers: `python -m benchmarks.overhead`.

Each figure is a traced epoch's time over an untraced one's, with all of the tracer's starting and
stopping. A shared machine's speed drifts within seconds, so with no workers the two epochs take
turns in slices. Workers would prefetch during the other's turn, and the peers would trace it, so
those epochs run whole, one after the other.
"""

import argparse
import gc
import statistics
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from viztracer import VizTracer

import loaderlens as ll
from benchmarks.isolation import apart
from benchmarks.workloads import workloads

Run = Callable[[DataLoader], Iterator[None]]
"""An epoch that pauses after each batch."""

SLICES = 40
SHORT_SHARE = 8
"""The peers run on this fraction of each epoch: torch.profiler keeps gigabytes for a whole one."""
MOST_BATCHES_FROM_WORKERS = 1000
"""A batch takes milliseconds to cross from a worker, so longer epochs are shortened likewise."""


def untraced(loader: DataLoader) -> Iterator[None]:
    for _ in loader:
        yield


def traced(loader: DataLoader, detail: str) -> Iterator[None]:
    twin = ll.TracedDataLoader(
        loader.dataset,
        loader.batch_size,
        sampler=loader.sampler,
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        detail=detail,
    )
    yield from untraced(twin)
    assert twin.trace.complete


def viztracer(loader: DataLoader) -> Iterator[None]:
    # Its report is not written, which favours it.
    tracer = VizTracer(verbose=0, register_global=False)
    tracer.start()
    yield from untraced(loader)
    tracer.stop()


def profiler(loader: DataLoader) -> Iterator[None]:
    with torch.profiler.profile(record_shapes=True):
        yield from untraced(loader)


OURS: dict[str, Run] = {detail: partial(traced, detail=detail) for detail in ("full", "light")}
PEERS: dict[str, Run] = {"VizTracer": viztracer, "torch.profiler": profiler}


def take_turns(runs: list[Run], loader: DataLoader, slices: int) -> dict[Run, float]:
    gc.collect()
    steps = len(loader) + 1  # the last one ends the epoch
    turn = -(-steps // slices)
    epochs = {run: run(loader) for run in runs}
    spent = dict.fromkeys(runs, 0.0)
    for _ in range(0, steps, turn):
        for run, epoch in epochs.items():
            began = time.perf_counter()
            deque(islice(epoch, turn), maxlen=0)
            spent[run] += time.perf_counter() - began
    return spent


def ratios(run: Run, loader: DataLoader, pairs: int, slices: int) -> tuple[list[float], float]:
    """The ratio of each pair, and the median untraced time. The order within a pair alternates."""
    orders = ([untraced, run] if pair % 2 else [run, untraced] for pair in range(pairs))
    times = [take_turns(order, loader, slices) for order in orders]
    plain = statistics.median(each[untraced] for each in times)
    return [each[run] / each[untraced] for each in times], plain


def shortened(loader: DataLoader, share: int) -> DataLoader:
    return DataLoader(
        loader.dataset,
        loader.batch_size,
        sampler=range(len(loader.dataset) // share),
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
    )


def spread(found: list[float]) -> str:
    low, middle, high = statistics.quantiles(found, n=4, method="inclusive")
    return f"{middle:.2f} ({low:.2f}-{high:.2f})"


def measure(name: str, workers: int, pairs: int, peer_pairs: int) -> str:
    """One row of the table."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        loader = dict(workloads(Path(folder)))[name](workers)
        short = shortened(loader, SHORT_SHARE)
        take_turns([OURS["full"]], short, 1)  # imports and caches
        if workers and len(loader) > MOST_BATCHES_FROM_WORKERS:
            loader = short
        ours = [ratios(run, loader, pairs, 1 if workers else SLICES) for run in OURS.values()]
        theirs = [ratios(run, short, peer_pairs, 1) for run in PEERS.values() if peer_pairs]
    cells = " | ".join(spread(found) for found, _ in ours + theirs)
    return f"| {name} | {workers} | {ours[0][1] / len(loader.sampler) * 1e6:,.1f} µs | {cells} |"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--peer-pairs", type=int, default=3, help="0 leaves the peers out")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--only", nargs="+", default=["image", "text", "tiny", "nested"])
    options = parser.parse_args(arguments)

    tracers = OURS | (PEERS if options.peer_pairs else {})
    print("Epoch time over untraced time: median (quartiles) of interleaved pairs\n")
    print("| workload | workers | untraced, a sample | " + " | ".join(tracers) + " |")
    print("|---" * (3 + len(tracers)) + "|", flush=True)
    for name in options.only:
        for workers in options.workers:
            apart(measure, name, workers, options.pairs, options.peer_pairs)


if __name__ == "__main__":
    main()
