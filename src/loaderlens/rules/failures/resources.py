"""Failures of no sample: descriptors or shared memory ran out, or a device refused."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loaderlens.analysis.memory import lives_of
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.events import Failure, Unpicklable, WorkerExit
from loaderlens.model.memory import MemoryReadings
from loaderlens.model.recording import Recording
from loaderlens.model.resource_errors import Resource, resource_of
from loaderlens.model.structure import Node
from loaderlens.model.tables import MAIN, Status
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.failures.in_flight import last_line, quote_error, unwrapped
from loaderlens.text.grammar import capital, counted
from loaderlens.text.units import worker_name

TOO_MANY_FILES = Kind("too-many-files", Family.FAILURES, "error")
SHARED_MEMORY_FULL = Kind("shared-memory-full", Family.FAILURES, "error", example=False)
DEVICE_ERROR = Kind("device-error", Family.FAILURES, "error", example=False)

_MANY_TENSORS = _MANY_FILES = 16
_COPY_KEPT = "import copy\n\nbatch = copy.deepcopy(batch)  # first in the loop's body"
_CLONE = "Keep a copy, as `.clone()` or `copy.deepcopy` makes, in place of the batch's own tensors."
_DOING = {
    "start": "starting the workers",
    "init": "in `worker_init_fn`",
    "iter": "in the dataset",
    "fetch": "in the dataset",
    "collate": "collating a batch",
    "send": "sending a batch",
    "receive": "receiving a batch",
}


class Shortage(NamedTuple):
    """`stage` is a key of `_DOING`. `error` is None for a worker that SIGBUS killed."""

    resource: Resource
    stage: str
    worker: int
    fetch: int
    error: ErrorInfo | None


class _Cause(NamedTuple):
    title: str
    because: str
    advice: str
    code: str = ""


def is_shared_memory_death(recording: Recording, death: WorkerExit) -> bool:
    """Inside the dataset, SIGBUS is rather a mapped file that has shrunk."""
    in_dataset = death.fetch >= 0 and recording.fetches.status[death.fetch] == Status.FETCHING
    return death.signal_name == "SIGBUS" and not in_dataset


def first_shortage(ctx: Context) -> Shortage | None:
    """Where it was met first. What the loop then gets is only its consequence."""
    recording, fetches = ctx.recording, ctx.recording.fetches
    errors: list[tuple[str, int, int, ErrorInfo]] = [
        (each.stage, each.worker, each.fetch, each.error) for each in recording.events_of(Failure)
    ]
    for unsent in recording.events_of(Unpicklable):
        stage = "send" if unsent.direction == "batch" else "start"
        errors.append((stage, unsent.worker, unsent.fetch, unsent.error))
    if recording.error:
        errors.append(("receive", MAIN, -1, recording.error))
    for stage, worker, fetch, error in errors:
        if resource := resource_of(error.message):
            return Shortage(resource, stage, worker, fetch, error)
    for death in recording.events_of(WorkerExit):
        if is_shared_memory_death(recording, death):
            return Shortage("shared memory", "send", death.worker, death.fetch, None)
    if leak := _leak_behind_lost_tensor(recording):
        return leak
    # Without workers, torch does nothing but pin between collating a batch and handing it over.
    was_collated = (fetches.failed & (fetches.status == Status.DONE)).any()
    if ctx.settings.pin_memory and not ctx.settings.num_workers and was_collated:
        return Shortage("pinning", "receive", MAIN, -1, recording.error)
    return None


def _leak_behind_lost_tensor(recording: Recording) -> Shortage | None:
    """A worker with no descriptor left cannot hand a tensor over, and the loop gets EOFError."""
    error = recording.error
    if error is None or "in recvfds" not in error.frames or recording.events_of(WorkerExit):
        return None
    for life in lives_of(recording):
        if np.ptp(life.readings.open_files) >= _MANY_FILES:
            return Shortage("files", "send", life.worker, int(life.readings.fetch[-1]), error)
    return None


@rule(TOO_MANY_FILES, SHARED_MEMORY_FULL, DEVICE_ERROR)
def shortage(ctx: Context) -> Iterator[Finding]:
    found = ctx.shared(first_shortage)
    if found is None:
        return
    kind, read = {
        "files": (TOO_MANY_FILES, _files),
        "shared memory": (SHARED_MEMORY_FULL, _shared_memory),
        "forked device": (DEVICE_ERROR, _forked_device),
        "pinning": (DEVICE_ERROR, _pinning),
    }[found.resource]
    cause, error = read(ctx, found), found.error
    what = f"raised {quote_error(error)}" if error else "was killed by SIGBUS"
    doing = "pinning a batch" if found.resource == "pinning" else _DOING[found.stage]
    is_users = error is not None and found.stage in ("init", "iter", "fetch", "collate")
    line = last_line(unwrapped(error).frames) if error and is_users else ""
    yield ctx.finding(
        kind,
        title=cause.title,
        message=f"{capital(worker_name(found.worker))} was {doing} when it {what}. The loop had "
        f"got {counted(ctx.recording.delivered_batches, 'batch')}.{line} {cause.because}",
        advice=cause.advice,
        code=cause.code,
        workers=[found.worker],
    )


def _files(ctx: Context, found: Shortage) -> _Cause:
    tensors = _tensors_in_last_batch(ctx.recording)
    each_tensor = "Each tensor that a worker sends holds a file descriptor for as long as it lives"
    limit = "Raise the limit with `ulimit -n` in the shell that starts Python."
    is_sent = ctx.settings.num_workers > 0
    if found.stage in ("start", "receive") and is_sent and tensors and _may_keep_batches(ctx):
        return _Cause(
            "Kept batches use up the open files",
            f"{each_tensor}. Earlier batches came through, so your loop most likely keeps them or "
            "a part of them, such as the labels.",
            f"{_CLONE} If it keeps none, look for files that it opens and never closes.",
            _COPY_KEPT,
        )
    if found.stage in ("send", "receive") and is_sent and tensors >= _MANY_TENSORS:
        return _Cause(
            "A batch has too many tensors to send",
            f"{each_tensor}, and a batch has about {tensors:,} tensors.",
            "Have torch name its shared memory, which takes no descriptors. Or send fewer "
            "tensors: join them in `collate_fn`, or return numpy arrays.",
            "def share_by_name(worker_id):  # pass as worker_init_fn, or call it from yours\n"
            '    torch.multiprocessing.set_sharing_strategy("file_system")',
        )
    readings, fetches = ctx.recording.table(MemoryReadings), ctx.recording.fetches
    own = fetches.worker[readings.fetch] == found.worker
    own &= found.fetch < 0 or fetches.epoch[readings.fetch] == fetches.epoch[found.fetch]
    counts = readings.open_files[own]
    has_fetched = ctx.recording.samples.returned.sum() >= _MANY_FILES
    if found.stage in ("fetch", "collate", "send") and has_fetched:
        rose = len(counts) > 1 and counts.max() > counts[0]
        seen = f"Its open files rose from {counts[0]:,} to {counts.max():,}. " if rose else ""
        return _Cause(
            "Files are opened and never closed",
            f"{seen}Earlier samples loaded, so files most likely stay open from one to the next.",
            "Close each file before the sample is returned, by `with open(path) as file:`. An "
            "image from `Image.open` or a memory map that is kept also holds its file: keep a "
            "`.copy()`. If they must all stay open, raise `ulimit -n`.",
        )
    return _Cause(
        "The limit on open files is too low",
        "The process was at its limit before the loader had done much. Each worker takes several "
        "descriptors, and a forked one inherits all that its parent has open.",
        f"{limit} Or use fewer workers, and close the files and loaders that you no longer need.",
    )


def _shared_memory(ctx: Context, found: Shortage) -> _Cause:
    larger = "Make `/dev/shm` larger (`docker run --shm-size=8g`; Docker's default is 64 MB)"
    through = "Workers send tensors through shared memory, `/dev/shm` on Linux"
    if _may_keep_batches(ctx):
        return _Cause(
            "Shared memory filled up during the run",
            f"{through}, where each stays for as long as it lives. There was room for earlier "
            "batches, so your loop may keep them, or a larger batch or another job took the room.",
            f"{_CLONE} If the loop keeps none: {larger[0].lower()}{larger[1:]}.",
            _COPY_KEPT,
        )
    return _Cause(
        "Shared memory is too small for the batches",
        f"{through}, and up to {counted(_in_flight(ctx), 'batch')} can be there at once.",
        f"{larger}, or lower `num_workers`, `prefetch_factor` or `batch_size`. With "
        "`num_workers=0` no shared memory is used.",
    )


def _forked_device(ctx: Context, found: Shortage) -> _Cause:
    if found.worker == MAIN:
        return _Cause(
            "The GPU could not be started",
            "No worker is involved. A process that was forked after the GPU had been used cannot "
            "use it, and neither can one whose driver fails.",
            'Start this process with `multiprocessing.get_context("spawn")`, and check the driver.',
        )
    place = {"collate": "`collate_fn`", "init": "`worker_init_fn`"}.get(found.stage, "the dataset")
    return _Cause(
        "A forked worker cannot use the GPU",
        "The main process had started the GPU's runtime, which does not survive a fork.",
        f"Keep the tensors in {place} on the CPU, and move each batch in your loop, with "
        "`.to(device)`. That includes `torch.load(..., map_location='cpu')` and a default device. "
        'If it needs the GPU, pass `num_workers=0`, or `multiprocessing_context="spawn"`.',
    )


def _pinning(ctx: Context, found: Shortage) -> _Cause:
    said = found.error.message if found.error else ""
    if "cannot pin '" in said:
        return _Cause(
            "The batch cannot be pinned",
            "`pin_memory=True` takes only dense tensors on the CPU, and this batch has one that "
            "is on the GPU already, or is sparse.",
            "Pass `pin_memory=False`. Such a tensor gains nothing from pinning.",
        )
    advice = "Pass `pin_memory=False`."
    if "single memory location" in said:
        advice = "Call `.contiguous()` on the tensor that `.expand` made, so that it can be pinned."
    elif "out of memory" in said:
        advice += " Or pin less at once, by a lower `num_workers` or `prefetch_factor`."
    return _Cause(
        "Pinning the batch failed",
        "The batch was fetched and collated. Then `pin_memory=True` copies each tensor, or calls "
        "the batch's own `pin_memory` method.",
        advice,
    )


def _in_flight(ctx: Context) -> int:
    return ctx.settings.num_workers * (ctx.settings.prefetch_factor or 2) + 1


def _may_keep_batches(ctx: Context) -> bool:
    recording = ctx.recording
    return recording.about.driver == "user" and recording.delivered_batches > _in_flight(ctx)


def _tensors_in_last_batch(recording: Recording) -> int:
    layouts = recording.fetches.layout[recording.fetches.layout >= 0]
    node = recording.layouts.node(int(layouts[-1])) if len(layouts) else None
    return _count_tensors(node) if node else 0


def _count_tensors(node: Node) -> int:
    repeats = max(node.shape[0], 1) if node.folded and node.shape else 1
    return int(node.kind == "tensor") + repeats * sum(map(_count_tensors, node.children))
