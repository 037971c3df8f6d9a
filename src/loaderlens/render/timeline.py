"""A lane for each worker and for the loop, at whatever detail the time window allows."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from loaderlens.model.tables import MAIN, UNKNOWN_WORKER, Status
from loaderlens.render.epoch_view import EpochView, fetch_name, sample_name
from loaderlens.render.marks import Cursor, Mark, Track, legend, marks_per_track
from loaderlens.render.markup import render
from loaderlens.text.units import duration, worker_label

MEANINGS = {
    "fetch": "fetching samples",
    "collate": "collating",
    "prefetched": "prefetched: ready before the loop took it",
    "failed": "failed, or never ended",
    "waiting": "loop waiting for data",
    "working": "loop's own work",
    "margin": "start and end of the epoch",
}
SHORTEST_WINDOW = 1e-5
_ACTIVITY = {"waiting": "waited for", "working": "worked on"}
_OPEN = {"fetch": Status.FETCHING, "collate": Status.COLLATING}
_FEWEST_BINS = 12
_MAX_SAMPLES_SEARCHED = 200_000
# As shares of a lane's height or width.
_UNDERLINE = 0.2  # the foot of a worker's lane, kept for batches that lay ready
_THINNEST = 0.06  # of a binned bar, so that a small share still shows
_CHARACTER_WIDTH = 0.011


class Window(NamedTuple):
    """A span of time, in seconds since the epoch began."""

    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def place(self, start: float, end: float) -> tuple[float, float]:
        """The left edge and width of a span, as shares of this window."""
        start, end = max(start, self.start), min(end, self.end)
        return (start - self.start) / self.length, (end - start) / self.length


class Spans(NamedTuple):
    """Times spent in one way, each for a row of the epoch's fetches."""

    fetch: NDArray[np.intp]
    start: NDArray[np.float64]
    end: NDArray[np.float64]

    def within(self, window: Window) -> "Spans":
        # Missing times are NaN, and so drop out here.
        keep = (self.end >= window.start) & (self.start <= window.end) & (self.end >= self.start)
        return Spans(*(column[keep] for column in self))  # type: ignore[arg-type]


