"""Samples that were fetched twice, and whether they came out the same."""

from typing import NamedTuple

import numpy as np

from loaderlens.analysis.identity import SampleKeys
from loaderlens.analysis.rows import Rows
from loaderlens.analysis.splits.roles import controls_named
from loaderlens.model.merge import merge
from loaderlens.model.recording import Recording
from loaderlens.model.splits import FETCHED_AGAIN


class Refetched(NamedTuple):
    """`first` and `changed` are rows of the samples, one for each index, and `fields` is where."""

    first: Rows
    changed: Rows
    fields: list[str]


def refetched(recording: Recording) -> Refetched:
    again = controls_named(recording, FETCHED_AGAIN)
    whole = merge([recording, *again]) if again else recording
    samples, keys = whole.samples, SampleKeys(whole)
    # On another rank, an index may be into another part of the data.
    known = (samples.fingerprint != 0) & (samples.global_rank == samples.global_rank[:1].sum())
    if recording.settings.stream:
        return _of_stream(recording)
    rows = np.flatnonzero(known & (keys.index != 0))
    _, starts, groups = np.unique(keys.index[rows], return_index=True, return_inverse=True)
    earlier = rows[starts][groups]
    earlier, later = earlier[earlier != rows], rows[earlier != rows]
    differs = samples.fingerprint[earlier] != samples.fingerprint[later]
    fields = []
    if differs.any():
        for path, (_, hashes) in keys.by_field(slice(None)).items():
            before, after = hashes[earlier], hashes[later]
            if ((before != after) & (before != 0) & (after != 0)).any():
                fields.append(path)
    own = len(recording.samples)
    first, changed = np.unique(earlier), np.unique(earlier[differs])
    return Refetched(first[first < own], changed[changed < own], fields)


def _of_stream(recording: Recording) -> Refetched:
    """A stream has no indices, so two whole epochs are compared as sets."""
    samples, none = recording.samples, np.empty(0, dtype=np.intp)
    whole = sorted({epoch.epoch for epoch in recording.epochs if epoch.whole})
    if len(whole) < 2:
        return Refetched(none, none, [])
    known = samples.delivered & (samples.fingerprint != 0)
    first, second = (np.flatnonzero(known & (samples.epoch == epoch)) for epoch in whole[:2])
    changed = first[~np.isin(samples.fingerprint[first], samples.fingerprint[second])]
    # A shuffled stream that drops its last batch loses a few others each time.
    return Refetched(first, changed if 4 * len(changed) > len(first) else none, [])
