"""Questions about the steps of one inspected fetch."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.finding import Where
from loaderlens.model.steps import RESULT, SKETCH_SIDE, InspectedFetch, Step, Value

Flip = Literal["left-right", "upside-down", "both"]

_NOTABLE_SECONDS = 1e-3
_NOTABLE_SHARE = 0.1


def shown_steps(fetch: InspectedFetch) -> list[int]:
    """All but the lines that changed nothing, called nothing, drew nothing and took no time."""
    parents = {step.parent for step in fetch.steps}
    slow = max(_NOTABLE_SECONDS, _NOTABLE_SHARE * (fetch.duration or 0))
    return [
        number
        for number, step in enumerate(fetch.steps)
        if step.kind != "line"
        or number in parents
        or any((_makes_a_value(step), step.random, step.raised, step.unfinished))
        or (step.duration or 0) >= slow
    ]


def _makes_a_value(line: Step) -> bool:
    """``return image`` only hands one on."""
    handed_on = line.outputs.keys() == {RESULT} and line.outputs[RESULT] in line.inputs.values()
    return bool(line.outputs) and not handed_on


def step_name(step: Step) -> str:
    """A line that sets no variable goes by its text."""
    return step.name or step.source.partition("\n")[0] or f"line {step.line}"


def leaves(fetch: InspectedFetch, named: dict[str, int]) -> dict[str, int]:
    """A step's inputs or outputs with their containers opened, by name and path."""
    found: dict[str, int] = {}
    for name, value in named.items():
        found |= fetch.leaves(value, "" if name == RESULT else name)
    return found


def where_of(fetch: InspectedFetch, step: int) -> Where | None:
    """The user's line that this step is, or that led to it; else where the user defined it."""
    around = [fetch.steps[number] for number in (step, *fetch.ancestors(step))]
    lines = [each for each in around if each.kind == "line"] or around
    return Where(lines[0].file, lines[0].line) if lines[0].file else None


def draws_for_one_picture(fetch: InspectedFetch) -> bool:
    """The sample has several pictures, and a random step did not get them together."""

    def pictures(named: dict[str, int]) -> int:
        return sum(bool(fetch.values[value].sketch) for value in set(named.values()))

    return pictures(fetch.fields) > 1 and any(
        step.random and pictures(leaves(fetch, step.inputs)) == 1 for step in fetch.steps
    )


def same_content(first: Value, second: Value) -> bool:
    known = first.fingerprint != 0
    return known and (first.fingerprint, first.summary) == (second.fingerprint, second.summary)


def sketch_of(value: Value) -> NDArray[np.uint8] | None:
    if len(value.sketch) != SKETCH_SIDE**2:
        return None
    return np.frombuffer(value.sketch, np.uint8).reshape(SKETCH_SIDE, SKETCH_SIDE)


def flip_between(before: Value, after: Value) -> Flip | None:
    """How `after` mirrors `before`, if it is nothing but that."""
    old, new = sketch_of(before), sketch_of(after)
    if old is None or new is None or np.array_equal(old, new):
        return None
    axes: dict[Flip, tuple[int, ...]] = {"left-right": (1,), "upside-down": (0,), "both": (0, 1)}
    return next((flip for flip in axes if np.array_equal(np.flip(old, axes[flip]), new)), None)
