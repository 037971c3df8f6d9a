"""Words for structures, as steps, findings and pictures use them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from loaderlens.model.structure import EVERY, MAX_ITEMS, PLAIN_VALUES, VARIES, Node

_KIND_NAMES = {"none": "None", "cut": "…"}
_PYTHON_DTYPES = {"bool": "bool", "int": "int64", "float": "float64"}


def shape_text(shape: Sequence[int] | None) -> str:
    return "[" + ", ".join("?" if size == VARIES else str(size) for size in shape or ()) + "]"


def type_text(node: Node) -> str:
    """The type without sizes: ``float32 tensor``, ``list``, ``None``."""
    if node.kind in ("tensor", "array"):
        plain = {"Tensor": "tensor", "ndarray": "numpy array"}
        return f"{node.dtype} {plain.get(node.type_name, node.type_name)}"
    if "numpy" in node.traits:
        return f"numpy {node.dtype}"
    if "image" in node.traits:
        return "PIL image"
    return _KIND_NAMES.get(node.kind, node.type_name)


def label(node: Node | None) -> str:
    """The type with sizes: ``float32 [8, 3]``, ``list of 3 floats``, ``dict of 2 keys``."""
    if node is None:
        return "unknown"
    if node.kind == "tensor":
        subclass = "" if node.type_name == "Tensor" else f"{node.type_name} "
        return f"{subclass}{node.dtype} {shape_text(node.shape)}"
    if node.kind == "array":
        return f"numpy {node.dtype} {shape_text(node.shape)}"
    if node.kind == "sequence":
        return f"{node.type_name} of {_items_text(node)}"
    if node.kind == "mapping":
        more = "+" if "truncated" in node.traits else ""
        return f"{node.type_name} of {len(node.steps)}{more} key{'s' * (len(node.steps) != 1)}"
    return type_text(node) + (f" {shape_text(node.shape)}" if node.shape else "")


def column_label(nodes: Sequence[Node]) -> str:
    """One field in many samples: ``float32 [41-97, 335]``, ``int or None``."""
    labels = Counter(label(node) for node in distinct_nodes(nodes))
    first = nodes[0]
    alike = len({(type_text(node), len(node.shape or ())) for node in nodes}) == 1
    if len(labels) > 1 and alike and first.shape:
        spans = ", ".join(size_spans([node.shape or () for node in nodes]))
        if first.kind == "sequence":
            return f"{first.type_name} of {spans} items"
        return label(first).rpartition("[")[0] + f"[{spans}]"
    if len(labels) > 1 and alike and first.kind == "mapping":
        return f"{first.type_name} of {size_spans([[len(node.steps)] for node in nodes])[0]} keys"
    return " or ".join(list(labels)[:3]) + (" or …" if len(labels) > 3 else "")


def size_spans(shapes: Sequence[Sequence[int]]) -> list[str]:
    """For each dimension its size, or the range of its sizes."""
    return [_span(sizes) for sizes in zip(*shapes, strict=True)]


def _span(sizes: Sequence[int]) -> str:
    if VARIES in sizes:
        return "?"
    return str(sizes[0]) if min(sizes) == max(sizes) else f"{min(sizes)}–{max(sizes)}"


def varying_dims(shapes: Iterable[Sequence[int]]) -> list[int] | None:
    """The dimensions in which shapes differ; None if their number of dimensions does."""
    distinct = {tuple(shape) for shape in shapes}
    if len({len(shape) for shape in distinct}) > 1:
        return None
    return [dim for dim, sizes in enumerate(zip(*distinct, strict=True)) if len(set(sizes)) > 1]


def channel_dim(shapes: Sequence[Sequence[int]]) -> int | None:
    """The dimension of colour, if these are images that differ in nothing else."""
    dims = varying_dims(shapes)
    if dims is None or dims not in ([0], [2]) or len(shapes[0]) != 3:
        return None
    sides = [size for dim, size in enumerate(shapes[0]) if dim != dims[0]]
    channels = {shape[dims[0]] for shape in shapes}
    return dims[0] if channels <= {1, 3, 4} and min(sides) > 4 else None


def dims_text(dims: Sequence[int] | None) -> str:
    if dims is None:
        return "the number of dimensions"
    return f"dimension{'s' * (len(dims) > 1)} " + " and ".join(map(str, dims))


def distinct_nodes(nodes: Iterable[Node]) -> list[Node]:
    """Each object once. Equal layouts share one, and hashing a whole tree is slow."""
    return list({id(node): node for node in nodes}.values())


def is_within(path: str, parent: str) -> bool:
    return path == parent or path.startswith((parent + "[", parent + "."))


def node_at(node: Node | None, path: str) -> Node | None:
    """The node at a path, looking through folds."""
    while path and node is not None:
        step = next((s for s in node.steps if (path + ".").startswith((s + ".", s + "["))), None)
        step = step or path[: path.find("]") + 1] or path
        node = node.children[0] if step == EVERY and node.children else node.child(step)
        path = path[len(step) :]
    return node


def family(node: Node) -> str:
    """Values of one family can share a field; those of two usually cannot."""
    if node.kind in ("object", "opaque"):
        return type_text(node)
    return "sequence" if node.kind == "namedtuple" else node.kind


def number_dtype(node: Node) -> str | None:
    """The dtype of a tensor, numeric array or number; for Python's own, the one that holds it."""
    if node.kind == "scalar" and "numpy" not in node.traits:
        return next((_PYTHON_DTYPES[t] for t in node.traits if t in _PYTHON_DTYPES), None)
    numeric = (node.dtype or "").startswith(("bool", "int", "uint", "float", "bfloat", "complex"))
    return node.dtype if numeric else None


