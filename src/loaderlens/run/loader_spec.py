"""Takes a user's loader apart, and builds others like it with some arguments changed."""

from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    default_collate,
    default_convert,
)

from loaderlens.values.copies import ShallowCopier

_OTHER_ARGUMENTS = {
    "worker_init_fn": None,
    "pin_memory": False,
    "pin_memory_device": "",
    "timeout": 0,
    "in_order": True,
    "generator": None,
}
_WORKER_ARGUMENTS = ("persistent_workers", "prefetch_factor", "multiprocessing_context")
_BATCHING_ARGUMENTS = ("batch_size", "drop_last", "shuffle", "sampler")


@dataclass(frozen=True)
class LoaderSpec:
    """A dataset and DataLoader's keyword arguments, without those that torch filled in itself."""

    dataset: Any
    arguments: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, loader: DataLoader[Any]) -> Self:
        arguments = {
            name: getattr(loader, name)
            for name, default in _OTHER_ARGUMENTS.items()
            if getattr(loader, name, default) != default
        }
        arguments |= _batching(loader)
        if loader.num_workers:
            names = ("num_workers", *_WORKER_ARGUMENTS)
            arguments |= {name: getattr(loader, name) for name in names}
        stock = default_convert if loader.batch_sampler is None else default_collate
        if loader.collate_fn is not stock:
            arguments["collate_fn"] = loader.collate_fn
        return cls(loader.dataset, arguments)

    def build(self, **changes: Any) -> DataLoader[Any]:
        """A plain DataLoader, with `changes` to `dataset` or to any other of its arguments.

        Unless changed, the dataset, samplers and generator are shallow copies, so a run does not
        move the user's own. Arguments that torch forbids beside the changed ones are left out.
        """
        copier = ShallowCopier()
        arguments = {"dataset": self.dataset, **self.arguments, **changes}
        for name in ("dataset", "generator", "sampler", "batch_sampler"):
            if name in arguments and name not in changes:
                arguments[name] = copier.of(arguments[name])
        forbidden = set() if arguments.get("num_workers") else {*_WORKER_ARGUMENTS, "timeout"}
        if changes.get("sampler") is not None:
            forbidden |= {"shuffle", "batch_sampler"}
        elif arguments.get("batch_sampler") is not None:
            forbidden |= set(_BATCHING_ARGUMENTS)
        if arguments.get("batch_size", 1) is None:
            forbidden.add("drop_last")
        return DataLoader(**{name: arguments[name] for name in arguments.keys() - forbidden})


def is_dataset(thing: Any) -> bool:
    if isinstance(thing, type | str | bytes):
        return False
    return isinstance(thing, Dataset) or hasattr(type(thing), "__getitem__")


def _batching(loader: DataLoader[Any]) -> dict[str, Any]:
    sizes = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    sampler, batch_sampler = loader.sampler, loader.batch_sampler
    if isinstance(loader.dataset, IterableDataset):
        return sizes
    if type(batch_sampler) is BatchSampler:
        sampler = batch_sampler.sampler
        sizes = {"batch_size": batch_sampler.batch_size, "drop_last": batch_sampler.drop_last}
    elif batch_sampler is not None:
        return sizes | {"batch_sampler": batch_sampler}
    if _is_what_shuffle_makes(sampler, loader):
        return sizes | {"shuffle": type(sampler) is RandomSampler}
    return sizes | {"sampler": sampler}


def _is_what_shuffle_makes(sampler: Any, loader: DataLoader[Any]) -> bool:
    if type(sampler) not in (SequentialSampler, RandomSampler):
        return False
    if type(sampler) is RandomSampler:
        whole = not sampler.replacement and sampler.num_samples == len(sampler.data_source)
        if not whole or sampler.generator is not loader.generator:
            return False
    return sampler.data_source is loader.dataset


def new_generator(like: torch.Generator | None) -> torch.Generator:
    """A loader draws its seeds on the default device, and torch wants the generator there too."""
    return torch.Generator(torch.get_default_device() if like is None else like.device)
