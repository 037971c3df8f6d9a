"""Replays one recorded fetch, and inspects its samples with the draws that they had."""

import io
import time
import warnings
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import replace
from typing import Any

from torch.utils.data import IterableDataset, default_collate

from loaderlens.model.errors import RecordedError, TimeUp
from loaderlens.model.events import WorkerExit
from loaderlens.model.recording import Recording
from loaderlens.model.tables import Status
from loaderlens.record.replay.fingerprint import batch_fingerprint
from loaderlens.record.replay.parts import LoaderParts
from loaderlens.run.deadline import Deadline
from loaderlens.run.inspection.fetcher import Fetcher, Source
from loaderlens.run.inspection.inspector import Inspector, Outcome
from loaderlens.run.inspection.positions import Positions
from loaderlens.run.progress import SHOWN_AFTER, make_bar
from loaderlens.run.replay.plan import Plan, plan_fetch
from loaderlens.run.replay.process import StandIn
from loaderlens.run.replay.proof import Fetched, Proof, causes, prove
from loaderlens.values.copies import copy_samples
from loaderlens.values.structure.walk import fingerprint


class CannotReplayError(ValueError):
    """Nothing was run. The message says what stands in the way."""


class Replayer:
    """Runs the fetch when it is made. `fetched` is what came of that, and `proof` the verdict."""

    def __init__(
        self,
        recording: Recording,
        fetch: int,
        parts: LoaderParts,
        *,
        max_seconds: float | None,
        progress: bool,
    ) -> None:
        _require_replayable(recording, fetch, parts)
        self.recording, self.fetch, self.plan = recording, fetch, plan_fetch(recording, fetch)
        self.fetched, self.proof = Fetched(), Proof()
        self.fetches_made = 0
        self._parts, self._max_seconds = parts, max_seconds
        self._shortcut: Plan | None = None
        self._bar: Any = None
        self._bar_due = time.monotonic() + SHOWN_AFTER if progress else float("inf")
        self._death = _death_in(recording, fetch)
        if self._death:
            self.fetched.error = RecordedError(self._death, "RuntimeError")
            self.proof = Proof(reasons=(self._death,))
        else:
            self._run()

    def _run(self) -> None:
        plans = [self.plan]
        if self.plan.nothing_moved and len(self.plan.fetches) > 1 and not self._is_stream:
            plans.insert(0, self.plan.last_alone())
        with Deadline(self._max_seconds) as deadline:
            try:
                for plan in plans:
                    self._try(plan, deadline)
                    if self.proof.exact:
                        break
            except (KeyboardInterrupt, TimeUp) as stop:
                self._note_stop(timed_out=isinstance(stop, TimeUp))
            finally:
                if self._bar is not None:
                    self._bar.close()

    @property
    def _is_stream(self) -> bool:
        return self.plan.epoch.settings.stream

    def _try(self, plan: Plan, deadline: Deadline) -> None:
        positions, self.fetched = Positions(), Fetched()
        try:
            stand_in = StandIn(self._parts, plan, positions)
            if self._is_stream and stand_in.copy.consumable:
                raise CannotReplayError(
                    f"`{stand_in.copy.consumable[0] or 'The stream'}` holds a generator or a "
                    "queue, which cannot be read again from its start. Make it in `__iter__`."
                )
            with stand_in.posing():
                try:
                    deadline.armed = True
                    self._fetch_with(stand_in, plan)
                except (Exception, SystemExit) as error:
                    self.fetched.error = error
                finally:
                    deadline.armed = False
        finally:
            positions.restore()
        proof = prove(self.recording, self.fetch, self.fetched, self._parts.collate_fn)
        if not proof.exact:
            known = causes(self.recording, plan, self._parts, stand_in, differs=proof.differs)
            proof = replace(proof, reasons=(*proof.reasons, *known))
        self.proof = proof

    def _fetch_with(self, stand_in: StandIn, plan: Plan) -> None:
        fetched = self.fetched
        # What earlier batches print has nothing to do with this one.
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            stand_in.lead_up(self._count_fetch)
        if not self._is_stream:
            self._shortcut = plan.last_alone(stand_in.states())
        self._count_fetch()
        try:
            data = stand_in.fetch(plan.fetches[-1], fetched.samples)
        finally:
            if fetched.samples:
                fetched.read(fetched.samples)
        may_write = stand_in.collate_fn is not default_collate
        fetched.samples = copy_samples(fetched.samples, with_data=may_write)
        fetched.batch = stand_in.collate_fn(data)
        fetched.batch_fingerprint = batch_fingerprint(fetched.batch)

    def _count_fetch(self) -> None:
        self.fetches_made += 1
        if self._bar is not None:
            self._bar.update()
        elif time.monotonic() >= self._bar_due:
            self._bar = make_bar(len(self.plan.fetches), self.fetches_made, label="Replaying")

    def _note_stop(self, *, timed_out: bool) -> None:
        total = len(self.plan.fetches)
        how = "stopped at `max_seconds`" if timed_out else "was interrupted"
        reason = f"The replay {how}, after {min(self.fetches_made, total):,} of {total:,} fetches."
        if timed_out:
            reason += " Pass a larger one, or None."
        self.fetched.error = TimeoutError(reason) if timed_out else InterruptedError(reason)
        self.proof = Proof(reasons=(reason,))

    def inspect(self, position: int) -> tuple[Outcome, bool | None]:
        """The sample's steps, and whether it is the recorded sample, if that can be told."""
        if self._death:
            raise CannotReplayError(self._death)
        rows = self.recording.sample_rows(self.fetch)
        recorded = self.recording.samples.fingerprint[rows][position : position + 1].sum()
        # The shortcut lacks what the dataset builds up by itself, as a cache.
        for plan in filter(None, (self._shortcut, self.plan)):
            outcome = self._inspect(plan, position)
            found = fingerprint(outcome.sample) if outcome.inspection.ending == "returned" else 0
            is_same = found == int(recorded) if found and recorded else None
            if is_same is not False or not self.proof.exact or len(self.plan.fetches) == 1:
                break
        return outcome, is_same

    def _inspect(self, plan: Plan, position: int) -> Outcome:
        settings, index = plan.epoch.settings, plan.fetches[-1].indices[position]
        if settings.stream:
            index = sum(len(each.indices) for each in plan.fetches[:-1]) + position
        source = Source(self._parts.dataset, stream=settings.stream, batched=settings.batched)

        def make_fetcher(source: Source, positions: Positions) -> Fetcher:
            return _ReplayFetcher(source, StandIn(self._parts, plan, positions), plan, position)

        with Inspector(source, make_fetcher=make_fetcher) as inspector:
            return inspector.inspect(index, self._max_seconds)


