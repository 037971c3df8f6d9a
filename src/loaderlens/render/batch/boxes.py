"""Which fields are boxes, how their four numbers are meant, and where they lie on the image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.render.batch.images import Tag
from loaderlens.text.grammar import counted, join
from loaderlens.values.batch_fields import BatchField

MOST_BOXES = 40
_FORMATS = {
    "xyxy": "x1, y1, x2, y2",
    "xywh": "x, y, width, height",
    "cxcywh": "centre x, centre y, width, height",
}
_LABEL_KEYS = ("labels", "class_labels", "category_id")  # torchvision, transformers, COCO
_SLACK = 0.02


@dataclass
class Boxes:
    """For each sample, the corners as shares of its image, and the class of each box."""

    corners: list[NDArray[Any]]
    classes: list[NDArray[Any]] | None
    labels: BatchField | None
    reading: str

    def tags(self, position: int, names: dict[int, str]) -> list[Tag]:
        tags = []
        for n, (x1, y1, x2, y2) in enumerate(self.corners[position][:MOST_BOXES].clip(-1, 2)):
            number = 0 if self.classes is None else int(self.classes[position][n])
            text = "" if self.classes is None else f"{number} {names.get(number, '')}".strip()
            tags.append(Tag(text, number, x1, y1, max(x2 - x1, 0.005), max(y2 - y1, 0.005)))
        return tags


def read_boxes(
    each: BatchField, sizes: Sequence[tuple[int, ...]], others: Sequence[BatchField]
) -> Boxes | None:
    """`sizes` are the height and width of each sample's image."""
    tables = _tables(each, len(sizes))
    if tables is None:
        return None
    # Rows of padding are all 0, all -1 or NaN, apart from a class.
    kept = [np.isfinite(t).all(axis=1) & ((t > 0).sum(axis=1) >= 2) for t in tables]
    tables = [table[keep] for table, keep in zip(tables, kept, strict=True)]
    if not sum(map(len, tables)):
        return None
    classes = labels = None
    if tables[0].shape[1] == 5:
        joined = np.concatenate(tables)
        whole = [column for column in (0, 4) if (joined[:, column] % 1 == 0).all()]
        if not whole:
            return None
        column = min(whole, key=lambda column: (joined[:, column].max(), column))
        classes = [table[:, column] for table in tables]
        tables = [np.delete(table, column, axis=1) for table in tables]
    elif labels := _labels(each, [len(keep) for keep in kept], others):
        classes = [row.ravel()[keep] for row, keep in zip(labels.rows, kept, strict=True)]
    in_shares = not each.box_format and max(t.max(initial=0) for t in tables) <= 1 + _SLACK
    if not in_shares:
        tables = [t / (w, h, w, h) for t, (h, w) in zip(tables, sizes, strict=True)]
    joined = np.concatenate(tables)
    formats = ["xyxy", "cxcywh", "xywh"] if in_shares else ["xyxy", "xywh", "cxcywh"]
    if each.box_format in _FORMATS:
        formats = [each.box_format]
    outside = {name: _outside(_corners(joined, name)) for name in formats}
    possible = [name for name in formats if _is_ordered(_corners(joined, name))]
    fitting = [name for name in possible if not outside[name]]
    # Four numbers beside an image may be anything, so they must look the part.
    is_plain = not in_shares and "xyxy" in fitting and (joined[:, 2:] - joined[:, :2]).min() > 0.05
    if set(each.shapes) == {(4,)} and not (each.box_format or is_plain):
        return None
    chosen = next(iter(fitting or possible or ([] if len(formats) > 1 else formats)), None)
    if chosen is None:
        return None
    reading = f"boxes as {_FORMATS[chosen]}, in {'shares of the image' if in_shares else 'pixels'}"
    if fitting[1:]:
        reading += f"; they would also fit as {join(fitting[1:])}"
    if outside[chosen]:
        reading += f"; outside the image: {counted(outside[chosen], 'box')}"
    if padding := sum(int((~keep).sum()) for keep in kept):
        reading += f"; {counted(padding, 'row')} of padding not drawn"
    if max(map(len, tables)) > MOST_BOXES:
        reading += f"; the first {MOST_BOXES} of an image are drawn"
    return Boxes([_corners(table, chosen) for table in tables], classes, labels, reading)


def _tables(each: BatchField, count: int) -> list[NDArray[Any]] | None:
    """A table of four columns for each sample, or of five with the class."""
    if not each.is_numeric:
        # YOLO's targets: all boxes in one table, each after its image's position and its class.
        flat = each.arrays[0] if each.arrays else np.empty(0)
        if flat.shape[1:] != (6,) or not np.isin(flat[:, 0], range(count)).all():
            return None
        return [flat[flat[:, 0] == position, 1:].astype(float) for position in range(count)]
    shapes = [shape for shape in each.shapes if 0 not in shape]
    widths = {shape[-1] if len(shape) == 2 or shape == (4,) else 0 for shape in shapes}
    if widths not in ({4}, {5}) or each.arrays[0].dtype.kind == "b":
        return None
    return [row.reshape(-1, *widths).astype(float) for row in each.rows]


def _labels(
    boxes: BatchField, lengths: list[int], others: Sequence[BatchField]
) -> BatchField | None:
    fitting = [
        each
        for each in others
        if each is not boxes and each.is_numeric and not each.is_float
        if [row.size for row in each.rows] == lengths and each.arrays[0].dtype.kind != "b"
    ]
    prescribed = [each for each in fitting if each.has_key(*_LABEL_KEYS)]
    return next(iter(prescribed or (fitting if len(fitting) == 1 else [])), None)


def _corners(table: NDArray[Any], name: str) -> NDArray[Any]:
    if name == "xyxy":
        return table
    start = table[:, :2] - (table[:, 2:] / 2 if name == "cxcywh" else 0)
    return np.hstack([start, start + table[:, 2:]])


def _is_ordered(corners: NDArray[Any]) -> bool:
    return bool((corners[:, 2:] >= corners[:, :2]).all())


def _outside(corners: NDArray[Any]) -> int:
    return int(((corners < -_SLACK) | (corners > 1 + _SLACK)).any(axis=1).sum())
