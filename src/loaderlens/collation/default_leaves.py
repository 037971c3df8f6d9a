"""What `default_collate` does with tensors, arrays, numbers and strings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import torch

from loaderlens.collation.step import CollateFault, Step
from loaderlens.model.structure import Node, NodeColumn, number_dtype, plain_items, varying_dims
from loaderlens.text.grammar import article
from loaderlens.text.structures import (
    column_label,
    dims_text,
    label,
    shape_text,
    size_ranges,
    type_text,
)


@dataclass(frozen=True)
class CollateSettings:
    """What decides collation, apart from the samples."""

    in_worker: bool = False
    default_dtype: str = "float32"
    registered: frozenset[str] = frozenset()


@dataclass
class Outcome:
    """What becomes of a column. Each of `faults` is a failed step, still without its field."""

    action: str
    after: str = ""
    text: str = ""
    faults: list[Step] = field(default_factory=list)
    odd: tuple[int, ...] = ()

    def fail(
        self, fault: CollateFault, text: str, odd: tuple[int, ...], *, in_worker: bool = False
    ) -> None:
        if odd:
            self.faults.append(
                Step(None, "failed", "", "error", text, fault=fault, odd=odd, in_worker=in_worker)
            )


def where(column: NodeColumn, test: Callable[[Node], object]) -> tuple[int, ...]:
    return tuple(position for position, node in column.items() if test(node))


def refuse_mismatched(
    outcome: Outcome, column: NodeColumn, fits: Callable[[Node], bool]
) -> NodeColumn:
    """Fault the samples that the first one's rule cannot take, and return the rest."""
    first = type_text(next(iter(column.values())))
    rule = f"after {article(first)} in the first sample, torch expects one in all"
    nones = where(column, lambda node: node.kind == "none")
    outcome.fail(CollateFault.NONE_VALUE, f"{rule}, but finds `None`", nones)
    mismatched = where(column, lambda node: not fits(node) and node.kind not in ("none", "cut"))
    if mismatched:
        found = article(type_text(column[mismatched[0]]))
        outcome.fail(CollateFault.MIXED_TYPES, f"{rule}, but finds {found}", mismatched)
    return {position: node for position, node in column.items() if fits(node)}


def collate_leaves(column: NodeColumn, settings: CollateSettings, gathered_in: str) -> Outcome:
    """`gathered_in` is the container in which torch hands the column on: list or tuple."""
    first = next(iter(column.values()))
    if first.kind in ("tensor", "array"):
        return _stack(column, settings)
    if first.kind == "scalar":
        return _numbers(column, settings)
    if first.kind == "text":
        return _gather(column, gathered_in)
    text = f"torch has no rule for {article(type_text(first))}"
    text += ", and does not look inside it" if first.children else ""
    fault = CollateFault.NONE_VALUE if first.kind == "none" else CollateFault.UNSUPPORTED_TYPE
    outcome = Outcome("failed")
    outcome.fail(fault, text, where(column, lambda node: node.kind == first.kind))
    return outcome


def array_fault(node: Node) -> tuple[CollateFault, str] | None:
    """Why `torch.as_tensor` refuses an array, if it does."""
    if node.kind != "array":
        return None
    if "negative_strides" in node.traits:
        text = "a tensor cannot share the memory of a reversed numpy view"
        return CollateFault.NEGATIVE_STRIDES, text
    if "foreign_byte_order" in node.traits:
        text = "a tensor cannot hold numbers in another machine's byte order"
        return CollateFault.UNSUPPORTED_TYPE, text
    if _torch_dtype(number_dtype(node)) is None:
        return CollateFault.UNSUPPORTED_TYPE, f"a tensor cannot hold numpy's dtype `{node.dtype}`"
    return None


def _stack(column: NodeColumn, settings: CollateSettings) -> Outcome:
    first = next(iter(column.values()))
    converts = first.kind == "array"
    text = "stacked along a new dimension 0, one row for each sample"
    if converts:
        text = f"made tensors of numpy's dtype, then {text}"
    outcome = Outcome("stacked", text=text)
    # An array's rule calls `as_tensor` on every sample, which takes more than arrays.
    kinds = ("tensor", "array", "scalar") if converts else ("tensor",)

    def fits(node: Node) -> bool:
        return node.kind in kinds or (converts and _is_number_list(node))

    usable = refuse_mismatched(outcome, column, fits)
    refusals = {position: array_fault(node) for position, node in usable.items()}
    for refusal in dict.fromkeys(filter(None, refusals.values())):
        outcome.fail(*refusal, tuple(p for p, found in refusals.items() if found == refusal))
    for layout in ("sparse", "nested"):
        odd = tuple(position for position, node in usable.items() if layout in node.traits)
        outcome.fail(CollateFault.UNSUPPORTED_TYPE, f"torch does not batch {layout} tensors", odd)
    odd = where(usable, lambda node: node.device != first.device)
    outcome.fail(CollateFault.MIXED_TYPES, "tensors on different devices cannot be stacked", odd)
    if settings.in_worker:
        text = "a worker stacks into shared memory, which fails for tensors that require grad"
        odd = where(usable, lambda node: "requires_grad" in node.traits)
        outcome.fail(CollateFault.REQUIRES_GRAD, text, odd, in_worker=True)
    shapes = {p: full_shape(node) for p, node in usable.items() if "nested" not in node.traits}
    if len(set(shapes.values())) > 1:
        odd = tuple(p for p, shape in shapes.items() if shape != full_shape(first))
        outcome.fail(CollateFault.RAGGED_TENSORS, _ragged_text(list(shapes.values())), odd)

    accepted = {position: node for position, node in usable.items() if not refusals[position]}
    dtype = _stacked_dtype(outcome, accepted, settings)
    subclasses = [n.type_name for n in usable.values() if n.kind == "tensor"]
    name = next((name for name in subclasses if name not in ("Tensor", "Parameter")), "Tensor")
    outcome.after = label(Node("tensor", name, dtype, (len(column), *full_shape(first))))
    if where(usable, lambda node: "masked" in node.traits):
        outcome.text += "; numpy's mask is lost"
    return outcome


