"""The search, on machines that are formulas."""

import math
import random

import pytest

from loaderlens.model.tuning import Setting, Timing, TuneRecord
from loaderlens.run.tune.search import Choices, best_of, trials


def searched(seconds, given=None, choices=None, floor=0.0, worker_bytes=0):
    given = given or Setting()
    record = TuneRecord(given, given, cores=4, usable_bytes=1000, batches=16, floor=floor)
    for setting in trials(record, choices or Choices()):
        timing = Timing(seconds(setting), 0, worker_bytes if setting.num_workers else 0)
        record.timings.setdefault(setting, []).append(timing)
    return best_of(record), record


def waits(setting):
    starting = 0.1 * setting.num_workers * (not setting.persistent_workers)
    return 16 / max(setting.num_workers, 1) + starting


def computes(setting):
    return 16 / min(max(setting.num_workers, 1), 4) + 0.01 * setting.num_workers


def in_memory(setting):
    return 3 if setting.num_workers else 1


@pytest.mark.parametrize("given", [Setting(), Setting(2), Setting(32)])
@pytest.mark.parametrize(("seconds", "workers"), [(waits, 16), (computes, 4), (in_memory, 0)])
def test_the_fastest_is_found(seconds, workers, given):
    assert searched(seconds, given)[0].num_workers == workers


def test_noise_alone_seldom_changes_the_settings():
    noise = random.Random(0)
    chosen = [searched(lambda _: noise.lognormvariate(0, 0.05))[0] for _ in range(200)]
    assert chosen.count(Setting()) >= 190


def test_no_more_workers_than_the_loop_needs_or_the_memory_holds():
    assert searched(lambda setting: max(waits(setting), 4), floor=4)[0].num_workers == 4
    assert searched(waits, worker_bytes=200)[0].num_workers == 2
    assert list(searched(waits, floor=16)[1].timings) == [Setting()]


def test_what_fails_is_not_chosen():
    assert searched(lambda setting: math.inf if setting.num_workers else 1)[0] == Setting()


def test_threads_prefetching_and_pinning_are_kept_where_they_pay():
    def seconds(setting):
        gains = setting.one_thread + setting.pin_memory + (setting.prefetch_factor > 2)
        return computes(setting) / (1 + gains)

    best, _ = searched(seconds, choices=Choices(threads=True, pinning=True))
    assert best == Setting(4, 4, True, True, True)
