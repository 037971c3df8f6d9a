"""Lessons 4 to 6: streams, copies of the dataset, and slow work."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, float32, int64

from loaderlens.workshop import data
from loaderlens.workshop.forms import Form, Part, Sample, identify
from loaderlens.workshop.goals import (
    Exercise,
    Goal,
    also_with_workers,
    batches_of,
    each_once,
    miscount,
    shaped,
    two_workers,
)
from loaderlens.workshop.run import Run
from loaderlens.workshop.slow import library, vocabulary

LINES = Form(Part("number", int64), Part("degrees", float32))
ORDERS = Form(Part("batch", int64))
TONES = Form(Part("index", int64), Part("tone", float32, (8,)))
REVIEWS = Form(Part("batch", int64, (4,)))

VOLUMES = (1.0, 3.0, 0.5)


def lines() -> list[Sample]:
    return [tuple(map(float, line.split(","))) for line in data.log_lines()]


def _stream_goals(form: Form, size: int, once: Goal) -> list[Goal]:
    right = [shaped(form), once]
    return [*right, batches_of(size, form), two_workers(), also_with_workers((0, 3), *right)]


def _indices(batches: Iterable[Any]) -> list[Sample]:
    return [(index,) for index, _ in TONES.samples(batches)]


def _noise(batches: Iterable[Any]) -> list[Tensor]:
    clean = data.tones()
    return [tone - clean[index % len(clean)] for index, tone in TONES.samples(batches)]


def _wrong_amount_of_noise(run: Run) -> str:
    noise = _noise(run.batches)
    if clean := sum(not each.any() for each in noise):
        return f"{clean} of {len(noise)} tones have no noise."
    size = float(torch.stack(noise).square().mean().sqrt()) if noise else 0
    return "" if 0.05 < size < 0.2 else f"The tones are off by about {size:.2g}, not 0.1."


def _repeats(batches: Iterable[Any]) -> tuple[int, int]:
    noise = [(each,) for each in _noise(batches)]
    return len(noise) - len(set(identify(noise, noise))), len(noise)


def _noise_repeats_in_an_epoch(run: Run) -> str:
    repeats, total = max(map(_repeats, run.epochs))
    return f"{repeats} of {total} tones got the noise of an earlier one." if repeats else ""


def _noise_repeats_in_the_next(run: Run) -> str:
    first, second = ([(each,) for each in _noise(epoch)] for epoch in run.epochs)
    repeats = sum(place is not None for place in identify(second, first))
    return f"{repeats} of {len(second)} tones in epoch 1 got noise from epoch 0." if repeats else ""


def _set_volume(dataset: Any, epoch: int) -> None:
    dataset.set_volume(VOLUMES[epoch])


def _volume_not_heard(run: Run) -> str:
    def differs(epoch: list[Any], volume: float) -> str:
        return miscount(TONES.samples(epoch), list(enumerate(data.tones() * volume)), "tone")

    for number, (epoch, volume) in enumerate(zip(run.epochs, VOLUMES, strict=True)):
        if found := differs(epoch, volume):
            heard = [old for old in VOLUMES if not differs(epoch, old)]
            found = f"The tones still had volume {heard[0]}." if heard else found
            return f"Epoch {number} came after `set_volume({volume})`. {found}"
    return ""


def _reviews() -> list[Sample]:
    numbers = vocabulary()
    return [([numbers[word] for word in text.split()],) for text in library.reviews()]


def _reset_loads(dataset: Any, epoch: int) -> None:
    if epoch == 0:
        library.reset()


def _loaded_too_often(run: Run) -> str:
    if library.loads <= max(run.loader.num_workers, 1):
        return ""
    samples = len(REVIEWS.samples(run.batches))
    return f"It was loaded {library.loads} times for {samples} samples."


_REVIEW_GOALS = [
    shaped(REVIEWS),
    batches_of(4, REVIEWS),
    each_once("review", _reviews, REVIEWS.samples),
]

EXERCISES = {
    "split": Exercise(
        "split a stream",
        _stream_goals(LINES, 4, each_once("line", lines, LINES.samples)),
        [
            "Every worker runs all of `__iter__`. Ask `get_worker_info()` there which worker this "
            "is (`.id`) and how many there are (`.num_workers`).",
            "`self.lines[worker.id :: worker.num_workers]` is this worker's share.",
            "Without workers, `get_worker_info()` is `None`. Then the share is all lines.",
        ],
    ),
    "files": Exercise(
        "lose no file",
        _stream_goals(
            ORDERS, 3, each_once("order", lambda: [(n,) for n in range(30)], ORDERS.samples)
        ),
        [
            "Work out `per_worker` by hand for 5 files and 2 workers. Who reads the fifth file?",
            "Deal the files out like cards, with a step: `self.files[me::workers]`.",
        ],
    ),
    "noise": Exercise(
        "fresh noise everywhere",
        [
            shaped(TONES),
            each_once("tone", lambda: [(n,) for n in range(16)], _indices, by_id=True),
            two_workers(),
            Goal("Every tone has noise of size 0.1", _wrong_amount_of_noise),
            Goal("No two tones of an epoch get the same noise", _noise_repeats_in_an_epoch),
            Goal("The next epoch gets new noise", _noise_repeats_in_the_next),
        ],
        [
            "Each worker gets a copy of `self.rng` in the same state, and again in each epoch. "
            "Which generators does torch seed anew?",
            "`torch.randn(8)` draws from torch's own generator. A seed made from the index "
            "or the worker's id would repeat in the next epoch.",
        ],
        epochs=2,
    ),
    "volume": Exercise(
        "reach persistent workers",
        [
            shaped(TONES),
            two_workers(persistent=True),
            Goal("Each epoch has every tone once, at the volume that was set", _volume_not_heard),
        ],
        [
            "The workers copied `self.volume` when they started. Keep it in memory that all "
            "processes share: `torch.tensor(1.0).share_memory_()`.",
            "`self.volume = volume` replaces the shared tensor in the main process only. Write "
            "into it: `self.volume.fill_(volume)`.",
        ],
        epochs=len(VOLUMES),
        before_epoch=_set_volume,
    ),
    "load-once": Exercise(
        "do slow work once",
        [
            *_REVIEW_GOALS,
            Goal("The vocabulary is loaded at most once in a process", _loaded_too_often),
        ],
        [
            "Which line of `__getitem__` gives the same result for every index?",
            "Move it to `__init__`, and keep its result on `self`.",
        ],
        before_epoch=_reset_loads,
    ),
    "keep-workers": Exercise(
        "keep a cache alive",
        [
            *_REVIEW_GOALS,
            two_workers(persistent=True),
            Goal("In 2 epochs, each worker loads the vocabulary at most once", _loaded_too_often),
        ],
        [
            "The dataset is fine. What happens to a worker, and to its copy of "
            "`self.vocabulary`, when an epoch ends?",
            "Pass `persistent_workers=True` to the loader.",
        ],
        epochs=2,
        before_epoch=_reset_loads,
    ),
}
