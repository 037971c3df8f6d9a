"""Time, memory and file size on long runs and large data: `python -m benchmarks.scale`."""

import argparse
import gc
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.utils.data import DataLoader, TensorDataset

import loaderlens as ll
from benchmarks.isolation import apart
from benchmarks.workloads import Boxes, tiny_dataset

MB = 1e6


def untraced(loader: DataLoader) -> None:
    for _ in loader:
        pass


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return action(), time.perf_counter() - began


def resident() -> int:
    gc.collect()
    return psutil.Process().memory_info().rss


def peak() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def warm_up(folder: Path) -> None:
    """Import all that is used, so that libraries do not count as growth."""
    trace = ll.trace(DataLoader(tiny_dataset(256), 64))
    trace.to_html(folder / "page.html")
    trace.save(folder / "trace")
    assert len(trace.samples)


def long_run(kind: str, length: int) -> str:
    if kind == "tiny":
        loader = DataLoader(tiny_dataset(length), 64, shuffle=True)
    else:
        loader = DataLoader(Boxes(length), 8, collate_fn=torch.cat)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        warm_up(folder)
        _, plain = timed(lambda: untraced(loader))
        before = resident()
        trace, traced = timed(lambda: ll.trace(loader, max_seconds=None, progress=False))
        assert trace.complete
        _, analysis = timed(lambda: (trace.findings, trace.to_html(folder / "page.html")))
        cell = len(trace._repr_html_().encode()) + len(repr(trace).encode())
        assert len(trace.samples) == length
        grown, most = resident() - before, peak() - before
        trace.save(folder / "trace")
        saved, page = ((folder / each).stat().st_size for each in ("trace", "page.html"))
    return (
        f"| {kind} | {length:,} | {plain:.1f} s | {traced / plain:.2f} | {analysis / plain:.2f} "
        f"| {grown / length:.0f} B ({most / length:.0f} B) | {saved / length:.0f} B "
        f"| {page / MB:.2f} MB | {cell / MB:.2f} MB |"
    )


def large_data(kind: str) -> str:
    if kind == "a dataset of 2 GB":
        loader = DataLoader(TensorDataset(torch.ones(500_000, 1000)), 64, sampler=range(640))
    else:
        loader = DataLoader([torch.ones(25_000_000), torch.ones(5000, 5000).T], batch_size=None)
    with tempfile.TemporaryDirectory() as name:
        warm_up(Path(name))
    untraced(loader)
    before = max(resident(), peak())
    trace, took = timed(lambda: ll.trace(loader))
    assert trace.complete
    return f"{kind}: traced in {took:.2f} s; peak memory rose by {(peak() - before) / MB:.0f} MB"


def import_cost(runs: int = 5) -> str:
    script = (
        "from time import perf_counter as now; a = now(); import torch; b = now(); "
        "import loaderlens; c = now(); loaderlens.trace; "
        "print((c - b) / (b - a), (now() - b) / (b - a))"
    )
    # -E: an installed package has its bytecode cached, whatever this shell's settings are.
    shares = [
        list(map(float, subprocess.check_output([sys.executable, "-Ec", script]).split()))
        for _ in range(runs)
    ]
    package, recorder = map(statistics.median, zip(*shares, strict=True))
    return (
        f"import loaderlens adds {package:.1%} to import torch; with the recorder, {recorder:.1%}"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, nargs="+", default=[1_000_000, 10_000_000])
    options = parser.parse_args(arguments)
    print(
        "Full detail, 0 workers. Times are over the untraced epoch's; bytes are for each sample\n"
    )
    print(
        "| workload | samples | untraced | trace | findings and page | memory (peak) | file "
        "| page | cell |\n" + "|---" * 9 + "|"
    )
    for length in options.samples:
        apart(long_run, "tiny", length)
    apart(long_run, "every shape new", options.samples[0])
    print()
    for kind in ("a dataset of 2 GB", "samples of 100 MB"):
        apart(large_data, kind)
    print(import_cost())


if __name__ == "__main__":
    main()
