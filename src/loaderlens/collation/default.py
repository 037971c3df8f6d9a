"""The steps of `default_collate` and `default_convert`, from structures alone.

They follow ``torch/utils/data/_utils/collate.py``. Unlike torch they go on after a fault, so
that one run names every field. Where the real batch is known, it has the last word.
"""

from dataclasses import replace

from loaderlens.collation.default_leaves import (
    CollateSettings,
    Outcome,
    array_fault,
    collate_leaves,
    refuse_mismatched,
    where,
)
from loaderlens.collation.step import CollateFault, Step
from loaderlens.model.structure import (
    EVERY,
    MAX_DEPTH,
    VARIES,
    Node,
    NodeColumn,
    holds_values,
    is_record,
    item_columns,
    key_columns,
    length_of,
    plain_items,
)
from loaderlens.text.structures import column_label, label, size_ranges

_SUPPLY_MISSING_KEYS = ("defaultdict", "Counter")
_REBUILT_AS_LISTS = ("range", "bytearray", "memoryview", "array")
_CUTS = {
    "depth": f"nested deeper than the {MAX_DEPTH} levels that loaderlens follows",
    "cycle": "contains itself, so torch never reaches the bottom",
    "size": "beyond the number of fields that loaderlens follows",
    "unreadable": "could not be read without running its code",
}


def collate_steps(
    samples: NodeColumn, settings: CollateSettings, batch: Node | None = None
) -> list[Step]:
    """What `default_collate` does with these samples; `batch` is what it really returned."""
    walk = _Walk(settings, succeeded=batch is not None)
    if samples:
        walk.collate("", samples, batch, gathered_in="list")
    return walk.steps


def convert_steps(sample: Node, batch: Node | None = None) -> list[Step]:
    """What `default_convert`, which serves ``batch_size=None``, does with one sample."""
    walk = _Walk(CollateSettings(), succeeded=batch is not None)
    walk.convert("", sample, batch)
    return walk.steps


def _child(batch: Node | None, step: str) -> Node | None:
    if batch is None or not batch.children:
        return None
    return batch.children[0] if step == EVERY else batch.child(step)


class _Walk:
    """Goes down a column of structures as torch does, with the real batch beside it if known."""

    def __init__(self, settings: CollateSettings, succeeded: bool) -> None:
        self.settings, self.succeeded = settings, succeeded
        self.steps: list[Step] = []

    def collate(self, path: str, column: NodeColumn, batch: Node | None, gathered_in: str) -> None:
        first = next(iter(column.values()))
        if first.type_name in self.settings.registered:
            text = f"handed to the function for `{first.type_name}` in `default_collate_fn_map`"
            self.add(path, column, Outcome("registered", "unknown", text), batch)
        elif first.kind == "cut" or "unread" in first.traits:
            self.add(path, column, _unknown(first), batch)
        elif first.kind == "mapping":
            self.mapping(path, column, batch)
        elif first.kind in ("sequence", "namedtuple"):
            self.sequence(path, column, batch)
        else:
            self.add(path, column, collate_leaves(column, self.settings, gathered_in), batch)

    def mapping(self, path: str, column: NodeColumn, batch: Node | None) -> None:
        leader, first = next(iter(column.items()))
        outcome = Outcome("by-key", label(first), "collated key by key" + _mapping_remark(first))
        if not first.steps:
            outcome.text = "the first sample has no keys, so the batch has none"
            usable = {p: node for p, node in column.items() if node.kind == "mapping"}
        else:
            usable = refuse_mismatched(outcome, column, lambda node: node.kind == "mapping")
        self.add(path, column, outcome, batch)
        for step, found in key_columns(usable).items():
            if leader not in found:
                if "truncated" not in first.traits:
                    self.steps.append(_dropped(path + step, found, "key"))
                continue
            lacking = [p for p in usable if p not in found and "truncated" not in usable[p].traits]
            supplied = [p for p in lacking if usable[p].type_name in _SUPPLY_MISSING_KEYS]
            if len(supplied) < len(lacking):
                missing = Outcome("failed")
                text = "torch takes the keys from the first sample, and another lacks this one"
                missing.fail(
                    CollateFault.MISSING_KEY, text, tuple(sorted({*lacking} - {*supplied}))
                )
                self.add(path + step, found, missing, None)
            elif supplied:
                text = f"missing in some samples, whose {usable[supplied[0]].type_name} fills it in"
                filled = Outcome("filled", "a default", text, odd=tuple(supplied))
                self.add(path + step, found, filled, None)
            self.collate(path + step, found, _child(batch, step), gathered_in="list")

    def sequence(self, path: str, column: NodeColumn, batch: Node | None) -> None:
        first = next(iter(column.values()))
        length, outcome = length_of(first), _sequence_outcome(first, path, len(column))
        usable = refuse_mismatched(outcome, column, lambda n: n.kind in ("sequence", "namedtuple"))
        lengths = {position: length_of(node) for position, node in usable.items()}
        if first.kind == "namedtuple":
            text = f"`{first.type_name}` needs {length} fields, and another sample has fewer"
            odd = where(usable, lambda node: length_of(node) < length)
            outcome.fail(CollateFault.RAGGED_LISTS, text, odd)
        elif len(set(lengths.values())) > 1 or length == VARIES:
            text = "grouping by position needs one length, but the lengths differ"
            odd = where(usable, lambda node: length_of(node) != length or length == VARIES)
            # Lists that vary within each sample may still agree from sample to sample.
            if len(usable) > 1 and not (self.succeeded and length == VARIES):
                if VARIES not in lengths.values():
                    text += f" ({size_ranges([[size] for size in lengths.values()])} items)"
                outcome.fail(CollateFault.RAGGED_LISTS, text, odd)
        self.add(path, column, outcome, batch)
        ragged = not self.succeeded and outcome.faults and outcome.action == "transposed"
        if not (ragged and plain_items(first)):  # else each position would only repeat the fault
            for step, found in item_columns(usable, path).items():
                self.collate(path + step, found, _child(batch, step), gathered_in="tuple")
        if first.kind == "namedtuple":
            longer = {p: node for p, node in usable.items() if length_of(node) > length}
            for step, found in list(key_columns(longer).items())[length:]:
                self.steps.append(_dropped(path + step, found, "field"))

    def convert(self, path: str, node: Node, batch: Node | None) -> None:
        outcome = Outcome("unchanged", label(node), "passed on as it is")
        opens = node.kind in ("mapping", "sequence", "namedtuple")
        if node.kind == "cut":
            outcome = _unknown(node)
        elif node.kind == "mapping":
            outcome.action, outcome.text = "by-key", "converted key by key"
            if node.type_name == "Counter":
                outcome.text += "; a Counter's values are doubled"
        elif opens:
            outcome = Outcome("by-position", _sequence_after(node), "converted item by item")
            outcome.text += _sequence_remark(node)
        elif "numpy" in node.traits or (node.kind == "array" and _is_converted(node)):
            after = label(Node("tensor", "Tensor", node.dtype, node.shape or ()))
            outcome = Outcome("converted", after, "made a tensor of numpy's dtype")
            if refusal := array_fault(node):
                outcome.fail(*refusal, (0,))
        if not path:
            outcome.text += "; with `batch_size=None` no dimension is added"
        self.add(path, {0: node}, outcome, batch)
        for step, child in zip(node.steps, node.children, strict=True) if opens else ():
            self.convert(path + step, child, _child(batch, step))

    def add(self, path: str, column: NodeColumn, outcome: Outcome, batch: Node | None) -> None:
        before, field = column_label(list(column.values())), path or None
        if outcome.faults and not self.succeeded:
            for step in outcome.faults:
                step = replace(step, field=field, before=before, target=path, column=column)
                self.steps.append(step)
            return
        action, text, odd = outcome.action, outcome.text, outcome.odd
        if outcome.faults:
            # torch indexes or iterates whatever it meets, and some mixtures survive that.
            odd = outcome.faults[0].odd
            action = "unknown" if action == "failed" else action
            text = "; ".join(filter(None, [text, "the samples differ here, but torch took them"]))
        after = label(batch) if batch else outcome.after or "unknown"
        self.steps.append(Step(field, action, before, after, text, path, odd=odd, column=column))


