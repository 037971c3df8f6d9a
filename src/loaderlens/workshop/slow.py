"""Slow work that counts how often it is done, so that a check needs no stopwatch."""

import time

import torch
from torch.utils.data import get_worker_info

_WORDS = "the a cat dog bird sees chases likes small old quick quiet"
_SLOTS = 65


class Library:
    """Stands for files on a slow disk. Workers share its count of loads with their parent."""

    def __init__(self) -> None:
        # A slot for each process, so that no lock is needed.
        self._loads = torch.zeros(_SLOTS, dtype=torch.int64).share_memory_()

    @property
    def loads(self) -> int:
        """How often the vocabulary was loaded since `reset`, in all processes."""
        return int(self._loads.sum())

    def reset(self) -> None:
        self._loads.zero_()

    def load_vocabulary(self) -> dict[str, int]:
        """A number for each word. It takes 20 ms."""
        worker = get_worker_info()
        self._loads[(worker.id + 1) % _SLOTS if worker else 0] += 1
        time.sleep(0.02)
        return vocabulary()

    def reviews(self) -> list[str]:
        """24 texts of four words."""
        words = _WORDS.split()
        return [
            f"{words[n % 2]} {words[8 + n // 6]} {words[2 + n % 3]} {words[5 + n // 2 % 3]}"
            for n in range(24)
        ]


def vocabulary() -> dict[str, int]:
    return {word: number for number, word in enumerate(_WORDS.split(), start=1)}


library = Library()
