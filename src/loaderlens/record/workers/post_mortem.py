"""Finds out what became of an epoch's workers, when the loop got no batch from them."""

import signal
from contextlib import suppress
from pathlib import Path
from time import perf_counter_ns
from typing import Any

from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.events import Unpicklable, WorkerExit
from loaderlens.record.spool.format import Stalled
from loaderlens.record.workers import stacks
from loaderlens.record.workers.context import WorkerContext
from loaderlens.record.workers.pickling import find_unpicklable


def worker_exit(worker: int, code: int, folder: Path) -> WorkerExit:
    name = None
    with suppress(ValueError):
        name = signal.Signals(-code).name
    return WorkerExit(code, name, stacks.read_stack(folder, worker), worker=worker)


def worker_stalls(context: WorkerContext, folder: Path, waiting_since: int) -> list[Stalled]:
    now = perf_counter_ns()
    found = stacks.request_stacks(folder, context.live_pids())
    return [
        Stalled(worker, now, (now - waiting_since) / 1e9, text) for worker, text in found.items()
    ]


def unsent_part(context: WorkerContext, loader: Any, error: ErrorInfo) -> Unpicklable | None:
    """What kept the last worker from starting, if that was something which cannot be pickled."""
    never_started = bool(context.processes) and context.processes[-1].pid is None
    if not never_started or context.get_start_method() == "fork":
        return None
    for name in ("dataset", "collate_fn", "worker_init_fn"):
        found = find_unpicklable(getattr(loader, name), name, carrying=context.carrying)
        if found is not None:
            return Unpicklable("spawn", *found, error)
    return None
