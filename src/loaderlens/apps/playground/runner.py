"""Runs loaders for the playground, and leaves nothing of them behind."""

import dataclasses
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from loaderlens.api.comparison import Comparison, compare
from loaderlens.api.trace import Trace
from loaderlens.api.traced_loader import TracedDataLoader
from loaderlens.apps.playground.settings import DEFAULT, SUGGESTED, Settings, Subject
from loaderlens.apps.playground.widget import Run
from loaderlens.fixes.trial import SuggestedCollate
from loaderlens.model.recording import Recording
from loaderlens.model.text import clip, name_of, safe_str
from loaderlens.record import torch_hooks
from loaderlens.record.options import Options
from loaderlens.run.driver import Limits, drive
from loaderlens.run.loader_spec import LoaderSpec, is_dataset, read_loader_spec
from loaderlens.values.rng import seeded

_MAX_WARNINGS = 5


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
            spec = read_loader_spec(made)
        self.subject = self._describe(made, spec)
        self.opening = spec.settings
        self._loaders_own = None
        if spec.collate_fn is not None:
            fallback = f"{self._loader_name()}.collate_fn"
            self._loaders_own = self.adopt(spec.collate_fn, expression=fallback)
            self.opening = {**spec.settings, "collate_fn": self._loaders_own}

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
        def give_up_if_outdated(*_progress: Any) -> None:
            if outdated():
                raise KeyboardInterrupt  # which the driver takes as the end of the run

        began = time.perf_counter()
        limits = dataclasses.replace(self._limits, epochs=settings.epochs)
        with seeded(settings.seed), warnings.catch_warnings(record=True) as caught:
            spec = read_loader_spec(self._given() if self._is_factory else self._given)
            choices = {**self._collate_fns, SUGGESTED: SuggestedCollate(suggestion)}
            if self._loaders_own is not None:
                choices[self._loaders_own] = spec.collate_fn  # a factory makes it anew
            loader = spec.build(settings, choices.get(settings.collate_fn))
            try:
                loader_recorder = drive(loader, limits, self._options, give_up_if_outdated)
            finally:
                torch_hooks.shut_down_persistent_workers(loader)
        took = time.perf_counter() - began
        trace = Trace(loader_recorder.recording(), loader_recorder.first_error())
        recording, findings = (trace.recording, []) if outdated() else trace._verdict()
        remarks = self._remarks(recording)
        return Run(trace, recording, findings, took, _summed_up(caught), remarks)

    def compare(self, before: Run, after: Run) -> Comparison:
        return compare(before.trace, after.trace, names=("last run", "this run"))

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
        for name, value in spec.kept.items():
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
        samplers = {name: name_of(type(value)) for name, value in spec.kept.items()}
        return Subject(
            dataset=self._name(spec.dataset, fallback),
            setup=f"loader = {call}" if from_loader and self._is_factory else "",
            stream=isinstance(spec.dataset, IterableDataset),
            sampler=samplers.get("sampler"),
            batch_sampler=samplers.get("batch_sampler"),
            has_generator=spec.has_generator,
            kept=kept,
            remarks=tuple(remarks),
        )


def _identifier(function: Any, fallback: str) -> str:
    name = getattr(function, "__name__", "")
    return name if isinstance(name, str) and name.isidentifier() else fallback


def _summed_up(caught: list[warnings.WarningMessage]) -> list[str]:
    counts = Counter(f"{each.category.__name__}: {safe_str(each.message, 600)}" for each in caught)
    lines = [text + f" ({count:,} times)" * (count > 1) for text, count in counts.items()]
    if len(lines) > _MAX_WARNINGS:
        lines[_MAX_WARNINGS:] = [f"And {len(lines) - _MAX_WARNINGS:,} more."]
    return [clip(line, 700) for line in lines]
