"""Learns which open epochs feed an optimizer, from torch's global hook on `Optimizer.step`."""

from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.hooks import RemovableHandle


class StepCounter:
    """Counts the steps that followed a new batch of one epoch.

    A step belongs to the loader that delivered last, and to any other that delivers before every
    step, as under `zip`. So an evaluation iterator that is drawn from now and then gets none.
    """

    def __init__(self) -> None:
        self.steps = 0
        self.delivered_at = 0  # the clock at the latest batch, or 0 if a step has come since
        self._fed_last_step = False

    def open(self) -> None:
        _open.add(self)
        if not _handles:
            _handles.append(register_optimizer_step_post_hook(_on_step))

    def close(self) -> None:
        _open.discard(self)
        while _handles and not _open:
            _handles.pop().remove()

    def note_step(self, latest_delivery: int) -> None:
        fed = self.delivered_at > 0
        if fed and (self.delivered_at == latest_delivery or self._fed_last_step):
            self.steps += 1
        self._fed_last_step, self.delivered_at = fed, 0


def _on_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if torch.compiler.is_compiling():
        return  # a count inside the graph would have it compiled anew at every step
    counters = _open.copy()  # another thread may open an epoch
    if latest := max((each.delivered_at for each in counters), default=0):
        for each in counters:
            each.note_step(latest)


_open: set[StepCounter] = set()
_handles: list[RemovableHandle] = []
