"""Names that do not fit the batch: too many, too few, a dict's keys, `enumerate`, or swapped."""

import difflib
from collections.abc import Callable
from math import prod

from loaderlens.model.failure import Code
from loaderlens.model.loop_failure import Access, Cause, Side, Traced
from loaderlens.model.value_summary import ValueSummary
from loaderlens.rules.loop import edits
from loaderlens.rules.loop.scene import Located, Scene, described
from loaderlens.text.grammar import counted, join

_PAIR = "a pair from `enumerate`: a count, and the whole batch"


def failed_unpacking(scene: Scene) -> Cause | None:
    frame, subject = scene.frame, scene.operand("subject")
    located = scene.locate(subject)
    if frame is None or frame.operation != "unpack" or subject is None or located is None:
        return None
    if subject.origin is None or subject.origin.changed:
        return None
    code, names = frame.code, edits.targets_of(frame.code)
    wanted = Side("the line unpacks", f"{counted(len(names), 'name')}: `{code.expression}`")
    if located.part == "pair":
        return Cause(
            "`enumerate` gives two things, not the batch's fields",
            wanted,
            Side("each step gives", _PAIR),
            advice="Put the batch's names in brackets.",
            field="",
            edits=(code.replaced(f"{names[0]}, ({', '.join(names[1:])})"),) if names[2:] else (),
        )
    if located.part == "field" and located.value is None and scene.error == "ValueError":
        more = "more" if "too-many" in scene.signs else "fewer"
        return Cause(
            f"The {scene.unit} has {more} fields than the loop unpacks",
            wanted,
            Side(f"{scene.named(located.field)} has", more),
            "It has one for each thing that a sample holds.",
            "Take it under one name and print it, and then give every field a name.",
            field=located.field,
        )
    if located.part != "field" or located.value is None:
        return misnamed_part(scene, subject, located, wanted)
    value, field = located.value, located.field
    if value.sort == "mapping":
        return _keys_for_values(scene, Located(field, "key", value, Access("unpack", code=code)))
    held = Side(f"{scene.named(field)} is", described(value))
    if value.sort == "sequence" and value.length is not None:
        return _wrong_count(scene, code, wanted, held, located)
    accesses = subject.origin.accesses
    is_second_of_two = [(each.step, each.count) for each in accesses] == [("[1]", 2)]
    if is_second_of_two and scene.feed.code and len(names) == 2:
        return Cause(
            "The loop lacks its `enumerate`",
            wanted,
            held,
            f"The loop's header has already unpacked the {scene.unit}, so its first name holds "
            "field `[0]`, and not a count.",
            "Add `enumerate`.",
            field=field,
            edits=(edits.wrapped(scene.feed.code, "enumerate({})"),),
        )
    is_spare = all(name == "_" for name in names[1:])
    return Cause(
        f"The {scene.unit} is one value, and the loop unpacks {len(names)}",
        wanted,
        held,
        "Unpacking a tensor goes through its rows. Each sample is a single value, with no label."
        if value.sort == "tensor"
        else "",
        f"Take it under one name, or return {len(names)} things for each sample.",
        field=field,
        edits=(code.replaced(names[0]),) if is_spare else (),
    )


def _wrong_count(scene: Scene, code: Code, wanted: Side, held: Side, located: Located) -> Cause:
    assert located.value is not None and located.value.length is not None
    names, length = edits.targets_of(code), located.value.length
    parts = list(located.value.children.values())
    title = f"The {scene.unit} has {counted(length, 'field')}, and the loop unpacks {len(names)}"
    if not scene.feed.default_collate and all(part.length == len(names) for part in parts):
        return Cause(
            "The batch is a list of samples, and the loop unpacks it as fields",
            wanted,
            held,
            "The `collate_fn` gives one item for each sample.",
            "Have it group them by field, as `tuple(zip(*batch))` does.",
            field=located.field,
        )
    fixed: list[str] = []
    if length > len(names):
        advice = "Give every field a name, in the batch's order, with `_` for one that you ignore."
        # Where the largest field is not the first, the names may belong to later fields.
        if _size(parts[0]) == max(map(_size, parts)) and length - len(names) <= 4:
            fixed = [*names, *["_"] * (length - len(names))]
    else:
        advice = f"Unpack only {length}, or have the dataset give the rest too."
        fixed = names[:length] if set(names[length:]) == {"_"} else []
    return Cause(
        title,
        wanted,
        held,
        "A batch has one field for each thing that a sample holds.",
        advice,
        field=located.field,
        edits=(edits.with_targets(code, fixed),) if fixed else (),
    )


def _size(value: ValueSummary) -> int:
    return prod(value.shape) if value.shape is not None else 0


