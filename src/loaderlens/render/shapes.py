"""Each field's shape and dtype across an epoch, with short, odd and failed batches marked."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from loaderlens.model.structure import Node
from loaderlens.model.tables import UNKNOWN_WORKER
from loaderlens.model.text import clip
from loaderlens.render.epoch_view import EpochView
from loaderlens.render.marks import Cursor, Mark, Track, legend, run_starts
from loaderlens.render.markup import render
from loaderlens.text.grammar import counted
from loaderlens.text.structures import leaf_kind, outline, size_ranges

BARS = 64
DRAWN_FIELDS = 8
MAX_FIELDS = 300
KINDS = ("usual", "short", "odd", "failed")
"""From the best to the worst."""
USUAL, SHORT, ODD, FAILED = range(4)
MEANINGS = {"short": "short batch", "odd": "unlike the others", "failed": "failed"}
_USUAL_SHARE = 0.75


@dataclass(frozen=True)
class FieldShapes:
    """One field, with a value for each of the runs in `Shapes`."""

    path: str
    description: str
    elements: NDArray[np.float64]
    kinds: NDArray[np.int8]

    @property
    def name(self) -> str:
        return clip(self.path, 60) or "whole batch"

    @cached_property
    def dullness(self) -> int:
        """0 for a field with odd batches, 1 if its size varies, 2 if it is always the same."""
        if (self.kinds == ODD).any():
            return 0
        usual = self.elements[self.kinds == USUAL]
        return 1 if len(usual) and usual.min() != usual.max() else 2


class Shapes:
    """The batches of an epoch as runs of like neighbours, none of which spans two bars."""

    def __init__(self, view: EpochView) -> None:
        self.view = view
        self.per_bar = max(-(-view.n_batches // BARS), 1)
        batches = view.fetches.take(slice(view.n_batches))
        bar = np.arange(view.n_batches) // self.per_bar
        self._starts = run_starts(bar, batches.layout, batches.n_samples, batches.failed)
        self._lengths = np.diff(self._starts, append=view.n_batches)
        self._bar_starts = run_starts(bar[self._starts])
        self._runs = runs = batches.take(self._starts)
        self._seen = runs.worker != UNKNOWN_WORKER
        short = self._seen & (runs.n_samples < (view.epoch.settings.batch_size or 0))
        self._kinds = np.where(runs.failed, FAILED, np.where(short, SHORT, USUAL)).astype(np.int8)
        self._leaves: dict[int, dict[str, Node]] = {}  # by layout, as tips ask for them

    @cached_property
    def fields(self) -> list[FieldShapes]:
        """The fields in the batch's own order."""
        layouts = self.view.recording.layouts
        skeletons = layouts.skeletons_of(self._runs.layout)
        order = np.argsort(skeletons, kind="stable")
        groups = np.split(order, run_starts(skeletons[order])[1:]) if len(order) else []
        places: dict[str, list[tuple[Node, slice, NDArray[np.intp]]]] = defaultdict(list)
        for runs in sorted(groups, key=lambda runs: runs[0]):
            if skeletons[runs[0]] >= 0:
                skeleton = layouts.skeletons[skeletons[runs[0]]]
                slices = skeleton.size_slices()
                for path, leaf in skeleton.leaves():
                    if path in places or len(places) < MAX_FIELDS:
                        places[path].append((leaf, slices.get(path, slice(0, 0)), runs))
        return [self._field(path, found) for path, found in places.items()]

    def drawn(self, selected: str | None = None) -> list[FieldShapes]:
        """The fields that get bars: the selected one and those that say most, in their order."""
        ranked = sorted(self.fields, key=lambda f: (f.path != selected, f.dullness))
        chosen = {field.path for field in ranked[:DRAWN_FIELDS]}
        return [field for field in self.fields if field.path in chosen]

    def tracks(self, selected: str | None = None) -> list[Track]:
        """The number of samples in each batch, then the drawn fields."""
        if not self.view.n_batches:
            return []
        counts = self._runs.n_samples
        known = counts[self._seen & ~self._runs.failed]
        note = size_ranges(known[:, None]) if len(known) else ""
        name = "batch size" if self.view.epoch.settings.batched else "samples"
        tracks = [Track(name, self._bars(counts.astype(float), self._kinds, None), note)]
        for field in self.drawn(selected):
            bars = self._bars(field.elements, field.kinds, field.path)
            tracks.append(Track(field.name, bars, field.description, field=field.path))
        # Where no fetch was seen the counts are unknown, and their track says nothing.
        return tracks if self._seen.any() or len(tracks) == 1 else tracks[1:]

    def cursor(self, batch: int) -> Cursor:
        return Cursor(".ll-shapes", *self._span(batch // self.per_bar))

    def _span(self, bar: int) -> tuple[float, float]:
        bars = len(self._bar_starts)
        return bar / bars, 1 / bars

    def _field(self, path: str, places: list[tuple[Node, slice, NDArray[np.intp]]]) -> FieldShapes:
        layouts = self.view.recording.layouts
        elements = np.zeros(len(self._runs))
        # A variant is a dtype with a number of dimensions, which is -1 for what has no shape.
        variants: dict[tuple[str, int], list[tuple[NDArray[np.intp], NDArray[np.int64]]]] = {}
        batches: Counter[tuple[str, int]] = Counter()
        for leaf, where, runs in places:
            shapes = layouts.shapes(self._runs.layout[runs], where)
            elements[runs] = np.abs(shapes).prod(axis=1, dtype=float)
            variant = leaf_kind(leaf), -1 if leaf.shape is None else len(leaf.shape)
            variants.setdefault(variant, []).append((runs, shapes))
            batches[variant] += int(self._lengths[runs].sum())

        # A batch is odd if it lacks the field, or has it in another dtype or an unusual shape.
        odd = self._runs.layout >= 0
        descriptions: list[str] = []
        for variant, _ in batches.most_common(3):
            runs, shapes = (np.concatenate(part) for part in zip(*variants[variant], strict=True))
            if not descriptions:
                odd[runs] = self._has_unusual_shape(runs, shapes)
            kind, dimensions = variant
            descriptions.append(kind if dimensions < 0 else f"{kind} [{size_ranges(shapes)}]")
        description = " or ".join([*descriptions, "…"] if len(batches) > 3 else descriptions)
        if missing := int(self._lengths[self._runs.layout >= 0].sum()) - batches.total():
            description += f", not in {counted(missing, 'batch')}"
        kinds = np.maximum(self._kinds, odd * np.int8(ODD))
        return FieldShapes(path, description, elements, kinds)

    def _has_unusual_shape(
        self, runs: NDArray[np.intp], shapes: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        """Where most full batches share a size, the full batches that do not."""
        full = self._kinds[runs] == USUAL
        weights = self._lengths[runs] * full
        unusual = np.zeros(len(runs), dtype=bool)
        for sizes in shapes.T:
            if sizes.min() != sizes.max():
                _, which = np.unique(sizes, return_inverse=True)
                batches = np.bincount(which, weights)
                if batches.max() >= _USUAL_SHARE * weights.sum():
                    unusual |= which != batches.argmax()
        return np.asarray(unusual & full)

    def _bars(
        self, sizes: NDArray[np.float64], kinds: NDArray[np.int8], path: str | None
    ) -> list[Mark]:
        heights = np.maximum.reduceat(sizes, self._bar_starts) / max(sizes.max(), 1)
        stops = [*self._bar_starts[1:], len(kinds)]
        marks = []
        for bar, (start, stop) in enumerate(zip(self._bar_starts, stops, strict=True)):
            run = int(start + kinds[start:stop].argmax())  # a bar stands for its worst batch
            batch, kind = int(self._starts[run]), KINDS[kinds[run]]
            tip = f"batch {batch:,}: {self._contents(run, path)}"
            if kind != "usual":
                tip += f" ({MEANINGS[kind]})"
            marks.append(
                Mark(
                    kind,
                    *self._span(bar),
                    tip,
                    height=1.0 if kind == "failed" else max(float(heights[bar]), 0.15),
                    label={"odd": "!", "failed": "×"}.get(kind, ""),
                    fetch=self.view.first_fetch + batch,
                )
            )
        return marks

    def _contents(self, run: int, path: str | None) -> str:
        if path is None:
            samples = counted(int(self._runs.n_samples[run]), "sample")
            return samples if self._seen[run] else "its samples were not seen"
        layout = int(self._runs.layout[run])
        if layout not in self._leaves:
            node = self.view.recording.layouts.node(layout)
            self._leaves[layout] = dict(node.leaves()) if node else {}
        leaf = self._leaves[layout].get(path)
        return outline(leaf) if leaf else "no such field" if layout >= 0 else "nothing on record"


def shapes_html(shapes: Shapes, selected: str | None = None) -> Markup:
    tracks = shapes.tracks(selected)
    drawn = {track.field for track in tracks}
    return render(
        "templates/shapes.html",
        tracks=tracks,
        others=[field for field in shapes.fields if field.path not in drawn],
        capped=len(shapes.fields) == MAX_FIELDS,
        legend=legend(tracks, MEANINGS),
        n_batches=shapes.view.n_batches,
        per_bar=shapes.per_bar,
    )


def shapes_text(shapes: Shapes) -> str:
    if not shapes.fields:
        return "No batch is on record."
    drawn = shapes.drawn()
    width = max(len(field.name) for field in drawn)
    lines = [f"{field.name:<{width}}  {field.description}" for field in drawn]
    if others := len(shapes.fields) - len(drawn):
        lines.append(f"and {counted(others, 'more field')}")
    return "\n".join(lines)
