"""Samples that several workers of a stream have in common."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.epochs import returned_rows, stream_library
from loaderlens.analysis.overlap import (
    NEARLY_ALL,
    Repeats,
    common_sequence,
    count_repeats,
    is_irregular,
)
from loaderlens.analysis.rows import Rows, distinct
from loaderlens.model.edits import ShardStream
from loaderlens.model.epoch import Epoch
from loaderlens.model.finding import Severity
from loaderlens.model.recording import Recording
from loaderlens.model.settings import LoaderSettings
from loaderlens.rules import Context, Family, Finding, Kind, rule
from loaderlens.rules.fetching.lost import FEW_REPEATS, Reference, reference_of
from loaderlens.rules.phrases import sample_names, seen_in
from loaderlens.text.grammar import counted, times

DUPLICATED_STREAM = Kind("duplicated-stream", Family.FETCHING, "warning", view="map")
OVERLAPPING_SHARDS = Kind("overlapping-shards", Family.FETCHING, "warning", view="map")

_EPOCHS_BY_FIELD = 4
"""Only so many epochs are compared field by field, since each scans all of the facts."""


class _Sharing(NamedTuple):
    kind: Kind
    severity: Severity
    epoch: Epoch
    repeats: Repeats
    rows: Rows
    field: str | None = None


@rule(DUPLICATED_STREAM, OVERLAPPING_SHARDS)
def shared_samples(ctx: Context) -> Iterator[Finding]:
    """Reports whichever of the two is the stronger claim."""
    recording = ctx.recording
    reference = ctx.shared(reference_of)
    keys, draws = ctx.analysis.sample_keys.identity, bool(ctx.analysis.snapshots.draws())
    found = []
    for epoch in recording.epochs:
        if epoch.settings.stream and epoch.settings.num_workers > 1 and not epoch.traits.resamples:
            rows = returned_rows(recording, epoch)
            rows = rows[(keys[rows] != 0) & (recording.samples.worker[rows] >= 0)]
            whole = _judge_samples(ctx, epoch, rows, reference)
            if sharing := whole or _judge_fields(ctx, epoch, reference, draws):
                found.append(sharing)
    if not found:
        return
    first = min(found, key=lambda s: (s.severity == "note", s.kind != DUPLICATED_STREAM))
    alike = [first, *(s for s in found if s.kind == first.kind and s is not first)]
    copied = first.kind == DUPLICATED_STREAM
    message = _copied_message(first) if copied else _overlap_message(recording, first)
    advice, code = _split_fix(first.epoch.settings) if copied else _OVERLAP_FIX
    if code == _SPLIT_CODE and not _come_in_one_order(ctx, first):
        advice, code = _AGREE_FIRST
    title = "Every worker yields the same samples" if copied else "Workers share some samples"
    if copied and first.severity == "note":
        title = "Every worker counts through the same numbers"
        advice = f"If `{first.field}` counts steps, nothing is wrong. If it is an id: {advice}"
    yield ctx.finding(
        first.kind,
        severity=first.severity,
        title=title,
        message=message + seen_in(recording, [sharing.epoch for sharing in alike]),
        advice=advice,
        code=code,
        edit=ShardStream() if code == _SPLIT_CODE else None,
        rows=np.concatenate([sharing.rows for sharing in alike]),
    )


def _judge_samples(
    ctx: Context, epoch: Epoch, rows: Rows, reference: Reference | None
) -> _Sharing | None:
    values, workers = ctx.analysis.sample_keys.identity[rows], ctx.recording.samples.worker[rows]
    repeats = count_repeats(values, workers)
    if repeats is None:
        return None
    if reference and (len(reference.rows), len(reference.distinct)) == (
        len(rows),
        repeats.distinct,
    ):
        return None  # One worker gives as many repeats, so they are in the data.
    shared = rows[repeats.is_shared]
    if _is_copied(repeats, values, workers, whole=epoch.whole):
        return _Sharing(DUPLICATED_STREAM, "warning", epoch, repeats, shared)
    if repeats.inner_share > FEW_REPEATS:
        return None
    certain = repeats.chance < 1e-4
    if epoch.whole and repeats.inner_share == 0:
        if reference and len(reference.rows) >= repeats.distinct:
            known = np.isin(values, reference.distinct).all()
            certain |= bool(known) and len(reference.rows) == len(reference.distinct)
        else:
            # Shuffling deals each item once, unlike drawing at random.
            shuffles = "shuffles" in ctx.analysis.snapshots.dataset_traits
            many = repeats.shared >= max(3, repeats.distinct / 10)
            certain |= many and (shuffles or repeats.chance <= 0.02)
            certain |= _meets_at_edges(repeats, workers)
    elif not certain:
        return None
    return _Sharing(OVERLAPPING_SHARDS, "warning" if certain else "note", epoch, repeats, shared)


def _is_copied(
    repeats: Repeats, values: NDArray[np.uint64], workers: NDArray[np.int16], *, whole: bool
) -> bool:
    # Where the run was cut short, some workers had got further than others.
    alike = (repeats.own.min() if whole else repeats.own.max()) >= NEARLY_ALL * repeats.distinct
    if not alike:
        return False
    if repeats.inner_share == 0:
        return whole or repeats.own.min() >= 2
    if repeats.inner_share <= 0.5 and repeats.chance < 1e-3:
        return True
    sequence = common_sequence(values, workers)
    if sequence is None:
        return False
    varied = len(distinct(sequence)) >= (4 if repeats.inner_share <= FEW_REPEATS else 8)
    # An endless stream may go round and round; an ending one that does is periodic data.
    return is_irregular(sequence) or (varied and (repeats.inner_share < 0.5 or not whole))


def _meets_at_edges(repeats: Repeats, workers: NDArray[np.int16]) -> bool:
    """Each worker's shared samples are its first or its last, as when ranges are too long."""
    for worker in repeats.groups:
        unshared = np.flatnonzero(~repeats.is_shared[workers == worker])
        if len(unshared) and unshared[-1] - unshared[0] + 1 != len(unshared):
            return False
    return repeats.total >= 4 * len(repeats.groups) and repeats.shared >= len(repeats.groups) - 1


