"""What `tune` tried, and how long each took."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Setting(NamedTuple):
    """`one_thread` limits the thread pools of libraries other than torch in each worker."""

    num_workers: int = 0
    prefetch_factor: int = 2
    persistent_workers: bool = False
    one_thread: bool = False
    pin_memory: bool = False

    def plain(self) -> "Setting":
        """Without what means nothing where there are no workers."""
        return self if self.num_workers else Setting(pin_memory=self.pin_memory)

    def arguments(self) -> dict[str, Any]:
        return {
            "num_workers": self.num_workers,
            "prefetch_factor": self.prefetch_factor if self.num_workers else None,
            "persistent_workers": self.persistent_workers,
            "pin_memory": self.pin_memory,
        }


class Timing(NamedTuple):
    """Seconds for an epoch, and for its first batch; and the largest worker's private bytes."""

    epoch: float
    start: float = 0.0
    worker_bytes: int = 0
    problem: str = ""


@dataclass
class TuneRecord:
    """`floor` is an epoch of the loop's steps alone. `limits` says what was not tried, and why."""

    given: Setting
    best: Setting
    cores: int
    usable_bytes: int
    batches: int
    floor: float = 0.0
    timings: dict[Setting, list[Timing]] = field(default_factory=dict)
    ending: Literal["done", "max_seconds", "interrupt"] = "done"
    limits: list[str] = field(default_factory=list)
    thread_code: tuple[str, ...] = ()

    def times(self, setting: Setting) -> list[float]:
        return [timing.epoch for timing in self.timings.get(setting, [])]

    def seconds(self, setting: Setting) -> float:
        """The median epoch; infinite if the setting was not timed, or ever failed."""
        times = self.times(setting)
        return statistics.median(times) if times and max(times) < math.inf else math.inf

    @property
    def speedup(self) -> float:
        return (
            1.0 if self.best == self.given else self.seconds(self.given) / self.seconds(self.best)
        )

    def keeps_up(self, setting: Setting) -> bool:
        """Whether no loader could make an epoch a tenth shorter."""
        return self.seconds(setting) <= 1.1 * self.floor
