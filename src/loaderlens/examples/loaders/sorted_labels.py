"""The batches come class by class.

The loss falls to nothing and then jumps, and the model predicts the class that it saw last. It is a
warning in a loop that steps an optimizer, and a note under `ll.trace`. A training loader that never
shuffles gets a note, whatever its labels.

A DataLoader reads its dataset in order unless it is told to shuffle, and many datasets, such as an
`ImageFolder`, are stored class after class.

Pass `shuffle=True` to the training loader.
"""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def flowers() -> TensorDataset:
    species = torch.arange(3).repeat_interleave(16)
    return TensorDataset(torch.randn(48, 4) + species[:, None], species)


def broken() -> DataLoader:
    return DataLoader(flowers(), batch_size=8)


def fixed() -> DataLoader:
    return DataLoader(flowers(), batch_size=8, shuffle=True)


def loop(loader: DataLoader) -> None:
    model = nn.Linear(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for sizes, species in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(sizes), species).backward()
        optimizer.step()