def misnamed_part(scene: Scene, traced: Traced, located: Located, wanted: Side) -> Cause | None:
    """The value is a dict's key or `enumerate`'s count, where the user meant a field."""
    code = located.access.code if located.access else None
    if located.part == "key":
        return _keys_for_values(scene, located, wanted, traced)
    origin = traced.origin
    is_whole_batch = origin is not None and origin.enumerated and len(origin.accesses) == 1
    if located.part == "counter" and code and is_whole_batch:
        names = edits.targets_of(code)
        fits = scene.batch is not None and scene.batch.length == len(names) == 2
        return Cause(
            f"`{traced.name}` is `enumerate`'s count, not a field",
            wanted,
            Side(f"`{code.expression}` is given", _PAIR),
            advice="Name the count first, and put the batch's names in brackets.",
            field="",
            edits=(code.replaced(f"_, ({', '.join(names)})"),) if fits else (),
        )
    if located.part == "pair":
        named = origin and origin.named_at
        return Cause(
            f"`{traced.name}` is `enumerate`'s pair, not the batch",
            wanted,
            Side(f"`{traced.name}` is", _PAIR),
            advice="Give the count a name of its own.",
            field="",
            edits=(named.replaced(f"_, {named.expression}"),) if named else (),
        )
    return None


def _keys_for_values(
    scene: Scene, located: Located, wanted: Side | None = None, traced: Traced | None = None
) -> Cause:
    value, code = located.value, located.access.code if located.access else None
    held = Side(f"{scene.named(located.field)} is", described(value) if value else "a dict")
    got = f" So `{traced.name}` is {described(traced.value)}." if traced and traced.value else ""
    if code is None:
        is_stacked = located.field and scene.feed.default_collate
        return Cause(
            "Iterating a dict gives its keys",
            wanted,
            held,
            "Default collation turns the samples' dicts into one dict of batched values, and not "
            f"into a list of dicts.{got}"
            if is_stacked
            else got.strip(),
            "For a dict for each sample, give the loader `collate_fn=lambda batch: "
            "tuple(zip(*batch))`. Otherwise read its values by key."
            if is_stacked
            else "Read its values by key, or iterate `.values()`.",
            field=located.field,
        )
    names = edits.targets_of(code)
    keys = _keys_for(names, value) if value and edits.can_take_a_line(code) else []
    fixed: tuple[Code, ...] = ()
    if keys:
        picks = ", ".join(f"batch[{key}]" for key in keys)
        fixed = (edits.line_after(code.replaced("batch"), f"{', '.join(names)} = {picks}"),)
    return Cause(
        f"The {scene.unit} is a dict, and unpacking it gives its keys",
        Side("the line unpacks", f"{counted(len(names), 'value')}: `{code.expression}`"),
        held,
        f"Each sample is a dict, and a batch keeps that form.{got}",
        "Keep the dict whole, and read each value by its key.",
        field=located.field,
        edits=fixed,
    )


def _keys_for(names: list[str], mapping: ValueSummary) -> list[str]:
    """A key for each name: those spelt alike, or else the tensors in the dict's order."""
    alike = [difflib.get_close_matches(repr(name), mapping.keys, 1, 0.8) for name in names]
    if all(alike) and len({match[0] for match in alike}) == len(names):
        return [match[0] for match in alike]
    tensors = {
        step[1:-1]: part for step, part in mapping.children.items() if part.shape is not None
    }
    sizes = [_size(part) for part in tensors.values()]
    return list(tensors) if len(sizes) == len(names) and sizes[0] == max(sizes) else []


def swapped_fields(
    scene: Scene, traced: Traced, wanted: Side, fits: Callable[[ValueSummary], bool]
) -> Cause | None:
    """The value is a field of labels or names, and another field is what was wanted."""
    located, origin = scene.locate(traced), traced.origin
    if located is None or origin is None or origin.layers or located.value is None:
        return None
    value = located.value
    is_label = value.sort == "sequence" or prod((value.shape or ())[1:]) == 1
    others = [each for each in scene.fields if each.field != located.field and fits(each.value)]
    if located.part != "field" or not located.field or not is_label or len(others) != 1:
        return None
    (other,) = others
    last = origin.accesses[-1]
    names = edits.targets_of(last.code) if last.code and last.how == "unpack" else []
    steps = [f"[{position}]" for position in range(len(names))]
    fixed: tuple[Code, ...] = ()
    if last.code and located.field in steps and other.field in steps:
        one, two = steps.index(located.field), steps.index(other.field)
        names[one], names[two] = names[two], names[one]
        fixed = (edits.with_targets(last.code, names),)
    order = join(f"`{each.field}` {each.value.form}" for each in scene.fields)
    return Cause(
        "The loop takes the fields in another order than the dataset gives them",
        wanted,
        Side(f"it was given {scene.named(located.field)}, which is", described(value)),
        f"Field `{other.field}` would fit. The {scene.unit} holds {order}.",
        "Swap the names.",
        field=located.field,
        edits=fixed,
    )
