"""Gives each evaluation loader the loaders that it is compared with, as controls of its own.

So its findings are ordinary ones, which every view shows and a saved trace keeps.
"""

import dataclasses
from collections.abc import Sequence

from loaderlens.analysis.splits.leaks import overlaps
from loaderlens.analysis.splits.roles import is_held_out, name_of, role_of
from loaderlens.model.recording import Control, Recording
from loaderlens.model.splits import ALSO_EVALUATED, TRAINED_ON, words_of


def with_partners(recordings: Sequence[Recording], number: int) -> Recording:
    """One of the loaders of a block or a call, which come in order of first use."""
    own = recordings[number]
    if len(recordings) < 2 or role_of(own) != "evaluated":
        return own
    if not (trained := _trained_with(recordings, number)):
        return own
    partners = [Control(TRAINED_ON, each) for each in trained]
    # Those that were evaluated since the last training loader began belong to the same fold.
    named: dict[str | None, Recording] = {}
    for each in reversed(recordings[:number]):
        if role_of(each) == "trained":
            break
        if role_of(each) and is_held_out(each) and _fold(each) == _fold(own):
            named.setdefault(name_of(each), each)
    named.pop(name_of(own), None)
    partners += [Control(ALSO_EVALUATED, each) for each in named.values() if is_held_out(own)]
    return dataclasses.replace(own, controls=(*own.controls, *partners))


def _trained_with(recordings: Sequence[Recording], number: int) -> list[Recording]:
    own = recordings[number]
    places = [n for n, each in enumerate(recordings) if role_of(each) == "trained"]
    if own.about.driver == "trace":
        trained = [recordings[place] for place in places]
        return [each for each in trained if _fold(each) == _fold(own) != []] or trained
    before = [place for place in places if place < number]
    after = [place for place in places if place > number]
    near = [recordings[place] for place in (*before[-1:], *after[:1])]
    if len(near) < 2:
        return near
    # A fold's validation may come before or after its training, and is in all other folds.
    return [min(near, key=lambda each: sum(found.count for found in overlaps(own, each)[:1]))]


def _fold(recording: Recording) -> list[str]:
    return [word for word in words_of(name_of(recording) or "") if word.isdecimal()]
