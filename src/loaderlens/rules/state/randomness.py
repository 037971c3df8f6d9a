"""Random generators that give the same numbers in two workers, or in two epochs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from loaderlens.analysis.overlap import count_repeats
from loaderlens.analysis.rows import grouped
from loaderlens.analysis.state import Change, ProcessState
from loaderlens.model.edits import Edit
from loaderlens.model.finding import Family, Finding, Kind, Severity
from loaderlens.model.recording import Recording
from loaderlens.model.state import GLOBAL_GENERATORS, WORKER_SEED, StateEntry
from loaderlens.model.tables import MAIN, NO_INDEX
from loaderlens.rules.context import Context, rule
from loaderlens.rules.phrases import quoted_all
from loaderlens.rules.state.seeding import seeding_fix
from loaderlens.text.grammar import capital, counted, join, numbered, plural
from loaderlens.text.units import worker_names

REPEATED_RANDOM = Kind(
    "repeated-random", Family.STATE, "warning", view="state", needs_diagnose=True
)

_SEED_CALLS = dict(
    zip(GLOBAL_GENERATORS, ("random.seed", "np.random.seed", "torch.manual_seed"), strict=True)
)


@dataclass
class _Repeat:
    """One generator's repeats.

    Attributes
    ----------
    workers, epochs
        The first group of processes that started from one state: in one epoch; in several.
    constant
        Processes that all ended in one state, whatever they fetched.
    involved
        Every worker in any such group.
    """

    entry: StateEntry
    workers: list[ProcessState] = field(default_factory=list)
    epochs: list[ProcessState] = field(default_factory=list)
    constant: list[ProcessState] = field(default_factory=list)
    involved: set[int] = field(default_factory=set)


@rule(REPEATED_RANDOM)
def repeated_random(ctx: Context) -> Iterator[Finding]:
    """One finding a cause: a copied generator, or a fixed seed at the start or for each sample."""
    snapshots = ctx.analysis.snapshots
    by_generator = grouped([*snapshots.draws(), *snapshots.made()], lambda c: c[1].attribute)
    repeats = [_find_repeats(ctx.recording, draws) for draws in by_generator.values()]
    if constant := [repeat for repeat in repeats if repeat.constant]:
        yield _constant_finding(ctx, constant)
    started = [r for r in repeats if (r.workers or r.epochs) and not r.constant]
    if held := [r for r in started if r.entry.attribute not in GLOBAL_GENERATORS]:
        yield _held_finding(ctx, held)
    if seeded := [r for r in started if r.entry.attribute in GLOBAL_GENERATORS]:
        yield _seeded_finding(ctx, seeded)


def _find_repeats(recording: Recording, draws: list[Change]) -> _Repeat:
    (_, entry, at_end), settings = draws[0], recording.settings
    made_while_fetching = entry is at_end  # as `Snapshots.made` gives it
    repeat = _Repeat(entry)
    reseeded = "reseeded" in entry.traits
    # Workers must agree on a shuffle that comes before their split; DataPipes seed it so.
    private = "library" in entry.traits and entry.attribute.rpartition(".")[2].startswith("_")
    must_agree = settings.stream and ("orders" in entry.traits or private)
    groups: dict[tuple[int, ...], list[ProcessState]] = {}
    for process, old, new in draws:
        # In the main process the user's loop also draws and seeds, so a start proves nothing.
        if process.worker != MAIN and old is not new:
            # Code that seeds as it fetches makes the start irrelevant, unless the ends agree too.
            end = new.digest if reseeded or "library" in entry.traits else 0
            groups.setdefault((process.global_rank, old.digest, end), []).append(process)
    for processes in groups.values():
        by_epoch = grouped(processes, lambda process: process.epoch)
        together = next((group for group in by_epoch.values() if len(group) > 1), [])
        if together and not must_agree:
            repeat.workers = repeat.workers or together
            repeat.involved |= {p.worker for p in processes}
        # Seeding each sample by its index is how a validation set is kept the same.
        if len(by_epoch) > 1 and not reseeded and not (private and settings.stream):
            repeat.epochs = repeat.epochs or [group[0] for group in by_epoch.values()]
            repeat.involved |= {p.worker for p in processes}
    if (reseeded or made_while_fetching) and not must_agree:
        repeat.constant = _same_end(recording, draws)
        repeat.involved |= {p.worker for p in repeat.constant}
    return repeat


def _same_end(recording: Recording, draws: list[Change]) -> list[ProcessState]:
    """The processes, if all left the generator in one state although they fetched other samples."""
    rank = draws[0][0].global_rank
    draws = [d for d in draws if d[0].global_rank == rank and d[0].worker != MAIN]
    processes = [process for process, _, _ in draws]
    if len({new.digest for _, _, new in draws}) != 1 or len(processes) < 2:
        return []
    if recording.settings.stream:
        return processes if len({p.worker for p in processes}) > 1 else []
    samples = recording.samples
    last_indices = {index for p in processes[:16] for index in samples.index[p.owns(samples)][-1:]}
    return processes if len(last_indices - {NO_INDEX}) > 1 else []


def _effects(ctx: Context, repeats: list[_Repeat]) -> str:
    workers = next((repeat.workers for repeat in repeats if repeat.workers), [])
    epochs = next((repeat.epochs for repeat in repeats if repeat.epochs), [])
    numbers = [p.epoch for p in epochs]
    replay = f"{numbered('epoch', numbers[1:])} {plural(len(numbers) - 1, 'repeats', 'repeat')}"
    if not workers:
        return f"{capital(replay)} the random numbers of epoch {numbers[0]}"
    text = f"{capital(worker_names(p.worker for p in workers))} draw the same random numbers"
    if batches := _first_batches(ctx.recording, workers):
        text += f" (for {numbered('batch', batches)}, and again for each later round)"
    text += _repeating_field(ctx, workers[0])
    return f"{text}. {capital(replay)} those of epoch {numbers[0]}" if epochs else text


def _repeating_field(ctx: Context, process: ProcessState) -> str:
    """A field that differs within each worker and is the same in all: the draw itself."""
    samples = ctx.recording.samples
    inside = (samples.epoch == process.epoch) & (samples.global_rank == process.global_rank)
    in_workers = np.flatnonzero(inside & (samples.worker >= 0))
    for path, (rows, keys) in ctx.analysis.sample_keys.by_field(in_workers).items():
        found = count_repeats(keys[rows], samples.worker[rows])
        if found and not found.inner_share and found.own.max() == found.distinct > 2:
            return (
                f": field `{path}` has only {found.distinct:,} distinct values "
                f"in {found.total:,} samples"
            )
    return ""


def _first_batches(recording: Recording, processes: list[ProcessState]) -> list[int]:
    fetches = recording.fetches
    firsts = [fetches.batch[p.owns(fetches) & (fetches.batch >= 0)][:1] for p in processes]
    batches = sorted(int(first[0]) for first in firsts if len(first))
    return batches if len(batches) > 1 else []


def _workers(repeats: list[_Repeat]) -> list[int]:
    return sorted(set().union(*(repeat.involved for repeat in repeats)))


def _held_finding(ctx: Context, repeats: list[_Repeat]) -> Finding:
    entry, settings = repeats[0].entry, ctx.settings
    process = (repeats[0].workers or repeats[0].epochs)[0]
    parent = ctx.analysis.snapshots.parents.get(process.epoch_key)
    original = parent.before.get(entry.attribute) if parent else None
    copied = original is None or original.digest == process.before[entry.attribute].digest
    names = quoted_all(repeat.entry.attribute for repeat in repeats)
    subject = f"{names} (a {entry.description}) is" if len(repeats) == 1 else f"{names} are"
    if copied:
        why = (
            f"{subject} copied into each worker in the same state. torch gives new seeds only to "
            "the global generators of `random`, numpy and torch."
        )
    else:
        why = f"{subject} given the same seed each time a worker starts."
    fix = seeding_fix(settings, [repeat.entry for repeat in repeats], process.before)
    return _finding(ctx, repeats, capital(why), *fix)


def _is_replayed(repeats: list[_Repeat]) -> bool:
    """Only epochs repeat, and torch itself gave the workers the same seeds in them."""
    if any(repeat.workers for repeat in repeats):
        return False
    seeds = [process.before.get(WORKER_SEED) for process in repeats[0].epochs]
    return None not in seeds and len(set(seeds)) == 1


def _severity(recording: Recording, repeats: list[_Repeat]) -> tuple[Severity, str]:
    if any(repeat.workers for repeat in repeats):
        return "warning", ""
    evaluates = not any(epoch.caller.grad_enabled for epoch in recording.epochs)
    if evaluates or (_is_replayed(repeats) and not recording.settings.shuffle):
        return "note", " For a validation set, that may be just what you want."
    return "warning", ""


def _seeded_finding(ctx: Context, repeats: list[_Repeat]) -> Finding:
    names = sorted((repeat.entry.attribute for repeat in repeats), key=GLOBAL_GENERATORS.index)
    subject = f"the global {plural(len(names), 'generator')} of {quoted_all(names)}"
    calls = join(f"`{_SEED_CALLS[name]}`" for name in names)
    init = ctx.settings.worker_init_fn
    code = ""
    if _is_replayed(repeats):
        why = (
            f"torch seeds {subject} in each worker from a number that it draws in the main "
            "process, and that number was the same each time."
        )
        advice = "To get new numbers in each epoch, seed the main process once, before the first."
    else:
        culprit = f"`worker_init_fn` (`{init}`)" if init else "code that runs as a worker starts"
        same = "in every worker" if any(r.workers for r in repeats) else "in every epoch"
        why = (
            f"torch gives each worker new seeds in each epoch, but {culprit} then puts {subject} "
            f"in the same state {same}."
        )
        advice = (
            f"Remove the call to {calls} there. For a run that can be reproduced, call "
            "`torch.manual_seed` once in the main process: the workers' seeds follow from it."
        )
        seeding = "".join(f"\n    {_SEED_CALLS[name]}(seed)" for name in names)
        code = (
            "def seed_worker(worker_id):  # if you do need one\n"
            f"    seed = torch.utils.data.get_worker_info().seed % 2**32{seeding}"
        )
    return _finding(ctx, repeats, why, advice, code)


def _constant_finding(ctx: Context, repeats: list[_Repeat]) -> Finding:
    processes = repeats[0].constant
    epochs = len({p.epoch for p in processes})
    method = "__iter__" if ctx.settings.stream else "__getitem__"
    return ctx.finding(
        REPEATED_RANDOM,
        title="The same random numbers are drawn again and again",
        message=f"{capital(worker_names(p.worker for p in processes))} left "
        f"{quoted_all(repeat.entry.attribute for repeat in repeats)} in one and the same state, in "
        f"{counted(epochs, 'epoch')}. Code that runs in `{method}` seeds it, and with a fixed "
        "number the draws that follow are the same every time.",
        advice=f"Take the seeding out of `{method}`: torch seeds the global generators in each "
        "worker. If each sample should always get the same draws, seed with its index.",
        workers=_workers(repeats),
    )


def _finding(
    ctx: Context, repeats: list[_Repeat], why: str, advice: str, code: str, edit: Edit | None = None
) -> Finding:
    severity, doubt = _severity(ctx.recording, repeats)
    who = "Workers" if any(repeat.workers for repeat in repeats) else "Epochs"
    return ctx.finding(
        REPEATED_RANDOM,
        severity=severity,
        title=f"{who} repeat the same random numbers",
        message=f"{_effects(ctx, repeats)}. {why}{doubt}",
        advice=advice,
        code=code,
        edit=edit,
        workers=_workers(repeats),
    )
