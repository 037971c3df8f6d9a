"""What recording adds to an epoch, beside two other tracers: `python -m benchmarks.overhead`.

Each figure is a traced epoch's time over that of an untraced one run just before or after it.
The traced time includes starting and stopping the tracer.
"""

import argparse
import gc
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from viztracer import VizTracer

import loaderlens as ll
from benchmarks.workloads import workloads

Run = Callable[[DataLoader], object]


def untraced(loader: DataLoader) -> None:
    for _ in loader:
        pass


def full(loader: DataLoader) -> None:
    assert ll.trace(loader, max_seconds=None, progress=False).complete


def light(loader: DataLoader) -> None:
    assert ll.trace(loader, max_seconds=None, progress=False, detail="light").complete


def viztracer(loader: DataLoader) -> None:
    # Its report is not written, which favours it.
    tracer = VizTracer(verbose=0, register_global=False)
    tracer.start()
    untraced(loader)
    tracer.stop()


def profiler(loader: DataLoader) -> None:
    with torch.profiler.profile(record_shapes=True):
        untraced(loader)


OURS: dict[str, Run] = {"full": full, "light": light}
PEERS: dict[str, Run] = {"VizTracer": viztracer, "torch.profiler": profiler}
PEER_SHARE = 8
"""The peers run on this fraction of each epoch: torch.profiler keeps gigabytes for a whole one."""


def seconds(run: Run, loader: DataLoader) -> float:
    gc.collect()
    began = time.perf_counter()
    run(loader)
    return time.perf_counter() - began


def ratios(run: Run, loader: DataLoader, pairs: int) -> tuple[list[float], float]:
    """The ratio of each pair, and the median untraced time. The order within a pair alternates."""
    found, plain = [], []
    for pair in range(pairs):
        order = (untraced, run) if pair % 2 else (run, untraced)
        times = {each: seconds(each, loader) for each in order}
        found.append(times[run] / times[untraced])
        plain.append(times[untraced])
    return found, statistics.median(plain)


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


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--peer-pairs", type=int, default=3, help="0 leaves the peers out")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--only", nargs="+", help="names of workloads")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")

    peers = PEERS if options.peer_pairs else {}
    print("Epoch time over untraced time: median (quartiles) of interleaved pairs\n")
    print("| workload | workers | untraced, a sample | " + " | ".join(OURS | peers) + " |")
    print("|---" * (3 + len(OURS | peers)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, make in workloads(Path(folder)):
            if options.only and name not in options.only:
                continue
            for workers in options.workers:
                loader = make(workers)
                full(shortened(loader, PEER_SHARE))  # imports and caches
                ours = [ratios(run, loader, options.pairs) for run in OURS.values()]
                short = shortened(loader, PEER_SHARE)
                theirs = [ratios(run, short, options.peer_pairs) for run in peers.values()]
                cells = " | ".join(spread(found) for found, _ in ours + theirs)
                each = ours[0][1] / len(loader.dataset) * 1e6
                print(f"| {name} | {workers} | {each:,.1f} µs | {cells} |", flush=True)


if __name__ == "__main__":
    main()