class Timeline:
    """One epoch on one rank, which has a clock of its own."""

    def __init__(self, view: EpochView) -> None:
        self.view = view
        fetches, origin = view.fetches, view.epoch.start
        last = view.epoch.end
        for column in (fetches.start, fetches.fetch_end, fetches.collate_end, fetches.wait_end):
            last = float(np.fmax.reduce(column, initial=last))
        self.whole = Window(0.0, max(last - origin, SHORTEST_WINDOW))

        def ended(kind: str, end: NDArray[np.float64]) -> NDArray[np.float64]:
            """What was still under way runs to the end of the record."""
            return np.where(fetches.status == _OPEN[kind], last, end)

        received = np.where(fetches.batch >= 0, fetches.wait_end, np.nan)
        next_request = np.append(fetches.wait_start[1:], np.nan)[: len(fetches)]
        in_worker = fetches.worker != MAIN
        times = {
            "fetch": (fetches.start, ended("fetch", fetches.fetch_end)),
            "collate": (fetches.collate_start, ended("collate", fetches.collate_end)),
            "prefetched": (fetches.collate_end, np.where(in_worker, fetches.wait_start, np.nan)),
            "waiting": (fetches.wait_start, received),
            "working": (received, next_request),
        }
        self._times = {kind: (a - origin, b - origin) for kind, (a, b) in times.items()}
        self._failed = {
            "fetch": self._went_wrong(Status.FETCH_FAILED, Status.FETCHING),
            "collate": self._went_wrong(Status.COLLATE_FAILED, Status.COLLATING),
        }

    def _went_wrong(self, raised: Status, unfinished: Status) -> NDArray[np.bool_]:
        fetches = self.view.fetches
        wrong = (fetches.status == raised) | ((fetches.status == unfinished) & fetches.failed)
        return np.asarray(wrong)

    @cached_property
    def sentence(self) -> str:
        """``The loop waited 120 ms of 181 ms.``"""
        asked, received = self._times["waiting"]
        waited = float(np.nansum(received - asked))
        return f"The loop waited {duration(waited)} of {duration(self.whole.length)}."

    def tracks(self, window: Window) -> tuple[list[Track], bool]:
        """The lanes, and whether any of them is binned."""
        lanes = {w: rows for w, rows in self.view.fetches_by_worker.items() if w != UNKNOWN_WORKER}
        budget = marks_per_track(len(lanes) + 1, 300)
        fewest_bins = min(budget, _FEWEST_BINS)
        tracks, binned = [], False
        loop = "your loop" if self.view.recording.about.driver == "user" else "the loop"
        # The lane without a worker is the loop's.
        for worker, rows in [*lanes.items(), (None, np.arange(self.view.n_batches))]:
            kinds = ("waiting", "working") if worker is None else ("fetch", "collate", "prefetched")
            spans = {kind: self._spans(kind, rows).within(window) for kind in kinds}
            if sum(len(found.fetch) for found in spans.values()) <= budget:
                marks = self._exact_marks(spans, window, budget)
            else:
                marks = self._binned_marks(spans, window, max(budget // 3, fewest_bins))
                binned = True
            if worker is None:
                marks += self._margins(window)
            name = loop if worker is None else worker_label(worker)
            tracks.append(Track(name, marks, worker=worker))
        return tracks, binned

    def span_of(self, fetch: int) -> Window | None:
        """From the start of a fetch until the loop had its batch."""
        row = fetch - self.view.first_fetch
        times = [t[row] for kind in ("fetch", "collate", "waiting") for t in self._times[kind]]
        known = [float(time) for time in times if math.isfinite(time)]
        return Window(min(known), max(known)) if known else None

    def fitted(self, start: float, end: float) -> Window:
        """The nearest window that lies within the epoch."""
        length = min(max(end - start, SHORTEST_WINDOW), self.whole.length)
        start = min(max((start + end - length) / 2, 0.0), self.whole.end - length)
        return Window(start, start + length)

    def cursors(self, fetch: int, window: Window) -> list[Cursor]:
        row = fetch - self.view.first_fetch
        times = {kind: (start[row], end[row]) for kind, (start, end) in self._times.items()}
        lane = f'[data-worker="{self.view.fetches.worker[row]}"]'
        made = times["fetch"][0], np.fmax(times["fetch"][1], times["collate"][1])
        used = times["waiting"][0], np.fmax(times["waiting"][1], times["working"][1])
        return [
            Cursor(f".ll-timeline tr{where}", *window.place(float(start), float(end)))
            for where, (start, end) in ((lane, made), (":not([data-worker])", used))
            if start <= window.end and end >= window.start
        ]

    def _margins(self, window: Window) -> list[Mark]:
        """Where workers start and stop. After the last batch, work and waiting cannot be told."""
        asked, received = (times[: self.view.n_batches] for times in self._times["waiting"])
        if not len(asked):
            return []
        margins = {"starting": (0.0, asked[0]), "finishing": (received[-1], self.whole.end)}
        marks = []
        for name, (start, end) in margins.items():
            left, width = window.place(start, end)
            if width > 0 and end > start:
                tip = f"{name} · {duration(end - start)}"
                marks.append(Mark("margin", left, width, tip, label=_fitting(tip, width)))
        return marks

    def _spans(self, kind: str, rows: NDArray[np.intp]) -> Spans:
        start, end = self._times[kind]
        return Spans(rows, start[rows], end[rows])

    def _exact_marks(self, spans: dict[str, Spans], window: Window, budget: int) -> list[Mark]:
        marks = []
        for kind, found in spans.items():
            marks += [self._mark(kind, *span, window) for span in zip(*found, strict=True)]
            if kind == "fetch":
                marks += self._sample_marks(found.fetch, window, budget)
        return marks

    def _mark(self, kind: str, row: int, start: float, end: float, window: Window) -> Mark:
        fetch = self.view.first_fetch + int(row)
        name, took = fetch_name(self.view.recording, fetch), duration(end - start)
        if _OPEN.get(kind) == self.view.fetches.status[row]:
            took = "never ended"  # its bar runs to the end of the record
        left, width = window.place(start, end)
        if kind == "prefetched":
            return Mark(kind, left, width, f"{name}: ready {took} early", _UNDERLINE, fetch=fetch)
        tip = f"{name}: {_ACTIVITY.get(kind, kind)} {took}"
        label = "" if kind == "fetch" else _fitting(f"{kind} · {took}", width)
        if kind in ("waiting", "working"):  # the loop's lane has no underline, and no failures
            return Mark(kind, left, width, tip, label=label, fetch=fetch)
        if self._failed[kind][row]:
            kind, tip = "failed", f"{tip}, failed"
        return Mark(kind, left, width, tip, 1 - _UNDERLINE, _UNDERLINE, label, fetch)

    def _sample_marks(self, fetches: NDArray[np.intp], window: Window, budget: int) -> list[Mark]:
        """Single samples, drawn over their fetches: all if they fit, or else the long ones."""
        view = self.view
        if not 0 < view.fetches.n_samples[fetches].sum() <= _MAX_SAMPLES_SEARCHED:
            return []
        samples = view.recording.samples
        ranges = [view.recording.sample_rows(view.first_fetch + fetch) for fetch in fetches]
        rows = np.concatenate([np.arange(span.start, span.stop) for span in ranges])
        owners = samples.fetch[rows] - view.first_fetch
        start = samples.start[rows] - view.epoch.start
        unfinished = ~samples.returned[rows] & ~view.fetches.bulk[owners]
        end = np.where(unfinished, self._times["fetch"][1][owners], start + samples.duration[rows])
        keep = (end >= window.start) & (start <= window.end)
        if np.count_nonzero(keep) > budget // 2:
            keep &= end - start > window.length / 50
        marks = []
        for place in np.flatnonzero(keep):
            row = int(rows[place])
            failed = unfinished[place] and self._failed["fetch"][owners[place]]
            took = "never returned" if unfinished[place] else duration(end[place] - start[place])
            tip = f"{sample_name(view.recording, row)} · {took}"
            left, width = window.place(start[place], end[place])
            label = _fitting(tip, width)
            kind = "failed" if failed else "fetch"
            marks.append(Mark(kind, left, width, tip, 1 - _UNDERLINE, _UNDERLINE, label, row=row))
        return marks

    def _binned_marks(self, spans: dict[str, Spans], window: Window, bins: int) -> list[Mark]:
        """Stacked bars, each as high as the share of its time that was spent in that way."""
        marks = []
        room = 1 - _UNDERLINE if "fetch" in spans else 1.0
        stacked = np.full(bins, 1 - room)
        middles = window.start + (np.arange(bins) + 0.5) * window.length / bins
        for kind, found in spans.items():
            shares = _shares(found, window, bins)
            # A click on a bar selects the fetch that began last before its middle.
            nearest = np.searchsorted(np.maximum.accumulate(found.start), middles) - 1
            for place in np.flatnonzero(shares > 0.005).tolist():
                share = float(shares[place])
                fetch = self.view.first_fetch + int(found.fetch[max(nearest[place], 0)])
                tip = f"{MEANINGS[kind].partition(':')[0]}: {share:.0%} of this time"
                if kind == "prefetched":
                    height, bottom = _UNDERLINE, 0.0
                else:
                    height, bottom = max(share * room, _THINNEST), float(stacked[place])
                    stacked[place] += height
                marks.append(Mark(kind, place / bins, 1 / bins, tip, height, bottom, fetch=fetch))
        # A failure is never binned away.
        for kind in [kind for kind in self._failed if kind in spans]:
            found = spans[kind]
            for place in np.flatnonzero(self._failed[kind][found.fetch])[:bins]:
                span = found.fetch[place], found.start[place], found.end[place]
                marks.append(self._mark(kind, *span, window))
        return marks


def _fitting(label: str, width: float) -> str:
    """The label, its first part, or nothing: whichever fits a mark of this width."""
    choices = label, label.partition(" · ")[0]
    return next((text for text in choices if (len(text) + 1) * _CHARACTER_WIDTH < width), "")


def _shares(spans: Spans, window: Window, bins: int) -> NDArray[np.float64]:
    """How much of each bin the spans cover, without sorting them."""

    def past(times: NDArray[np.float64]) -> Any:
        # Summed over `times`, how much of each bin lies after it.
        places = np.clip((times - window.start) / window.length * bins, 0, bins)
        which = places.astype(np.intp)
        counts = np.bincount(which, minlength=bins + 1)
        return (counts.cumsum() - np.bincount(which, places - which, bins + 1))[:bins]

    return np.asarray(np.clip(past(spans.start) - past(spans.end), 0, 1))


def ticks(window: Window) -> list[tuple[float, str]]:
    """Round times, each with its place across the window."""
    power = 10.0 ** math.floor(math.log10(window.length / 7))
    step = next(power * m for m in (1, 2, 5, 10) if window.length / (power * m) <= 7)
    scale, unit = (1, "s") if window.end >= 1 else (1e3, "ms")
    decimals = max(-math.floor(math.log10(step * scale) + 1e-9), 0)
    # A tick within about half a step of the end would have no room for its label.
    times = np.arange(math.ceil(window.start / step), window.end / step - 0.55) * step
    return [(window.place(t, t)[0], f"{t * scale:,.{decimals}f} {unit}") for t in times.tolist()]


def timeline_html(timeline: Timeline, window: Window | None = None) -> Markup:
    window = window or timeline.whole
    tracks, binned = timeline.tracks(window)
    return render(
        "templates/timeline.html",
        tracks=tracks,
        binned=binned,
        legend=legend(tracks, MEANINGS),
        ticks=ticks(window),
        sentence=timeline.sentence,
        window=window,
        whole=timeline.whole,
    )