def _judge_fields(
    ctx: Context, epoch: Epoch, reference: Reference | None, draws: bool
) -> _Sharing | None:
    """Augmentation makes every sample new, while an id or a text still repeats."""
    recording = ctx.recording
    if recording.about.named:
        return None
    samples, span = recording.samples, recording.sample_rows_of(epoch)
    if epoch.epoch >= recording.epochs[0].epoch + _EPOCHS_BY_FIELD or span.start == span.stop:
        return None
    total = int(samples.returned[span].sum())
    if reference and len(reference.rows) >= NEARLY_ALL * total:
        return None  # The workers yield no more than one does, so the stream is split.
    fields = ctx.analysis.sample_keys.by_field(
        span.start + np.flatnonzero(samples.worker[span] >= 0)
    )
    if not fields:
        return None
    first = min(rows[0] for rows, _ in fields.values())
    layout = recording.layouts.node(int(samples.layout[first]))
    leaves = dict(layout.leaves()) if layout else {}
    copied, counting, confirmed = None, None, False
    for path, (rows, keys) in fields.items():
        leaf = leaves.get(path)
        if leaf is None:
            continue
        repeats = count_repeats(keys[rows], samples.worker[rows])
        naming = leaf.kind == "text" or "int" in (leaf.element_type or leaf.type_name)
        if repeats is None:
            if leaf.kind == "text" or (naming and not any(leaf.shape or ())):
                return None  # This field tells the workers' samples apart.
            continue
        reach = repeats.own.min() if epoch.whole else repeats.own.max()
        unique = repeats.inner_share <= 0.05 and repeats.own.min() >= 4
        # Without randomness or a control, it may be a row number that each worker counts itself.
        telling = reference is not None or (naming and draws)
        sequence = common_sequence(keys[rows], samples.worker[rows])
        if unique and telling and reach >= NEARLY_ALL * repeats.distinct:
            shared = rows[repeats.is_shared]
            sharing = _Sharing(DUPLICATED_STREAM, "warning", epoch, repeats, shared, path)
            is_number = leaf.kind != "text" and math.prod(leaf.shape or ()) == 1
            if is_number and sequence is not None:
                counting = counting or sharing
            else:
                copied = copied or sharing
        elif sequence is not None and is_irregular(sequence):
            confirmed = True  # as labels are, which no two workers would draw alike
    if copied or not counting:
        return copied
    # One number that runs alike in every worker is an id, or a step that each counts for itself.
    confirmed = confirmed or _holds_so_many(ctx, epoch, counting.repeats.distinct)
    return counting if confirmed else counting._replace(severity="note")


