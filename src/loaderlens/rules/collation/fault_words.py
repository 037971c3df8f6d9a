"""What to say about each way in which collation fails."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from loaderlens.analysis.epochs import comes_from
from loaderlens.collation.batch import collate_settings_of, size_of
from loaderlens.fixes.collate_fn import cast_dtype
from loaderlens.model.structure import (
    VARIES,
    Node,
    channel_dim,
    number_dtype,
    plain_items,
    varying_dims,
)
from loaderlens.rules.collation.fault import Fault
from loaderlens.rules.collation.shared import (
    at,
    collate_name,
    failed_batches,
    is_custom,
)
from loaderlens.rules.failures.in_flight import last_line
from loaderlens.rules.phrases import sample_names
from loaderlens.text.grammar import article, capital, counted, join, plural
from loaderlens.text.structures import (
    column_label,
    dims_text,
    label,
    shape_text,
    size_spans,
    type_family,
    type_text,
)

Words = tuple[str, str, str]
"""A title, a message and advice."""


def _sizes(
    fault: Fault, show: Callable[[tuple[int, ...]], str]
) -> tuple[str, list[tuple[int, ...]]]:
    """Who has which size, against the usual one; and the sizes in the failed batch."""
    sample_fields, first = fault.ctx.analysis.sample_fields, fault.odd_node
    shapes = [
        size_of(node)
        for node in fault.step.column.values()
        if node.shape is not None or node.kind == first.kind
    ]
    common = sample_fields.usual_shape(fault.path, shapes)
    odd = fault.by_group(lambda node: show(size_of(node)))
    by_size = {size_of(node): row for row, node in reversed(fault.odd.items()) if node}
    if common is None and len(by_size) > 4:
        least, most = (
            f"{show(size)} ({sample_names(fault.ctx.recording, [by_size[size]])})"
            for size in (min(by_size), max(by_size))
        )
        return f"anything from {least} to {most}, with no usual size", shapes
    if common is None:
        return odd, shapes
    counts = sample_fields.shape_counts(fault.path) or Counter(shapes)
    return (
        f"{show(common)} in {counts[common]:,} of {counted(counts.total(), 'sample')}, but {odd}",
        shapes,
    )


def _ragged_tensors(fault: Fault) -> Words:
    who, shapes = _sizes(fault, shape_text)
    dims = varying_dims(shapes)
    differs = dims_text(dims)
    if dims and len(dims) == 1:
        differs += f" ({size_spans(shapes)[dims[0]]})" * (len(set(shapes)) > 3)
    message = (
        f"{fault.subject} differs in {differs}: its shape is {who}. Collation stacks the samples "
        "into one tensor, so they must all have the same shape."
    )
    if dims is None:
        advice = "Give every sample the same number of dimensions, with `unsqueeze` or `reshape`."
        if {len(shape) for shape in shapes} == {2, 3}:
            advice += ' For images, `image.convert("RGB")` gives grey ones their channels.'
    elif channel_dim(shapes) is not None:
        advice = 'If these are images, some are grey or transparent: call `image.convert("RGB")`.'
    elif len(dims) > 1:
        advice = "Resize or crop every sample to one shape, or keep them in a list."
    else:
        rest = [int(size) for dim, size in enumerate(shapes[0]) if dim != dims[0]]
        advice = (
            f"Crop or pad every sample to one size in dimension {dims[0]}. If its entries are "
            f"independent, join them with `torch.cat(..., dim={dims[0]})` in a `collate_fn`, or "
            "let the dataset index single entries, which gives batches of "
            f"{shape_text([fault.ctx.shared(failed_batches)[fault.fetch].count, *rest])}."
        )
    return f"{fault.short} has different shapes", message, advice


def _ragged_lists(fault: Fault) -> Words:
    who, _ = _sizes(
        fault, lambda size: "varying lengths" if VARIES in size else counted(size[0], "item")
    )
    message = (
        f"{fault.subject} is a {fault.first.type_name} with {who}. Collation groups a sequence by "
        "position, so all samples need the same length."
    )
    numbers = [item for node in fault.step.column.values() for item in plain_items(node)]
    if numbers and numbers[0].kind == "scalar":
        message += " Even then it would be transposed, not stacked."
        advice = f"Return a tensor of a fixed size{at(fault.path)}: padded, cut short or multi-hot."
    elif fault.path:
        advice = f"Return the same number of items{at(fault.path)} from every sample."
    else:
        advice = "Return the same number of fields from every sample."
    return f"{fault.short} has different lengths", message, advice


def _missing_key(fault: Fault) -> Words:
    having = sum(fault.ctx.analysis.sample_fields.tally(fault.path, type_family).values()) or len(
        fault.step.column
    )
    message = (
        f"{fault.subject} is missing at {fault.who}, while {counted(having, 'sample')} "
        f"{plural(having, 'has', 'have')} it. Collation takes the keys from the first sample of a "
        "batch, and looks each up in all the others."
    )
    if len(fault.step.column) < len(fault.step.odd):
        rows = np.array(list(fault.step.column)) + fault.ctx.recording.first_sample[fault.fetch]
        message += f" Here the exception came first: {sample_names(fault.ctx.recording, rows)}."
    advice = "Give every sample the same keys, with a placeholder where there is no value."
    return f"{fault.short} is missing from some samples", message, advice


def none_advice(path: str) -> str:
    if path:
        return f"Return a placeholder of the usual type{at(path)}, or leave the field out."
    return (
        "Make sure that every path through the dataset's code ends in `return` or `yield` with a "
        "sample. Leave out unusable ones beforehand, as with `Subset(dataset, usable_indices)`."
    )


def _none_value(fault: Fault) -> Words:
    others = fault.others(type_family)
    message = f"{fault.subject} is `None` at {fault.who}" + (f", and {others}." if others else ".")
    message += " Default collation has no rule for `None`, and does not skip it."
    return f"{fault.short} is None", message, none_advice(fault.path)


def _mixed_types(fault: Fault) -> Words:
    others = fault.others(type_family)
    message = f"{fault.subject} is {fault.by_group(lambda node: article(type_text(node)))}"
    message += f", but {others}." if others else "."
    message += f" The first sample of a batch picks the rule for all: {fault.step.text}."
    advice = f"Return the same type{at(fault.path)} from every sample"
    numeric = all(number_dtype(node) or plain_items(node) for node in fault.step.column.values())
    advice += ", for example with `torch.as_tensor(value)`." if numeric else "."
    return f"{fault.short} has different types", message, advice


def _mixed_dtypes(fault: Fault) -> Words:
    collate_settings = collate_settings_of(fault.ctx.analysis, fault.fetch)
    message = (
        f"{fault.subject} is {fault.by_group(lambda node: article(type_text(node)))}, but "
        f"{fault.others(number_dtype) or 'differs in others'}. {capital(fault.step.text)}."
    )
    if "worker" in fault.step.text:
        message += " With `num_workers=0` torch would promote them, silently."
    dtype = (
        cast_dtype(list(fault.step.column.values()), collate_settings)
        or collate_settings.default_dtype
    )
    advice = f"Return `torch.as_tensor(value, dtype=torch.{dtype})`{at(fault.path)}."
    return f"{fault.short} has different dtypes", message, advice


def _unsupported_type(fault: Fault) -> Words:
    node = fault.odd_node
    what = article(type_text(node)) + " dataclass" * ("dataclass" in node.traits)
    if node.kind == "array" and (node.dtype or "").lstrip("<>|")[:1] in ("U", "S"):
        what = "a numpy array of strings"
    what += f" of shape {shape_text(node.shape)}" if node.shape else ""
    message = f"{fault.subject} is {what} at {fault.who}: {fault.step.text}."
    if node.kind not in ("tensor", "array", "scalar"):
        message += (
            " It knows tensors, arrays, numbers, strings, and dicts, lists and tuples of them."
        )
    if "image" in node.traits:
        advice = "Make the image a tensor in the dataset, as `transforms.ToTensor()` does."
    elif node.children:
        names = join((f"`{step.lstrip('.')}`" for step in node.steps), 6)
        advice = f"Return a dict or a `NamedTuple` with the same fields ({names})."
        if comes_from("torch_geometric", fault.ctx.settings.dataset_classes):
            advice = "Batch graphs with `torch_geometric.loader.DataLoader`."
    elif "foreign_byte_order" in node.traits:
        advice = f'Return `array.astype(array.dtype.newbyteorder("="))`{at(fault.path)}.'
    elif node.kind == "array":
        advice = f"Return plain strings (`array.tolist()`) or an array of numbers{at(fault.path)}."
    elif node.type_name in ("Series", "DataFrame"):
        advice = f"Return `torch.tensor(value.to_numpy(dtype='float32'))`{at(fault.path)}."
    elif node.kind == "tensor":
        advice = (
            "Return `tensor.to_dense()`." if "sparse" in node.traits else "Return a plain tensor."
        )
    else:
        advice = f"Return a tensor, a number or `str(value)`{at(fault.path)}."
    return f"{fault.short} has a type that torch cannot batch", message, advice


def _negative_strides(fault: Fault) -> Words:
    message = (
        f"{fault.subject} is a numpy view with a negative stride at {fault.who}. `[::-1]` and "
        "`np.flip` make such views, which read their memory backwards; a tensor cannot do that."
    )
    return (
        f"{fault.short} is a reversed numpy view",
        message,
        f"Return `array.copy()`{at(fault.path)}.",
    )


def _requires_grad(fault: Fault) -> Words:
    message = (
        f"{fault.subject} requires grad at {fault.who}. A worker stacks samples straight into "
        "shared memory, which autograd cannot follow. With `num_workers=0` it would pass."
    )
    advice = (
        f"Compute it under `with torch.no_grad():`, or return `value.detach()`{at(fault.path)}."
    )
    return f"{fault.short} requires grad", message, advice


def _collate_error(fault: Fault) -> Words:
    collated = fault.ctx.shared(failed_batches)[fault.fetch]
    name = collate_name(fault.ctx)
    nodes = list(collated.samples.values())
    message = f"`{name}` raised an error on {counted(collated.count, 'sample')}"
    fields: dict[str, list[Node]] = {}
    for node in nodes:
        for path, leaf in node.leaves():
            fields.setdefault(path, []).append(leaf)
    parts = [f"`{path}` is " * bool(path) + column_label(found) for path, found in fields.items()]
    if {node.kind for node in nodes} == {"none"}:
        message += ", all of them `None`. If it skips those, nothing is left to collate."
        advice = none_advice("")
    else:
        message += f": {join(parts, 6)}." if parts else "."
        lacking = [p for p, node in collated.samples.items() if node.kind == "none"]
        if lacking:
            rows = np.array(lacking) + fault.ctx.recording.first_sample[fault.fetch]
            message += f" {capital(sample_names(fault.ctx.recording, rows))} gave `None`."
        advice = (
            "Call it on these samples outside the loader, where a debugger can stop in it: "
            "it receives a list of samples, not one sample."
        )
        if nodes and not is_custom(fault.ctx):
            advice = (
                f"Return tensors, numbers and strings, not {article(label(nodes[0]))} like this."
            )
    place = last_line(collated.error.frames) if collated.error and is_custom(fault.ctx) else ""
    return f"`{name}` raised an error", message + place, advice


WORDS: dict[str, Callable[[Fault], Words]] = {
    "ragged-tensors": _ragged_tensors,
    "ragged-lists": _ragged_lists,
    "missing-key": _missing_key,
    "none-value": _none_value,
    "mixed-types": _mixed_types,
    "mixed-dtypes": _mixed_dtypes,
    "unsupported-type": _unsupported_type,
    "negative-strides": _negative_strides,
    "requires-grad": _requires_grad,
    "collate-error": _collate_error,
}
