"""A pass's place in a training job: who began it, and what a library's dataset says of itself."""

from msgspec import Struct


class Caller(Struct, frozen=True, omit_defaults=True):
    """The code that called ``iter(loader)``.

    Attributes
    ----------
    site
        The innermost line of the user's own code, as ``train.py:42``.
    path
        A digest of the whole chain of calls. It is equal on ranks that came the same way.
    libraries
        The training libraries on that chain, such as ``lightning``; Accelerate's loaders are
        named as ``accelerate.DataLoaderShard``.
    grad_enabled
        False under ``torch.no_grad()``, which marks a pass that trains nothing.
    """

    site: str = ""
    path: str = ""
    libraries: tuple[str, ...] = ()
    grad_enabled: bool = True


class DatasetTraits(Struct, frozen=True, omit_defaults=True):
    """What is known of a `Subset`, a Hugging Face dataset or a WebDataset without iterating it.

    Attributes
    ----------
    row_marks
        Digests of a few rows. Two datasets that have some, and share none, hold other rows.
    whole_length
        The length of the dataset beneath a `Subset`.
    parts
        The number of ranks among which the library was told to split this stream.
    shards
        How many files or other sources the stream can be divided into.
    shuffle_buffer
        The size of the stream's shuffle buffer, if it has one.
    resamples
        It draws its shards with replacement.
    worker_epoch
        The count at which each worker ends its epoch, as WebDataset's `with_epoch` sets it.
    """

    row_marks: tuple[str, ...] = ()
    whole_length: int | None = None
    parts: int = 1
    shards: int | None = None
    shuffle_buffer: int | None = None
    resamples: bool = False
    worker_epoch: int | None = None