def _holds_so_many(ctx: Context, epoch: Epoch, count: int) -> bool:
    """The dataset has a length, or a list or table of data, of just so many items."""
    parent = ctx.analysis.snapshots.parents.get((epoch.epoch, epoch.global_rank))
    stores = [
        entry.length
        for entry in (parent.before.values() if parent else ())
        # A plain row of numbers may be the times of the steps.
        if entry.shape is None or len(entry.shape) > 1
    ]
    return count in (epoch.dataset_length, *stores)


def _copied_message(sharing: _Sharing) -> str:
    repeats, workers = sharing.repeats, len(sharing.repeats.groups)
    why = (
        " Each worker runs all of `__iter__` on its own copy of the dataset. A stream has no "
        "indices, so torch cannot divide it for you."
    )
    everyone = "Both workers" if workers == 2 else f"All {workers} workers"
    if sharing.field:
        doubt = ", or when each worker makes its own" if sharing.severity == "note" else ""
        return (
            f"{everyone} yield the same {counted(repeats.shared, 'value')} of field "
            f"`{sharing.field}`: {counted(repeats.total, 'sample')} hold only "
            f"{repeats.distinct:,}. "
            f"The samples differ elsewhere, as they do after random augmentation{doubt}.{why}"
        )
    if not sharing.epoch.whole:
        return (
            f"{everyone} yield the same samples: of the {repeats.total:,} fetched "
            f"before the run stopped, only {repeats.distinct:,} are distinct.{why}"
        )
    even = repeats.sizes.min() == repeats.sizes.max() and repeats.shared == repeats.distinct
    each = counted(int(repeats.sizes[0]), "sample") if even else "samples, or nearly"
    return (
        f"Each of the {workers} workers yields the same {each}, so they come {times(workers)}: "
        f"{counted(repeats.total, 'sample')} in "
        f"{counted(sharing.epoch.delivered_batches, 'batch')}, "
        f"only {repeats.distinct:,} of them distinct.{why}"
    )


def _overlap_message(recording: Recording, sharing: _Sharing) -> str:
    repeats = sharing.repeats
    names = f" ({sample_names(recording, sharing.rows)})" if recording.about.named else ""
    doubt = " It may also be that the data itself repeats." if sharing.severity == "note" else ""
    return (
        f"{counted(repeats.shared, 'sample comes', 'samples come')} from more than one worker"
        f"{names}: the {len(repeats.groups)} workers yielded {counted(repeats.total, 'sample')}, "
        f"and only {repeats.distinct:,} are distinct. Each worker picks its share by itself, and "
        f"torch does not check that the shares fit together.{doubt}"
    )


_OVERLAP_FIX = (
    "Cut all shares from the same list. If you shuffle, take this worker's share first, as with "
    "`[worker::workers]`, and shuffle only that. If you split by ranges, check that one ends where "
    "the next begins.",
    "",
)
_SPLIT_CODE = """\
import itertools
import torch

class SplitByWorker(torch.utils.data.IterableDataset):
    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        info = torch.utils.data.get_worker_info()  # None without workers
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        return itertools.islice(self.stream, worker, None, workers)

# Give the DataLoader a SplitByWorker of your dataset."""
_AGREE_FIRST = (
    "Take each worker's share before the shuffle, as with `[worker::workers]` and "
    "`torch.utils.data.get_worker_info()`. Workers shuffle differently, so shares that are cut "
    "after it would overlap.",
    "",
)


def _come_in_one_order(ctx: Context, sharing: _Sharing) -> bool:
    """Only then do every worker's n-th samples fit together."""
    if sharing.field:
        return "shuffles" not in ctx.analysis.snapshots.dataset_traits
    keys, workers = ctx.analysis.sample_keys.identity, ctx.recording.samples.worker
    return common_sequence(keys[sharing.rows], workers[sharing.rows]) is not None


def _split_fix(settings: LoaderSettings) -> tuple[str, str]:
    library = stream_library(settings)
    if library == "webdataset":
        return (
            "Put `wds.split_by_worker` in the pipeline, right after the list of shards.",
            "",
        )
    if library == "datasets":
        return (
            "Hugging Face divides a stream by shards. Pass them to your generator as a list, in "
            "the `gen_kwargs` of `from_generator`, so that it can.",
            "",
        )
    if any(name.endswith(".IterDataPipe") for name in settings.dataset_classes):
        return (
            "Add `.sharding_filter()` to the pipe, after any shuffle.",
            "",
        )
    return f"In `{settings.dataset}.__iter__`, yield only this worker's share.", _SPLIT_CODE
