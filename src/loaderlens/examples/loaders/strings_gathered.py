"""Strings are gathered, not converted.

Each string of a row comes back inside a list, even when no batch size was given.

A tensor cannot hold text, so collation collects the strings as they are. The default
`batch_size=1` makes lists of one.

Pass `batch_size=None` to get rows unchanged, or turn the text into numbers in the dataset.
"""

from collections.abc import Iterator

from torch.utils.data import DataLoader, IterableDataset


class Docks(IterableDataset):
    def __iter__(self) -> Iterator[dict[str, str]]:
        for dock in range(5):
            yield {"station": f"dock-{dock}"}


def broken() -> DataLoader:
    return DataLoader(Docks())


def fixed() -> DataLoader:
    return DataLoader(Docks(), batch_size=None)
