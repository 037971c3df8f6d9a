import pytest

import loaderlens as ll
from loaderlens.rules.phrases import sample_names
from loaderlens.text.grammar import counted, listing
from loaderlens.text.units import duration, percent, worker_names
from tests.rules.support import Stream, load


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (counted(1, "batch"), "1 batch"),
        (counted(1200, "short batch"), "1,200 short batches"),
        (listing([1, 2, 3, 4, 9, 10]), "1–4, 9 and 10"),
        (listing(range(0, 2000, 2), limit=2), "0, 2 and 998 more"),
        (listing([-3, -2, -1, 0]), "-3, -2, -1 and 0"),
        (listing([1, "a", [2, 3]]), "1, 'a' and [2, 3]"),
        (listing([]), ""),
        (duration(0.00004), "40 µs"),
        (duration(0.25), "250 ms"),
        (duration(600), "600 s"),
        (percent(0.999), "over 99%"),
        (worker_names([1, -1, 1]), "the main process and worker 1"),
    ],
)
def test_wording(said, expected):
    assert said == expected


def test_samples_of_a_stream_name_their_batch_once():
    recording = ll.trace(load(Stream(lambda worker, workers: range(8)), 0)).recording
    assert sample_names(recording, [5]) == "sample 1 of batch 1"
    assert sample_names(recording, [0, 2, 5, 6, 7]) == (
        "samples 0 and 2 of batch 0, sample 1 of batch 1 and 2 more"
    )
