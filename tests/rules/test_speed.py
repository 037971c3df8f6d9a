"""Stragglers and a loop that waits, on both sides of each threshold.

The examples of these two kinds are their real runs.
"""

import numpy as np
import pytest

from tests.rules.timed import found, timed


def with_slow(slow, seconds, *, usual=0.001, length=24, epochs=1):
    times = np.full((epochs, length), usual)
    times[:, list(slow)] = seconds
    return times


def stragglers(times, **options):
    finding = found(timed(times, **options), "straggler")
    return finding.indices if finding else []


@pytest.mark.parametrize(
    ("quiet", "loud", "indices"),
    [
        (with_slow([9], 0.19), with_slow([9], 0.21), [9]),
        (with_slow([5, 14], 0.049, epochs=2), with_slow([5, 14], 0.051, epochs=2), [5, 14]),
        (with_slow([9], 0.29, usual=0.03), with_slow([9], 0.31, usual=0.03), [9]),
        (with_slow(range(8, 15), 0.3), with_slow(range(8, 14), 0.3), [8, 9, 10, 11, 12, 13]),
        (
            with_slow([9], 0.3, usual=0.01, length=280),
            with_slow([9], 0.3, usual=0.01, length=260),
            [9],
        ),
    ],
    ids=["seen once", "in every epoch", "ten times the usual", "few", "a tenth of the time"],
)
def test_straggler_thresholds(quiet, loud, indices):
    assert stragglers(quiet) == []
    assert stragglers(loud) == indices


@pytest.mark.parametrize("stream", [False, True])
def test_a_stall_that_does_not_recur_is_an_accident(stream):
    times = with_slow([9], 1.0, epochs=2)
    assert found(timed(times, stream=stream), "straggler").rows == [9, 33]
    times[1, 9] = 0.001
    assert found(timed(times, stream=stream), "straggler") is None


def test_a_slow_first_sample_is_start_up_unless_another_workers_was_quick():
    assert stragglers(with_slow([0], 0.3)) == []
    assert stragglers(with_slow([0, 4], 0.3), num_workers=2) == []
    assert stragglers(with_slow([4], 0.3), num_workers=2) == [4]


def test_a_bulk_fetch_is_judged_by_the_batch():
    assert stragglers(with_slow([9], 0.19, length=40), bulk=True) == []
    finding = found(timed(with_slow([9], 0.21, length=40), bulk=True), "straggler")
    assert (finding.batches, finding.indices) == ([(0, 2)], [8, 9, 10, 11])


def test_a_straggler_gives_its_times_and_the_batches_that_waited():
    finding = found(timed(with_slow([9], 0.25), num_workers=2), "straggler")
    assert (finding.workers, finding.batches) == ([0], [(0, 2)])
    assert all(part in finding.message for part in ("250 ms", "1 ms", "batches 3 and 5"))


@pytest.mark.parametrize("workers", [0, 4])
@pytest.mark.parametrize("epochs", [1, 3])
@pytest.mark.parametrize("usual", [0.0001, 0.002, 0.03])
@pytest.mark.parametrize("seed", range(3))
def test_a_busy_machine_makes_no_straggler(seed, usual, epochs, workers):
    """Samples vary, the scheduler holds up one in a hundred, and each process starts slowly."""
    random = np.random.default_rng(seed)
    times = usual * random.lognormal(sigma=0.4, size=(epochs, 160))
    held_up = random.random(times.shape) < 0.01
    times[held_up] += random.uniform(0.02, 0.15, held_up.sum())
    times[: epochs if workers else 1, : 4 * max(workers, 1) : 4] += 1.5
    assert stragglers(times, num_workers=workers) == []


def input_bound(seconds, step, *, length=80, epochs=1, driver="user", **options):
    times = np.broadcast_to(seconds, (epochs, length))
    return found(timed(times, step=step, driver=driver, **options), "input-bound")


def test_input_bound_from_three_tenths_of_the_time():
    assert input_bound(0.029 / 4, step=0.071) is None
    finding = input_bound(0.031 / 4, step=0.069)
    assert "31%" in finding.message
    assert "`num_workers=2`" in finding.advice


def test_input_bound_needs_a_quarter_of_a_second_after_the_first_batch():
    assert input_bound(0.024 / 4, step=0, length=44) is None
    assert input_bound(0.026 / 4, step=0, length=44)


def test_input_bound_needs_the_users_loop():
    assert input_bound(0.02, step=0.01, driver="trace") is None
    assert input_bound(0.02, step=0.01)


def test_the_start_of_workers_counts_only_over_many_epochs():
    options = {"step": 0.01, "start_up": 1.0, "num_workers": 2}
    assert input_bound(0.001, epochs=4, **options) is None
    assert input_bound(0.001, epochs=5, **options)


def test_too_few_workers_are_told_to_be_more():
    finding = input_bound(0.02, step=0.01, num_workers=2)
    assert finding.workers == [0, 1]
    assert "`num_workers` above 2" in finding.advice


@pytest.mark.parametrize("seed", range(3))
def test_workers_that_keep_up_despite_jitter_are_quiet(seed):
    seconds = 0.02 * np.random.default_rng(seed).lognormal(sigma=0.6, size=400)
    assert input_bound(seconds, step=0.03, length=400, start_up=2.0, num_workers=4) is None
