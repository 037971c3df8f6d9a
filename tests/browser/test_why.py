"""`why` in JupyterLab, for a batch that was taken in an earlier cell."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

SETUP = """\
import numpy as np, torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

class Photos(Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        image = np.random.rand(32, 32, 3).astype("float32")
        return image, index % 4

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 4, 32)

    def forward(self, x):
        return self.conv1(x).flatten(1)

model, loader = Net(), DataLoader(Photos(), batch_size=8)
"""


def test_the_two_sides_and_the_fix(lab):
    lab.run(SETUP)
    lab.run("%load_ext loaderlens\nimages, labels = next(iter(loader))")
    with pytest.raises(AssertionError, match="RuntimeError"):
        lab.run("outputs = model(images)")
    shown = lab.run("%why")
    expect(shown.locator("[data-test=sides]")).to_contain_text("[8, 32, 32, 3]")
    expect(shown.locator("[data-test=fix]")).to_contain_text("images.permute(0, 3, 1, 2)")
    expect(shown.locator("[data-test=batch]")).to_contain_text("index % 4")
