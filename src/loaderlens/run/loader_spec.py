"""Takes a user's loader apart, and builds others like it for the playground's settings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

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

from loaderlens.apps.playground.settings import MAX_SEED, Settings
from loaderlens.values.copies import ShallowCopier

_OTHER_ARGUMENTS = {
    "worker_init_fn": None,
    "pin_memory": False,
    "pin_memory_device": "",
    "timeout": 0,
    "in_order": True,
}


@dataclass(frozen=True)
class LoaderSpec:
    """A loader's arguments: `settings` for those that have a control, and `kept` for the rest."""

    dataset: Any
    settings: dict[str, Any] = field(default_factory=dict)
    kept: dict[str, Any] = field(default_factory=dict)
    collate_fn: Any = None
    has_generator: bool = False

    def build(self, settings: Settings, collate_fn: Any) -> DataLoader[Any]:
        """A loader over twins of the dataset and samplers. `settings` must be those in effect."""
        copier = ShallowCopier()
        dataset = copier.of(self.dataset)
        arguments = dict(self.kept)
        for name in arguments.keys() & {"sampler", "batch_sampler"}:
            arguments[name] = copier.of(arguments[name])
        if "batch_sampler" not in arguments:
            arguments["batch_size"] = settings.batch_size
            arguments["drop_last"] = settings.drop_last
            arguments["shuffle"] = settings.shuffle or None
        if settings.num_workers:
            arguments["num_workers"] = settings.num_workers
            arguments["persistent_workers"] = settings.persistent_workers
            arguments["prefetch_factor"] = settings.prefetch_factor
            arguments["multiprocessing_context"] = settings.start_method
        else:
            arguments.pop("timeout", None)  # torch allows it only with workers
        if self.has_generator:
            arguments["generator"] = torch.Generator().manual_seed(settings.seed)
        return DataLoader(dataset, collate_fn=collate_fn, **arguments)


def is_dataset(thing: Any) -> bool:
    if isinstance(thing, type | str | bytes):
        return False
    return isinstance(thing, Dataset) or hasattr(type(thing), "__getitem__")


def read_loader_spec(given: Any) -> LoaderSpec:
    if isinstance(given, DataLoader):
        return _take_apart(given)
    if is_dataset(given):
        return LoaderSpec(given)
    name = type(given).__name__
    way = "Pass a dataset, a DataLoader, or a function without arguments that makes one."
    if isinstance(given, Iterator):
        way = (
            "A run would use it up. Pass the loader itself, or yield from it in an IterableDataset."
        )
    elif isinstance(given, str):
        way = "To try a typed sample, use `loaderlens.playground(sample=...)`."
    elif hasattr(given, "recording"):
        way = "A trace cannot be run again: pass its loader, or use `.explore()`."
    raise TypeError(f"playground() cannot make a loader of this {name}. {way}")


def _take_apart(loader: DataLoader[Any]) -> LoaderSpec:
    settings: dict[str, Any] = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    kept = {
        name: getattr(loader, name)
        for name, default in _OTHER_ARGUMENTS.items()
        if getattr(loader, name, default) != default
    }
    sampler, batch_sampler, generator = loader.sampler, loader.batch_sampler, loader.generator
    if type(batch_sampler) is BatchSampler:
        sampler = batch_sampler.sampler
        settings = {"batch_size": batch_sampler.batch_size, "drop_last": batch_sampler.drop_last}
    if batch_sampler is not None and type(batch_sampler) is not BatchSampler:
        kept["batch_sampler"] = batch_sampler
    elif _is_what_shuffle_makes(sampler, loader):
        settings["shuffle"] = type(sampler) is RandomSampler
    elif not isinstance(loader.dataset, IterableDataset):
        kept["sampler"] = sampler
    if generator is not None and generator.initial_seed() <= MAX_SEED:
        settings["seed"] = generator.initial_seed()
    if loader.num_workers:
        settings |= _worker_settings(loader)
    stock = loader.collate_fn is (default_convert if batch_sampler is None else default_collate)
    collate_fn = None if stock else loader.collate_fn
    return LoaderSpec(loader.dataset, settings, kept, collate_fn, generator is not None)


def _is_what_shuffle_makes(sampler: Any, loader: DataLoader[Any]) -> bool:
    if type(sampler) not in (SequentialSampler, RandomSampler):
        return False
    if type(sampler) is RandomSampler:
        whole = not sampler.replacement and sampler.num_samples == len(sampler.data_source)
        if not whole or sampler.generator is not loader.generator:
            return False
    return sampler.data_source is loader.dataset


def _worker_settings(loader: DataLoader[Any]) -> Mapping[str, Any]:
    settings = {
        "num_workers": loader.num_workers,
        "persistent_workers": bool(loader.persistent_workers),
        "prefetch_factor": loader.prefetch_factor or 2,
    }
    context = loader.multiprocessing_context
    return settings if context is None else {**settings, "start_method": context.get_start_method()}
