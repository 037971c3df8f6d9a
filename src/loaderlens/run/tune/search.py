"""Which setting to try next, and which is best. Both follow from the measured times alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from loaderlens.model.tuning import Setting, TuneRecord

GAIN = 1.05
"""A costlier setting must be so many times faster."""
_GAIN_BEYOND_CORES = 1.1
_MOST_WORKERS = 64
_RUNS = 3


class Choices(NamedTuple):
    """Which settings may be changed."""

    workers: bool = True
    persistence: bool = True
    threads: bool = False
    pinning: bool = False


def trials(record: TuneRecord, choices: Choices) -> Iterator[Setting]:
    """The caller adds each one's timing to the record before it asks for the next."""
    given = record.given
    yield given
    if record.keeps_up(given) or record.seconds(given) == math.inf:
        return
    base = given._replace(persistent_workers=given.persistent_workers or choices.persistence)
    if choices.workers:
        yield from _worker_counts(record, base)
    changes = [
        {"persistent_workers": base.persistent_workers},
        {"one_thread": choices.threads},
        {"prefetch_factor": max(4, given.prefetch_factor)},
        {"pin_memory": given.pin_memory != choices.pinning},
    ]
    for change in changes:
        setting = _leader(record)._replace(**change).plain()  # type: ignore[arg-type]
        if setting not in record.timings:
            yield setting
    # In turns, since a machine's speed drifts. One lucky run leads only until it is repeated.
    while _leader(record) != given:
        pair = [each for each in (given, _leader(record)) if len(record.times(each)) < _RUNS]
        if not pair:
            return
        yield from pair


def _worker_counts(record: TuneRecord, base: Setting) -> Iterator[Setting]:
    """Up to the cores, and beyond them while that pays, as it does for workers that wait."""
    counts = sorted({0, record.cores, *(2**power for power in range(7))})
    fastest, misses = math.inf, 0
    for count in counts:
        if count > min(_MOST_WORKERS, record.batches):
            return
        sizes = [each.worker_bytes for timings in record.timings.values() for each in timings]
        if count * max(sizes) > record.usable_bytes / 2:
            record.limits.append(f"{count} workers would take more than half of the memory.")
            return
        setting = base._replace(num_workers=count).plain()
        if setting not in record.timings:
            yield setting
        seconds = record.seconds(setting)
        gain = _GAIN_BEYOND_CORES if count > record.cores else GAIN
        misses = 0 if seconds * gain < fastest else misses + 1
        fastest = min(fastest, seconds)
        # One worker alone does the same work, and sends it too, so it is no sign of a limit.
        if count > 1 and misses >= (1 if count >= record.cores else 2):
            return
        if seconds == math.inf or record.keeps_up(setting):
            return


def _leader(record: TuneRecord) -> Setting:
    """From the fewest workers up, each that is clearly faster than the last such."""
    leader, *others = sorted(record.timings)
    for setting in others:
        beyond = setting.num_workers > max(record.cores, leader.num_workers)
        gain = _GAIN_BEYOND_CORES if beyond else GAIN
        if record.seconds(setting) * gain < record.seconds(leader):
            leader = setting
    is_faster = record.seconds(leader) * GAIN < record.seconds(record.given)
    return leader if is_faster else record.given


def best_of(record: TuneRecord) -> Setting:
    """The given setting stays, unless the leader's usual run beats even its fastest."""
    if record.seconds(record.given) == math.inf:
        return record.given
    leader = _leader(record)
    is_clear = record.seconds(leader) * GAIN < min(record.times(record.given))
    return leader if is_clear else record.given
