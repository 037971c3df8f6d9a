"""What each message from the explorer's page does to the scene."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from loaderlens.explorer.state import VIEWS, ExplorerState
from loaderlens.model.finding import Finding


def act(scene: ExplorerState, findings: Sequence[Finding], action: dict[str, Any]) -> None:
    """Steps are relative, so that quick presses add up however slow the kernel is."""
    selection, selector = scene.selection, scene.selector
    match action:
        case {"select": dict(choice)}:
            scene.move(selector.changed(selection, **choice))
        case {"click": dict(target)}:
            _click(scene, target)
        case {"batch": int(batch)}:
            _go_to_batch(scene, batch)
        case {"batch_by": int(by)}:
            _go_to_batch(scene, 0 if selection.batch is None else selection.batch + by)
        case {"sample_by": int(by)}:
            scene.move(selector.changed(selection, sample=scene.neighbour(by)))
        case {"step": int(step)}:
            _go_to_step(scene, step)
        case {"step_by": int(by)}:
            last = scene.n_steps - 1
            _go_to_step(scene, (last if scene.step is None else min(scene.step, last)) + by)
        case {"page_by": int(by)}:
            scene.turn_page(by)
        case {"view": view} if view in VIEWS:
            scene.view = view
        case {"find": str(query)}:
            scene.find(query)
        case {"finding": int(number)}:
            scene.show(findings[number])
        case {"zoom": [left, right]}:  # as shares of the present window
            window = scene.window or scene.pictures.timeline.whole
            scene.zoom(window.start + left * window.length, window.start + right * window.length)
        case {"zoom": "all"}:
            scene.window = None
        case {"zoom": "batch"} if selection.fetch is not None:
            if span := scene.pictures.timeline.span_of(selection.fetch):
                scene.zoom(span.start - span.length / 10, span.end + span.length / 10)


def _go_to_batch(scene: ExplorerState, batch: int) -> None:
    if count := scene.pictures.view.n_batches:
        scene.move(scene.selector.changed(scene.selection, batch=min(max(batch, 0), count - 1)))


def _go_to_step(scene: ExplorerState, step: int) -> None:
    scene.view = "collation"
    scene.step = max(step, 0) if step < scene.n_steps - 1 else None


def _click(scene: ExplorerState, target: dict[str, Any]) -> None:
    """`target` holds the data attributes of what was clicked, and of all that encloses it."""
    selection, selector = scene.selection, scene.selector
    field = target.get("field", selection.field)
    if "position" in target and selection.fetch is not None:
        rows = scene.recording.sample_rows(selection.fetch)
        if 0 <= target["position"] < rows.stop - rows.start:
            selection = selector.changed(selection, sample=rows.start + target["position"])
    elif "row" in target:
        selection = selector.changed(selection, sample=target["row"])
    elif "fetch" in target:
        selection = selector.at_fetch(target["fetch"])
    elif target.get("worker") in scene.pictures.view.workers:
        selection = selector.changed(selection, worker=target["worker"])
    elif "field" in target and field == selection.field:
        field = None  # a second click on a field's name lets go of it
    scene.move(dataclasses.replace(selection, field=field))
