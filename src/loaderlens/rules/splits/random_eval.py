"""Evaluation samples that differ from one fetch to the next."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from loaderlens.analysis.inspections import step_name, where_of
from loaderlens.analysis.splits.refetched import refetched
from loaderlens.analysis.splits.roles import name_of, origins_of
from loaderlens.model.finding import Where
from loaderlens.model.recording import Recording
from loaderlens.model.splits import HeldStep, words_of
from loaderlens.rules import Context, Family, Finding, Kind
from loaderlens.rules.phrases import field_name
from loaderlens.rules.splits.pairs import between, called, variable
from loaderlens.text.grammar import capital, counted, join, plural

RANDOM_EVAL = Kind("random-eval", Family.SPLITS, "warning", view="samples", needs_diagnose=True)

_LIBRARIES = ("torchvision", "timm", "monai", "kornia", "albumentations", "torchaudio")
_ALSO_RANDOM = ("ColorJitter", "AutoAugment", "TrivialAugmentWide", "AugMix", "ElasticTransform")
_STEADY = {"RandomResizedCrop": ("Resize", "CenterCrop"), "RandomCrop": ("CenterCrop",)}
"""What gives the same size as a random crop of torchvision's."""


class _Drawn(NamedTuple):
    names: list[str]
    where: Where | None = None
    several_views: bool = False


@between(RANDOM_EVAL)
def random_eval(ctx: Context, trained: Context) -> Iterator[Finding]:
    recording = ctx.recording
    twice, drawn = refetched(recording), _drawn(recording)
    steps = join((f"`{name}`" for name in drawn.names), limit=4)
    draws = f"{plural(len(drawn.names), 'draws', 'draw')} random numbers"
    field = twice.fields[0] if twice.fields else None
    if len(twice.changed):
        message = (
            f"{len(twice.changed):,} of {counted(len(twice.first), 'sample')} that {called(ctx)} "
            f"fetched twice came out differently, in {field_name(field)}. "
        )
        message += f"{steps} {draws}." if steps else "No random step was identified."
    elif drawn.names and not len(twice.first):
        message = (
            f"The dataset of {called(ctx)} holds {steps}, which {draws}. No sample was fetched "
            "twice, so the effect was not measured."
        )
    else:
        return
    shared = _shared_dataset(ctx, trained)
    if shared:
        message += (
            f" {_reached(ctx, shared[0])} and {_reached(trained, shared[1])} are one object, "
            "so the two splits share a dataset, and a transform set for one is set for both."
        )
    on_purpose = drawn.several_views or "tta" in words_of(name_of(recording) or "")
    code = "" if on_purpose or not variable(ctx) else _steady_code(ctx, drawn.names, shared)
    owner = "a dataset object of its own" if shared else "transforms"
    yield ctx.finding(
        RANDOM_EVAL,
        severity="warning" if len(twice.changed) and steps and not on_purpose else "note",
        title=f"{capital(called(ctx))} is evaluated on random samples",
        message=f"{message} The score then changes from run to run for the same model.",
        advice=f"Give {called(ctx)} {owner} without {steps or 'random steps'}, unless you average "
        "over random views on purpose.",
        code=code,
        field=field,
        where=drawn.where,
        step=drawn.names[0] if drawn.names else None,
        rows=twice.changed,
    )


def _reached(ctx: Context, path: str) -> str:
    return f"`{variable(ctx)}{path}`" if variable(ctx) else f"`{path}` of {called(ctx)}"


def is_random(step: HeldStep) -> bool:
    """By its library's naming, for a step that was not seen at work."""
    library = step.module.partition(".")[0]
    by_name = step.name.startswith("Rand") or step.name in _ALSO_RANDOM
    return library in _LIBRARIES and (by_name if step.by_chance is None else step.by_chance)


def _drawn(recording: Recording) -> _Drawn:
    if not recording.inspections:
        held = origins_of(recording).steps
        return _Drawn(list(dict.fromkeys(step.name for step in held if is_random(step))))
    names: dict[str, Where | None] = {}
    several_views = False
    for fetch in recording.inspections:
        # A callable is named in place of the lines within it.
        around = {step.parent for step in fetch.steps if step.random}
        innermost = [n for n, step in enumerate(fetch.steps) if step.random and n not in around]
        calls: Counter[object] = Counter()
        for number in innermost:
            step = fetch.steps[number]
            parent = step if step.parent is None else fetch.steps[step.parent]
            is_callable = step.kind == "line" and parent.kind in ("transform", "function")
            name = step_name(parent) if is_callable else step.source or step_name(step)
            name = step_name(step) if step.kind != "line" else name
            names.setdefault(name, where_of(fetch, number))
            calls[name, step.line, tuple(step.inputs.values())] += step.passes
        several_views |= max(calls.values(), default=0) > 2
    return _Drawn(list(names), next(iter(names.values()), None), several_views)


def _shared_dataset(ctx: Context, trained: Context) -> tuple[str, str] | None:
    """The paths in both loaders of one dataset object; if there are transforms, of their owner."""
    ours = origins_of(ctx.recording)
    theirs = {token: path for path, token in origins_of(trained.recording).objects.items()}
    owners = {step.owner for step in ours.steps}
    shared = [(path, theirs[token]) for path, token in ours.objects.items() if token in theirs]
    return next((each for each in shared if each[0] in owners or not owners), None)


def _steady_code(ctx: Context, names: list[str], shared: tuple[str, str] | None) -> str:
    """For one `Compose` of torchvision's, in a dataset that can be replaced or is not shared."""
    held = origins_of(ctx.recording).steps
    holders = {(step.owner, step.attribute) for step in held if step.name in names}
    steps = [step for step in held if (step.owner, step.attribute) in holders]
    if len(holders) != 1 or not set(names) <= {step.name for step in steps if is_random(step)}:
        return ""
    first = steps[0]
    is_torchvision = all(step.composed_by.startswith("torchvision") for step in steps)
    if not is_torchvision or (shared and (shared[0] != first.owner or shared[0] == ".dataset")):
        return ""
    if shared and first.owner != ".dataset.dataset":
        return ""
    kept = []
    for step in steps:
        if step.name in _STEADY and "size" in step.parameters:
            kept += [f"T.{name}({step.parameters['size']})" for name in _STEADY[step.name]]
        elif step.name in names and any(part in step.name for part in ("Size", "Crop", "Choice")):
            return ""  # without it the samples may have another size
        elif step.name not in names:
            kept.append(f"steps{step.within}")
    dataset = variable(ctx) + first.owner
    module = "torchvision.transforms" + (".v2" if ".v2" in first.composed_by else "")
    lines = ["import copy"] if shared else []
    lines += [f"import {module} as T", ""]
    lines += [f"{dataset} = copy.copy({dataset})"] if shared else []
    lines += [f"steps = {dataset}.{first.attribute}"]
    lines += [f"{dataset}.{first.attribute} = T.Compose([{', '.join(kept)}])"]
    return "\n".join(lines) if kept else ""
