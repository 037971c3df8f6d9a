"""`loop-error`, from an exception that left a `watch` block."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from loaderlens.model.events import LoopFailure
from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording
from loaderlens.model.structure import Node
from loaderlens.rules.context import Context, rule
from loaderlens.rules.loop.explain import LOOP_ERROR, as_finding, find_cause
from loaderlens.rules.loop.scene import Scene


@rule(LOOP_ERROR)
def loop_error(ctx: Context) -> Iterator[Finding]:
    for failure in ctx.recording.events_of(LoopFailure):
        if failure.loop and failure.loop.stage == "loop" and failure.loop.feed:
            yield _finding(ctx.recording, failure)
            return  # Ranks fail alike.


def unexplained_exception(ctx: Context) -> Finding | None:
    """For an exception outside any loop over a loader, of which no rule speaks."""
    failure = next((each for each in ctx.recording.events_of(LoopFailure) if each.loop), None)
    return _finding(ctx.recording, failure) if failure else None


def last_batch(recording: Recording, global_rank: int | None = None) -> tuple[int, Node | None]:
    """The row of `fetches` and the structure of the last batch that the loop got; or -1."""
    fetches = recording.fetches
    own = fetches.delivered if global_rank is None else fetches.global_rank == global_rank
    rows = np.flatnonzero(fetches.delivered & own)
    if not len(rows):
        return -1, None
    return int(rows[-1]), recording.layouts.node(int(fetches.layout[rows[-1]]))


def _finding(recording: Recording, failure: LoopFailure) -> Finding:
    assert failure.loop is not None
    fetch, structure = last_batch(recording, failure.global_rank) if failure.fed else (-1, None)
    scene = Scene(failure.loop, structure)
    cause = find_cause(scene)
    if fetch < 0 or cause.field is None:
        return as_finding(scene, cause)
    span, fetches = recording.sample_rows(fetch), recording.fetches
    indices = recording.indices(span)
    # A library may fetch ahead, and a collate_fn may reorder or drop samples.
    is_in_order = scene.feed.default_collate and scene.feed.code and scene.rows == len(indices)
    finding = as_finding(scene, cause, indices if is_in_order and None not in indices else ())
    rows = [span.start + position for position in cause.positions] if is_in_order else []
    batch = int(fetches.epoch[fetch]), int(fetches.batch[fetch])
    return replace(finding, rows=rows, batches=[batch] if scene.feed.code else [])
