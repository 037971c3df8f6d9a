"""Finds what one trace showed only because it was recorded in another way than the next."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from loaderlens.model.comparison import Doubts
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording


def doubts(before: Recording, findings: list[Finding], after: Recording) -> Doubts:
    """The rules read `before` again, each time without one thing that `after` lacks."""
    from loaderlens.rules import find_all

    found: Doubts = {}
    for reason, lesser in _as_if_like(before, after):
        kept = {(finding.kind, finding.field) for finding in find_all(lesser)}
        for finding in findings:
            if (finding.kind, finding.field) not in kept:
                found.setdefault((finding.kind, finding.field), reason)
    return found


def _as_if_like(before: Recording, after: Recording) -> Iterator[tuple[str, Recording]]:
    if before.controls and not _controlled(after):
        yield "had no control runs", dataclasses.replace(before, controls=())
    if before.about.named and not after.about.named:
        yield "had no sample_id", _unnamed(before)
    if before.about.driver != after.about.driver:
        about = replace(before.about, driver=after.about.driver)
        yield "was run by another loop", dataclasses.replace(before, about=about)


def _controlled(recording: Recording) -> bool:
    """Whether `diagnose` ran its control, or skipped it because no stream is being divided."""
    divided = recording.settings.stream and recording.settings.num_workers > 1
    return any(control.recording is not None or not divided for control in recording.controls)


def _unnamed(recording: Recording) -> Recording:
    samples = recording.samples
    return dataclasses.replace(
        recording,
        about=replace(recording.about, named=False),
        samples=dataclasses.replace(samples, name=np.full_like(samples.name, -1)),
        controls=tuple(
            dataclasses.replace(each, recording=each.recording and _unnamed(each.recording))
            for each in recording.controls
        ),
    )
