import pytest

from loaderlens.rules.phrases import count, duration, listing, percent, worker_names


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (count(1, "batch"), "1 batch"),
        (count(1200, "short batch"), "1,200 short batches"),
        (listing([1, 2, 3, 4, 9, 10]), "1–4, 9 and 10"),
        (listing(range(0, 2000, 2), limit=2), "0, 2 and 998 more"),
        (listing([-3, -2, -1, 0]), "-3, -2, -1 and 0"),
        (listing([1, "a", [2, 3]]), "1, 'a' and [2, 3]"),
        (listing([]), ""),
        (duration(0.00004), "40 µs"),
        (duration(0.5), "0.5 s"),
        (duration(600), "10 min"),
        (percent(0.999), "over 99%"),
        (worker_names([1, -1, 1]), "the main process and worker 1"),
    ],
)
def test_wording(said, expected):
    assert said == expected
