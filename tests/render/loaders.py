"""Small loaders for the views, importable by workers and by a notebook's kernel."""

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

MARKUP = '<img src=x onerror="window.injected=1"> $x^2$ \\(y\\) {{ 7 * 7 }}'


class Items(Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        item = self.items[index]
        if isinstance(item, Exception):
            raise item
        return item


class FiveInEveryWorker(IterableDataset):
    def __len__(self):
        return 5

    def __iter__(self):
        return (torch.tensor([float(number)]) for number in range(5))


class FirstWorkerOnly(IterableDataset):
    def __iter__(self):
        return iter(range(6) if get_worker_info().id == 0 else ())


class Logbook(Dataset):
    def __init__(self):
        self.fetched = []
        self.size = 8

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.fetched.append(index)
        return index


def picture(index, width=8):
    generator = torch.Generator().manual_seed(index)
    return {"image": torch.rand(3, 8, width, generator=generator), "label": index % 3}


def healthy(size=30, num_workers=2):
    """Seven batches of four, and a short one."""
    pictures = Items([picture(index) for index in range(size)])
    return DataLoader(pictures, batch_size=4, num_workers=num_workers)


def duplicated():
    return DataLoader(FiveInEveryWorker(), batch_size=1, num_workers=4)


def ragged():
    """Index 13 is wider than the rest, so batch 3 fails."""
    pictures = Items([picture(index, 10 if index == 13 else 8) for index in range(24)])
    return DataLoader(pictures, batch_size=4, num_workers=2)


def transposed():
    readings = [([index + 0.0, index + 0.1, index + 0.2], index % 2.0) for index in range(80)]
    return DataLoader(Items(readings), batch_size=4)


def full_of_markup():
    """Markup and formulas in a key, in values and in an error."""
    samples = [{MARKUP: f"{MARKUP} {index}"} for index in range(4)]
    return DataLoader(Items([*samples, ValueError(MARKUP)]), batch_size=2)
