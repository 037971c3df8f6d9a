"""A scan's time over that of a plain epoch with the same workers, taken in turns."""

import argparse
import statistics
import tempfile
import time
from collections import deque
from pathlib import Path

from torch.utils.data import DataLoader

import loaderlens as ll
from benchmarks.workloads import WORKLOADS, make_loader


def plain_epoch(loader: DataLoader) -> None:
    deque(loader, maxlen=0)


def scan(loader: DataLoader) -> None:
    assert len(ll.scan(loader, num_workers=loader.num_workers).good) == len(loader.dataset)


def time_pair(loader: DataLoader, scan_first: bool) -> tuple[float, float]:
    """The seconds of a plain epoch and of a scan, each with the start of its workers."""
    spent = {}
    for run in (scan, plain_epoch) if scan_first else (plain_epoch, scan):
        began = time.perf_counter()
        run(loader)
        spent[run] = time.perf_counter() - began
    return spent[plain_epoch], spent[scan]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help="by default all")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=7)
    arguments = parser.parse_args()
    ll.scan([0])  # for its imports
    print(f"Scan over plain epoch, {arguments.workers} workers, {arguments.pairs} pairs")
    print(f"{'workload':10}{'plain':>9}{'median':>9}{'range':>14}")
    for name in arguments.workloads:
        with tempfile.TemporaryDirectory() as folder:
            loader = make_loader(name, Path(folder), arguments.workers)
            pairs = [time_pair(loader, pair % 2 == 1) for pair in range(arguments.pairs)]
        ratios = [scanned / plain for plain, scanned in pairs]
        plain = statistics.median(plain for plain, _ in pairs)
        spread = f"{min(ratios):.2f}–{max(ratios):.2f}"
        print(f"{name:10}{plain:7.2f} s{statistics.median(ratios):9.2f}{spread:>14}", flush=True)


if __name__ == "__main__":
    main()
