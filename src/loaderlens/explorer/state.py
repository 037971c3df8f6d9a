"""The explorer's state, and all that the browser needs to show it. No widget is involved."""

import dataclasses
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.analysis.analysis import Analysis
from loaderlens.explorer.selection import Selection, Selector
from loaderlens.model.epoch import Epoch
from loaderlens.model.finding import ROUTINE_NOTES, Finding, View
from loaderlens.render.collation import collation_html
from loaderlens.render.collation.picture import count_steps
from loaderlens.render.epoch_view import fetch_caption, leading_epoch, ranks_of, sample_name
from loaderlens.render.findings import findings_html
from loaderlens.render.marks import Cursor
from loaderlens.render.memory.view import is_worth_showing, memory_html
from loaderlens.render.pictures import Pictures
from loaderlens.render.places import place_of
from loaderlens.render.sample_map import sample_map_html
from loaderlens.render.samples import PAGE, Previews, find_samples, previews_of, samples_html
from loaderlens.render.shapes import shapes_html
from loaderlens.render.state import state_html
from loaderlens.render.time_spent import time_html
from loaderlens.render.timeline import Window, timeline_html
from loaderlens.render.values.view import values_html
from loaderlens.render.workers import workers_html
from loaderlens.text.grammar import counted
from loaderlens.text.units import worker_label

VIEWS: dict[View, str] = {
    "collation": "Collation",
    "map": "Who fetched what",
    "samples": "Samples",
    "values": "Values",
    "state": "Dataset state",
    "memory": "Memory",
}
ReplaySample = Callable[[int], tuple[str, Previews]]
"""Replays a row of the samples. Gives HTML, and previews of the samples that it has fetched."""
_CACHED_EPOCHS = 4
_NO_BATCH = '<p class="ll-muted">There is no batch to show.</p>'


