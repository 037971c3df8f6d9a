"""`playground`: change a loader's settings, or a sample, and watch the result."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, overload

from loaderlens.api.arguments import checked_limits
from loaderlens.apps.playground.runner import LoaderRunner
from loaderlens.apps.playground.settings import DEFAULT, Settings, changed
from loaderlens.apps.playground.widget import Playground
from loaderlens.apps.sandbox.widget import Sandbox
from loaderlens.model.settings import Detail
from loaderlens.record.options import Options, SampleId


@overload
def playground(dataset_or_loader: None = None, **settings: Any) -> Sandbox: ...
@overload
def playground(dataset_or_loader: object, **settings: Any) -> Playground: ...
def playground(
    dataset_or_loader: Any = None,
    *,
    max_batches: int | None = 500,
    max_seconds: float | None = 30,
    detail: Detail = "full",
    sample_id: SampleId | None = None,
    carry_classes: bool = True,
    **settings: Any,
) -> Playground | Sandbox:
    """Controls for a loader's settings. Each change runs a real loader, and shows what changed.

    Your loader and the global random generators are left as they were, and no worker outlives a
    run. With no dataset this is a sandbox: pick or type a sample, and watch it collate.

    Parameters
    ----------
    dataset_or_loader
        A dataset, or a DataLoader whose settings to start from. If a run uses the dataset up,
        pass a function without arguments that makes either.
    max_batches, max_seconds
        The budget of a run, as for `trace`.
    detail, sample_id, carry_classes
        As for `trace`.
    **settings
        Where the controls start: `batch_size`, `shuffle`, `drop_last`, `num_workers`,
        `persistent_workers`, `prefetch_factor`, `start_method`, `seed`, `epochs`, and
        `collate_fn`, which is a function to start with, or a dict of named ones to choose from.
        A loader's own are the default; for a dataset, torch's, except that `batch_size` is 4.
        The sandbox takes `sample`, `batch_size`, `collate_fn` and `in_worker`.

    Examples
    --------
    >>> play = loaderlens.playground(dataset, batch_size=8)  # doctest: +SKIP
    >>> play.set(num_workers=2)  # doctest: +SKIP
    >>> play.comparison.same_order  # doctest: +SKIP
    True
    """
    limits = checked_limits(1, max_batches, max_seconds)
    caller = sys._getframe(1)
    if dataset_or_loader is None:
        return Sandbox(caller.f_globals, limits.max_seconds, settings)
    options = Options(detail, sample_id, carry_classes=carry_classes)
    variables = ChainMap(caller.f_locals, caller.f_globals)
    runner = LoaderRunner(dataset_or_loader, variables, limits, options)
    if "collate_fn" in settings:
        settings |= {"collate_fn": _adopt(runner, settings["collate_fn"])}
    choices = [DEFAULT, *runner.subject.collate_fns]
    return Playground(
        runner, changed(Settings(**runner.opening), runner.subject, choices, settings)
    )


def _adopt(runner: LoaderRunner, given: Any) -> Any:
    """Add the user's functions to the menu, and return the choice to start with."""
    if given is None:
        return DEFAULT
    if not isinstance(given, Mapping):
        return runner.adopt(given) if callable(given) else given
    for name, function in given.items():
        if not callable(function):
            raise TypeError(f"collate_fn[{name!r}] must be a function, not {function!r}.")
        runner.adopt(function, str(name))
    return runner.opening.get("collate_fn", DEFAULT)