def length_of(node: Node) -> int:
    """How many items a sequence or namedtuple has."""
    return node.shape[0] if node.kind == "sequence" and node.shape else len(node.children)


def plain_items(node: Node) -> list[Node]:
    """The numbers or strings in a list of them, or a list of such lists; else nothing."""
    if node.kind != "sequence" or not node.children:
        return []
    found: list[Node] = []
    for child in node.children:
        inner = [child] if child.kind in PLAIN_VALUES else plain_items(child)
        if not inner:
            return []
        found += inner
    depths = {child.kind == "sequence" for child in node.children}
    return found if len({item.kind for item in found}) == 1 and len(depths) == 1 else []


def holds_values(node: Node, path: str) -> bool:
    """Whether a sequence is a row of values, as opposed to a record such as ``(x, y)``."""
    items, length = plain_items(node), length_of(node)
    if not items:
        return False
    if "tuple" in node.traits:
        # A tuple is Python's record, so it takes a length or a name to make it something else.
        has_name = not path[:-1][-1:].isdigit()  # as `['size']` has, and `[1]` has not
        return length > 8 or (path != "" and (length > 2 or has_name))
    if path == "":
        nested = node.children[0].kind == "sequence"
        return length > 2 and (node.folded or nested or length > 4)
    return True


def is_record(node: Node, path: str) -> bool:
    """Whether each position of a sequence is a field of its own, as in ``[image, label]``."""
    if node.kind != "sequence":
        return node.kind == "namedtuple"
    if holds_values(node, path) or not 0 < length_of(node) <= MAX_ITEMS:
        return False
    alike = len({(child.kind, child.dtype) for child in node.children}) == 1
    return not path or "tuple" in node.traits or not alike


def _items_text(node: Node) -> str:
    length = length_of(node)
    count = "?" if length == VARIES else f"{length:,}"
    kinds = {child.type_name for child in node.children}
    if len(kinds) != 1 or node.children[0].kind not in (*PLAIN_VALUES, "tensor"):
        return count
    noun = {"str": "string", "str_": "string", "Tensor": "tensor", "bytes": "byte string"}
    name = kinds.pop()
    return f"{count} {noun.get(name, name)}{'s' * (length != 1)}"
