"""How a loader was set up, and how it was traced."""

from typing import Literal

from msgspec import Struct

Detail = Literal["full", "light"]
Collator = Literal["default_collate", "default_convert", "custom"]
Driver = Literal["trace", "user"]
Plain = bool | int | float | str | None


class SamplerInfo(Struct, frozen=True):
    """One sampler, as it stood when the epoch began.

    Attributes
    ----------
    classes
        Its class and bases, as ``module.Name``.
    attributes
        Its numbers and switches: ``shuffle``, ``epoch``, ``num_replicas``, ``rank``.
    lengths
        The length of each attribute that is a list, array or tensor: ``weights``, ``indices``.
    """

    name: str
    classes: tuple[str, ...]
    attributes: dict[str, Plain]
    lengths: dict[str, int]
    has_set_epoch: bool


class LoaderSettings(Struct, frozen=True):
    """A loader's settings when an epoch began. The defaults describe one that was not seen.

    Attributes
    ----------
    loader_classes, dataset_classes
        Class and bases, as ``module.Name``. They tell which library a fix should speak of.
    batched
        False for ``batch_size=None`` without a batch sampler.
    batch_size, drop_last
        The loader's own, or else its batch sampler's.
    samplers
        From the batch sampler inwards. Empty for a stream.
    """

    loader: str = "DataLoader"
    loader_classes: tuple[str, ...] = ()
    dataset: str = "dataset"
    dataset_classes: tuple[str, ...] = ()
    stream: bool = False
    batched: bool = True
    batch_size: int | None = None
    drop_last: bool = False
    shuffle: bool = False
    samplers: tuple[SamplerInfo, ...] = ()
    num_workers: int = 0
    start_method: str | None = None
    persistent_workers: bool = False
    prefetch_factor: int | None = None
    in_order: bool = True
    pin_memory: bool = False
    timeout: float = 0
    has_generator: bool = False
    collator: Collator = "custom"
    collate_fn: str | None = None
    worker_init_fn: str | None = None
    dataset_has_set_epoch: bool = False
    default_dtype: str = "float32"

    @property
    def collates(self) -> bool:
        """Whether torch's `default_collate` makes the batches."""
        return self.collator == "default_collate" and self.batched

    @property
    def custom_collate(self) -> bool:
        """Whether `collate_fn` is not the one that torch would choose."""
        return self.collator != ("default_collate" if self.batched else "default_convert")


class About(Struct, frozen=True):
    """How a trace was made.

    Attributes
    ----------
    driver
        ``"trace"`` if loaderlens drove the loop, ``"user"`` if it only watched.
    named
        Whether a `sample_id` callable named the samples.
    versions
        Of loaderlens, torch, numpy and Python, and the platform.
    """

    driver: Driver
    detail: Detail
    values: bool
    named: bool
    versions: dict[str, str]
