"""Joins recordings: the processes of a pass, the passes of a loader, the ranks of a job."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from loaderlens.model.events import AnyEvent
from loaderlens.model.layouts import merge_layouts
from loaderlens.model.recording import Recording
from loaderlens.model.settings import About
from loaderlens.model.tables import Facts, Fetches, Samples


def empty_recording(about: About, events: Iterable[AnyEvent] = ()) -> Recording:
    tables = Fetches.build(0), Samples.build(0), Facts.build(0)
    return Recording(about, (), *tables, merge_layouts([])[0], (), tuple(events))


def merge(recordings: Sequence[Recording]) -> Recording:
    """One recording with the rows of all, in the order given."""
    layouts, new_layouts = merge_layouts([part.layouts for part in recordings])
    labels: dict[str, int] = {}
    fetches, samples, facts = [], [], []
    events: list[AnyEvent] = []
    fetch_offset = sample_offset = 0
    for part, new_layout in zip(recordings, new_layouts, strict=True):
        numbers = [labels.setdefault(label, len(labels)) for label in part.labels]
        new_label = np.array([*numbers, -1], dtype=np.int32)
        fetches.append(dataclasses.replace(part.fetches, layout=new_layout[part.fetches.layout]))
        samples.append(
            dataclasses.replace(
                part.samples,
                fetch=part.samples.fetch + fetch_offset if fetch_offset else part.samples.fetch,
                layout=_renumbered(part.samples.layout, new_layout),
                name=_renumbered(part.samples.name, new_label),
                index_label=_renumbered(part.samples.index_label, new_label),
            )
        )
        facts.append(
            dataclasses.replace(
                part.facts,
                sample=part.facts.sample + sample_offset,
                field=new_label[part.facts.field],
            )
        )
        events += [
            replace(event, fetch=event.fetch + fetch_offset) if event.fetch >= 0 else event
            for event in part.events
        ]
        fetch_offset += len(part.fetches)
        sample_offset += len(part.samples)
    return Recording(
        _common_about([part for part in recordings if part.epochs] or recordings),
        tuple(epoch for part in recordings for epoch in part.epochs),
        Fetches.concat(fetches),
        Samples.concat(samples),
        Facts.concat(facts),
        layouts,
        tuple(labels),
        tuple(events),
        tuple(control for part in recordings for control in part.controls),
    )


def _renumbered(ids: NDArray[np.int32], new_ids: NDArray[np.int32]) -> NDArray[np.int32]:
    """A column in which all are missing, as most are, is not copied."""
    return new_ids[ids] if ids.max(initial=-1) >= 0 else ids


def _common_about(recordings: Sequence[Recording]) -> About:
    abouts = [part.about for part in recordings]
    return replace(
        abouts[0],
        detail="full" if all(about.detail == "full" for about in abouts) else "light",
        values=any(about.values for about in abouts),
        named=all(about.named for about in abouts),
    )


def reorder_fetches(recording: Recording, order: NDArray[np.intp]) -> Recording:
    """Put the fetches in this order, with their samples, facts and events following them."""
    if np.array_equal(order, np.arange(len(order))):
        return recording
    new_fetch = _inverse(order)
    sample_order = np.argsort(new_fetch[recording.samples.fetch], kind="stable")
    samples = recording.samples.take(sample_order)
    return dataclasses.replace(
        recording,
        fetches=recording.fetches.take(order),
        samples=dataclasses.replace(samples, fetch=new_fetch[samples.fetch].astype(np.int32)),
        facts=dataclasses.replace(
            recording.facts, sample=_inverse(sample_order)[recording.facts.sample]
        ),
        events=tuple(
            replace(event, fetch=int(new_fetch[event.fetch])) if event.fetch >= 0 else event
            for event in recording.events
        ),
    )


def _inverse(order: NDArray[np.intp]) -> NDArray[np.int64]:
    inverse = np.empty(len(order), dtype=np.int64)
    inverse[order] = np.arange(len(order))
    return inverse
