"""Which of two recordings' samples are the same ones, and where each turns up in the other."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.rows import Rows
from loaderlens.model.recording import Recording
from loaderlens.model.tables import NO_INDEX

Basis = Literal["name", "index", "content"]
Keys = NDArray[np.int64]
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Deliveries:
    """The samples that one loop got in the epochs under comparison, in the order that it did."""

    recording: Recording
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, recording: Recording, epochs: list[int]) -> "Deliveries":
        samples = recording.samples
        return cls(recording, np.flatnonzero(samples.delivered & np.isin(samples.epoch, epochs)))

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> NDArray[Any]:
        column: NDArray[Any] = getattr(self.recording.samples, name)
        return column[self.rows]

    @property
    def has_names(self) -> bool:
        return self.recording.about.named and bool((self.column("name") >= 0).all())

    @property
    def has_contents(self) -> bool:
        return bool(self.column("fingerprint").all())

    @property
    def has_indices(self) -> bool:
        known = (self.column("index") != NO_INDEX) | (self.column("index_label") >= 0)
        return not self.recording.settings.stream and bool(known.all())

    @property
    def through_subset(self) -> bool:
        return bool((self.column("source_index") != NO_INDEX).any())

    def indices(self) -> Keys:
        """The index beneath a Subset, where there is one: two splits both count from 0."""
        source = self.column("source_index")
        return np.where(source != NO_INDEX, source, self.column("index"))

    def ids(self, places: NDArray[np.intp], basis: Basis) -> list[Any]:
        """The samples at these places, as ``Trace.samples`` calls them."""
        chosen = Deliveries(self.recording, self.rows[places])
        if basis == "name":
            return [self.recording.label(name) for name in chosen.column("name").tolist()]
        if basis == "index" and chosen.through_subset:
            return list(chosen.indices().tolist())
        if not self.recording.settings.stream:
            return self.recording.indices(chosen.rows)
        return [f"{content:016x}" for content in chosen.column("fingerprint").tolist()]


class Places(NamedTuple):
    """One side of a match, with an entry for each delivery."""

    key: Keys  # equal on both sides for one sample in one epoch
    repeat: NDArray[np.bool_]  # this loop had got the sample before, in this epoch
    alone: NDArray[np.bool_]  # the other loop never got it in this epoch
    partner: NDArray[np.intp]  # where the other loop got it for the same nth time, or -1


class Match(NamedTuple):
    basis: Basis
    before: Places
    after: Places


def match_samples(before: Deliveries, after: Deliveries) -> Match | None:
    """None if nothing shows which samples are the same."""
    chosen = _choose_keys(before, after)
    if chosen is None:
        return None
    basis, keys = chosen
    keys = within_epochs(keys, np.concatenate([before.column("epoch"), after.column("epoch")]))
    size = int(keys.max(initial=-1)) + 1
    first, second = (_Sorted(part, size) for part in np.split(keys, [len(before)]))
    return Match(basis, first.places(second), second.places(first))


def within_epochs(keys: NDArray[Any], epochs: NDArray[Any]) -> Keys:
    """Numbers from 0 up that are equal where both the key and the epoch are."""
    codes = _codes(keys)
    if len(epochs) and epochs.min() != epochs.max():
        return _codes(codes * (int(epochs.max()) + 1) + epochs)
    return codes


class _Sorted:
    """One side's deliveries grouped by key, so that the nth of a key meets the other side's nth."""

    def __init__(self, keys: Keys, size: int) -> None:
        self.keys = keys
        self.order = np.argsort(keys, kind="stable")
        self.counts = np.bincount(keys, minlength=size)
        self.starts = np.cumsum(self.counts) - self.counts

    def places(self, other: "_Sorted") -> Places:
        nth = np.empty(len(self.keys), dtype=np.int64)
        nth[self.order] = np.arange(len(self.keys)) - self.starts[self.keys[self.order]]
        available = other.counts[self.keys]
        paired = nth < available
        partner = np.full(len(self.keys), -1, dtype=np.intp)
        partner[paired] = other.order[other.starts[self.keys[paired]] + nth[paired]]
        return Places(self.keys, nth > 0, available == 0, partner)


def _choose_keys(before: Deliveries, after: Deliveries) -> tuple[Basis, Keys] | None:
    """One key for each delivery of `before`, then of `after`.

    Names are the user's own word. Indices come next, since they survive a change of dtype or
    augmentation, but only where they can be trusted to mean the same samples on both sides.
    """
    # A side that delivered nothing has no say.
    sides = [side for side in (before, after) if len(side)] or [before, after]
    if all(side.has_names for side in sides):
        return "name", _label_numbers(before, after, "name")
    indices = _index_keys(before, after) if all(side.has_indices for side in sides) else None
    contents = None
    if all(side.has_contents for side in sides):
        contents = _codes(np.concatenate([side.column("fingerprint") for side in sides]))
    if not (len(before) and len(after)):
        if indices is not None:
            return "index", indices
        return None if contents is None else ("content", contents)

    lengths = {side.recording.epochs[0].dataset_length for side in sides}
    if indices is not None and len(lengths) == 1:
        return "index", indices
    shared = 0 if contents is None else _count_shared(contents, len(before))
    # Two splits may differ in length and share no content, yet index one dataset beneath.
    if indices is not None and not shared and any(side.through_subset for side in sides):
        return "index", indices
    if contents is None or not shared:
        return None
    # In a dataset of another length, as after filtering, an index may name another sample.
    if indices is not None and _count_in_place(indices, contents, len(before)) == shared:
        return "index", indices
    return "content", contents


def _count_in_place(indices: Keys, contents: Keys, split: int) -> int:
    """How many contents both sides have at one and the same index."""
    pairs = _codes(indices * (int(contents.max()) + 1) + contents)
    return int(np.count_nonzero(np.bincount(contents[_on_both_sides(pairs, split)[pairs]])))


def _index_keys(before: Deliveries, after: Deliveries) -> Keys:
    numbers = _codes(np.concatenate([before.indices(), after.indices()]))
    labels = _label_numbers(before, after, "index_label")
    return np.where(labels >= 0, labels + len(numbers), numbers)


def _label_numbers(before: Deliveries, after: Deliveries, column: str) -> Keys:
    """Each recording numbers its own labels. These numbers serve for both, and -1 stays."""
    numbers: dict[str, int] = {}
    parts = []
    for side in (before, after):
        own = side.column(column)
        labels = side.recording.labels if (own >= 0).any() else ()
        shared = [numbers.setdefault(label, len(numbers)) for label in labels]
        parts.append(np.array([*shared, -1], dtype=np.int64)[own])
    return np.concatenate(parts)


def _codes(values: NDArray[Any]) -> Keys:
    """Numbers from 0 up that are equal where the values are, and so can index an array."""
    return np.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)


def _on_both_sides(codes: Keys, split: int) -> NDArray[np.bool_]:
    size = int(codes.max()) + 1
    first, second = (np.bincount(part, minlength=size) > 0 for part in np.split(codes, [split]))
    return np.asarray(first & second)


def _count_shared(codes: Keys, split: int) -> int:
    return int(np.count_nonzero(_on_both_sides(codes, split)))


def distinct_keys(recording: Recording) -> NDArray[np.uint64]:
    """What tells samples apart: name, else content, else dataset index; 0 if none is known."""
    keys, samples = recording.identity, recording.samples
    unknown = np.flatnonzero(keys == 0)
    if not len(unknown):
        return keys
    index, label = samples.index[unknown], samples.index_label[unknown].astype(np.int64)
    numbered = index != NO_INDEX
    # Spread by an odd multiplier, so that an index cannot be taken for the number of a name.
    stand_in = (np.where(numbered, index, label) * 4 + 1 + numbered).astype(np.uint64) * _GOLDEN
    keys = keys.copy()
    keys[unknown] = np.where(numbered | (label >= 0), stand_in, np.uint64(0))
    return keys


def identities(recording: Recording, rows: Rows) -> NDArray[np.uint64]:
    """Like `Recording.identity`, but comparable between recordings of one loader."""
    if not recording.about.named:
        return recording.samples.fingerprint[rows]
    hashes = np.array([*map(hash, recording.labels), 0], dtype=np.int64)
    return hashes.view(np.uint64)[recording.samples.name[rows]]