def _ragged_text(shapes: list[tuple[int, ...]]) -> str:
    dims = varying_dims(shapes)
    first_three = list(dict.fromkeys(map(shape_text, shapes)))[:3]
    sizes = " and ".join(first_three) if dims is None else size_ranges(shapes, dims)
    return f"stacking needs one shape, but the samples differ in {dims_text(dims)} ({sizes})"


def _stacked_dtype(outcome: Outcome, column: NodeColumn, settings: CollateSettings) -> str | None:
    dtypes = {position: _as_tensor_dtype(node, settings) for position, node in column.items()}
    names = list(dict.fromkeys(dtypes.values()))
    if len(names) <= 1:
        return next(iter(names), None)
    outcome.odd = tuple(position for position, name in dtypes.items() if name != names[0])
    promoted, mixture = common_dtype(names), " and ".join(map(str, names))
    first, widest = _torch_dtype(names[0]), _torch_dtype(promoted)
    if first is None or widest is None:
        text = f"torch has no common dtype for {mixture}"
        outcome.fail(CollateFault.MIXED_DTYPES, text, outcome.odd)
    elif not settings.in_worker:
        outcome.text += f"; {mixture} are promoted to {promoted}"
    elif torch.can_cast(widest, first):
        outcome.text += f"; a worker casts all to the first sample's {names[0]}, silently"
        return names[0]
    else:
        text = f"a worker stacks into the first sample's {names[0]}, which cannot take {promoted}"
        outcome.fail(CollateFault.MIXED_DTYPES, text, outcome.odd, in_worker=True)
    return promoted


def _numbers(column: NodeColumn, settings: CollateSettings) -> Outcome:
    first = next(iter(column.values()))
    outcome = Outcome("converted")

    def fits(node: Node) -> bool:
        if node.kind == "tensor":
            return set(node.shape or ()) <= {1}
        return node.kind == "scalar"

    usable = refuse_mismatched(outcome, column, fits)
    if "float" in first.traits:
        dtype: str | None = "float64"
        outcome.text = "Python floats have 64 bits, so they become one float64 tensor"
    else:
        dtype = common_dtype([_as_tensor_dtype(node, settings) for node in usable.values()])
        source = "numpy numbers" if "numpy" in first.traits else f"Python {first.traits[0]}s"
        outcome.text = f"{source} become one {dtype} tensor"
        text = "torch cannot make a tensor from numpy uint64 numbers"
        odd = where(usable, lambda node: node.dtype == "uint64")
        outcome.fail(CollateFault.UNSUPPORTED_TYPE, text, odd)
    outcome.odd = where(usable, lambda node: number_dtype(node) != number_dtype(first))
    if outcome.odd:
        mixture = column_label(list(usable.values())).replace(" or ", " and ")
        outcome.text = f"a mix of {mixture} that starts with {type_text(first)} becomes {dtype}"
    if dtype is None and not outcome.faults:
        text = "torch has no common dtype for these numbers"
        outcome.fail(CollateFault.MIXED_DTYPES, text, outcome.odd or tuple(usable))
    outcome.after = label(Node("tensor", "Tensor", dtype, (len(column),)))
    return outcome


def _gather(column: NodeColumn, container: str) -> Outcome:
    text = f"strings cannot be tensors, so they are gathered in a {container}, one for each sample"
    mismatched = where(column, lambda node: node.kind != "text")
    if len(column) == 1:
        text += "; a batch of one is still a batch, and `batch_size=None` turns batching off"
    if mismatched:
        text += f"; {article(type_text(column[mismatched[0]]))} among them passes unchecked"
    batch = Node("sequence", container, shape=(len(column),), children=tuple(column.values()))
    return Outcome("gathered", label(batch), text, odd=mismatched)


def full_shape(node: Node) -> tuple[int, ...]:
    """The shape that `torch.as_tensor` gives a value, nested lists included."""
    inner = full_shape(node.children[0]) if node.kind == "sequence" and node.children else ()
    return (*(node.shape or ()), *inner)


def _is_number_list(node: Node) -> bool:
    items = plain_items(node)
    return items[0].kind == "scalar" if items else node.kind == "sequence" and not node.children


def _as_tensor_dtype(node: Node, settings: CollateSettings) -> str | None:
    if node.kind == "sequence":
        names = [_as_tensor_dtype(item, settings) for item in plain_items(node)]
        return common_dtype(names or [settings.default_dtype])
    return settings.default_dtype if "float" in node.traits else number_dtype(node) or node.dtype


def _torch_dtype(name: str | None) -> torch.dtype | None:
    # Names come from files too, and `getattr` on torch may import a module.
    dtype = vars(torch).get(name or "")
    return dtype if isinstance(dtype, torch.dtype) else None


def common_dtype(names: list[str | None]) -> str | None:
    dtypes = [dtype for dtype in map(_torch_dtype, dict.fromkeys(names)) if dtype is not None]
    if len(dtypes) != len(set(names)):
        return None
    try:
        return str(reduce(torch.promote_types, dtypes)).removeprefix("torch.")
    except RuntimeError:
        return None
