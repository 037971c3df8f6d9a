"""What each message from the explorer's page does to its state."""

import dataclasses
from typing import Any

from loaderlens.explorer.state import VIEWS, ExplorerState


def act(state: ExplorerState, action: dict[str, Any]) -> None:
    """Steps are relative, so that quick presses add up however slow the kernel is."""
    selection, selector = state.selection, state.selector
    match action:
        case {"select": dict(choice)}:
            state.move(selector.changed(selection, **choice))
        case {"click": dict(target)}:
            _click(state, target)
        case {"batch": int(batch)}:
            _go_to_batch(state, batch)
        case {"batch_by": int(by)}:
            _go_to_batch(state, 0 if selection.batch is None else selection.batch + by)
        case {"sample_by": int(by)}:
            was_replayed = state.shows_replay
            state.move(selector.changed(selection, sample=state.neighbour(by)))
            if was_replayed:
                state.replay_sample()
        case {"step": int(step)}:
            _go_to_step(state, step)
        case {"step_by": int(by)}:
            last = state.n_steps - 1
            _go_to_step(state, (last if state.step is None else min(state.step, last)) + by)
        case {"page_by": int(by)}:
            state.turn_page(by)
        case {"view": view} if view in VIEWS:
            state.view = view
        case {"find": str(query)}:
            state.find(query)
        case {"finding": int(number)}:
            state.show(state.analysis.findings[number])
        case {"zoom": [left, right]}:  # as shares of the present window
            window = state.window or state.pictures.timeline.whole
            state.zoom(window.start + left * window.length, window.start + right * window.length)
        case {"zoom": "all"}:
            state.window = None
        case {"zoom": "batch"} if selection.fetch is not None:
            if span := state.pictures.timeline.span_of(selection.fetch):
                state.zoom(span.start - span.length / 10, span.end + span.length / 10)


def _go_to_batch(state: ExplorerState, batch: int) -> None:
    if count := state.pictures.view.n_batches:
        state.move(state.selector.changed(state.selection, batch=min(max(batch, 0), count - 1)))


def _go_to_step(state: ExplorerState, step: int) -> None:
    state.view = "collation"
    state.step = max(step, 0) if step < state.n_steps - 1 else None


def _click(state: ExplorerState, target: dict[str, Any]) -> None:
    """`target` holds the data attributes of what was clicked, and of all that encloses it."""
    selection, selector = state.selection, state.selector
    field = target.get("field", selection.field)
    if "position" in target and selection.fetch is not None:
        rows = state.recording.sample_rows(selection.fetch)
        if 0 <= target["position"] < rows.stop - rows.start:
            selection = selector.changed(selection, sample=rows.start + target["position"])
    elif "row" in target:
        selection = selector.changed(selection, sample=target["row"])
    elif "fetch" in target:
        selection = selector.at_fetch(target["fetch"])
    elif target.get("worker") in state.pictures.view.workers:
        selection = selector.changed(selection, worker=target["worker"])
    elif "field" in target and field == selection.field:
        field = None  # a second click on a field's name lets go of it
    state.move(dataclasses.replace(selection, field=field))
    if "position" in target or "row" in target:
        state.replay_sample()
