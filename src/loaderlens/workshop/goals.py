"""What an exercise asks for. Goals count and compare, and none reads a clock."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader

from loaderlens.render.findings import tally
from loaderlens.text.grammar import counted
from loaderlens.workshop.forms import Form, Sample, identify
from loaderlens.workshop.run import MAX_BATCHES, BeforeEpoch, Run, run_loader

_DEPENDS_ON_SPEED = {"straggler"}


@dataclass(frozen=True)
class Goal:
    """`fault` says what is still wrong, or nothing.

    Goals after an unmet `gate` are not tried, and a `costly` one only if all before it are met.
    """

    text: str
    fault: Callable[[Run], str]
    gate: bool = False
    costly: bool = False


@dataclass(frozen=True)
class Exercise:
    """Goals for a loader, and hints from the gentlest on. A `mystery` keeps its cause hidden."""

    title: str
    goals: Sequence[Goal]
    hints: Sequence[str]
    epochs: int = 1
    before_epoch: BeforeEpoch | None = None
    mystery: bool = False

    def all_goals(self) -> list[Goal]:
        return [Goal("The loader runs to its end", _stopped, gate=True), *self.goals, self._clean()]

    def _clean(self) -> Goal:
        def fault(run: Run) -> str:
            found = [
                finding
                for finding in run.trace.findings
                if finding.severity != "note" and finding.kind not in _DEPENDS_ON_SPEED
            ]
            if found and self.mystery:
                return f"It has {tally(found)}. Look with `ll.diagnose(new_loader())`."
            return " ".join(dict.fromkeys(f"{finding.title}." for finding in found))

        return Goal("loaderlens has no error or warning", fault)


def _stopped(run: Run) -> str:
    if run.error_line:
        return f"After {counted(len(run.batches), 'batch')} it raised `{run.error_line}`"
    too_long = f"It was still going after {MAX_BATCHES} batches, far more than this task has."
    return run.why_cut_short(too_long) or ("" if run.batches else "It gave no batch at all.")


def shaped(form: Form) -> Goal:
    """A gate, since later goals take the batches apart by this form."""

    def fault(run: Run) -> str:
        return next(filter(None, map(form.fault, run.batches)), "")

    return Goal(str(form), fault, gate=True)


def batches_of(size: int, form: Form, *, all_full: bool = False) -> Goal:
    def fault(run: Run) -> str:
        # Each worker of a stream ends on a batch of its own.
        may_be_short = 0 if all_full else max(run.loader.num_workers, 1)
        for epoch in run.epochs:
            sizes = [len(form.values(batch)[0]) for batch in epoch]
            others = [each for each in sizes if each != size]
            if sizes and (max(sizes) != size or len(others) > may_be_short):
                return f"The batches hold {_listing(sizes, 12)} samples."
        return ""

    return Goal(
        f"{'Every batch holds' if all_full else 'A full batch holds'} {size} samples", fault
    )


def each_once(
    noun: str,
    expected: Callable[[], Sequence[Sample]],
    samples_in: Callable[..., list[Sample]],
    *,
    by_id: bool = False,
) -> Goal:
    """Every epoch has exactly the expected samples, in any order; with `by_id`, just their ids."""

    def fault(run: Run) -> str:
        for number, epoch in enumerate(run.epochs):
            if found := miscount(samples_in(epoch), expected(), noun):
                return (
                    f"{found} That was in epoch {number}, counting from 0."
                    if len(run.epochs) > 1
                    else found
                )
        return ""

    text = f"Each {noun} arrives once an epoch"
    return Goal(text if by_id else f"{text}, with the right values", fault)


def miscount(samples: Sequence[Sample], expected: Sequence[Sample], noun: str) -> str:
    """How the samples differ from each expected one once, or nothing."""
    counts = Counter(place for place in identify(samples, expected) if place is not None)
    wrong = len(samples) - counts.total()
    missing = [place for place in range(len(expected)) if place not in counts]
    repeated = sorted(place for place, count in counts.items() if count > 1)
    if not (wrong or missing or repeated):
        return ""
    parts = [f"Got {counted(len(samples), 'sample')} for {counted(len(expected), noun)}."]
    if wrong:
        parts.append(f"{wrong} had wrong values.")
    if repeated:
        parts.append(f"{len(repeated)} came more than once (no. {_listing(repeated)}).")
    if missing and len(missing) != wrong:  # or else the missing ones are just the wrong ones
        parts.append(f"{len(missing)} never came (no. {_listing(missing)}).")
    return " ".join(parts)


def two_workers(*, persistent: bool = False) -> Goal:
    def fault(run: Run) -> str:
        if run.loader.num_workers < 2:
            return f"The loader has `num_workers={run.loader.num_workers}`."
        if persistent and not run.loader.persistent_workers:
            return "The loader starts new workers for each epoch."
        workers = run.trace.workers
        idle = sorted(set(workers.worker[workers.batches.fillna(1) == 0]))
        return f"No batch came from worker {_listing(idle)}." if idle else ""

    text = "At least 2 workers share the work"
    return Goal(f"{text}, and stay alive between epochs" if persistent else text, fault)


def also_with_workers(counts: Sequence[int], *goals: Goal) -> Goal:
    """The same dataset meets the goals in loaders that differ only in `num_workers`."""

    def fault(run: Run) -> str:
        for count in counts:
            other = _run_with_workers(run.loader, count)
            for find in (_stopped, *(goal.fault for goal in goals)):
                if found := find(other):
                    return f"With `num_workers={count}`: {found}"
        return ""

    text = f"It is also right with {' and with '.join(map(str, counts))} workers"
    return Goal(text, fault, costly=True)


def _run_with_workers(own: DataLoader[Any], count: int) -> Run:
    with warnings.catch_warnings():
        # More workers than cores was the check's choice, and not the learner's.
        warnings.filterwarnings("ignore", "This DataLoader will create")
        return run_loader(
            DataLoader(
                own.dataset,
                own.batch_size,
                num_workers=count,
                collate_fn=own.collate_fn,
                worker_init_fn=own.worker_init_fn,
                multiprocessing_context=own.multiprocessing_context if count else None,
            )
        )


def _listing(numbers: Sequence[int], most: int = 6) -> str:
    return ", ".join(map(str, numbers[:most])) + (", …" if len(numbers) > most else "")