class _ReplayFetcher(Fetcher):
    """Comes to a sample by the way that the run took."""

    def __init__(self, source: Source, stand_in: StandIn, plan: Plan, position: int) -> None:
        self.copy, self.taken = stand_in.copy, 1
        self._source, self._stand_in = source, stand_in
        self._before = plan.fetches[-1].indices[:position]

    def as_worker(self) -> AbstractContextManager[None]:
        return self._stand_in.posing()

    def prepare(self, index: Any) -> None:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            self._stand_in.lead_up()
            for earlier in self._before:
                self.fetch(earlier)

    def _next_item(self) -> Any:
        return self._stand_in.sample(None)


def _require_replayable(recording: Recording, fetch: int, parts: LoaderParts) -> None:
    if recording.fetches.status[fetch] == Status.NOT_RECORDED:
        raise CannotReplayError(
            "The fetch behind this batch is not on record, so its samples are not known. "
            "The trace's findings say why."
        )
    if isinstance(parts.dataset, IterableDataset) != recording.settings.stream:
        was = "a stream" if recording.settings.stream else "a map-style dataset"
        raise CannotReplayError(
            f"The trace is of {was}, `{recording.settings.dataset}`, and this loader's "
            f"`{type(parts.dataset).__name__}` is not. Pass the loader that was traced."
        )


def _death_in(recording: Recording, fetch: int) -> str:
    if any(each.fetch == fetch for each in recording.events_of(WorkerExit)):
        return (
            "Its worker died in this fetch. It was not run again, since it could end this process "
            "too. `loaderlens.scan` fetches samples in processes of their own."
        )
    return ""
