"""Ids that an embedding has no row for, and sequences longer than its table of positions."""

from loaderlens.model.loop_failure import Cause, Side
from loaderlens.rules.loop import axes
from loaderlens.rules.loop.layers import cast_edits, outside
from loaderlens.rules.loop.scene import Scene, described, shape_of
from loaderlens.text.grammar import capital


def refused_ids(scene: Scene) -> Cause | None:
    call, given = scene.call, scene.input
    if call is None or given is None or shape_of(given) is None:
        return None
    value, located = given.value, scene.locate(given)
    size = axes.setting(call, "num_embeddings")
    if value is None or size is None or located is None:
        return None
    if "dtype" in scene.signs:
        is_whole = all(
            float(each).is_integer() for each in (value.minimum or 0, value.maximum or 0)
        )
        return Cause(
            f"{capital(scene.named(located.field))} is {value.dtype}, and an embedding takes ids",
            Side(f"`{call.name}` wants", "whole numbers, as int64"),
            scene.holds(given, contents=True),
            "`torch.Tensor(...)` makes floats of anything. `torch.tensor(...)` keeps integers.",
            "Make them int64." if is_whole else "Fractions are no ids: give them to a `Linear`.",
            field=located.field,
            edits=cast_edits(scene, given, ".long()") if is_whole else (),
        )
    if scene.error != "IndexError" and value.maximum is None:
        return None
    if value.maximum is not None and 0 <= (value.minimum or 0) <= value.maximum < size:
        return None
    is_negative = (value.minimum or 0) < 0
    stored = scene.feed.stored.get(located.field, value)
    least = f", at least {int(stored.maximum) + 1:,}" if stored.maximum is not None else ""
    return Cause(
        f"{capital(scene.named(located.field))} holds ids that the embedding lacks",
        Side(f"`{call.name}` wants", f"ids from 0 to {size - 1:,}"),
        scene.holds(given, contents=True),
        "An id is a row of the table, so it needs one row more than the largest id, however few "
        "ids are in use.",
        "Pad with an id of the table, not with a negative number."
        if is_negative
        else f"Size the table by the largest id of all the data{least}, counting padding and added "
        "tokens; or renumber the ids from 0. For a trained model, use its own tokenizer.",
        field=located.field,
        positions=outside(given, 0, size - 1),
    )


def too_long(scene: Scene) -> Cause | None:
    """Positions are counted inside the model, up to the length of a field."""
    call, given = scene.call, scene.input
    if call is None or given is None or given.value is None or not given.value.shape:
        return None
    size, length = axes.setting(call, "num_embeddings"), given.value.shape[-1]
    if table := call.weights.get("position_ids"):  # Hugging Face's buffer
        size = (table.shape or (0,))[-1]
    elif given.origin or (given.value.minimum, given.value.maximum) != (0, length - 1):
        return None
    fields = [each for each in scene.fields if (each.value.shape or ())[1:2] == (length,)]
    if size is None or length <= size or not fields:
        return None
    return Cause(
        "The sequences are longer than the model's table of positions",
        Side(f"`{call.name}` has", f"{size:,} positions"),
        Side(f"{scene.named(fields[0].field)} is", described(fields[0].value)),
        advice=f"Cut each sequence to {size:,} tokens in the dataset or the tokenizer.",
        field=fields[0].field,
    )
