import torch
from torch.utils.data import DataLoader, Dataset


class Stripes(Dataset):
    def __len__(self):
        return 96

    def __getitem__(self, index):
        ramp = torch.linspace(0, 1, 32).expand(3, 32, 32)
        image = ramp * torch.rand(3, 1, 1)
        image = image.roll(index, dims=2)
        return {"image": image / (index != 86), "label": index % 10}


def loader():
    return DataLoader(Stripes(), batch_size=4)
