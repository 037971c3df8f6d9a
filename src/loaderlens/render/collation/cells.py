"""One value of one sample, as a box in the picture."""

import base64
import math
from dataclasses import dataclass

from loaderlens.collation.batch import CollatedBatch
from loaderlens.model.collation import SamplePreview
from loaderlens.model.structure import Node, length_of, node_at
from loaderlens.model.text import clip
from loaderlens.text.grammar import counted
from loaderlens.text.structures import label, shape_text, type_text

MAX_CHARACTERS = 20


@dataclass(frozen=True)
class Cell:
    """`filled` is the share of the box that is data, where sizes differ or padding was added."""

    position: int | None
    field: str
    text: str
    detail: str = ""
    hint: str = ""
    thumbnail: str = ""
    filled: float | None = None
    odd: bool = False
    absent: bool = False

    @property
    def width(self) -> int:
        """In characters."""
        return max(len(self.text), len(self.detail) * 5 // 6) + (4 if self.thumbnail else 0)


def sample_cell(
    collated: CollatedBatch,
    position: int,
    path: str,
    *,
    odd: bool,
    largest: int = 0,
    by_shape: bool = False,
) -> Cell:
    """`largest` is the most elements that any sample has here, if they differ.

    A short vector shows its values, unless `by_shape` or a difference makes its shape matter more.
    """
    node = node_at(collated.samples.get(position), path)
    if node is None:
        root = collated.samples.get(position)
        text = "None" if root and root.kind == "none" else "missing"
        return Cell(position, path, text, odd=odd, absent=True)
    previews = {preview.position: preview for preview in collated.detail.previews}
    preview = previews.get(position) or SamplePreview(position, "")
    values = preview.cells.get(path, ())
    text, detail = values[0] if values else type_text(node), ""
    if node.kind == "sequence":
        items = [_item_text(node, preview, path, f"[{place}]") for place in range(3)]
        text, detail = counted(length_of(node), "item"), _several(items, length_of(node))
    elif node.shape:
        fits = len(values) == size(node) and 0 < len(" ".join(values)) <= MAX_CHARACTERS
        text, detail = shape_text(node.shape), _several(list(values[:2]), size(node))
        if fits and len(node.shape) == 1 and not (odd or largest or by_shape):
            text, detail = " ".join(values), ""
    if odd and not largest and node.kind in ("tensor", "array"):
        reversed_view = "negative_strides" in node.traits
        detail = "reversed view" if reversed_view else type_text(node).replace("numpy ", "")
    if "image" in node.traits:
        detail = "PIL image"
    picture = preview.thumbnail if preview.thumbnail_field == path else None
    if picture and node.kind != "opaque" and (largest or not odd):
        detail = ""  # it holds only values, which the thumbnail shows better
    return Cell(
        position,
        path,
        shorten(text, MAX_CHARACTERS),
        clip(detail, MAX_CHARACTERS),
        hint=label(node) + (f": {', '.join(values)}" if values else ""),
        thumbnail=base64.b64encode(picture).decode() if picture else "",
        filled=size(node) / largest if largest else None,
        odd=odd,
    )


def shorten(text: str, limit: int) -> str:
    """A string loses its middle, since file names differ at the end.

    Several numbers lose whole ones, since a part of one would read as another.
    """
    if len(text) <= limit:
        return clip(text, limit)
    if text.endswith(("'", '"')):
        start = max((limit - 1) // 4, 1)
        return f"{text[:start]}…{text[start + 1 - limit :]}"
    whole_words = text[:limit].rpartition(" ")[0]
    return clip(f"{whole_words}…" if whole_words else text, limit)


def size(node: Node) -> int:
    return max(math.prod(node.shape or ()), 0)


def _item_text(sequence: Node, preview: SamplePreview, path: str, step: str) -> str:
    item = sequence.child(step)
    if item is not None and item.shape:
        return shape_text(item.shape)
    return "".join(preview.cells.get(path + step, ())[:1])


def _several(values: list[str], total: int) -> str:
    known = [value for value in values if value]
    return " ".join(known) + (" …" if 0 < len(known) < total else "")
