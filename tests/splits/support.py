import torch
from torch.utils.data import DataLoader, Dataset

import loaderlens as ll
from loaderlens.model.finding import Family
from loaderlens.rules.catalogue import KINDS
from tests.rules.support import findings_of


def rows(count, seed=0, width=8):
    return torch.rand(count, width, generator=torch.Generator().manual_seed(seed))


def jitter(row):
    return row + 0.01 * torch.randn(row.shape)


class Rows(Dataset):
    def __init__(self, data, transform=None):
        self.data, self.transform = data, transform

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        row = self.data[index]
        return self.transform(row) if self.transform else row


def diagnosed(options=None, **datasets):
    loaders = {
        name: each if isinstance(each, DataLoader) else DataLoader(each, 16)
        for name, each in datasets.items()
    }
    return ll.diagnose_splits(**loaders, **(options or {}))


def between(result):
    traces = result.traces.values() if isinstance(result.traces, dict) else result.traces
    found = [finding for trace in traces for finding in findings_of(trace)]
    return [finding for finding in found if KINDS[finding.kind].family is Family.SPLITS]


def verdict(result):
    return [(finding.kind, finding.severity) for finding in between(result)]


def applied(finding, **variables):
    assert finding.code
    exec(finding.code, variables)
    return variables
