"""The code that makes a tensor of one sample's value."""

from collections.abc import Iterable
from typing import NamedTuple

from loaderlens.collation.default_leaves import CollateSettings, array_fault, common_dtype
from loaderlens.fixes.roles import Column
from loaderlens.model.structure import VARIES, Node, length_of, number_dtype, plain_items

_ONE_BAND = {"1", "L", "P", "I", "I;16"}
"""Pillow's modes in which a class map is stored."""


class Tensors(NamedTuple):
    """Code for one sample's tensor, and what it gives."""

    item: str
    column: Column


def cast_dtype(nodes: Iterable[Node], default_dtype: str) -> str | None:
    """The one dtype to ask for: torch's default in place of a float64 that nobody chose."""
    numbers = [item for node in nodes for item in plain_items(node) or [node]]
    chosen = all(node.kind == "tensor" for node in numbers)
    names = [number_dtype(node) for node in numbers if node.kind != "sequence"]
    if not chosen or len(set(names)) > 1:
        names = [default_dtype if name == "float64" else name for name in names]
    if all(node.kind == "scalar" for node in numbers):
        names = ["int64" if name == "uint64" else name for name in names]
    return common_dtype(names or ["int64"])


def rectangle(node: Node) -> tuple[int, ...] | None:
    """The shape of a value that can become one dense tensor."""
    if node.kind == "sequence":
        if length_of(node) == VARIES or (node.children and not plain_items(node)):
            return None
        inner = set(map(rectangle, node.children)) or {()}
        shape = inner.pop()
        return None if inner or shape is None else (length_of(node), *shape)
    dense = not {"sparse", "nested"} & set(node.traits)
    return (node.shape or ()) if dense and number_dtype(node) else None


def from_images(value: str, nodes: list[Node], *, follows_image: bool) -> Tensors:
    """As `ToTensor` makes them, except that a class map keeps its numbers."""
    sides, modes = [(node.shape or ())[:2] for node in nodes], {node.dtype for node in nodes}
    if follows_image and modes <= _ONE_BAND:
        return Tensors(f'torch.from_numpy(np.array({value}, "int64"))', Column("int64", sides))
    if modes == {"L"}:
        item, channels = f'torch.from_numpy(np.array({value}.convert("L")))[None] / 255', 1
    else:
        item = f'torch.from_numpy(np.array({value}.convert("RGB"))).permute(2, 0, 1) / 255'
        channels = 3
    return Tensors(item, Column("float32", [(channels, *side) for side in sides]))


def from_numbers(value: str, nodes: list[Node], dtype: str, settings: CollateSettings) -> str:
    kinds = {node.kind for node in nodes}
    refused = any(array_fault(node) for node in nodes)
    item = value
    if refused and kinds == {"array"}:
        item = f'torch.from_numpy({value}.astype("{dtype}"))'
    elif refused:
        copied = f'{value}.astype("{dtype}") if isinstance({value}, np.ndarray) else {value}'
        item = f"torch.as_tensor({copied}, dtype=torch.{dtype})"
    elif {number_dtype(node) for node in nodes} != {dtype} or kinds != {"tensor"}:
        item = f"torch.as_tensor({value}, dtype=torch.{dtype})"
    detach = settings.in_worker and any("requires_grad" in node.traits for node in nodes)
    return f"{item}.detach()" if detach else item


def with_three_channels(item: str, column: Column) -> Tensors:
    """Grey and transparent images among colour ones get three channels. Others stay as they are."""
    dim = column.channel_dim
    if dim is None or len({s[dim] if len(s) == 3 else 0 for s in column.shapes}) == 1:
        return Tensors(item, column)
    full = [shape for shape in column.shapes if len(shape) == 3]
    if all(shape[dim] == 1 for shape in full):
        return Tensors(item, column)
    flat = len(full) < len(column.shapes)
    if dim == 0:
        item = f"{item}[None].flatten(0, -3)" if flat else item
        shapes = [(3, *shape[-2:]) for shape in column.shapes]
        return Tensors(f"{item}[:3].expand(3, -1, -1)", Column(column.dtype, shapes))
    item = f"torch.atleast_3d({item})" if flat else item
    shapes = [(*shape[:2], 3) for shape in column.shapes]
    return Tensors(f"{item}[..., :3].expand(-1, -1, 3)", Column(column.dtype, shapes))


def has_moved_channels(column: Column) -> bool:
    """Channels first in some samples and last in others, which padding would only hide."""
    dims = {Column(column.dtype, [shape]).channel_dim for shape in column.shapes}
    return dims >= {0, 2}
