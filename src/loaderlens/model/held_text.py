"""Takes the text of the dataset's attributes out of an inspection that no view will show whole."""

from msgspec.structs import replace

from loaderlens.model.credentials import without_remembered
from loaderlens.model.state import without_keys
from loaderlens.model.steps import InspectedFetch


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
