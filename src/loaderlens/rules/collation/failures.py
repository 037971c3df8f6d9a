"""Collation raised: every field at fault, with its odd samples."""

from collections.abc import Iterator

import numpy as np

from loaderlens.model.finding import Family, Finding, Kind
from loaderlens.model.tables import Status
from loaderlens.model.text import clip
from loaderlens.rules.collation.fault import Fault
from loaderlens.rules.collation.fault_words import WORDS
from loaderlens.rules.collation.shared import (
    failed_batches,
    failed_steps,
    with_collate_fix,
)
from loaderlens.rules.context import Context, rule
from loaderlens.rules.phrases import batch_name, sample_names
from loaderlens.text.grammar import capital, counted
from loaderlens.text.units import worker_name

MIXED_DTYPES = Kind("mixed-dtypes", Family.COLLATION, "warning", can_be_error=True)
NONE_VALUE = Kind("none-value", Family.COLLATION, "warning", can_be_error=True)
RAGGED_TENSORS = Kind("ragged-tensors", Family.COLLATION, "error")
RAGGED_LISTS = Kind("ragged-lists", Family.COLLATION, "error")
MISSING_KEY = Kind("missing-key", Family.COLLATION, "error")
MIXED_TYPES = Kind("mixed-types", Family.COLLATION, "error")
UNSUPPORTED_TYPE = Kind("unsupported-type", Family.COLLATION, "error")
NEGATIVE_STRIDES = Kind("negative-strides", Family.COLLATION, "error")
REQUIRES_GRAD = Kind("requires-grad", Family.COLLATION, "error")
COLLATE_ERROR = Kind("collate-error", Family.COLLATION, "error")
_KINDS = {
    kind.name: kind
    for kind in (
        MIXED_DTYPES,
        NONE_VALUE,
        RAGGED_TENSORS,
        RAGGED_LISTS,
        MISSING_KEY,
        MIXED_TYPES,
        UNSUPPORTED_TYPE,
        NEGATIVE_STRIDES,
        REQUIRES_GRAD,
        COLLATE_ERROR,
    )
}


@rule(*_KINDS.values())
def find_failures(ctx: Context) -> Iterator[Finding]:
    recording = ctx.recording
    for (kind, path), steps in ctx.shared(failed_steps).items():
        fetch, step = next(iter(steps.items()))
        odd = {
            int(recording.first_sample[row]) + position: found.column.get(position)
            for row, found in steps.items()
            for position in found.odd or range(ctx.shared(failed_batches)[row].count)
        }
        fault = Fault(ctx, path, fetch, step, odd)
        title, message, advice = WORDS[kind](fault)
        # A batch that was only prefetched has not hurt the loop yet.
        reached = recording.fetches.failed[list(steps)].any() or recording.error is not None
        finding = ctx.finding(
            _KINDS[kind],
            severity="error" if reached else "warning",
            title=title,
            message=f"{message} {_outcome(ctx, list(steps))}",
            advice=advice,
            fetches=list(steps),
            field=path,
            rows=fault.rows,
        )
        yield with_collate_fix(ctx, finding)


def _outcome(ctx: Context, fetches: list[int]) -> str:
    recording, collated = ctx.recording, ctx.shared(failed_batches)[fetches[0]]
    about = worker_name(collated.worker)
    if collated.indices and collated.indices[0] is not None:
        about = f"{sample_names(recording, recording.sample_rows(fetches[0]), 4)}; {about}"
    text = f"{capital(batch_name(recording, fetches[0]))} ({about}) failed"
    if collated.error:
        said = clip(collated.error.message.strip().partition("\n")[0], 240).replace("`", "'")
        text += f" with `{collated.error.type_name}: {said}`"
    more = len(fetches) - 1
    text += f". So did {counted(more, 'other batch')}." if more else "."
    unread = np.count_nonzero(recording.fetches.status == Status.COLLATE_FAILED)
    unread -= len(ctx.shared(failed_batches))
    return text + (f" {counted(int(unread), 'later failure')} went unexamined." if unread else "")
