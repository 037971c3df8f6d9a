"""Runs a copy of the loader that `why` found, to see a batch or to meet its error again."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from loaderlens.values.containers import attributes
from loaderlens.values.copies import ShallowCopier
from loaderlens.values.summary import is_a

_IN_THIS_PROCESS = {
    "num_workers": 0,
    "timeout": 0,
    "prefetch_factor": None,
    "pin_memory": False,
    "_DataLoader__multiprocessing_context": None,
}


def copy_of_loader(loader: Any, *, workers: bool = False) -> Any:
    """A loader like it, whose dataset and samplers are copies. None if none can be made."""
    copier, dataset = ShallowCopier(), attributes(loader).get("dataset")
    in_workers = workers and attributes(loader).get("num_workers")
    if _is_used_up_by_reading(dataset) and not in_workers:
        return None
    copier.of(dataset)  # so that the loader's copy follows it, whatever its class
    copied = copier.of(loader)
    if copied is loader:
        return None
    changes = {"_iterator": None, "persistent_workers": False}
    vars(copied).update(changes if workers else changes | _IN_THIS_PROCESS)
    return copied


def samples_of(dataset: Any) -> Any:
    """A loader that gives a copy of the dataset's samples, one by one and as they are."""
    if _is_used_up_by_reading(dataset):
        return None
    return DataLoader(ShallowCopier().of(dataset), batch_size=None, collate_fn=_unchanged)


def _unchanged(sample: Any) -> Any:
    return sample


def _is_used_up_by_reading(dataset: Any) -> bool:
    """A copy shares a stream's generators and open files, and would move them on."""
    held = attributes(dataset).values()
    return is_a(dataset, IterableDataset) and any(is_a(each, Iterator) for each in held)
