"""Where few samples among many are odd, the first offer is to mend those or leave them out."""

from loaderlens.analysis.rows import distinct_indices
from loaderlens.collation.batch import size_of
from loaderlens.collation.step import CollateFault
from loaderlens.fixes.roles import Column
from loaderlens.rules.collation.fault_words import Fault
from loaderlens.text.grammar import counted, plural

_USUAL_SHARE = 0.75
_MOST_LISTED = 8
_ANY_LENGTH = {"SequentialSampler", "RandomSampler", "BatchSampler"}
"""The samplers that a DataLoader makes by itself, and so makes anew for a shorter dataset."""


def usual_count(kind: CollateFault, fault: Fault) -> int:
    """How many samples agree at this field, if nearly all do; else 0."""
    fields = fault.ctx.analysis.sample_fields
    total = int(fields.counts.sum())
    if kind in (CollateFault.RAGGED_TENSORS, CollateFault.RAGGED_LISTS):
        shape = fields.usual_shape(fault.path, map(size_of, fault.step.column.values()))
        count = 0 if shape is None else fields.shape_counts(fault.path)[shape]
    elif kind in (CollateFault.MISSING_KEY, CollateFault.NONE_VALUE):
        count = fields.tally(fault.path, lambda node: node.kind != "none")[True]
    else:
        return 0
    return count if count >= _USUAL_SHARE * total else 0


def differs_in_channels(fault: Fault) -> bool:
    column = Column("", [size_of(node) for node in fault.step.column.values()])
    dim = column.channel_dim
    return dim is not None and len({s[dim] if len(s) == 3 else 1 for s in column.shapes}) > 1


def odd_sample_first(kind: CollateFault, fault: Fault, advice: str) -> str:
    count = usual_count(kind, fault)
    # The advice for a sample that is `None` as a whole already says so.
    whole_none = kind == CollateFault.NONE_VALUE and not fault.path
    way_out = _leave_out(kind, fault) if count and not whole_none else ""
    if not way_out:
        return advice
    them = plural(len(fault.odd), "it", "them")
    if differs_in_channels(fault) or kind in (CollateFault.MISSING_KEY, CollateFault.NONE_VALUE):
        return f"{advice} Or leave {fault.who} out{way_out}"
    return (
        f"{counted(count, 'sample')} agree, so look at {fault.who} first. Mend {them}, or leave "
        f"{them} out{way_out} If sizes are meant to differ: {advice[0].lower()}{advice[1:]}"
    )


def _leave_out(kind: CollateFault, fault: Fault) -> str:
    """The end of a sentence, with the code that does so; empty if there is no simple way."""
    ctx = fault.ctx
    if ctx.settings.stream:
        shapes = map(size_of, fault.step.column.values())
        shape = ctx.analysis.sample_fields.usual_shape(fault.path, shapes)
        value = f"sample{fault.path}"
        if kind == CollateFault.RAGGED_TENSORS and shape is not None:
            return f" in `__iter__`: `if {value}.shape != {shape}: continue`."
        if kind == CollateFault.RAGGED_LISTS and shape:
            return f" in `__iter__`: `if len({value}) != {shape[0]}: continue`."
        return ""
    indices = distinct_indices(ctx.recording, fault.rows)
    plain = 0 < len(indices) <= _MOST_LISTED and all(type(index) is int for index in indices)
    if not plain or any(sampler.name not in _ANY_LENGTH for sampler in ctx.settings.samplers):
        return ""
    kept = f"[i for i in range(len(dataset)) if i not in {sorted(indices)}]"
    more = "" if ctx.recording.complete else " `loaderlens.scan(dataset)` looks for more like it."
    return f": `dataset = torch.utils.data.Subset(dataset, {kept})`.{more}"
