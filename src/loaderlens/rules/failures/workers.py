"""Workers that were killed, crashed or exited, and processes that are stuck."""

from collections.abc import Iterator

import numpy as np

from loaderlens.analysis.rows import grouped
from loaderlens.model.epoch import Epoch
from loaderlens.model.events import Stall, Unpicklable, WorkerExit
from loaderlens.model.recording import Recording
from loaderlens.model.tables import MAIN, Status
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.failures.in_flight import (
    in_flight,
    last_line,
    locate_in_flight,
    rows_in_flight,
)
from loaderlens.rules.failures.resources import first_shortage
from loaderlens.text.exit_codes import CONSOLE_CLOSED, OUT_OF_MEMORY, status_name, windows_status
from loaderlens.text.grammar import capital, counted
from loaderlens.text.units import duration, worker_name, worker_names

WORKER_KILLED = Kind("worker-killed", Family.FAILURES, "error", view="samples")
HANG = Kind("hang", Family.FAILURES, "error", view="samples")

_LESS_MEMORY = (
    "Watch the memory while this sample loads. If it runs out, shrink the sample, or lower "
    "`num_workers`, `batch_size` or `prefetch_factor`."
)
_STOPPED = ("Another process told it to stop.", "Look for a job's time or memory limit.")
_DEATHS = {
    "SIGKILL": ("That signal usually comes from the system, when memory runs out.", _LESS_MEMORY),
    "SIGBUS": (
        "Inside the dataset, that usually means that a mapped file has shrunk or cannot be read.",
        "Check that nothing rewrites the files that the dataset maps. If it puts tensors in shared "
        "memory, make `/dev/shm` larger (`docker run --shm-size=8g`).",
    ),
    **dict.fromkeys(("SIGTERM", "SIGHUP", "SIGINT", "SIGUSR1", "SIGUSR2", "SIGXCPU"), _STOPPED),
}
_CRASH = (
    "That is a crash in compiled code, such as an image or video decoder.",
    "Load that sample in a script of its own.",
)
_AFTER_FORK = (
    ' If it loads there, a library may not survive a fork: pass `multiprocessing_context="spawn"`.'
)
_EXIT = (
    "Something called `sys.exit` or `os._exit` there, or the worker could not start.",
    "Read what the worker printed. In the dataset, raise an exception and do not exit.",
)

_FAR_LONGER = 20
_STUCK_WITH_NO_COMPARISON = 5.0
_STUCK_IN_NO_FETCH = 30.0
"""Seconds, like the last. A spawned worker may take many just to import torch."""


@rule(WORKER_KILLED)
def worker_killed(ctx: Context) -> Iterator[Finding]:
    recording = ctx.recording
    if any(event.direction == "spawn" for event in recording.events_of(Unpicklable)):
        return  # The workers could not start, and `pickling` says why.
    if ctx.shared(first_shortage):
        return
    for deaths in grouped(recording.events_of(WorkerExit), lambda e: e.exit_code).values():
        first = min(deaths, key=lambda death: (death.fetch < 0, death.fetch))
        how, cause = _how_it_ended(first)
        why, advice = cause
        forked = ctx.settings.start_method == "fork"
        if cause is _CRASH and forked:
            advice += _AFTER_FORK
        if cause is _EXIT and first.exit_code and first.fetch < 0 and not forked:
            advice += ' In a script, start the loader under `if __name__ == "__main__":`.'
        places = locate_in_flight(recording, deaths)
        others = set(places["workers"]) - {first.worker}
        also = f" {capital(worker_names(others))} ended in the same way." if others else ""
        stood = last_line(first.stack)
        yield ctx.finding(
            WORKER_KILLED,
            title="A worker died",
            message=f"{capital(worker_name(first.worker))} {how} "
            f"{in_flight(recording, first.fetch)}.{stood}{also} {why} No exception reaches torch, "
            "which sees only that it is gone.",
            advice=advice,
            **places,
        )


