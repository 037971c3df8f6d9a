"""The loop raises on a batch.

The loader runs, and then the loss stops with "Target 3 is out of bounds".

A loader checks nothing about what a line, layer or loss will want. Here the grades run from 1 to 3,
and a model with 3 outputs has the classes 0 to 2.

Call `loaderlens.why()` after the error. It sets what was wanted beside what the field held, and
gives the changed line.
"""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Apples(Dataset):
    def __init__(self, lowest_grade: int) -> None:
        self.measures = torch.arange(96.0).reshape(24, 4)
        self.grades = [lowest_grade + number % 3 for number in range(24)]

    def __len__(self) -> int:
        return len(self.grades)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.measures[index], self.grades[index]


def loop(loader: DataLoader) -> None:
    model, criterion = nn.Linear(4, 3), nn.CrossEntropyLoss()
    for measures, grades in loader:
        criterion(model(measures), grades).backward()


def broken() -> DataLoader:
    return DataLoader(Apples(lowest_grade=1), batch_size=6)


def fixed() -> DataLoader:
    return DataLoader(Apples(lowest_grade=0), batch_size=6)
