"""A structure in one line: ``(float32 [3, 32, 32], int)``."""

import numpy as np
from numpy.typing import NDArray

from loaderlens.collation.naming import shape_text
from loaderlens.model.structure import VARIES, Node
from loaderlens.model.text import clip

_SHOWN_CHILDREN = 6


def leaf_kind(leaf: Node) -> str:
    """``float32`` for a tensor, ``ndarray float32``, ``list of str``, ``int``."""
    if leaf.folded:
        return f"{leaf.type_name} of {leaf.element_type}"
    if leaf.dtype and leaf.kind in ("tensor", "array"):
        return leaf.dtype if leaf.type_name == "Tensor" else f"{leaf.type_name} {leaf.dtype}"
    return "None" if leaf.kind == "none" else clip(leaf.type_name, 40)


def size_ranges(shapes: NDArray[np.integer]) -> str:
    """The least and greatest size of each dimension, given a shape in each row."""
    pairs = zip(shapes.min(axis=0).tolist(), shapes.max(axis=0).tolist(), strict=True)
    return ", ".join(
        "?" if low == VARIES else str(low) if low == high else f"{low}–{high}"
        for low, high in pairs
    )


def outline(node: Node, depth: int = 3) -> str:
    """Types, dtypes and shapes, down to `depth` containers."""
    if node.is_leaf:
        return leaf_kind(node) + ("" if node.shape is None else f" {shape_text(node.shape)}")
    if not depth:
        return f"{node.type_name}(…)"
    if node.folded and node.shape:
        length = "" if node.shape[0] == VARIES else f"{node.shape[0]} × "
        return f"{node.type_name} of {length}{outline(node.children[0], depth - 1)}"
    parts = [outline(child, depth - 1) for child in node.children[:_SHOWN_CHILDREN]]
    if node.kind == "mapping":
        parts = [f"{step[1:-1]}: {part}" for step, part in zip(node.steps, parts, strict=False)]
    elif node.kind != "sequence":
        parts = [f"{step[1:]}={part}" for step, part in zip(node.steps, parts, strict=False)]
    inside = ", ".join(parts + ["…"] * (len(node.children) > len(parts)))
    plain = {"tuple": f"({inside})", "list": f"[{inside}]", "dict": f"{{{inside}}}"}
    return plain.get(node.type_name, f"{node.type_name}({inside})")
