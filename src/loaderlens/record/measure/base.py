"""What a measurement is, and what it is given."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch

from loaderlens.model.tables import Status
from loaderlens.record.options import FetchConfig
from loaderlens.record.spool.writer import NO_CELLS, Interner, Spool
from loaderlens.values.structure.fast import UnusualError, signature
from loaderlens.values.structure.packed import PackedNode, leading_sizes
from loaderlens.values.structure.walk import pack

_REMEMBERED = 4096


class BatchShape(NamedTuple):
    """What all batches of one signature have in common.

    Attributes
    ----------
    paths
        Those of the batch's tensors; None if it holds more than `signature` knows.
    floats
        The places in `paths` of the tensors that can be searched for NaN.
    """

    layout: int
    leading_sizes: frozenset[int]
    paths: tuple[str, ...] | None = None
    floats: tuple[int, ...] = ()


class BatchShapes:
    """Gives each batch its layout, remembering the batches that it has met."""

    def __init__(self, ids: Interner) -> None:
        self._ids = ids
        self._known: dict[object, BatchShape] = {}

    def of(self, batch: Any, tensors: list[torch.Tensor]) -> BatchShape:
        """The batch's shape. The tensors at its `paths` are added to `tensors`."""
        try:
            key = signature(batch, tensors)
        except (UnusualError, RuntimeError):
            return self._interned(pack(batch))
        shape = self._known.get(key)
        if shape is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            form = pack(batch)
            floats = tuple(place for place, tensor in enumerate(tensors) if _is_searched(tensor))
            paths = tuple(_tensor_paths(form, ""))
            shape = self._known[key] = self._interned(form)._replace(paths=paths, floats=floats)
        return shape

    def _interned(self, form: PackedNode) -> BatchShape:
        return BatchShape(self._ids.layout_id(self._ids.layout_of(form)), leading_sizes(form))


def _is_searched(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.is_cpu and tensor.layout is torch.strided


def _tensor_paths(form: PackedNode, path: str) -> list[str]:
    if form[0].kind == "tensor":
        return [path]
    pairs = zip(form[0].steps, form[2:], strict=True)
    return [each for step, child in pairs for each in _tensor_paths(child, path + step)]


@dataclass(slots=True)
class Fetch:
    """The fetch in progress. It serves every fetch of a process, so keep neither it nor its parts.

    A column of `FetchRow` takes `number`, and one of `SampleRow` takes `first_sample` plus the
    sample's position.
    """

    number: int = -1
    first_sample: int = 0
    dataset: Any = None  # of a stream, its iterator
    indices: Any = ()
    collate_fn: Any = None
    batched: bool = True
    samples: list[Any] = field(default_factory=list)  # those returned so far
    record: memoryview = NO_CELLS  # its cells in the spool
    rechecked: bool = False
    structure: frozenset[int] | None = None  # the ids of its samples' skeletons, once known
    shape: BatchShape = field(init=False)  # of the batch, in `after_collate`
    tensors: list[Any] = field(default_factory=list)  # the batch's, at `shape.paths`


class Measurement:
    """One process makes one for each epoch. A hook that is not overridden costs nothing.

    Hooks only look: they change no value, draw from no generator, and bound their own work.
    """

    subject: ClassVar[str]
    """Ends the sentence "loaderlens met an error of its own in ..."."""
    light_hooks: ClassVar[tuple[str, ...]] = ()
    """The hooks that run at light detail too."""
    essential: ClassVar[bool] = False
    """Whether its crash stops the recording, since rules would mislead without it."""

    def __init__(self, spool: Spool, config: FetchConfig, *, stream: bool, in_worker: bool) -> None:
        self.spool, self.config, self.stream, self.in_worker = spool, config, stream, in_worker

    @classmethod
    def applies(cls, config: FetchConfig) -> bool:
        return True

    def start(self) -> None:
        """Set budgets and other state."""

    def wants_samples(self, fetch: Fetch) -> bool:
        """Whether to call `on_sample` in this fetch. Not asked where one call reads a batch."""
        return False

    def before_fetch(self, fetch: Fetch) -> None:
        """The dataset is about to be asked for the first sample."""

    def on_sample(self, fetch: Fetch, sample: Any) -> None:
        """The dataset has just returned `sample`. This time counts as no sample's."""

    def before_collate(self, fetch: Fetch) -> None:
        """Not called if single samples cannot be told apart, or there are none."""

    def after_collate(self, fetch: Fetch, batch: Any) -> None:
        """`collate_fn` has returned, and may have changed the samples."""

    def on_error(self, fetch: Fetch, error: BaseException, status: Status) -> None:
        """The fetch gave no batch. `status` is FETCHING or COLLATING if it was interrupted."""

    def close(self) -> None:
        """The epoch has ended. Never called in a worker that is killed."""
