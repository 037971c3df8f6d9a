"""The kinds whose example has a diff: how a loop reads its batch, and each sample's label."""

import torch


def keys(inputs, labels):
    return lambda batch: (batch[inputs], batch[labels])


def first_number(key=None):
    def read(batch):
        rows = batch if key is None else batch[key]
        return rows, rows.flatten(1)[:, 0]

    return read


def floats(numbers):
    return [float(number) for number in numbers]


def brightest(batch):
    return batch, (batch.amax(dim=(2, 3)) * 255).round()


def brightest_of_each(names):
    return [floats(names["photo"](n).amax(dim=(1, 2))) for n in range(8)]


def classes_by_brightness(batch):
    """Right only if the mask still has its classes, and lies on its image."""
    image, mask = batch
    expected = torch.bucketize((image[:, :1] * 255).round(), torch.tensor([150, 210]))
    return image, ((mask == expected) * mask).sum(dim=(1, 2, 3))


def classes_of_each(names):
    return [int(names["regions"](n).sum()) for n in range(8)]


PROVED = {
    "aliased-samples": (first_number("signal"), floats(range(0, 120, 10))),
    "dataset-mutated": (first_number(), [n / 4 for n in range(1, 25, 3)]),
    "double-batching": (keys(0, 1), [n % 3 for n in range(0, 120, 5)]),
    "drop-last-per-worker": (first_number(), floats(range(20))),
    "dropped-key": (first_number("features"), floats(range(8))),
    "duplicated-stream": (first_number(), floats(range(12))),
    "empty-loader": (first_number(0), floats(range(0, 27, 3))),
    "float64": (keys("features", "risk"), [n / 8 for n in range(8)]),
    "idle-workers": (first_number(), floats([*range(8), *range(100, 108)])),
    "list-transposed": (keys("scores", "grade"), [0, 1] * 5),
    "mask-values": (classes_by_brightness, classes_of_each),
    "missing-key": (first_number("colour"), [n / 8 for n in range(8)]),
    "mixed-dtypes": (keys("review", "rating"), floats([4, 2, 5, 3, 4.5, 1, 2, 5, 3])),
    "mixed-types": (first_number("patch"), floats([0, 1, 2, 3, 4, 5, 9, 7])),
    "negative-strides": (first_number("frame"), floats([0, 1, 2, 3, 4, 8, 6, 10])),
    "none-value": (first_number("image"), floats(range(6))),
    "odd-scale": (brightest, brightest_of_each),
    "pair-misaligned": (classes_by_brightness, classes_of_each),
    "ragged-lists": (keys("tags", "article"), range(6)),
    "ragged-tensors": (first_number("motion"), floats(range(1, 7))),
    "repeated-random": (keys("gain", "chirp"), range(16)),
    "requires-grad": (lambda batch: (batch["code"], batch["code"].isfinite().sum(1)), [3] * 6),
    "scrambled-image": (brightest, brightest_of_each),
    "shared-file-handle": (
        first_number(),
        lambda names: names["PATH"].read_bytes()[: 24 * 64 : 64],
    ),
    "unsupported-type": (keys("image", "label"), [0, 1] * 3),
    "unused-transform": (brightest, brightest_of_each),
    "wrong-dataset": (keys(0, 1), floats(range(12))),
}
"""`diagnose` proves these."""

SHOWN = {
    "loop-error": (keys(0, 1), [0, 1, 2] * 8),
    "same-order": (lambda batch: (batch[0], batch[0].diff()[:, 0]), [1.0] * 12),
    "sorted-labels": (keys(0, 1), [0, 1, 2] * 16),
    "stale-workers": (first_number(), floats(range(12))),
}
"""Only the user's own loop shows these, and loaderlens never runs that."""

PASTED = {"getitem-error", "rank-overlap", "sampler-coverage", "sampler-padding", "split-leak"}
"""These have code and no diff, and each has a test that pastes it."""
