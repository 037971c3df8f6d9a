"""Made-up data for the lessons. Each call gives a fresh copy of the same values."""

from typing import Any

import torch
from torch import Tensor

SPECIES = ["cat", "dog", "rabbit"]


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def weather() -> tuple[Tensor, Tensor]:
    """22 days: float32 [22, 3] of temperature, humidity and wind, and int64 [22] of rain or not."""
    readings = torch.rand(22, 3, generator=_generator(1)) * torch.tensor([30.0, 100.0, 20.0])
    return readings.round(), (readings[:, 1] > 55).long()


def houses() -> list[dict[str, float]]:
    """24 houses, each a dict of Python floats: area, rooms, age and price."""
    return [
        {"area": 40.0 + 5 * n, "rooms": 1.0 + n % 5, "age": 7.0 * n % 60, "price": 90.5 + 12 * n}
        for n in range(24)
    ]


def pets() -> list[dict[str, Any]]:
    """12 dicts of tag, species and weight. Three pets were never weighed, and lack that key."""
    records: list[dict[str, Any]] = [
        {"tag": 100 + n, "species": SPECIES[n % 3], "weight": 2.5 + n % 3 * 3 + n / 4}
        for n in range(12)
    ]
    for n in (0, 4, 8):
        del records[n]["weight"]
    return records


def sentences() -> list[tuple[Tensor, int]]:
    """32 pairs of int64 tokens, 2 to 17 of them and never 0, and a label."""
    generator = _generator(2)
    return [
        (torch.randint(1, 100, (2 + (7 * n + 3) % 16,), generator=generator), n % 2)
        for n in range(32)
    ]


def streets() -> list[tuple[Tensor, Tensor]]:
    """12 pairs of a float32 image [3, 8, 8] and its boxes [0 to 3, 4]."""
    generator = _generator(3)
    images = torch.rand(12, 3, 8, 8, generator=generator)
    return [
        (image, torch.randint(8, ((n + 2) % 4, 4), generator=generator).float())
        for n, image in enumerate(images)
    ]


def log_lines() -> list[str]:
    """24 lines of text, each with its own number and a temperature."""
    return [f"{n},{15 + n * 7 % 11}.5" for n in range(24)]


def order_files() -> list[list[int]]:
    """5 make-believe files, each a list of 6 order numbers: 0 to 29 in all."""
    return [list(range(6 * n, 6 * n + 6)) for n in range(5)]


def tones() -> Tensor:
    """float32 [16, 8]: short sine waves."""
    return torch.sin(torch.linspace(0.2, 2.8, 16)[:, None] * torch.arange(1.0, 9.0))


def tiles() -> Tensor:
    """float32 [16, 3, 8, 8]: images with values from 0 to 255."""
    return torch.randint(256, (16, 3, 8, 8), generator=_generator(4)).float()


def photos() -> list[Tensor]:
    """24 float32 images of 8 by 8 pixels, with channels first."""
    images = torch.rand(24, 3, 8, 8, generator=_generator(5))
    return [image[:1].clone() if n in (13, 22) else image.clone() for n, image in enumerate(images)]


def payments() -> tuple[Tensor, Tensor]:
    """200 payments: float32 features [200, 4], and int64 labels of which 20 are 1, for fraud."""
    labels = (torch.arange(200) % 10 == 1).long()
    return torch.randn(200, 4, generator=_generator(6)) + labels[:, None], labels


def heartbeats() -> Tensor:
    """float32 [20, 16]: recordings from a pulse sensor."""
    signals = 70 + 8 * torch.randn(20, 16, generator=_generator(7))
    signals[11] = 64
    return signals
