"""Compares a replayed fetch with the recording, and says what differs and why."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.events import Failure
from loaderlens.model.recording import Recording
from loaderlens.model.replay import BatchFingerprints
from loaderlens.model.tables import Fact, Status
from loaderlens.model.text import name_of
from loaderlens.record.loop.settings import collator_of, versions
from loaderlens.record.replay.parts import LoaderParts
from loaderlens.run.length import length_of_copy
from loaderlens.run.replay.plan import Plan
from loaderlens.run.replay.process import StandIn
from loaderlens.text.grammar import counted, join
from loaderlens.values.structure.walk import FieldHashes, walk

_MOST_NAMED = 4
_UNSEEN = (
    "The generators on record were restored, so the cause lies elsewhere: data, files or code "
    "that have changed since, state that the dataset builds up as it goes, or randomness that "
    "cannot be restored, such as a `default_rng()` that is made without a seed on each call."
)


@dataclass
class Fetched:
    """What the wanted fetch gave. The fingerprints are from just before collation."""

    samples: list[Any] = field(default_factory=list)
    fingerprints: list[int] = field(default_factory=list)
    fields: list[FieldHashes] = field(default_factory=list)
    batch: Any = None
    batch_fingerprint: int = 0
    error: BaseException | None = None

    def read(self, samples: list[Any]) -> None:
        self.fingerprints = [each % 2**64 for each in walk(samples, self.fields)[1]]


@dataclass(frozen=True)
class Proof:
    """`matches` has for each sample whether it is the recorded one, or None if that is unknown."""

    exact: bool = False
    differs: bool = False
    matches: tuple[bool | None, ...] = ()
    reasons: tuple[str, ...] = ()


def recorded_error(recording: Recording, fetch: int) -> ErrorInfo | None:
    return next((each.error for each in recording.events_of(Failure) if each.fetch == fetch), None)


def prove(recording: Recording, fetch: int, fetched: Fetched, collate_fn: Any) -> Proof:
    rows = recording.sample_rows(fetch)
    recorded = recording.samples.fingerprint[rows].tolist()
    matches = tuple(
        now == then if now and then else None
        for now, then in zip(fetched.fingerprints, [*recorded, *[0] * len(fetched.samples)])  # noqa: B905
    )
    table = recording.table(BatchFingerprints)
    of_batch = int(table.fingerprint[table.fetch == fetch].max(initial=0))
    differences = _other_ending(recording, fetch, fetched)
    if False in matches:
        differences.append(_other_samples(recording, fetch, fetched, matches))
    elif not differences and not fetched.error:
        differences += _other_batch(recording, fetch, fetched, of_batch, collate_fn)
    if differences:
        return Proof(differs=True, matches=matches, reasons=tuple(differences))
    doubt = None if of_batch else _doubt(recording, fetch, fetched, matches)
    return Proof(exact=doubt is None, matches=matches, reasons=(doubt,) if doubt else ())


def _other_ending(recording: Recording, fetch: int, fetched: Fetched) -> list[str]:
    status, then = recording.fetches.status[fetch], recorded_error(recording, fetch)
    failed = status in (Status.FETCH_FAILED, Status.COLLATE_FAILED)
    now = None if fetched.error is None else type(fetched.error).__name__
    if now is None:
        raised = f"raised `{then.type_name}`" if then else "failed"
        return [f"In the run this batch {raised}, and now it does not."] if failed else []
    if status == Status.DONE:
        return [f"The replay raised `{now}`, and the run did not."]
    if then and then.type_name != now:
        return [f"The replay raised `{now}`, and the run `{then.type_name}`."]
    returned = int(recording.samples.returned[recording.sample_rows(fetch)].sum())
    if failed and fetched.samples and len(fetched.samples) != returned:
        return [f"The replay raised `{now}` at another sample than the run did."]
    return []


def _other_samples(
    recording: Recording, fetch: int, fetched: Fetched, matches: tuple[bool | None, ...]
) -> str:
    facts, rows = recording.facts, recording.sample_rows(fetch)
    here = (facts.sample >= rows.start) & (facts.sample < rows.stop)
    then = {
        (int(facts.sample[row]) - rows.start, recording.label(facts.field[row])): facts.value[row]
        for row in np.flatnonzero(here & (facts.fact == Fact.FINGERPRINT))
    }
    paths = {
        f"`{each.path}`": None
        for each in fetched.fields
        for position, now in zip(each.positions, each.hashes, strict=True)
        if int(then.get((position, each.path), now)) % 2**64 != now % 2**64
    }
    where = f", in {join(list(paths), _MOST_NAMED)}" if paths else ""
    count = matches.count(False)
    verb = "differs" if count == 1 else "differ"
    return f"{count:,} of {counted(len(matches), 'sample')} {verb} from the recording{where}."


def _other_batch(
    recording: Recording, fetch: int, fetched: Fetched, of_batch: int, collate_fn: Any
) -> list[str]:
    count, settings = int(recording.fetches.n_samples[fetch]), recording.settings
    if fetched.samples and len(fetched.samples) != count:
        return [f"The batch has {counted(len(fetched.samples), 'sample')}, and had {count:,}."]
    if of_batch:
        is_same = of_batch == fetched.batch_fingerprint
    else:
        is_same = collator_of(collate_fn) == settings.collator
    return [] if is_same else ["What `collate_fn` returned differs from the recording."]


def _doubt(
    recording: Recording, fetch: int, fetched: Fetched, matches: tuple[bool | None, ...]
) -> str | None:
    """Why a fetch in which nothing is seen to differ is still not proved."""
    if recording.about.detail == "light":
        return "Light detail keeps no fingerprints, so there is nothing to compare this with."
    if recording.fetches.status[fetch] <= Status.COLLATING:
        return "This fetch never ended in the run, so there is no batch to compare this with."
    returned = recording.samples.returned[recording.sample_rows(fetch)]
    # Through a Subset, a failed replay does not get to see the samples before the failure.
    if None in matches[: int(returned.sum())] or not (matches or fetched.error):
        return "Not every sample has a fingerprint: some hold objects that cannot be read."
    if recording.settings.collator == "custom" and not fetched.error:
        return (
            "The samples are the recorded ones, but this trace has no fingerprint of what "
            "`collate_fn` made of them."
        )
    return None


def causes(
    recording: Recording, plan: Plan, parts: LoaderParts, stand_in: StandIn, *, differs: bool
) -> list[str]:
    """What is known to stand in the way of an exact replay."""
    found = _changes(plan, parts)
    found += [
        f"`{path}` was {was!r}, and is now {now!r}."
        for path, (was, now) in list(stand_in.edited.items())[:_MOST_NAMED]
    ]
    if stand_in.missing:
        paths = join([f"`{path}`" for path in sorted(stand_in.missing)], _MOST_NAMED)
        found.append(f"The generator at {paths} could not be restored.")
    if plan.ran_out_of_room:
        found.append("Random states had used up their share of `max_bytes`. Pass a larger one.")
    elif recording.about.detail == "light":
        found.append('Random draws are new. Record with `detail="full"` to have them restored.')
    elif not plan.has_states:
        found.append("This trace holds no random states, so random draws are new. Record it again.")
    if plan.epoch.resumed and plan.epoch.settings.stream:
        found.append("The epoch resumed from a checkpoint, and the replay read from the start.")
    if not differs:
        return found
    if plan.epoch.world_size > 1:
        found.append(f"Rank {plan.epoch.global_rank} made it. Is this that rank's dataset?")
    found += [
        f"It was recorded with {name} {then}, and this is {versions()[name]}."
        for name in ("torch", "numpy")
        if (then := recording.about.versions.get(name, versions()[name])) != versions()[name]
    ]
    return found or [_UNSEEN]


def _changes(plan: Plan, parts: LoaderParts) -> list[str]:
    settings, found = plan.epoch.settings, []
    names = {
        "The dataset": (settings.dataset, type(parts.dataset)),
        "`collate_fn`": (settings.collate_fn, parts.collate_fn),
        "`worker_init_fn`": (settings.worker_init_fn, parts.worker_init_fn),
    }
    for subject, (was, part) in names.items():
        now = None if part is None else name_of(part)
        if was != now:
            found.append(f"{subject} was `{was}`, and is now `{now}`.")
    then, length = plan.epoch.dataset_length, None
    if not settings.stream:
        length = length_of_copy(parts.dataset)
    if then is not None and length not in (None, then):
        found.append(f"The dataset had {counted(then, 'sample')}, and now has {length:,}.")
    return found
