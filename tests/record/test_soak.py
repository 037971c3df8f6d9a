"""Hundreds of traces in one kernel, with errors, kills and interrupts, leave nothing behind."""

import json
from pathlib import Path

import nbclient
import nbformat
import pytest

SOAK = """
import contextlib, gc, json, os, sys, tempfile, threading, time, warnings
import psutil, loaderlens as ll
from torch.utils.data import DataLoader
from tests.record import datasets as d

warnings.simplefilter("ignore")
tempfile.tempdir = {temp!r}

def faulty(fault, workers, **options):
    dataset = d.Faulty(fault)
    dataset.parent = os.getpid()
    context = "fork" if workers else None
    kind = d.AfterFirstBatch if fault == "kill" else DataLoader
    return kind(dataset, 3, num_workers=workers, multiprocessing_context=context, **options)

def own_loop(loader):
    with ll.watch() as watched:
        for _ in loader:
            break
    return watched.traces[0]

RUNS = [
    lambda: ll.trace(faulty("warn", 2)),
    lambda: ll.trace(faulty("error", 2)),
    lambda: ll.trace(faulty("ragged", 0)),
    lambda: ll.trace(faulty("kill", 2)),
    lambda: ll.trace(faulty("interrupt", 2)),
    lambda: ll.trace(faulty("interrupt", 0)),
    lambda: ll.trace(faulty("hang", 2), max_seconds=0.2),
    lambda: ll.trace(faulty("warn", 2, persistent_workers=True), epochs=2),
    lambda: ll.trace(DataLoader(d.Endless(), 4), max_batches=5),
    lambda: own_loop(faulty("warn", 2)),
]

def soak(count):
    for number in range(count):
        trace = RUNS[number % len(RUNS)]()
        assert trace.recording.epochs and repr(trace) and trace._repr_html_()
    del trace
    gc.collect()
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and any(
        thread.name == "QueueFeederThread" for thread in threading.enumerate()
    ):
        time.sleep(0.05)  # torch's queues close their pipes from these threads
    process = psutil.Process()
    maps = [each.path for each in process.memory_maps()]
    return {{
        "children": len(process.children(recursive=True)),
        "descriptors": process.num_fds(),
        "open": [each.path for each in process.open_files() if "/loaderlens-" in each.path],
        "threads": threading.active_count(),
        "mapped": [path for path in maps if "shm/torch_" in path or "/loaderlens-" in path],
        "files": [name for name in os.listdir(tempfile.tempdir) if name.startswith("loaderlens")],
        "blocks": sys.getallocatedblocks(),
        "resident": process.memory_info().rss,
    }}

print(json.dumps([soak(2 * len(RUNS)), soak({count})]))
"""


@pytest.mark.timeout(1200)
@pytest.mark.extended
def test_nothing_is_left_and_nothing_grows(tmp_path):
    count = 300
    cell = nbformat.v4.new_code_cell(SOAK.format(count=count, temp=str(tmp_path)))
    root = {"metadata": {"path": str(Path(__file__).parents[2])}}
    nbclient.NotebookClient(nbformat.v4.new_notebook(cells=[cell]), resources=root).execute()
    printed = "".join(out["text"] for out in cell.outputs if out.get("name") == "stdout")
    warm, soaked = json.loads(printed)
    print(warm, soaked)
    assert (soaked["children"], soaked["mapped"], soaked["files"]) == (0, [], [])
    assert soaked["open"] == []
    # An interrupt can land between the moment that multiprocessing gets a raw descriptor and the
    # `try` that closes it. That is rare; a leak in any one kind of run would add 30.
    assert soaked["descriptors"] <= warm["descriptors"] + 3
    assert soaked["threads"] <= warm["threads"]
    assert soaked["blocks"] - warm["blocks"] < 20 * count
    assert soaked["resident"] - warm["resident"] < 20e6
