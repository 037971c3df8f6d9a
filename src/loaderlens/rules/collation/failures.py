"""Collation raised: every field at fault, with its odd samples."""

from collections.abc import Iterator

import numpy as np

from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.model.tables import Status
from loaderlens.model.text import clip
from loaderlens.rules.collation.fault import Fault
from loaderlens.rules.collation.fault_words import WORDS
from loaderlens.rules.collation.shared import Scope
from loaderlens.rules.phrases import batch_name, sample_names
from loaderlens.text.grammar import capital, counted
from loaderlens.text.units import worker_name


def find_failures(recording: Recording) -> Iterator[Finding]:
    scope = Scope(recording)
    for (kind, path), steps in scope.faults.items():
        fetch, step = next(iter(steps.items()))
        odd = {
            int(recording.first_sample[row]) + position: found.column.get(position)
            for row, found in steps.items()
            for position in found.odd or range(scope.failed_batches[row].count)
        }
        fault = Fault(scope, path, fetch, step, odd)
        title, message, advice = WORDS[kind](fault)
        # A batch that was only prefetched has not hurt the loop yet.
        reached = recording.fetches.failed[list(steps)].any() or recording.error is not None
        yield scope.finding(
            kind,
            "error" if reached else "warning",
            path,
            fault.rows,
            title=title,
            message=f"{message} {_outcome(scope, list(steps))}",
            advice=advice,
            with_collate_fix=True,
            fetches=steps,
        )


def _outcome(scope: Scope, fetches: list[int]) -> str:
    recording, collated = scope.recording, scope.failed_batches[fetches[0]]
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
    unread -= len(scope.failed_batches)
    return text + (f" {counted(int(unread), 'later failure')} went unexamined." if unread else "")
