"""The parent's dataset beside each worker's copy."""

from typing import NamedTuple

from markupsafe import Markup

from loaderlens.analysis.state import ProcessState, process_states
from loaderlens.model.state import GLOBAL_GENERATORS, WORKER_SEED, StateEntry
from loaderlens.model.tables import MAIN
from loaderlens.model.text import clip
from loaderlens.render.epoch_view import EpochView
from loaderlens.render.markup import render

MAX_WORKERS = 6
MAX_ATTRIBUTES = 40


class StateCell(NamedTuple):
    """One attribute in one process. `after` is None unless it changed during the epoch."""

    before: str
    after: str | None
    unlike_parent: bool


def state_html(view: EpochView, selected_worker: int | None = None) -> Markup:
    here = view.epoch.epoch, view.epoch.global_rank
    copies = {
        c.worker: c for c in process_states(view.recording) if (c.epoch, c.global_rank) == here
    }
    workers = sorted(copies.keys() - {MAIN}, key=lambda worker: (worker != selected_worker, worker))
    shown = [copies[worker] for worker in sorted([*copies.keys() & {MAIN}, *workers[:MAX_WORKERS]])]
    changed, seeds, same = [], [], []
    for attribute in dict.fromkeys(name for copy in shown for name in (*copy.before, *copy.after)):
        cells = [_cell(attribute, copy, copies.get(MAIN, copy)) for copy in shown]
        if attribute in (*GLOBAL_GENERATORS, WORKER_SEED):
            seeds.append((attribute, cells))
        elif any(cell.after is not None or cell.unlike_parent for cell in cells):
            changed.append((clip(attribute, 100), cells))
        else:
            # A trace of format 1 holds these values, which no table or finding shows.
            held = (
                side[attribute] for c in shown for side in (c.before, c.after) if attribute in side
            )
            entry = next(held).without_value()
            same.append((clip(entry.attribute, 100), _summary(entry)))
    return render(
        "templates/state.html",
        workers=[copy.worker for copy in shown],
        workers_left_out=max(len(workers) - MAX_WORKERS, 0),
        unfinished=[copy.worker for copy in shown if not copy.after],
        changed=changed,
        seeds=seeds,
        same=same,
        limit=MAX_ATTRIBUTES,
        light=view.recording.about.detail == "light",
    )


def _cell(attribute: str, copy: ProcessState, parent: ProcessState) -> StateCell:
    # A side has no snapshot when, for one, its worker was killed.
    first = (copy.before or copy.after).get(attribute)
    last = (copy.after or copy.before).get(attribute)
    return StateCell(
        before=_summary(first),
        after=_summary(last) if _differ(first, last) else None,
        unlike_parent=_differ(first, (parent.before or parent.after).get(attribute)),
    )


def _summary(entry: StateEntry | None) -> str:
    return clip(entry.summary, 100) if entry else "–"


def _differ(one: StateEntry | None, other: StateEntry | None) -> bool:
    return one.differs_from(other) if one and other else one is not other
