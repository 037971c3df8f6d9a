"""The Values view: each field's statistics, its range in each batch, and each label's count."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from loaderlens.analysis.batch_values import BatchValues, MeasuredField, class_names, named_field
from loaderlens.model.batch_values import FieldValues
from loaderlens.model.statistics import FieldStatistics, Number
from loaderlens.model.text import clip
from loaderlens.render.epoch_view import EpochView, fetch_name, ranks_of
from loaderlens.render.marks import Mark
from loaderlens.render.markup import render
from loaderlens.render.values.words import number_text, range_text, spread_text
from loaderlens.text.grammar import capital

MOST_FIELDS = 8
_MOST_BARS = 120
_MOST_LABELS = 12
_THINNEST = 0.16


class LabelCount(NamedTuple):
    name: str
    total: int
    share_of_largest: float
    in_batch: int


class FieldPart(NamedTuple):
    """`in_batch` describes the selected batch, and is empty if that was not measured."""

    field: MeasuredField
    name: str
    summary: str
    measured: str
    ends: tuple[str, str]
    marks: list[Mark]
    in_batch: str
    labels: list[LabelCount]
    labels_left_out: int


class ValuesPicture:
    """The statistics are of one epoch on all ranks, and the bars of the view's own rank."""

    def __init__(self, view: EpochView) -> None:
        self.view = view
        self.values = BatchValues(view.recording, view.epoch.epoch)
        self.per_bar = max(-(-view.n_batches // _MOST_BARS), 1)

    @cached_property
    def _named(self) -> MeasuredField | None:
        return named_field(self.values)

    def part(self, field: MeasuredField, fetch: int | None) -> FieldPart:
        each = field.statistics
        own = field.batches.take(field.batches.fetch == fetch)
        labels = self._labels(field, fetch)
        shown = labels
        if len(labels) > _MOST_LABELS:
            ranked = sorted(labels, key=lambda label: -label.total)
            shown = ranked[: _MOST_LABELS // 2] + ranked[-_MOST_LABELS // 2 :]
        return FieldPart(
            field=field,
            name=clip(field.path, 60) or "batch",
            summary=spread_text(each),
            measured=self.values.measured_on(field),
            ends=(number_text(each.maximum or 0), number_text(each.minimum or 0)),
            marks=self._marks(field, fetch),
            in_batch=_range_of(own) if len(own) else "",
            labels=shown,
            labels_left_out=len(labels) - len(shown),
        )

    def _marks(self, field: MeasuredField, fetch: int | None) -> list[Mark]:
        view, each = self.view, field.statistics
        batches = field.batches.fetch - view.first_fetch
        rows = field.batches.take((batches >= 0) & (batches < view.n_batches))
        bars = (rows.fetch - view.first_fetch) // self.per_bar
        low = each.minimum or 0
        span = (each.maximum or 0) - low or 1
        marks = []
        for bar in np.unique(bars).tolist():
            group = rows.take(bars == bar)
            finite = group.take(group.count > 0)
            bottom, top = 0.0, 1.0
            if len(finite):
                bottom, top = (
                    (x - low) / span for x in (finite.minimum.min(), finite.maximum.max())
                )
            first = bar * self.per_bar
            # A click selects the batch that reaches farthest from the mean.
            reach = np.maximum(group.maximum - each.mean, each.mean - group.minimum)
            chosen = int(group.fetch[np.argmax(np.where(group.non_finite > 0, np.inf, reach))])
            where = f"batch {first:,}" if self.per_bar == 1 else f"batches from {first:,}"
            marks.append(
                Mark(
                    "picked" if fetch in group.fetch.tolist() else "usual",
                    left=first / view.n_batches,
                    width=min(self.per_bar, view.n_batches - first) / view.n_batches,
                    tip=f"{where}: {_range_of(group)}",
                    height=max(top - bottom, _THINNEST),
                    bottom=min(bottom, 1 - _THINNEST),
                    fetch=chosen,
                )
            )
        return marks

    def _labels(self, field: MeasuredField, fetch: int | None) -> list[LabelCount]:
        counts = field.statistics.counts
        names = class_names(self.view.recording) if field is self._named else {}
        if not counts or not (names or _are_labels(field)):
            return []
        totals: dict[Number, int] = {**dict.fromkeys(names, 0), **dict(counts)}
        own = field.counts.take(field.counts.fetch == fetch)
        in_batch = dict(zip(own.value.tolist(), own.count.tolist(), strict=True))
        largest = max(totals.values())
        return [
            LabelCount(
                name=f"{number_text(value)} {clip(names[int(value)], 40) if names else ''}".strip(),
                total=total,
                share_of_largest=total / largest,
                in_batch=in_batch.get(value, 0),
            )
            for value, total in sorted(totals.items())
        ]


def _are_labels(field: MeasuredField) -> bool:
    """A few values that repeat: one for each sample, or whole numbers as in a mask."""
    each = field.statistics
    distinct = each.distinct or 0
    if field.one_per_sample:
        return distinct > 1 and each.count >= 2 * distinct
    return not field.is_float and 1 < distinct <= _MOST_LABELS


def _range_of(rows: FieldValues) -> str:
    finite = rows.take(rows.count > 0)
    each = FieldStatistics(non_finite=int(rows.non_finite.sum()))
    if len(finite):
        each.minimum, each.maximum = float(finite.minimum.min()), float(finite.maximum.max())
    return range_text(each) + (f", {each.non_finite:,} NaN or infinite" if each.non_finite else "")


def values_html(
    picture: ValuesPicture, fetch: int | None = None, selected_field: str | None = None
) -> Markup:
    fields, recording = picture.values.fields, picture.view.recording
    kept = sorted(fields, key=lambda path: path != selected_field)[:MOST_FIELDS]
    return render(
        "values/values.html",
        parts=[picture.part(field, fetch) for path, field in fields.items() if path in kept],
        left_out=len(fields) - len(kept),
        missing_because=picture.values.missing_because,
        selected="" if fetch is None else capital(fetch_name(recording, fetch)),
        n_batches=picture.view.n_batches,
        per_bar=picture.per_bar,
        has_ranks=len(ranks_of(recording)) > 1,
    )
