"""Stands in for the process that made a batch, with copies of its dataset and `collate_fn`."""

import os
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from loaderlens.model.replay import SavedGenerator
from loaderlens.model.tables import MAIN
from loaderlens.record.replay import generators
from loaderlens.record.replay.parts import LoaderParts
from loaderlens.record.replay.search import Reachable
from loaderlens.record.torch_hooks import posing_as_worker
from loaderlens.run.inspection.copier import DatasetCopy
from loaderlens.run.inspection.positions import Positions
from loaderlens.run.replay.plan import Plan, PlannedFetch, States


class StandIn:
    """Generators and open files are shared with the user's objects. `positions` puts them back.

    Attributes
    ----------
    missing
        The paths of the generators on record that could not be restored.
    edited
        For each plain attribute that is not what it was, both values.
    """

    def __init__(self, parts: LoaderParts, plan: Plan, positions: Positions) -> None:
        self.copy = DatasetCopy(parts.dataset, positions, whole=plan.writes_data)
        self.dataset = self.copy.dataset
        self.collate_fn, self._worker_init_fn = map(self.copy.of, parts[1:])
        self.missing: set[str] = set()
        self.edited: dict[str, tuple[Any, Any]] = {}
        self._plan, self._positions = plan, positions
        self._settings = plan.epoch.settings
        self._items: Iterator[Any] = iter(())

    @contextmanager
    def posing(self) -> Iterator[None]:
        """As that process, with all that a `worker_init_fn` commonly sets put back afterwards."""
        plan = self._plan
        with ExitStack() as undo:
            if plan.worker != MAIN:
                workers, seed = self._settings.num_workers, plan.worker_seed
                undo.enter_context(posing_as_worker(self.dataset, plan.worker, workers, seed))
                undo.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)  # sums depend on how they are split
                if hasattr(os, "sched_setaffinity"):
                    undo.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
                init = getattr(self._worker_init_fn, "func", self._worker_init_fn)
                names = getattr(init, "__globals__", {})
                undo.callback(names.update, dict(names))
            if torch.cuda.is_initialized():  # `torch.manual_seed` seeds the GPUs too
                undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            yield

    def lead_up(self, on_fetch: Callable[[], None] = lambda: None) -> None:
        """Do all that came before the wanted fetch, and restore the states that it began with."""
        plan = self._plan
        self._reachable()
        if plan.worker != MAIN:
            random.seed(plan.worker_seed)
            torch.default_generator.manual_seed(plan.worker_seed)
            if self._worker_init_fn is not None:
                self._worker_init_fn(plan.worker)
        now = self._reachable().numbers()
        pairs = {path: (was, now.get(path, was)) for path, was in plan.numbers.items()}
        self.edited = {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
        self._restore(plan.start)
        if self._settings.stream:
            self._items = iter(self.dataset)
        for earlier in plan.fetches[:-1]:
            self._restore(earlier.states)
            with suppress(Exception):  # the loop went on after it, or this would not be wanted
                self.collate_fn(self.fetch(earlier, []))
            on_fetch()
        self._restore(plan.fetches[-1].states)

    def fetch(self, planned: PlannedFetch, samples: list[Any]) -> Any:
        """What torch would give to `collate_fn`. Single samples are added to `samples`."""
        batched = self._settings.batched
        if batched and not self._settings.stream and getattr(self.dataset, "__getitems__", None):
            data = self.dataset.__getitems__(list(planned.indices))
            if type(data) is list and len(data) == len(planned.indices):
                samples += data
            return data
        for index in planned.indices:
            try:
                samples.append(self.sample(index))
            except StopIteration:
                if not (self._settings.stream and samples):
                    raise
                break
        return list(samples) if batched else samples[0]

    def sample(self, index: Any) -> Any:
        return next(self._items) if self._settings.stream else self.dataset[index]

    def states(self) -> States:
        """As they now stand."""
        reachable = self._reachable()
        return reachable.numbers() | {
            path: generators.to_saved(each, generators.state_reader(each)())
            for path, each in reachable.generators.items()
        }

    def _reachable(self) -> Reachable:
        reachable = Reachable(self.dataset, self.collate_fn)
        for generator in reachable.generators.values():
            self._positions.notice_generator(generator)
        return reachable

    def _restore(self, states: States) -> None:
        if not states:
            return
        reachable = self._reachable()
        for path, state in states.items():
            try:
                if not isinstance(state, SavedGenerator):
                    self._assign(reachable, path, state)
                elif path in reachable.generators:
                    generators.restore(reachable.generators[path], state)
                else:
                    generator = generators.new_generator(state)
                    generators.restore(generator, state)
                    self._assign(reachable, path, generator)
            except Exception:
                if isinstance(state, SavedGenerator):
                    self.missing.add(path)

    def _assign(self, reachable: Reachable, path: str, value: Any) -> None:
        owner_path, _, name = path.rpartition(".")
        owner = reachable.owners[owner_path]
        if not self.copy.is_copy(owner):
            raise LookupError(f"{owner_path} is the user's own.")
        vars(owner)[name] = value
