"""The splits give one class different numbers.

Some classes are always wrong in validation, however long the model trains.

Like `ImageFolder`, each dataset numbers the classes that it has. Where one is missing, all later
ones move down.

Number the classes once, from the training data, and use those numbers in every split.
"""

import torch
from torch.utils.data import DataLoader, Dataset


class Insects(Dataset):
    def __init__(self, names: list[str], classes: list[str] | None = None) -> None:
        self.names, self.sizes = names, torch.rand(len(names), 4)
        self.classes = classes or sorted(set(names))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.sizes[index], self.classes.index(self.names[index])


def broken() -> dict[str, DataLoader]:
    train, val = Insects(["ant", "bee", "fly"] * 8), Insects(["ant", "fly"] * 4)
    return {"train": DataLoader(train, 8, shuffle=True), "val": DataLoader(val, 8)}


def fixed() -> dict[str, DataLoader]:
    train = Insects(["ant", "bee", "fly"] * 8)
    val = Insects(["ant", "fly"] * 4, train.classes)
    return {"train": DataLoader(train, 8, shuffle=True), "val": DataLoader(val, 8)}
