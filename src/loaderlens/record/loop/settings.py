"""Reads a loader's settings, and the facts of the run, without disturbing either."""

import dis
import platform
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    default_collate,
    default_convert,
)

import loaderlens
from loaderlens.model.credentials import is_secret_name
from loaderlens.model.settings import Collator, LoaderSettings, Plain, SamplerInfo
from loaderlens.model.text import name_of
from loaderlens.record import torch_hooks
from loaderlens.record.folder.writer import launcher_rank
from loaderlens.record.workers.context import start_method_of
from loaderlens.values import rng
from loaderlens.values.containers import attributes
from loaderlens.values.copies import shallow_copy

_LISTS = (list, tuple, range, np.ndarray, torch.Tensor)
_pretended_rank: ContextVar[tuple[int, int] | None] = ContextVar("rank", default=None)


@contextmanager
def pretend_rank(rank: int, world_size: int) -> Iterator[None]:
    """Label what is traced in the block as one rank of a job, with no job running."""
    token = _pretended_rank.set((rank, world_size))
    try:
        yield
    finally:
        _pretended_rank.reset(token)


def rank_and_world_size() -> tuple[int, int]:
    """Asks no other rank."""
    pretended = _pretended_rank.get()
    if pretended is not None:
        return pretended
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return launcher_rank()


@cache
def versions() -> dict[str, str]:
    return {
        "loaderlens": loaderlens.__version__,
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }


def collator_of(collate_fn: Any) -> Collator:
    if collate_fn is default_collate:
        return "default_collate"
    return "default_convert" if collate_fn is default_convert else "custom"


def read_settings(loader: Any) -> LoaderSettings:
    def get(name: str, default: Any = None) -> Any:
        return getattr(loader, name, default)

    dataset, batch_sampler = get("dataset"), get("batch_sampler")
    workers, stream = int(get("num_workers", 0)), torch_hooks.is_stream(loader)
    outermost = get("sampler") if batch_sampler is None else batch_sampler
    samplers = [] if stream else _sampler_chain(outermost)
    batching = {} if batch_sampler is None else attributes(batch_sampler)
    batch_size = get("batch_size") or batching.get("batch_size")
    return LoaderSettings(
        loader=name_of(type(loader)),
        loader_classes=class_names(type(loader)),
        dataset=name_of(type(loader if dataset is None else dataset)),
        dataset_classes=class_names(type(dataset)),
        stream=stream,
        batched=batch_sampler is not None,
        batch_size=int(batch_size) if isinstance(batch_size, int | np.integer) else None,
        drop_last=bool(get("drop_last") or batching.get("drop_last") is True),
        shuffle=any(_shuffles(sampler) for sampler in samplers),
        samplers=tuple(map(_describe_sampler, samplers)),
        num_workers=workers,
        start_method=start_method_of(loader) if workers else None,
        persistent_workers=bool(get("persistent_workers")),
        prefetch_factor=None if get("prefetch_factor") is None else int(get("prefetch_factor")),
        in_order=bool(get("in_order", True)),
        pin_memory=bool(get("pin_memory")),
        timeout=float(get("timeout", 0)),
        has_generator=get("generator") is not None,
        collator=collator_of(get("collate_fn")),
        collate_fn=None if get("collate_fn") is None else name_of(get("collate_fn")),
        worker_init_fn=None if get("worker_init_fn") is None else name_of(get("worker_init_fn")),
        dataset_has_set_epoch=hasattr(type(dataset), "set_epoch"),
        default_dtype=str(torch.get_default_dtype()).removeprefix("torch."),
    )


def class_names(cls: type) -> tuple[str, ...]:
    bases = [base for base in cls.__mro__ if base.__module__ not in ("typing", "abc")]
    return tuple(f"{base.__module__}.{base.__name__}" for base in bases if base is not object)


def _sampler_chain(sampler: Any) -> list[Any]:
    chain: list[Any] = []
    while sampler is not None and len(chain) < 8:
        chain.append(sampler)
        held = attributes(sampler)
        sampler = held.get("batch_sampler", held.get("sampler"))
    return chain


def _shuffles(sampler: Any) -> bool:
    named_random = any(name.endswith("RandomSampler") for name in class_names(type(sampler)))
    return named_random or attributes(sampler).get("shuffle") is True


def _describe_sampler(sampler: Any) -> SamplerInfo:
    plain: dict[str, Plain] = {}
    lengths = {}
    for name, value in list(attributes(sampler).items())[:64]:
        if is_secret_name(name):
            continue
        if value is None or type(value) in (bool, float):
            plain[name] = value
        elif isinstance(value, int | np.integer):
            if abs(int(value)) < 2**63:
                plain[name] = int(value)
        elif isinstance(value, _LISTS) and getattr(value, "ndim", True):
            lengths[name] = len(value)
    if isinstance(sampler, list | tuple | range):
        lengths["indices"] = len(sampler)
    has_set_epoch = hasattr(type(sampler), "set_epoch")
    return SamplerInfo(
        name_of(type(sampler)), class_names(type(sampler)), plain, lengths, has_set_epoch
    )


def dataset_length(dataset: Any) -> int | None:
    """``len(dataset)``. Unlike ``len(loader)`` it arms no warning, but it is the user's code, and
    may count by reading. So it runs on a shallow copy, and the global generators are put back."""
    if not isinstance(dataset, Sized):
        return None
    cls = type(dataset)
    if cls in (list, tuple, range, dict, np.ndarray, torch.Tensor):
        return len(dataset) if getattr(dataset, "ndim", 1) else None
    holds_iterator = any(isinstance(held, Iterator) for held in attributes(dataset).values())
    if holds_iterator and _counts_by_iterating(cls):
        return None
    try:
        with rng.restored():
            return len(shallow_copy(dataset))
    except Exception:
        return None


def _counts_by_iterating(cls: Any) -> bool:
    """A `__len__` that loops might use up an iterator which the dataset holds."""
    code = getattr(cls.__len__, "__code__", None)
    if code is None:
        return False
    loops = any(step.opname == "GET_ITER" for step in dis.get_instructions(code))
    return loops or bool({"list", "tuple", "sum", "next"} & set(code.co_names))


def expected_batches(sampler: Any) -> int | None:
    """``len(sampler)`` where that is torch's own arithmetic; a user's might shuffle or be slow."""
    own = getattr(type(sampler), "__len__", None)
    if own is BatchSampler.__len__:
        indices = expected_batches(sampler.sampler)
        if indices is None:
            return None
        size = sampler.batch_size
        return int(indices // size if sampler.drop_last else -(-indices // size))
    if own is RandomSampler.__len__ and type(sampler).num_samples is not RandomSampler.num_samples:
        return None  # that `__len__` only passes on the subclass's own count
    if own in (SequentialSampler.__len__, RandomSampler.__len__):
        asked = attributes(sampler).get("_num_samples")
        return asked if asked is not None else dataset_length(sampler.data_source)
    from_torch = getattr(own, "__module__", "").startswith("torch.")
    return len(sampler) if from_torch or type(sampler) in (list, tuple, range) else None
