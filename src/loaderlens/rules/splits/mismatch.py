"""A field that is prepared in one way for training and in another for evaluation."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from loaderlens.analysis.batch_values import MeasuredField
from loaderlens.analysis.inspections import leaves, step_name, where_of
from loaderlens.analysis.splits.fields import channels_of, range_text
from loaderlens.analysis.splits.roles import origins_of
from loaderlens.model.finding import Where
from loaderlens.model.recording import Recording
from loaderlens.model.splits import HeldStep
from loaderlens.model.steps import InspectedFetch, Step
from loaderlens.rules import Context, Family, Finding, Kind
from loaderlens.rules.phrases import field_name
from loaderlens.rules.splits.pairs import between, called, variable
from loaderlens.rules.splits.random_eval import is_random
from loaderlens.text.grammar import capital, join

SPLIT_MISMATCH = Kind("split-mismatch", Family.SPLITS, "warning", needs_diagnose=True)

_NOTABLE, _LARGE, _UNEXPLAINABLE = 1.5, 4, 20
"""Ratios of two spreads. Augmentation stays below the second, and drift in data below the third."""
_FEWEST_NUMBERS = 32
_CONVERTING = ("Normal", "Scale", "ToTensor", "Dtype", "ToFloat", "Grayscale")
"""Parts of the names that libraries give to steps which change scale, dtype or channels."""


class _Conversion(NamedTuple):
    text: str
    name: str
    where: Where | None = None


@between(SPLIT_MISMATCH)
def split_mismatch(ctx: Context, trained: Context) -> Iterator[Finding]:
    theirs = trained.analysis.batch_values.fields
    for path, own in ctx.analysis.batch_values.fields.items():
        if path in theirs and (finding := _compare(ctx, trained, own, theirs[path])):
            yield finding


def _compare(
    ctx: Context, trained: Context, own: MeasuredField, other: MeasuredField
) -> Finding | None:
    if own.one_per_sample != other.one_per_sample:
        return None  # as MixUp's soft labels beside plain ones
    ours, theirs = _conversions(ctx.recording), _conversions(trained.recording)
    missing = [step for key, step in theirs.items() if key not in ours]
    extra = [step for key, step in ours.items() if key not in theirs]
    if own.one_per_sample:
        missing = extra = []
    ratio, shift = _difference(own, other)
    channels = channels_of(ctx.recording, own.path), channels_of(trained.recording, own.path)
    is_sure = True
    if None not in channels and channels[0] != channels[1]:
        what, sides = "channels", [f"has {count} channels" for count in channels]
        sides = [side.replace("1 channels", "1 channel") for side in sides]
    elif set(own.dtypes).isdisjoint(other.dtypes) and not own.one_per_sample:
        what = "dtype"
        sides = [f"is {join(each.dtypes)}, from {range_text(each)}," for each in (own, other)]
        is_sure = own.is_float or other.is_float
    elif ratio >= _LARGE or ((missing or extra) and (ratio >= _NOTABLE or shift >= 0.5)):
        what, sides = "scale", [f"spans {range_text(each)}" for each in (own, other)]
        is_sure = bool(missing or extra) or (ratio >= _UNEXPLAINABLE and not own.one_per_sample)
    elif _is_unit(own) != _is_unit(other) and ratio >= 2 and shift >= 1:
        what, sides = "scale", [f"spans {range_text(each)}" for each in (own, other)]
        is_sure = False
    else:
        return None
    causes = [
        f" {capital(called(side))} lacks {join((f'`{step.text}`' for step in steps), limit=3)}."
        for side, steps in ((ctx, missing), (trained, extra))
        if steps
    ]
    blamed = next(iter(missing + extra), None)
    return ctx.finding(
        SPLIT_MISMATCH,
        severity="warning" if is_sure else "note",
        title=f"{capital(field_name(own.path))} differs in {what} between the splits",
        message=f"{capital(field_name(own.path))} {sides[1]} in {called(trained)}, but {sides[0]} "
        f"in {called(ctx)}.{''.join(causes)} The model is evaluated on input that is unlike what "
        "it learned from.",
        advice=f"Prepare {called(ctx)} with the same steps and numbers as {called(trained)}, less "
        "the random ones. Take any mean and spread from the training data alone.",
        code=_normalize_code(ctx, trained) if what == "scale" and len(missing) == 1 else "",
        field=own.path,
        where=blamed.where if blamed else None,
        step=blamed.name if blamed else None,
    )


def _difference(own: MeasuredField, other: MeasuredField) -> tuple[float, float]:
    """The ratio of the spreads, and the distance of the means in the smaller spread."""
    first, second = own.statistics, other.statistics
    low, high = sorted((first.std, second.std))
    enough = min(first.count, second.count) >= _FEWEST_NUMBERS
    if not (own.is_float and other.is_float and enough and low > 0 and math.isfinite(high)):
        return 1, 0
    return high / low, abs(first.mean - second.mean) / low


def _is_unit(field: MeasuredField) -> bool:
    return (field.statistics.minimum or 0) >= 0 and (field.statistics.maximum or 0) <= 1


def _conversions(recording: Recording) -> dict[str, _Conversion]:
    """The steps that are not random and change scale, dtype or channels, by what they are."""
    found = {}
    for held in origins_of(recording).steps:
        if any(part in held.name for part in _CONVERTING) and not is_random(held):
            found[_call(held)] = _Conversion(_call(held), held.name)
    by_name = {each.name: key for key, each in found.items()}
    for fetch in recording.inspections:
        converting = [n for n, step in enumerate(fetch.steps) if _converts(fetch, step)]
        around = {outer for number in converting for outer in fetch.ancestors(number)}
        for number in converting:
            step = fetch.steps[number]
            if number not in around and not step.random:
                name = step_name(step)
                key = step.source if step.kind == "line" else by_name.get(name, name)
                found[key] = _Conversion(key, name, where_of(fetch, number))
    return found


def _converts(fetch: InspectedFetch, step: Step) -> bool:
    given, made = (
        [fetch.values[number].summary for number in leaves(fetch, named).values()]
        for named in (step.inputs, step.outputs)
    )
    for after in made:
        alike = [each for each in given if each.shape and each.shape == after.shape]
        spans = [
            (each.minimum, each.maximum - each.minimum)
            for each in (after, *alike[:1])
            if each.minimum is not None and each.maximum is not None
        ]
        if len(spans) == 2 and min(spans[0][1], spans[1][1]) > 0:
            (start, span), (old_start, old_span) = spans
            stretched = max(span / old_span, old_span / span) >= _NOTABLE
            if stretched or abs(start - old_start) > old_span / 4 or after.dtype != alike[0].dtype:
                return True
    return False


def _call(step: HeldStep) -> str:
    numbers = {name: step.parameters[name] for name in ("mean", "std") if name in step.parameters}
    arguments = ", ".join(f"{name}={value}" for name, value in numbers.items())
    return f"{step.name}({arguments})" if arguments else step.name


def _normalize_code(ctx: Context, trained: Context) -> str:
    """Where torchvision's `Normalize` ends the training steps, and is all that is lacking."""
    ours = [step for step in origins_of(ctx.recording).steps if not is_random(step)]
    theirs = [step for step in origins_of(trained.recording).steps if not is_random(step)]
    holders = {(step.owner, step.attribute) for step in ours}
    if len(holders) != 1 or not theirs or any(step.name == "Normalize" for step in ours):
        return ""
    last = theirs[-1]
    shared = set(origins_of(trained.recording).objects.values())
    is_own = origins_of(ctx.recording).objects.get(ours[0].owner) not in shared
    if last.name != "Normalize" or not last.module.startswith("torchvision") or not is_own:
        return ""
    if not variable(ctx) or not {"mean", "std"} <= set(last.parameters):
        return ""
    module = "torchvision.transforms" + (".v2" if ".v2" in last.module else "")
    held = f"{variable(ctx)}{ours[0].owner}.{ours[0].attribute}"
    return f"import {module} as T\n\n{held} = T.Compose([{held}, T.{_call(last)}])"