class ExplorerState:
    """The selection, the open view, the zoom, the collation step and the page of samples."""

    def __init__(self, analysis: Analysis, replay: ReplaySample | None = None) -> None:
        self._replay = replay
        self._replayed: tuple[int | None, str] = None, ""
        self.analysis = analysis
        self.recording = recording = analysis.recording
        self._epochs = {(epoch.epoch, epoch.global_rank): epoch for epoch in recording.epochs}
        self._pictures_at = lru_cache(_CACHED_EPOCHS)(
            lambda key: Pictures(analysis, self._epochs[key])
        )
        self.selector = Selector(recording, lambda epoch: self._pictures_of(epoch).view)
        self.selection = Selection()
        self.view: View = "collation"
        self.window: Window | None = None  # None is the whole epoch
        self.step: int | None = None  # None is the last, of any batch
        self.listed: NDArray[np.intp] | None = None  # rows shown in place of the whole epoch
        self.listed_as = ""
        self.offset = 0
        self._drawn: dict[str, object] = {}
        if epoch := leading_epoch(recording):
            self.move(self.selector.opening(self._pictures_of(epoch).view))

    @property
    def tabs(self) -> dict[View, str]:
        has_memory = is_worth_showing(self.recording)
        return {view: title for view, title in VIEWS.items() if view != "memory" or has_memory}

    @property
    def pictures(self) -> Pictures:
        return self._pictures_at((self.selection.epoch, self.selection.global_rank))

    def move(self, selection: Selection) -> None:
        """Select, and bring the selection into view everywhere."""
        before, self.selection = self.selection, selection
        if (before.epoch, before.global_rank) != (selection.epoch, selection.global_rank):
            self.window, self.listed, self.offset = None, None, 0
        only_the_field = selection == dataclasses.replace(before, field=selection.field)
        if selection.fetch is None or only_the_field:
            return
        if self.listed is not None and selection.sample not in self.listed:
            self.listed = None
        if selection.sample is None or selection.sample not in self._page():
            self._turn_to(selection.fetch, selection.sample)
        span = self.pictures.timeline.span_of(selection.fetch) if self.window else None
        if span and self.window and (span.end < self.window.start or span.start > self.window.end):
            start = span.start - self.window.length / 10
            self.zoom(start, start + self.window.length)

    @property
    def shows_replay(self) -> bool:
        return self.selection.sample is not None and self._replayed[0] == self.selection.sample

    def replay_sample(self) -> None:
        """This runs the user's dataset, so selecting alone does not do it."""
        row = self.selection.sample
        if self._replay is not None and row is not None and not self.shows_replay:
            html, previews = self._replay(row)
            self._replayed = row, html
            self._previews.update(previews)

    def zoom(self, start: float, end: float) -> None:
        window = self.pictures.timeline.fitted(start, end)
        self.window = None if window.length >= self.pictures.timeline.whole.length else window

    def find(self, query: str) -> None:
        """List the samples that match; all of them for an empty query."""
        self.view = "samples"
        if query.strip():
            self._list(find_samples(self.pictures.view, query), f"matching “{query.strip()}”")
        else:
            self.listed, self.offset = None, 0
            if self.selection.fetch is not None:
                self._turn_to(self.selection.fetch, self.selection.sample)

    def show(self, finding: Finding) -> None:
        """Select a finding's batch, field and samples, and open the view that tells most."""
        place = place_of(self.recording, finding)
        if place is None:
            return
        self.move(self.selector.changed(self.selection, epoch=place.epoch))
        selection = self.selection
        if place.fetch is not None:
            selection = self.selector.at_fetch(place.fetch, place.row)
        elif place.worker in self.pictures.view.workers:
            selection = self.selector.changed(selection, worker=place.worker)
        self.move(dataclasses.replace(selection, field=finding.field))
        self.view, self.step = place.view, None
        if finding.rows:
            view, rows = self.pictures.view, np.asarray(finding.rows, dtype=np.intp)
            here = (rows >= view.first_row) & (rows < view.first_row + len(view.samples))
            self._list(rows[here], f"in the finding “{finding.kind}”")

    def turn_page(self, pages: int) -> None:
        offset = self.offset + pages * PAGE
        self.offset = max(offset, 0) if offset < len(self._rows()) else self.offset

    def neighbour(self, by: int) -> int | None:
        """The sample before or after the selected one, in the order of the table."""
        rows, page = self._rows(), self._page()
        if self.selection.sample is None:
            return page[0] if page else None
        place = self._place_of(self.selection.sample) + by
        return int(rows[place]) if 0 <= place < len(rows) else self.selection.sample

    def changed_parts(self) -> dict[str, Any]:
        """The pictures and menus that differ from when this was last called."""
        selection, pictures = self.selection, self.pictures
        epoch = selection.epoch, selection.global_rank
        drawn_fields = [field.path for field in pictures.shapes.drawn(selection.field)]
        detail_depends_on = {
            "collation": (selection.fetch, selection.sample, selection.field, self.step),
            "map": None,
            "samples": (self._page(), len(self._previews)),
            "values": (selection.fetch, selection.field),
            "state": selection.worker,
            "memory": None,
        }
        replayed = self._replayed[1] if self.shows_replay else ""
        parts = {
            "menus": (None, self._menus),
            "workers": (None, lambda: workers_html(pictures.workers)),
            "shapes": (drawn_fields, lambda: shapes_html(pictures.shapes, selection.field)),
            "timeline": (self.window, lambda: timeline_html(pictures.timeline, self.window)),
            "time": (None, lambda: time_html(pictures.view)),
            "detail": ((self.view, detail_depends_on[self.view]), self._detail),
            "replay": (replayed, lambda: replayed),
        }
        changed = {}
        for name, (depends_on, draw) in parts.items():
            if self._drawn.get(name) != (epoch, depends_on):
                changed[name] = draw()
                self._drawn[name] = epoch, depends_on
        return changed

    def status(self) -> dict[str, Any]:
        """The little that is sent on every change."""
        steps = self.n_steps if self.view == "collation" else 0
        step = steps - 1 if self.step is None else min(self.step, steps - 1)
        return dataclasses.asdict(self.selection) | {
            "view": self.view,
            "n_batches": self.pictures.view.n_batches,
            "step": step,
            "n_steps": steps,
            "can_replay": self._replay is not None,
            "zoomed": self.window is not None,
            "listed": self.listed is not None,
            "first_page": self.offset == 0,
            "last_page": self.offset + PAGE >= len(self._rows()),
            "cursors": [cursor._asdict() for cursor in self._cursors()],
            "texts": {
                "where": self.pictures.view.name and f"· {self.pictures.view.name}",
                "caption": self._caption(),
                "step": f"step {step + 1} of {steps}" if steps else "",
                "page": self._page_caption(),
            },
        }

    @property
    def n_steps(self) -> int:
        fetch = self.selection.fetch
        return 0 if fetch is None else count_steps(self.analysis, fetch)

    def _pictures_of(self, epoch: Epoch) -> Pictures:
        return self._pictures_at((epoch.epoch, epoch.global_rank))

    @cached_property
    def _previews(self) -> Previews:
        return previews_of(self.recording)

    def _list(self, rows: NDArray[np.intp], caption: str) -> None:
        self.listed, self.listed_as, self.offset = np.sort(rows), caption, 0
        if len(rows):
            self.move(self.selector.changed(self.selection, sample=rows[0]))

    def _rows(self) -> NDArray[np.intp] | range:
        view = self.pictures.view
        everything = range(view.first_row, view.first_row + len(view.samples))
        return everything if self.listed is None else self.listed

    def _page(self) -> list[int]:
        return [int(row) for row in self._rows()[self.offset : self.offset + PAGE]]

    def _place_of(self, row: int) -> int:
        if self.listed is None:
            return row - self.pictures.view.first_row
        return int(np.searchsorted(self.listed, row))

    def _turn_to(self, fetch: int, sample: int | None) -> None:
        """Pages count from the batch's first sample, so that a small batch is never split."""
        first = self._place_of(self.recording.sample_rows(fetch).start)
        beyond = 0 if sample is None else self._place_of(sample) - first
        self.offset = min(first + beyond // PAGE * PAGE, max(len(self._rows()) - 1, 0))

    def _detail(self) -> str:
        selection = self.selection
        if self.view == "map":
            return sample_map_html(self.pictures.sample_map)
        if self.view == "samples":
            return samples_html(self.recording, self._page(), self._previews)
        if self.view == "values":
            return values_html(self.pictures.values, selection.fetch, selection.field)
        if self.view == "memory":
            return memory_html(self.pictures.view)
        if self.view == "state":
            return state_html(self.pictures.view, selection.worker)
        if selection.fetch is None:
            return _NO_BATCH
        sample, positions = selection.sample, self.recording.samples.position
        notes = [finding for finding in self.analysis.findings if finding.kind in ROUTINE_NOTES]
        picture = collation_html(
            self.analysis,
            selection.fetch,
            step=self.step if self.step is not None and self.step < self.n_steps else None,
            selected_position=None if sample is None else int(positions[sample]),
            selected_field=selection.field,
        )
        return f"{picture}{findings_html(notes)}"

    def _menus(self) -> dict[str, list[tuple[Any, str]]]:
        epochs = [epoch for epoch, rank in self._epochs if rank == self.selection.global_rank]
        fields = [(field.path, field.name) for field in self.pictures.shapes.fields]
        return {
            "global_rank": [(rank, str(rank)) for rank in ranks_of(self.recording)],
            "epoch": [(epoch, str(epoch)) for epoch in epochs],
            "worker": [(worker, worker_label(worker)) for worker in self.pictures.view.workers],
            "field": [(None, "all fields"), *fields],
        }

    def _cursors(self) -> list[Cursor]:
        selection, pictures = self.selection, self.pictures
        if selection.fetch is None:
            return []
        window = self.window or pictures.timeline.whole
        cursors = pictures.timeline.cursors(selection.fetch, window)
        if selection.batch is not None:
            cursors.append(pictures.shapes.cursor(selection.batch))
        if self.view == "map":
            sample = selection.sample
            rows = self.recording.sample_rows(selection.fetch)
            cursors += pictures.sample_map.cursors(
                rows if sample is None else slice(sample, sample + 1)
            )
        return cursors

    def _caption(self) -> str:
        selection = self.selection
        if selection.fetch is None:
            idle = selection.worker
            return "no batch" if idle is None else f"{worker_label(idle)} fetched nothing"
        caption = fetch_caption(self.recording, selection.fetch)
        if selection.sample is not None:
            caption += f" · {sample_name(self.recording, selection.sample)}"
        return caption

    def _page_caption(self) -> str:
        total = len(self._rows())
        shown = f"{self.offset + 1:,}–{min(self.offset + PAGE, total):,} of " if total > 1 else ""
        listed_as = "" if self.listed is None else f" {self.listed_as}"
        return shown + counted(total, "sample") + listed_as