def _how_it_ended(death: WorkerExit) -> tuple[str, tuple[str, str]]:
    """The words for it, and then its likely cause with advice."""
    code = death.exit_code
    if (status := windows_status(code)) is not None:
        if status in OUT_OF_MEMORY:
            return f"ended with {status_name(status)}", ("Windows refused it more.", _LESS_MEMORY)
        if status == CONSOLE_CLOSED:
            return f"ended with {status_name(status)}", _STOPPED
        return f"crashed with {status_name(status)}", _CRASH
    if code < 0:
        signal = death.signal_name or f"signal {-code}"
        return f"was killed by {signal}", _DEATHS.get(signal, _CRASH)
    return f"exited with code {code}", _EXIT


def stuck_processes(recording: Recording) -> list[Stall]:
    epochs = {(epoch.epoch, epoch.global_rank): epoch for epoch in recording.epochs}
    # The loop also waits for a batch that could not be pickled, and `pickling` speaks of that.
    unsent = any(event.direction == "batch" for event in recording.events_of(Unpicklable))
    return [
        stall
        for stall in recording.events_of(Stall)
        if not (unsent and not len(rows_in_flight(recording, [stall.fetch])))
        if _is_stuck(recording, epochs[stall.epoch, stall.global_rank], stall)
    ]


@rule(HANG)
def hang(ctx: Context) -> Iterator[Finding]:
    recording = ctx.recording
    epochs = {(epoch.epoch, epoch.global_rank): epoch for epoch in recording.epochs}
    stalls = stuck_processes(recording)
    if not stalls:
        return
    # A worker between fetches is only waiting for the one that is stuck.
    stalls = [stall for stall in stalls if stall.fetch >= 0] or stalls
    first = min(stalls, key=lambda stall: stall.fetch)
    epoch = epochs[first.epoch, first.global_rank]
    places = locate_in_flight(recording, stalls)
    others = set(places["workers"]) - {first.worker}
    also = f" {capital(worker_names(others))} had not finished either." if others else ""
    if _timed_out(epoch):
        end = f"The loader gave up at its timeout of {epoch.settings.timeout:g} s"
    else:
        end = f"The run was stopped after a wait of {duration(first.waited)}"
    doing = in_flight(recording, first.fetch) if first.fetch >= 0 else "before it began a batch"
    blocks = first.worker != MAIN and epoch.settings.in_order
    order = " Batches are delivered in order, so all later ones wait." if blocks else ""
    advice = "Find out what that line waits for, and give it a time limit of its own."
    if epoch.settings.start_method == "fork" and first.worker != MAIN:
        advice += (
            " If it loads with `num_workers=0`, a lock or a thread pool may not have survived the "
            'fork: pass `multiprocessing_context="spawn"`.'
        )
    if _timed_out(epoch):
        advice += " If it is only slow, raise `timeout`."
    yield ctx.finding(
        HANG,
        title="The loader is stuck",
        message=f"{capital(worker_name(first.worker))} was stuck "
        f"{doing}.{last_line(first.stack)}{also} {end}, having delivered "
        f"{counted(epoch.delivered_batches, 'batch')}.{order}",
        advice=advice,
        **places,
    )


def _timed_out(epoch: Epoch) -> bool:
    return epoch.error is not None and "DataLoader timed out" in epoch.error.message


def _is_stuck(recording: Recording, epoch: Epoch, stall: Stall) -> bool:
    """A time limit also finds a healthy loader busy. Stuck is far longer than any batch took."""
    fetches = recording.fetches
    if stall.fetch < 0:
        return _timed_out(epoch) or stall.waited >= _STUCK_IN_NO_FETCH
    rows = rows_in_flight(recording, [stall.fetch])
    since = recording.samples.start[rows[0]] if len(rows) else fetches.collate_start[stall.fetch]
    since = fetches.start[stall.fetch] if np.isnan(since) else since
    busy = float(np.fmin(stall.waited, epoch.end - since))
    if _timed_out(epoch):
        return bool(fetches.failed[stall.fetch]) or busy >= stall.waited / 2
    done = (fetches.collate_end - fetches.start)[fetches.status == Status.DONE]
    if not len(done):
        done = recording.samples.duration[recording.samples.returned].astype(np.float64)
    done = done[np.isfinite(done)]
    if not len(done):
        return busy >= _STUCK_WITH_NO_COMPARISON
    patience = np.clip((epoch.end - epoch.start) / 4, 0.5, _STUCK_WITH_NO_COMPARISON)
    return busy >= max(float(patience), _FAR_LONGER * float(np.median(done)), 2 * float(done.max()))