def _unknown(node: Node) -> Outcome:
    reason = _CUTS.get(node.traits[0] if node.traits else "", _CUTS["unreadable"])
    return Outcome("unknown", "unknown", reason)


def _dropped(path: str, column: NodeColumn, noun: str) -> Step:
    text = f"dropped silently: torch takes the {noun}s from the first sample, which lacks this one"
    before = column_label(list(column.values()))
    return Step(path, "dropped", before, "nothing", text, odd=tuple(column), column=column)


def _mapping_remark(node: Node) -> str:
    if node.type_name == "Counter":
        return "; a Counter adds the first sample's counts to every row, so the values are wrong"
    if "truncated" in node.traits:
        return f"; loaderlens follows only the first {len(node.steps)}"
    return ""


def _sequence_outcome(first: Node, path: str, count: int) -> Outcome:
    """What becomes of `count` sequences like the first, if nothing goes wrong."""
    length = length_of(first)
    action, text = "by-position", "collated position by position"
    if first.kind == "namedtuple":
        text = f"collated field by field; stays a `{first.type_name}`"
    elif holds_values(first, path) or (length and not is_record(first, path)):
        size = "n" if length == VARIES else f"{length:,}"
        action = "transposed"
        text = (
            f"transposed: torch groups any sequence by position, so {count:,} × {size} "
            f"becomes {size} × {count:,}"
        )
    return Outcome(action, _sequence_after(first), text + _sequence_remark(first))


def _sequence_remark(node: Node) -> str:
    if node.kind == "sequence" and _result_type(node) != node.type_name:
        return f"; the {node.type_name} comes back as a list"
    return ""


def _result_type(node: Node) -> str:
    becomes_list = "tuple" in node.traits or node.type_name in _REBUILT_AS_LISTS
    return "list" if becomes_list else node.type_name


def _sequence_after(node: Node) -> str:
    if node.kind == "namedtuple":
        return node.type_name
    return label(Node("sequence", _result_type(node), shape=node.shape))


def _is_converted(node: Node) -> bool:
    text_or_object = (node.dtype or "").lstrip("<>|=")[:1] in ("U", "S", "o", "O")
    return not text_or_object and "masked" not in node.traits
