"""How the steps of a fetch moved a picture's pixels, and by which random draws."""

from dataclasses import dataclass, field

from loaderlens.analysis.lineage import Change, Lineage
from loaderlens.analysis.pictures import UNTURNED, joined_turn, likeness, plane
from loaderlens.model.steps import InspectedFetch

_ALIKE = 0.9
_UNMOVED = 0.97
_AS_GOOD = 0.05


@dataclass
class Geometry:
    """
    Attributes
    ----------
    turns, flips
        The flips or quarter turns that it may have had in all; the changes that surely made one.
    moves
        The changes that cropped, warped or rotated it.
    unclear
        The changes that altered it past telling whether they also moved it.
    draws
        The states from which all of its changes drew.
    """

    turns: set[str] = field(default_factory=lambda: {UNTURNED})
    flips: list[Change] = field(default_factory=list)
    moves: list[Change] = field(default_factory=list)
    unclear: list[Change] = field(default_factory=list)
    draws: set[int] = field(default_factory=set)


def geometry_of(lineage: Lineage, value: int) -> Geometry:
    found = Geometry()
    for change in lineage.history(value):
        found.draws |= draws_of(lineage.fetch, change)
        alike = likeness(change.before, change.after)
        best = max(alike.values(), default=0)
        parameters = change.step.parameters
        resamples = "interpolation" in parameters or "padding_mode" in parameters
        is_reshaped = plane(change.before) != plane(change.after)
        # The few points of a sketch can miss the fine lines of a mask that was only resized.
        if not change.step.random and {"size", "interpolation"} <= parameters.keys():
            continue
        if best >= (_UNMOVED if change.step.random and (resamples or is_reshaped) else _ALIKE):
            # The less a change alters the picture, the surer its turn is.
            margin = min(_AS_GOOD, 2 * (1 - best) + 1e-6)
            turns = {turn for turn, score in alike.items() if score >= best - margin}
            found.turns = {joined_turn(old, new) for old in found.turns for new in turns}
            found.flips += [] if UNTURNED in turns else [change]
        elif resamples or is_reshaped:
            found.moves.append(change)
        else:
            found.unclear.append(change)
    return found


def draws_of(fetch: InspectedFetch, change: Change) -> set[int]:
    """The states that its step drew from, and those that the numbers which it reads came from."""
    step = change.step
    # A line also counts as random if only a transform that it calls is.
    inner = [each for each in fetch.steps if each.parent == change.number and change.is_users]
    drew = step.random and not any(each.random for each in inner)
    states = {step.random_state} if drew else set()
    unset = {name for name, value in step.inputs.items() if not fetch.values[value].sketch}
    for earlier in reversed(fetch.steps[: change.number] if step.kind == "line" else ()):
        if earlier.parent == step.parent and not unset.isdisjoint(earlier.outputs):
            unset -= earlier.outputs.keys()
            states |= {earlier.random_state} if earlier.random else set()
    return states


def is_by_chance(fetch: InspectedFetch, change: Change) -> bool:
    """It drew, or it is the first line under an `if` that drew."""
    before = [step for step in fetch.steps[: change.number] if step.parent == change.step.parent]
    is_chosen = bool(before) and before[-1].random and before[-1].source.startswith("if ")
    return is_chosen or bool(draws_of(fetch, change))
