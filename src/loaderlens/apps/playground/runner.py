"""Runs loaders for the playground, and leaves nothing of them behind."""

import dataclasses
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from torch.utils.data import DataLoader, IterableDataset

from loaderlens.api.trace import Trace
from loaderlens.api.traced_loader import TracedDataLoader
from loaderlens.apps.playground.settings import (
    DEFAULT,
    MAX_SEED,
    NAMES,
    SUGGESTED,
    Settings,
    Subject,
)
from loaderlens.fixes.trial import SuggestedFunction
from loaderlens.model.recording import Recording
from loaderlens.model.text import clip, name_of, safe_str
from loaderlens.record import torch_hooks
from loaderlens.record.options import Options
from loaderlens.run.driver import Limits, drive
from loaderlens.run.loader_spec import LoaderSpec, is_dataset, new_generator
from loaderlens.run.proof.rerun import Rerunner
from loaderlens.values.rng import seeded

_MAX_WARNINGS = 5
_CONTROLLED = {*NAMES, "generator", "multiprocessing_context"}


class Run(NamedTuple):
    """One run of the loader. `remarks` are sentences about it, and `warnings` are Python's."""

    trace: Trace
    seconds: float
    warnings: list[str]
    remarks: list[str]


class LoaderRunner:
    """Makes and traces a fresh loader for each position of the controls.

    Parameters
    ----------
    given
        A dataset, a loader, or a function that makes either.
    variables
        The caller's, so that the code on show can use their names.

    Attributes
    ----------
    opening : dict
        The given loader's own settings, where the controls start.
    """

    def __init__(
        self, given: Any, variables: Mapping[str, Any], limits: Limits, options: Options
    ) -> None:
        self._given, self._limits, self._options = given, limits, options
        self._is_factory = callable(given) and not is_dataset(given)
        self._variables = variables
        self._collate_fns: dict[str, Any] = {}
        self._has_delivered = False
        with seeded(0):
            made = given() if self._is_factory else given
            spec = _spec_of(made)
        self.subject = self._describe(made, spec)
        self.opening = _settings_of(spec)
        self._loaders_own = None
        if "collate_fn" in spec.arguments:
            fallback = f"{self._loader_name()}.collate_fn"
            self._loaders_own = self.adopt(spec.arguments["collate_fn"], expression=fallback)
            self.opening["collate_fn"] = self._loaders_own

    def adopt(
        self, collate_fn: Callable[..., Any], name: str | None = None, expression: str = ""
    ) -> str:
        """Add a function to the menu, and return its name there.

        The code on show calls it by the caller's variable, or else by `expression`.
        """
        known = [each for each, function in self._collate_fns.items() if function is collate_fn]
        if known and name is None:
            return known[0]
        name = name or self._name(collate_fn, name_of(collate_fn))
        while name in (DEFAULT, SUGGESTED, *self._collate_fns):
            name += "′"
        self._collate_fns[name] = collate_fn
        expression = self._name(collate_fn, expression or _identifier(collate_fn, "collate_fn"))
        expressions = {**self.subject.collate_fns, name: expression}
        self.subject = dataclasses.replace(self.subject, collate_fns=expressions)
        return name

    def run(self, settings: Settings, suggestion: str, outdated: Callable[[], bool]) -> Run:
        """Raises if no loader can be made. Gives up early once `outdated` says so."""

        def give_up_if_outdated(*_progress: Any) -> None:
            if outdated():
                raise KeyboardInterrupt  # which the driver takes as the end of the run

        began = time.perf_counter()
        limits = dataclasses.replace(self._limits, epochs=settings.epochs)
        with seeded(settings.seed), warnings.catch_warnings(record=True) as caught:
            spec = _spec_of(self._given() if self._is_factory else self._given)
            choices = {**self._collate_fns, SUGGESTED: SuggestedFunction(suggestion)}
            if self._loaders_own is not None:
                choices[self._loaders_own] = spec.arguments.get("collate_fn")  # a factory's is new
            loader = build_loader(spec, settings, choices.get(settings.collate_fn))
            try:
                loader_recorder = drive(loader, limits, self._options, give_up_if_outdated)
            finally:
                torch_hooks.shut_down_persistent_workers(loader)
        took = time.perf_counter() - began
        rerunner = Rerunner(loader, limits, self._options, seed=settings.seed)
        trace = Trace(loader_recorder.recording(), loader_recorder.first_error(), rerunner=rerunner)
        return Run(trace, took, _summed_up(caught), self._remarks(trace.recording))

    def _remarks(self, recording: Recording) -> list[str]:
        remarks = []
        endings = {epoch.ending for epoch in recording.epochs if not epoch.finished}
        for limit in ("max_batches", "max_seconds"):
            if limit in endings:
                remarks.append(
                    f"The playground stops at `{limit}={getattr(self._limits, limit):g}`. Pass a "
                    "larger one to `playground` to see more."
                )
        empty = not len(recording.samples) and recording.complete and recording.settings.stream
        if empty and self._has_delivered and not self._is_factory:
            remarks.append(
                "The dataset gave samples before, and none now: an earlier run used it up. Pass a "
                "function that makes a fresh one, as in `playground(lambda: MyDataset(...))`."
            )
        self._has_delivered |= bool(len(recording.samples))
        return remarks

    def _name(self, thing: Any, fallback: str) -> str:
        """The caller's variable that holds `thing`; not one of IPython's, such as ``_3``."""
        names = (name for name, value in list(self._variables.items()) if value is thing)
        return next((name for name in names if not name.startswith("_")), fallback)

    def _loader_name(self) -> str:
        return "loader" if self._is_factory else self._name(self._given, "loader")

    def _describe(self, made: Any, spec: LoaderSpec) -> Subject:
        loader, from_loader = self._loader_name(), isinstance(made, DataLoader)
        call = f"{self._name(self._given, _identifier(self._given, 'make'))}()"
        fallback = f"{loader}.dataset" if from_loader else call if self._is_factory else "dataset"
        kept = {}
        others = {name: each for name, each in spec.arguments.items() if name not in _CONTROLLED}
        for name, value in others.items():
            inside = "batch_sampler." if name == "sampler" and made.sampler is not value else ""
            plain = isinstance(value, int | float | str)
            kept[name] = repr(value) if plain else self._name(value, f"{loader}.{inside}{name}")
        remarks = []
        plain_iters = DataLoader.__iter__, TracedDataLoader.__iter__
        if from_loader and type(made).__iter__ not in plain_iters:
            remarks.append(
                f"{type(made).__name__} has an `__iter__` of its own. The playground runs a plain "
                "DataLoader with the same arguments."
            )
        samplers = {name: name_of(type(value)) for name, value in others.items()}
        return Subject(
            dataset=self._name(spec.dataset, fallback),
            setup=f"loader = {call}" if from_loader and self._is_factory else "",
            stream=isinstance(spec.dataset, IterableDataset),
            sampler=samplers.get("sampler"),
            batch_sampler=samplers.get("batch_sampler"),
            has_generator="generator" in spec.arguments,
            generator_device=str(getattr(spec.arguments.get("generator"), "device", "cpu")),
            kept=kept,
            remarks=tuple(remarks),
        )


