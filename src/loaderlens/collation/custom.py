"""The steps of a custom `collate_fn`: its routes in words, and the faults behind its error."""

from collections.abc import Sequence

from loaderlens.collation.default import collate_steps
from loaderlens.collation.default_leaves import CollateSettings, full_shape
from loaderlens.collation.step import NO_RULE_ERROR, CollateFault, Step
from loaderlens.model.collation import Route
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.structure import (
    EVERY,
    Node,
    NodeColumn,
    length_of,
    node_at,
    number_dtype,
    plain_items,
)
from loaderlens.text.structures import column_label, dims_text, label, shape_text, type_text


def column_at(samples: NodeColumn, path: str) -> NodeColumn:
    return {p: found for p, node in samples.items() if (found := node_at(node, path))}


def route_steps(
    samples: NodeColumn, batch: Node, routes: Sequence[Route], order: Sequence[int] | None
) -> list[Step]:
    steps = [] if order is None else _order_steps(samples, order)
    for route in routes:
        column = {} if route.source is None else column_at(samples, route.source)
        result = None if route.target is None else node_at(batch, route.target)
        absent = "unknown" if route.action == "unknown" else "nothing"
        before = column_label(list(column.values())) if column else absent
        after = label(result) if result else absent
        field, text = route.source or None, _route_text(route, column, result)
        steps.append(Step(field, route.action, before, after, text, route.target, column=column))
    return steps


def refit(route: Route, samples: NodeColumn, batch: Node) -> Route:
    """A route that was seen in another batch, with this batch's sizes."""
    if route.action not in ("stacked", "padded", "truncated") or EVERY in (route.source or ""):
        return route
    shapes = [full_shape(node) for node in column_at(samples, route.source or "").values()]
    row = list(getattr(node_at(batch, route.target or ""), "shape", None) or ())
    if len(row) <= route.batch_dim or {len(shape) for shape in shapes} != {len(row) - 1}:
        return route
    rows = row.pop(route.batch_dim)
    return route.with_sizes(shapes, row, rows)


def faults_behind(error: ErrorInfo, samples: NodeColumn, settings: CollateSettings) -> list[Step]:
    """Default collation's faults, where the error shows that `collate_fn` ran into them too."""
    if not _met_none(error):  # so `collate_fn` has left such samples out
        samples = {position: node for position, node in samples.items() if node.kind != "none"}
    faults = [step for step in collate_steps(samples, settings) if _is_sign_of(error, step)]
    # `collate_fn` may take care of the other ragged fields, and torch names this one's sizes.
    named = [step for step in faults if _is_named(error, step)]
    return named or (faults if len(faults) == 1 else [])


def _met_none(error: ErrorInfo) -> bool:
    return NO_RULE_ERROR in error.message and "NoneType" in error.message


def _is_sign_of(error: ErrorInfo, step: Step) -> bool:
    if step.fault == CollateFault.MISSING_KEY:
        return error.type_name == "KeyError" and step.name.endswith(f"[{error.message}]")
    if step.fault == CollateFault.NONE_VALUE:
        return _met_none(error)
    return step.fault is not None and any(text in error.message for text in step.fault.error_texts)


def _is_named(error: ErrorInfo, step: Step) -> bool:
    nodes = step.column.values()
    if step.fault == CollateFault.RAGGED_TENSORS:
        return len({n.shape for n in nodes if shape_text(n.shape) in error.message}) > 1
    if step.fault == CollateFault.RAGGED_LISTS:
        return any(f"(got {length_of(node)})" in error.message for node in nodes)
    return any(f"{node.type_name}'>" in error.message for node in nodes)


def _order_steps(samples: NodeColumn, order: Sequence[int]) -> list[Step]:
    steps = []
    before, after = f"{len(samples):,} samples", f"{len(order):,} rows"
    kept = set(order)
    if absent := tuple(position for position in samples if position not in kept):
        text = f"`collate_fn` left out {len(absent):,} of the samples"
        steps.append(Step(None, "filtered", before, after, text, odd=absent, column=samples))
    if len(kept) < len(order):
        text = "each sample is a list, and each of its items became a row"
        steps.append(Step(None, "flattened", before, after, text, column=samples))
    if list(order) != sorted(order):
        text = "the rows are not in the order of the samples"
        steps.append(Step(None, "reordered", before, after, text, column=samples))
    return steps


def _route_text(route: Route, column: NodeColumn, result: Node | None) -> str:
    if route.action == "unknown":
        if route.target is None:
            return "unknown: not in the batch as it was; it may have been used for another field"
        how = "found in no field of the samples" if route.source is None else "changed in some way"
        return f"unknown: the values of `{route.target or 'batch'}` were {how}"
    container = result.type_name if result else "list"
    along = f"dimension {route.batch_dim}"
    text = {
        "stacked": f"stacked along a new {along}",
        "padded": f"{_padding_text(route)}, then stacked along a new {along}",
        "truncated": f"cut short in {dims_text(route.dims)} where too long, then stacked",
        "concatenated": f"concatenated along {along}, with no new dimension",
        "offset": f"concatenated along {along}, with an offset added to each sample's numbers",
        "transposed": "transposed: grouped by position, not by sample",
        "kept": f"kept as they are, in a {container}",
        "passed": "passed on as it is",
        "lengths": f"new field `{route.target}`: each sample's size in {dims_text(route.dims)}",
        "mask": f"new field `{route.target}`: a mask that tells values from padding",
        "added": "added by `collate_fn`",
        "dropped": "dropped: not in the batch",
    }[route.action]
    if route.action == "truncated" and route.real < route.total:
        text += f"; the shorter ones {_padding_text(route)}"
    if route.action in ("lengths", "mask", "added", "dropped"):
        return text
    numbers = [item for node in column.values() for item in plain_items(node) or [node]]
    if result and result.dtype and not set(map(number_dtype, numbers)) <= {None, result.dtype}:
        text += f"; cast from {numbers[0].dtype or type_text(numbers[0])} to {result.dtype}"
    if route.source and route.target and not route.source.endswith(route.target):
        text += f"; renamed to `{route.target}`"
    return text


def _padding_text(route: Route) -> str:
    value = f" with {route.pad_value}" if route.pad_value is not None else ""
    share = f" ({1 - route.real / route.total:.0%} is padding)" if route.total else ""
    side = "at the start of" if route.pad_left else "in"
    return f"padded{value} {side} {dims_text(route.dims)}{share}"
