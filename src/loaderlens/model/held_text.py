"""Takes text that the user's objects merely hold, and no view shows, out of what a trace keeps."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from loaderlens.model.credentials import without_remembered
from loaderlens.model.state import without_keys
from loaderlens.model.steps import InspectedFetch
from loaderlens.model.value_summary import ValueSummary

Data = TypeVar("Data")


def without_held_text(fetch: InspectedFetch) -> InspectedFetch:
    """Text stays where a step made it, a call was given it, or the sample holds it."""
    passed = [fetch.sample]
    for step in fetch.steps:
        passed += step.outputs.values()
        passed += step.inputs.values() if step.kind != "line" else ()
        for call in step.library_calls:
            passed += [*call.inputs.values(), call.result]
    used = set(passed)
    for number in reversed(range(len(fetch.values))):  # parts come before what holds them
        if number in used:
            used.update(fetch.values[number].parts.values())
    values = list(fetch.values)
    for number, value in enumerate(values):
        if value.summary.sort in ("text", "path") and number not in used:
            summary = replace(value.summary, text="", withheld=True)
            values[number] = replace(value, summary=summary)
        elif value.summary.sort == "mapping" and number not in used:
            parts = {without_keys(step): part for step, part in value.parts.items()}
            values[number] = replace(value, summary=replace(value.summary, keys=()), parts=parts)
    steps = tuple(replace(step, source=without_remembered(step.source)) for step in fetch.steps)
    return replace(fetch, steps=steps, values=tuple(values))


def without_inner_text(data: Data) -> Data:
    """In each `ValueSummary`, withhold the text of attributes and dicts. Lists keep theirs."""
    found: Any = data
    if type(found) is tuple:
        found = tuple(map(without_inner_text, found))
    elif type(found) is dict:
        found = {key: without_inner_text(value) for key, value in found.items()}
    elif isinstance(found, Struct):
        fields = {name: getattr(found, name) for name in found.__struct_fields__}
        found = replace(found, **without_inner_text(fields))
    if isinstance(found, ValueSummary) and found.sort != "sequence":
        children = {
            step: replace(part, text="", withheld=True) if part.sort in ("text", "path") else part
            for step, part in found.children.items()
        }
        found = replace(found, children=children)
    return found  # type: ignore[no-any-return]