def build_loader(spec: LoaderSpec, settings: Settings, collate_fn: Any) -> DataLoader[Any]:
    """`settings` must be those in effect."""
    changes = vars(settings) | {"collate_fn": collate_fn, "shuffle": settings.shuffle or None}
    changes["multiprocessing_context"] = changes.pop("start_method")
    if "generator" in spec.arguments:
        changes["generator"] = new_generator(spec.arguments["generator"]).manual_seed(settings.seed)
    del changes["seed"], changes["epochs"]
    return spec.build(**changes)


def _settings_of(spec: LoaderSpec) -> dict[str, Any]:
    arguments = spec.arguments
    settings = {name: arguments[name] for name in NAMES if name in arguments}
    if "num_workers" in settings:
        settings["persistent_workers"] = bool(settings["persistent_workers"])
        settings["prefetch_factor"] = settings["prefetch_factor"] or 2
    if context := arguments.get("multiprocessing_context"):
        settings["start_method"] = context.get_start_method()
    if "generator" in arguments and (seed := arguments["generator"].initial_seed()) <= MAX_SEED:
        settings["seed"] = seed
    return settings


def _spec_of(given: Any) -> LoaderSpec:
    if isinstance(given, DataLoader):
        return LoaderSpec.of(given)
    if is_dataset(given):
        return LoaderSpec(given)
    way = "Pass a dataset, a DataLoader, or a function without arguments that makes one."
    if isinstance(given, Iterator):
        way = (
            "A run would use it up. Pass the loader itself, or yield from it in an IterableDataset."
        )
    elif isinstance(given, str):
        way = "To try a typed sample, use `loaderlens.playground(sample=...)`."
    elif isinstance(given, Trace):
        way = "A trace cannot be run again: pass its loader, or use `.explore()`."
    raise TypeError(f"playground() cannot make a loader of this {type(given).__name__}. {way}")


def _identifier(function: Any, fallback: str) -> str:
    name = getattr(function, "__name__", "")
    return name if isinstance(name, str) and name.isidentifier() else fallback


def _summed_up(caught: list[warnings.WarningMessage]) -> list[str]:
    counts = Counter(f"{each.category.__name__}: {safe_str(each.message, 600)}" for each in caught)
    lines = [f"{text} ({count:,} times)" if count > 1 else text for text, count in counts.items()]
    if len(lines) > _MAX_WARNINGS:
        lines[_MAX_WARNINGS:] = [f"And {len(lines) - _MAX_WARNINGS:,} more."]
    return [clip(line, 700) for line in lines]
