"""The workers' shares of a stream overlap.

The epoch has the right length, yet some samples arrive twice and others never.

Workers do not talk to each other. If each shuffles in its own way before it takes its share,
the shares are cut from different lists.

Shuffle with a seed that all workers agree on, or take the share first and shuffle only that.
"""

import random
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Recipes(IterableDataset):
    def __init__(self, split_first: bool) -> None:
        self.split_first = split_first

    def __iter__(self) -> Iterator[Tensor]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        shuffler, recipes = random.Random(worker), list(range(48))
        if self.split_first:
            mine = recipes[worker::workers]
            shuffler.shuffle(mine)
        else:
            shuffler.shuffle(recipes)
            mine = recipes[worker::workers]
        for recipe in mine:
            yield torch.tensor([recipe, recipe * 12.5])


def broken() -> DataLoader:
    return DataLoader(Recipes(split_first=False), batch_size=4, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(Recipes(split_first=True), batch_size=4, num_workers=2)
