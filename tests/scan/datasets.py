import ctypes
import os
import sys
import time

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, get_worker_info


class Made(Dataset):
    """Sample `i` is `make(i)`."""

    def __init__(self, length, make):
        self.length, self.make = length, make

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


def misbehave(fault):
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "exit":
        os._exit(3)
    if fault == "sys.exit":
        sys.exit(1)
    if fault == "hang":
        time.sleep(600)
    if fault == "raise":
        raise ValueError("unreadable")


class Faulty(Dataset):
    def __init__(self, length, faults):
        self.length, self.faults = length, faults

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        fault = self.faults.get(index)
        misbehave(fault)
        value = float("nan") if fault == "nan" else float(index)
        return torch.full((5 if fault == "long" else 4,), value), index % 3


class Pictures(Dataset):
    """An image and its mask, both opened before either is decoded."""

    def __init__(self, folder, length):
        folder.mkdir()
        self.folder, self.length = folder, length
        pixels = np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8)
        for index in range(length):
            Image.fromarray(pixels).save(folder / f"{index}.jpg")
            Image.fromarray(pixels[..., 0]).save(folder / f"{index}.png")

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        image = Image.open(self.folder / f"{index}.jpg")
        mask = Image.open(self.folder / f"{index}.png")
        return np.array(image.convert("RGB")), np.array(mask.convert("L"))


class NeedsInit(Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        info = get_worker_info()
        assert info.dataset is self and info.seed == torch.initial_seed()
        if index == 5:
            misbehave("exit")
        return {"same_id": self.worker == info.id, "num_workers": info.num_workers}


def note_worker(worker):
    get_worker_info().dataset.worker = worker
