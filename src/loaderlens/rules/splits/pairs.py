"""Rules that take two contexts: that of an evaluation loader, and that of another split."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps

from loaderlens.analysis.analysis import Analysis
from loaderlens.analysis.splits.roles import controls_named, is_held_out, name_of
from loaderlens.model.splits import ALSO_EVALUATED, TRAINED_ON
from loaderlens.rules import Finding, Kind
from loaderlens.rules.context import Context, Rule

PairCheck = Callable[[Context, Context], Iterable[Finding]]


def between(kind: Kind, *, also_evaluated: bool = False) -> Callable[[PairCheck], Rule]:
    """Run ``check(evaluated, trained)`` for each training loader that it is compared with.

    With `also_evaluated`, it also runs for the other evaluation loaders. Those give notes, as does
    a loader that is not known to be held out.
    """

    def make_rule(check: PairCheck) -> Rule:
        @wraps(check)
        def each_pair(ctx: Context) -> Iterator[Finding]:
            said = set()
            for role, other in ctx.shared(_partners):
                if role == TRAINED_ON or also_evaluated:
                    for finding in check(ctx, other):
                        if finding.title not in said:
                            said.add(finding.title)
                            is_sure = role == TRAINED_ON and is_held_out(ctx.recording)
                            yield finding if is_sure else replace(finding, severity="note")

        return Rule(each_pair, (kind,))

    return make_rule


def _partners(ctx: Context) -> list[tuple[str, Context]]:
    return [
        (role, Context(Analysis(recording)))
        for role in (TRAINED_ON, ALSO_EVALUATED)
        for recording in controls_named(ctx.recording, role)
        if recording.epochs and ctx.recording.epochs
    ]


def called(ctx: Context) -> str:
    """A loader as a message names it."""
    name = name_of(ctx.recording)
    return f"`{name}`" if name else f"the loader at {ctx.recording.site or 'an unknown line'}"


def variable(ctx: Context) -> str:
    """A loader as the user's code spells it. Empty if no variable was seen to hold it."""
    return ctx.recording.epochs[0].caller.variable
