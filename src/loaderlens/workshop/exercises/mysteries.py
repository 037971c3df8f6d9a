"""The mystery loaders. Their goals give the symptom, and leave the cause to the learner."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import float32, int64

from loaderlens.workshop import data
from loaderlens.workshop.exercises.workers import LINES, lines
from loaderlens.workshop.forms import Form, Part, Sample, identify
from loaderlens.workshop.goals import Exercise, Goal, batches_of, each_once, shaped, two_workers
from loaderlens.workshop.run import Run

IMAGES = Form(Part("batch", float32, (3, 8, 8)))
BEATS = Form(Part("batch", float32, (16,)))
PAYMENTS = Form(Part("features", float32, (4,)), Part("labels", int64))
JITTERED = Form(Part("number", int64), Part("degrees", float32), keyed=True)

_DIAGNOSE = "Run `ll.diagnose(new_loader())` in the cell below, and read the first finding."


def _all_of(noun: str, form: Form, expected: Callable[[], Iterable[Any]]) -> list[Goal]:
    def samples() -> list[Sample]:
        return [(each,) for each in expected()]

    return [shaped(form), batches_of(4, form), each_once(noun, samples, form.samples)]


def _standardised() -> Iterable[Any]:
    return [((row - row.mean()) / row.std()).nan_to_num() for row in data.heartbeats()]


def _drawn(batches: Iterable[Any]) -> list[int | None]:
    return identify(PAYMENTS.samples(batches), list(zip(*data.payments(), strict=True)))


def _not_200_payments(run: Run) -> str:
    for drawn in map(_drawn, run.epochs):
        if None in drawn:
            return f"{drawn.count(None)} samples are not among the payments."
        if len(drawn) != 200:
            return f"An epoch had {len(drawn)} samples."
    return ""


def _unbalanced(run: Run) -> str:
    labels = [int(label) for _, label in PAYMENTS.samples(run.batches)]
    share = sum(labels) / max(len(labels), 1)
    return "" if 0.35 <= share <= 0.65 else f"{share:.0%} of the samples are fraud."


def _few_payments(run: Run) -> str:
    seen = len(set(_drawn(run.batches)) - {None})
    return "" if seen > 120 else f"{len(run.epochs)} epochs drew {seen} different payments."


def _numbers(batches: Iterable[Any]) -> list[Sample]:
    return [(number,) for number, _ in JITTERED.samples(batches)]


def _wrong_jitter(run: Run) -> str:
    true: dict[float, float] = dict(lines())
    off = [abs(float(got) - true.get(int(n), 0)) for n, got in JITTERED.samples(run.batches)]
    largest = max(off, default=0)
    return "" if 0.01 < largest < 1 else f"The largest change to a temperature is {largest:.2g}."


def _mystery(title: str, goals: Sequence[Goal], *hints: str, epochs: int = 2) -> Exercise:
    return Exercise(title, goals, [_DIAGNOSE, *hints], epochs, mystery=True)


EXERCISES = {
    "mystery-1": _mystery(
        "the crash in mid-epoch",
        [
            *_all_of("photo", IMAGES, lambda: [each.expand(3, 8, 8) for each in data.photos()]),
            two_workers(),
        ],
        "The finding names an index. Look at the shape of that photo. Is it the only one?",
        "A grey photo has one channel. `photo.expand(3, -1, -1)` repeats it three times, and "
        "leaves a colour photo as it is.",
        epochs=1,
    ),
    "mystery-2": _mystery(
        "the fading pictures",
        _all_of("tile", IMAGES, lambda: data.tiles() / 255),
        "`self.tiles[index]` is a view of the stored tiles, not a copy. What does `/=` do to it?",
        "`tile / 255` makes a new tensor.",
    ),
    "mystery-3": _mystery(
        "four of a kind",
        _all_of("tile", IMAGES, lambda: data.tiles().flip(-1)),
        "The loader fetches all four samples before it stacks them. How many tensors has "
        "`__getitem__` made by then?",
        "Return a new tensor each time: do without `self.out`, or `.clone()` it.",
    ),
    "mystery-4": _mystery(
        "the very fast second epoch",
        [shaped(LINES), batches_of(4, LINES), each_once("line", lines, LINES.samples)],
        "`map(...)`, like a generator or an open file, can be read only once.",
        "Keep the lines in `__init__`, and call `map` in `__iter__`, which runs in every epoch.",
    ),
    "mystery-5": _mystery(
        "the loss that is not a number",
        _all_of("recording", BEATS, _standardised),
        "Print the recording that the finding names. What is its standard deviation?",
        "Divide by `signal.std() + 1e-8`, so that a flat recording becomes zeros.",
    ),
    "mystery-6": _mystery(
        "too good to be true",
        [
            shaped(PAYMENTS),
            Goal("An epoch has 200 samples, all of them real payments", _not_200_payments),
            Goal("About half of the samples are fraud", _unbalanced),
            Goal("Most of the 200 payments are drawn sooner or later", _few_payments),
        ],
        "`WeightedRandomSampler` draws indices from 0 to `len(weights) - 1`. How long is "
        "`weights`?",
        "It needs one weight for each payment: `weights[labels]`.",
        # Enough draws that a right answer is over 7 standard deviations from either limit.
        epochs=3,
    ),
    "mystery-7": _mystery(
        "two faults at once",
        [
            shaped(JITTERED),
            each_once("line", lambda: [(n,) for n, _ in lines()], _numbers, by_id=True),
            Goal("The temperatures are jittered a little", _wrong_jitter),
            two_workers(),
        ],
        "One fault is from lesson 2: what does collation make of a Python float?",
        "The other is from lesson 4. The jitter hides it, so count each `number`.",
        epochs=1,
    ),
}
