"""Which value of an inspected fetch was made from which."""

import re
from dataclasses import dataclass
from functools import cached_property

from loaderlens.analysis.inspections import leaves
from loaderlens.analysis.pictures import channels, is_class_map, is_picture, likeness, plane
from loaderlens.model.steps import InspectedFetch, LibraryCall, Step, Value


@dataclass(frozen=True)
class Change:
    """One picture made from another, by step `number` or by a library's function within it."""

    before: Value
    after: Value
    number: int
    step: Step
    call: LibraryCall | None
    source: int
    result: int

    @property
    def is_users(self) -> bool:
        """Its step is a line or a lambda, whose text is known."""
        return bool(self.step.source)


@dataclass(frozen=True)
class _Making:
    """`given` has the values that went into it, with their names; `taken`, those used up before."""

    step: int | None
    name: str
    given: list[tuple[str, int]]
    taken: frozenset[int] = frozenset()
    call: LibraryCall | None = None


class Lineage:
    """Only whole lines and calls are seen, so within a line a picture's source is the likest."""

    def __init__(self, fetch: InspectedFetch) -> None:
        self.fetch = fetch
        self._makings: dict[int, _Making] = {}
        self._children: dict[int | None, list[int]] = {}
        self._changes: dict[int, Change | None] = {}
        for number, step in enumerate(fetch.steps):
            self._children.setdefault(step.parent, []).append(number)
        for number in self._children.get(None, ()):
            self._read_step(number)

    def _read_step(self, number: int) -> None:
        fetch, step = self.fetch, self.fetch.steps[number]
        inputs = list(leaves(fetch, step.inputs | step.picked).items())
        inner = [(child, None) for child in self._children.get(number, ())]
        parts: list[tuple[int, LibraryCall | None]] = [*inner]
        parts += [(number, call) for call in step.library_calls]
        exchanges = [(part, call, *self._exchange(part, call)) for part, call in parts]
        known = inputs + [pair for *_, got in exchanges for pair in got]
        seen = {value for _, value in inputs}
        for value in seen:  # what nothing has made by now was there before the fetch
            self._makings.setdefault(value, _Making(None, "", []))
        # Values are numbered as they are first seen, which orders calls among the steps within.
        exchanges.sort(key=lambda each: max((value for _, value in each[3]), default=0))
        taken: set[int] = set()
        for part, call, put, got in exchanges:
            for name, value in put:
                if value not in seen and (call or fetch.steps[part].kind != "line"):
                    self._note(value, _Making(number, name, known, frozenset(taken)))
            if call is None:
                self._read_step(part)
            for name, value in got if call else ():
                self._note(value, _Making(number, name, put, call=call))
            seen |= {value for _, value in got}
            taken |= {value for _, value in put} - {value for _, value in got}
        for name, value in leaves(fetch, step.outputs).items():
            self._note(value, _Making(number, name, known, frozenset(taken)))

    def _exchange(
        self, number: int, call: LibraryCall | None
    ) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
        """What went into a step or call, and what came out."""
        step = self.fetch.steps[number]
        put, got = step.inputs, step.outputs
        if call:
            put, got = call.inputs, {} if call.result is None else {"": call.result}
        return list(leaves(self.fetch, put).items()), list(leaves(self.fetch, got).items())

    def _note(self, value: int, making: _Making) -> None:
        picked = () if making.step is None else self.fetch.steps[making.step].picked.values()
        earlier = [(name, n) for name, n in making.given if n < value or n in picked]
        if value not in self._makings:
            self._makings[value] = _Making(
                making.step, making.name, earlier, making.taken, making.call
            )

    def sources(self, value: int) -> set[int]:
        """It, and every value that it may have been made from."""
        found, waiting = set(), list(self.fetch.leaves(value).values())
        while waiting:
            if (number := waiting.pop()) not in found:
                found.add(number)
                making = self._makings.get(number)
                waiting += [given for _, given in making.given] if making else []
        return found

    def maker(self, value: int) -> int | None:
        return self._makings[value].step if value in self._makings else None

    def history(self, value: int) -> list[Change]:
        """How a picture came to be, from its first sight on."""
        changes: list[Change] = []
        while change := self._change(value):
            changes.append(change)
            value = change.source
        return changes[::-1]

    def first_form(self, value: int) -> int:
        history = self.history(value)
        return history[0].source if history else value

    def _change(self, value: int) -> Change | None:
        if value not in self._changes:
            self._changes[value] = self._likeliest_change(value)
        return self._changes[value]

    def _likeliest_change(self, value: int) -> Change | None:
        values, making = self.fetch.values, self._makings.get(value)
        after = values[value]
        if making is None or making.step is None or not is_picture(after):
            return None

        def score(candidate: tuple[str, int]) -> tuple[float, int]:
            name, number = candidate
            before = values[number]
            points = max(likeness(before, after).values(), default=0)
            points += 0.6 * (channels(before) == channels(after))
            points += 0.3 * (plane(before) == plane(after))
            points += 0.5 * bool(before.summary.distinct and after.summary.distinct)
            points += 0.5 * (_last_word(name) == _last_word(making.name) != "")
            return points - 0.7 * (number in making.taken), number

        candidates = [
            (name, number) for name, number in making.given if _can_become(values[number], after)
        ]
        if not candidates:
            return None
        _, source = max(candidates, key=score)
        step = self.fetch.steps[making.step]
        return Change(values[source], after, making.step, step, making.call, source, value)

    @cached_property
    def pictures(self) -> dict[str, int]:
        """The fields that are pictures."""
        values = self.fetch.values
        return {path: n for path, n in self.fetch.fields.items() if is_picture(values[n])}


def _can_become(before: Value, after: Value) -> bool:
    """One picture is no form of a whole stack, and a photograph and a mask none of each other."""
    for one, other in ((before, after), (after, before)):
        if channels(one) > 1 and one.sketch and not one.summary.distinct and is_class_map(other):
            return False
    return is_picture(before) and len(plane(before)) <= len(plane(after))


def _last_word(name: str) -> str:
    return "".join(re.findall(r"\w+", name)[-1:])
