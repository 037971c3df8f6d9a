"""Whether a later run fetched again the samples with which an earlier one went wrong."""

import numpy as np

from loaderlens.analysis.identity import Hashes, SampleKeys
from loaderlens.analysis.rows import Rows, distinct, rows_of_fetches
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.model.tables import NO_INDEX


def fetched_again(finding: Finding, before: Recording, after: Recording) -> bool:
    """Whether the loop of `after` got each sample that this finding of `before` rests on."""
    rows = np.array(finding.rows, dtype=np.intp)
    if finding.severity != "error":
        # A fault of most samples shows in any of them, and a whole run has nothing left to show.
        if after.complete or 2 * len(rows) > len(before.samples):
            return True
    elif not len(rows):
        rows = _rows_of_batches(finding, before)
    if not len(rows):
        return True
    earlier, later = SampleKeys(before), SampleKeys(after)

    def delivered(old: Hashes, new: Hashes, wanted: Rows) -> bool:
        found = np.isin(old[wanted], new[after.samples.delivered])
        return bool(len(wanted) and old[wanted].all() and found.all())

    if before.about.named and after.about.named and earlier.name[rows].all():
        return delivered(earlier.name, later.name, rows)
    if _same_indices(before, after):
        return delivered(earlier.source, later.source, rows)
    # A mended sample has other content, so the rest of its batch stands for it.
    others = np.setdiff1d(_rows_of_batches(finding, before), rows)
    contents = earlier.content, later.content
    return after.complete or delivered(*contents, rows) or delivered(*contents, others)


def left_out(finding: Finding, before: Recording, after: Recording) -> bool:
    """Whether `after` ran through a shorter `Subset` that lacks each sample of this error."""
    rows = np.array(finding.rows, dtype=np.intp)
    if finding.severity != "error" or not len(rows) or not after.complete:
        return False
    whole, length = (each.epochs[0].dataset_length or 0 for each in (before, after))
    if not _same_indices(before, after) or not 0 < length < whole:
        return False
    odd, got = SampleKeys(before).source[rows], SampleKeys(after).source[after.samples.delivered]
    # A sample that was merely not drawn may still be in the dataset.
    settings = after.settings
    reachable = length - length % (settings.batch_size or 1) if settings.drop_last else length
    is_exact = whole - length == len(distinct(odd)) and len(distinct(got)) >= reachable
    is_known = odd.all() and (is_exact or len(distinct(got)) == length)
    return bool(is_known and not np.isin(odd, got).any())


def _rows_of_batches(finding: Finding, recording: Recording) -> Rows:
    fetches = [recording.find_batch(batch, epoch) for epoch, batch in finding.batches]
    return rows_of_fetches(recording, np.array([f for f in fetches if f is not None], np.intp))


def _same_indices(before: Recording, after: Recording) -> bool:
    """Whether an index, beneath any `Subset`, names the same sample in both."""
    if before.settings.stream or after.settings.stream:
        return False
    # A sampler that asks for whole lists of indices shares no index with one that does not.
    if len({bool((each.samples.index != NO_INDEX).any()) for each in (before, after)}) > 1:
        return False
    first, second = (each.epochs[0] for each in (before, after))
    lengths = {epoch.traits.whole_length or epoch.dataset_length for epoch in (first, second)}
    return len(lengths) == 1
