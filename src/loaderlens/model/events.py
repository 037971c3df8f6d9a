"""Rare events, each kept as a small record beside the tables."""

from typing import Literal

from msgspec import Struct, field

from loaderlens.model.collation import BatchDetail
from loaderlens.model.edits import Outcome
from loaderlens.model.epoch import ErrorInfo
from loaderlens.model.failure import FailureReading
from loaderlens.model.loop_failure import LoopReading
from loaderlens.model.replay import Number, SavedGenerator
from loaderlens.model.splits import DatasetOrigins
from loaderlens.model.state import StateEntry
from loaderlens.model.surroundings import Surroundings, Trial


class Event(Struct, frozen=True, kw_only=True, tag=True):
    """Something that happened in one process. `fetch` is a row of `Fetches`, or -1."""

    epoch: int = 0
    global_rank: int = 0
    worker: int = -1
    fetch: int = -1


class Failure(Event, frozen=True, tag="Failure"):
    """An exception, caught where it was raised. It may never have reached the loop.

    Stages: ``start`` is ``iter(loader)`` in the main process, ``init`` is `worker_init_fn`,
    ``iter`` is ``iter(dataset)``. In a map-style ``fetch`` the error may be StopIteration.
    """

    stage: Literal["start", "init", "iter", "fetch", "collate"]
    error: ErrorInfo


class Unfinished(Event, frozen=True, tag="Unfinished"):
    """All the indices asked of a fetch that did not end well, as JSON labels."""

    indices: tuple[str, ...]


class WorkerExit(Event, frozen=True, tag="WorkerExit"):
    """A worker ended of its own accord, or was killed by someone else, while it was needed.

    A negative `exit_code` is a signal. `stack` is Python's at the moment of a crash.
    """

    exit_code: int
    signal_name: str | None = None
    stack: str = ""


class Stall(Event, frozen=True, tag="Stall"):
    """A process was still busy when the loop gave up: a timeout, `max_seconds` or an interrupt.

    `waited` is how long the loop had been waiting. `fetch` is -1 if the process was in none.
    """

    waited: float
    stack: str = ""


class Unpicklable(Event, frozen=True, tag="Unpicklable"):
    """Something could not be sent to a starting worker (``spawn``) or back from one (``batch``).

    `path` is a field of the batch, or starts at `dataset`, `collate_fn` or `worker_init_fn`.
    """

    direction: Literal["spawn", "batch"]
    path: str
    type_name: str
    error: ErrorInfo


class Carried(Event, frozen=True, tag="Carried"):
    """A notebook's classes and functions were sent to workers, where plain torch would fail."""

    names: tuple[str, ...]


class Snapshot(Event, frozen=True, tag="Snapshot"):
    """The dataset as one process saw it. A worker's ``before`` follows `worker_init_fn`."""

    moment: Literal["before", "after"]
    entries: tuple[StateEntry, ...]
    earlier: tuple[StateEntry, ...] = ()  # withheld in its last snapshot, and since seen to vary


class BatchDetailEvent(Event, frozen=True, tag="Studied"):
    """What a batch's values showed. Only a bounded set of batches has one."""

    detail: BatchDetail = field(name="study")


class NonFiniteBatch(Event, frozen=True, tag="NonFiniteBatch"):
    """A field of the batch holds NaN or infinity, and none of its samples does."""

    field: str
    nan: int
    positive_infinity: int
    negative_infinity: int


class LoopFailure(Event, frozen=True, tag="LoopFailure"):
    """An exception left the `watch` block. One of the block's loaders has its `loop`.

    `fed` says that this loader gave the batch on which the loop failed.
    """

    type_name: str
    loop: LoopReading | None = None
    fed: bool = False


class Checkpoint(Event, frozen=True, omit_defaults=True, tag="Checkpoint"):
    """Generators and plain attributes by path, as they stood before `fetch` or ``iter(dataset)``.

    A `whole` one has all that differs from the process's earlier ones, so a replay can begin there.
    After one that is `out_of_room`, the process saved no more in that epoch.
    """

    generators: dict[str, SavedGenerator] = {}
    numbers: dict[str, Number] = {}
    whole: bool = False
    worker_seed: int | None = None
    out_of_room: bool = False


class FailureRead(Event, frozen=True, tag="FailureRead"):
    """The values at a failure of the dataset or `collate_fn`. Only a few places have one."""

    reading: FailureReading
    surroundings: Surroundings
    trial: Trial | None = None


class Origins(Event, frozen=True, tag="Origins"):
    """Where a named loader's rows come from, to compare it with the other splits."""

    origins: DatasetOrigins


class FixTried(Event, frozen=True, tag="FixTried"):
    """`diagnose` ran the edit with this key for a finding. `account` is a clause on how it went."""

    edit: str
    kind: str
    field: str | None
    outcome: Outcome
    account: str


class Gap(Event, frozen=True, tag="Gap"):
    """What the trace could not see. `message` says why, and `advice` what to do about it.

    `hides_fetches` gaps hide whole fetches; the others cost only detail.
    """

    message: str
    advice: str = ""
    hides_fetches: bool = field(default=False, name="blinding")


AnyEvent = (
    Failure
    | Unfinished
    | WorkerExit
    | Stall
    | Unpicklable
    | Carried
    | Snapshot
    | BatchDetailEvent
    | NonFiniteBatch
    | LoopFailure
    | Checkpoint
    | FailureRead
    | Origins
    | FixTried
    | Gap
)
