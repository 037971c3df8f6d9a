"""Decides what each field of a batch is, and makes a card of each sample that is shown."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from loaderlens.model.credentials import HIDDEN, is_named_secret, is_secret_name
from loaderlens.model.statistics import FieldStatistics
from loaderlens.model.text import clip, safe_str, without_controls
from loaderlens.render.batch import images
from loaderlens.render.batch.boxes import Boxes, read_boxes
from loaderlens.render.batch.images import Axes, Panel
from loaderlens.render.batch.signals import LONGEST_ROW, Signal, signal, signal_reading
from loaderlens.render.batch.tokens import Decode, Piece, Tokens, find_tokens
from loaderlens.render.values.words import range_text, spread_text
from loaderlens.values.batch_fields import BatchField, BatchFields
from loaderlens.values.containers import kind_of
from loaderlens.values.preview import preview, value_text
from loaderlens.values.statistics import add_numbers

MOST_SAMPLES = 16
_MOST_PANELS = 36
_MOST_TEXTS = 8
_MOST_OF_A_KIND = 4
_MOST_NUMBERS = 12


class FieldLine(NamedTuple):
    name: str
    description: str
    values: str
    reading: str


@dataclass
class Card:
    position: int
    panels: list[Panel] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    texts: list[tuple[str, list[Piece]]] = field(default_factory=list)
    cells: list[tuple[str, list[str]]] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)


class Contents:
    """`names` are the dataset's classes, which the fields at `unnamed` are known not to hold."""

    def __init__(
        self,
        batch: BatchFields,
        names: dict[int, str],
        unnamed: Collection[str],
        decode: Decode | None,
    ) -> None:
        self.batch, self.decode = batch, decode
        self._readings = {each: "hidden" for each in batch.fields if is_secret_name(each.path)}
        self._images: dict[BatchField, Axes] = {}
        self._masks: list[tuple[BatchField, BatchField]] = []
        self._boxes: list[Boxes] = []
        self._find_images()
        self._find_boxes()
        self.tokens = find_tokens(self._unread(), has_tokenizer=decode is not None)
        del self.tokens[_MOST_OF_A_KIND:]
        for tokens in self.tokens:
            self._read_tokens(tokens)
        numeric = [each for each in self._unread() if each.is_numeric]
        self._signals = [each for each in numeric if signal_reading(each)][:_MOST_OF_A_KIND]
        self._readings |= {each: signal_reading(each) for each in self._signals}
        self._cells = [each for each in self._unread() if _fits_a_cell(each)]
        self._readings |= {f: "numbers" if f.is_numeric else "text" for f in self._cells}
        self._names = {number: without_controls(clip(name, 40)) for number, name in names.items()}
        fitting = [f for f in self._cells if f.path not in unnamed and self._may_be_named(f)]
        self._named = fitting[0] if len(fitting) == 1 else None
        if self._named:
            self._readings[self._named] = "class number and name"

    @property
    def is_table(self) -> bool:
        return not (self._images or self.tokens or self._signals)

    def _unread(self) -> list[BatchField]:
        return [each for each in self.batch.fields if each not in self._readings]

    def _find_images(self) -> None:
        numeric = [each for each in self._unread() if each.is_numeric]
        # Pictures come before what could be their masks.
        for each in sorted(
            numeric, key=lambda f: (not f.statistics.count, images.has_few_values(f))
        ):
            hosts = (i for i, axes in self._images.items() if images.fits_as_mask(each, i, axes))
            if len(self._images) + len(self._masks) == _MOST_OF_A_KIND:
                return
            if host := next(hosts, None):
                self._masks.append((each, host))
                self._readings[each] = f"mask on {name_of(host)}; 0 is left clear"
            elif axes := images.image_axes(each):
                self._images[each] = axes
                self._readings[each] = images.image_reading(each, axes)

    def _find_boxes(self) -> None:
        image, axes = next(iter(self._images.items()), (None, None))
        if image is None or axes is None or axes.depth is not None:
            return
        sizes = [axes.size(row.shape) for row in image.rows]
        for each in self._unread():
            if len(self._boxes) < 2 and (boxes := read_boxes(each, sizes, self._unread())):
                self._boxes.append(boxes)
                self._readings[each] = boxes.reading
                if boxes.labels:
                    self._readings[boxes.labels] = "the class of each box"

    def _read_tokens(self, tokens: Tokens) -> None:
        hint = "" if self.decode else "; `tokenizer=` decodes them"
        self._readings[tokens.ids] = f"token ids{hint}"
        if tokens.labels:
            self._readings[tokens.labels] = "the label of each token"
        if tokens.mask:
            self._readings[tokens.mask] = f"mask of the tokens; {tokens.masked_value} hides one"

    def _may_be_named(self, each: BatchField) -> bool:
        if not each.is_numeric or each.is_float or not set(each.shapes) <= {(), (1,)}:
            return False
        counts = each.statistics.counts
        return bool(counts) and all(value in self._names for value, _ in counts or ())

    @cached_property
    def lines(self) -> list[FieldLine]:
        lines = []
        for each in self.batch.fields:
            reading = self._readings.get(each, "not drawn")
            if each.sample_dim:
                reading = "; ".join(filter(None, [reading, "the samples lie along dimension 1"]))
            values = ""
            if each.arrays and not is_secret_name(each.path):
                values = spread_text(each.statistics)
            lines.append(FieldLine(name_of(each), clip(each.description, 80), values, reading))
        return lines

    def cards(self, marked: dict[int, list[str]]) -> list[Card]:
        """Of the first samples, but those with NaN or in `marked` are sure of a place."""
        if not any(len(each.rows) for each in self._readings):
            return []
        marks = {position: list(texts) for position, texts in marked.items()}
        for each in self.batch.fields:
            if each.is_numeric and each.statistics.non_finite:
                for position, row in enumerate(each.rows):
                    if not np.isfinite(row).all():
                        found = "NaN" if np.isnan(row).any() else "infinity"
                        marks.setdefault(position, []).append(f"{found} in {name_of(each)}")
        panels = len(self._masks)
        panels += sum(len(axes.places(each.shapes[0])) for each, axes in self._images.items())
        most = min(_MOST_TEXTS if self.tokens else MOST_SAMPLES, _MOST_PANELS // max(panels, 1))
        first = dict.fromkeys([*sorted(marks)[:most], *range(min(self.batch.count, most))])
        return [self._card(n, marks.get(n, [])) for n in sorted(list(first)[:most])]

    def _card(self, position: int, marks: list[str]) -> Card:
        card = Card(position, marks=marks)
        for each, axes in self._images.items():
            pixels = each.rows[position]
            card.panels += images.image_panels(pixels, axes, _own_range(each, position))
            for mask in (mask for mask, host in self._masks if host is each):
                card.panels.append(images.mask_panel(mask, position, pixels, axes))
                card.panels[-1].caption = f"{name_of(mask)} holds {card.panels[-1].caption}"
        for boxes in self._boxes:
            card.panels[0].tags += boxes.tags(position, {} if self._named else self._names)
        card.signals = [signal(f, position, _own_range(f, position)) for f in self._signals]
        card.texts = [(name_of(t.ids), t.pieces(position, self.decode)) for t in self.tokens]
        card.cells = [(name_of(each), self._cell(each, position)) for each in self._cells]
        return card

    def _cell(self, each: BatchField, position: int) -> list[str]:
        value = each.rows[position]
        if each is self._named:
            return [f"{value.item()} {self._names[value.item()]}"]
        if not each.is_numeric:
            return [_plain_text(value, each.path)]
        texts = [value_text(number) for number in np.ravel(value)[:_MOST_NUMBERS].tolist()]
        if value.size > _MOST_NUMBERS:
            texts.append(f"… {value.size - _MOST_NUMBERS} more")
        return texts if len(set(each.shapes)) == 1 and texts else [", ".join(texts)]


def name_of(each: BatchField) -> str:
    return without_controls(clip(each.path, 60)) or "batch"


def _own_range(each: BatchField, position: int) -> str:
    statistics = FieldStatistics()
    add_numbers(statistics, each.rows[position], "")
    return f"{name_of(each)} holds {range_text(statistics)}"


def _fits_a_cell(each: BatchField) -> bool:
    if not each.is_numeric:
        return len(each.rows) > 0
    return all(_is_short_vector(shape) for shape in each.shapes)


def _is_short_vector(shape: Sequence[int]) -> bool:
    return sum(size > 1 for size in shape) <= 1 and max(shape, default=0) <= LONGEST_ROW


def _plain_text(value: Any, path: str) -> str:
    if kind_of(value) == "text" and isinstance(value, str):
        text = str.__getitem__(value, slice(1000))
        return HIDDEN if is_named_secret(text, path) else without_controls(safe_str(text, 200))
    return without_controls(preview(0, value).text)
