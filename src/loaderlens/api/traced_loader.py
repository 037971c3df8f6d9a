"""A DataLoader that keeps a trace of the user's own loop."""

import weakref
from typing import TYPE_CHECKING, Any, TypeVar

from torch.utils.data import DataLoader

from loaderlens.api.trace import Trace
from loaderlens.model.settings import Detail
from loaderlens.record.options import DEFAULT_MAX_BYTES, Options, SampleId
from loaderlens.record.session import Session
from loaderlens.record.tracebacks import drop_hidden_frames, hidden_frame

if TYPE_CHECKING:
    import pandas as pd

Sample = TypeVar("Sample", covariant=True)


class Recorder:
    """Keeps one trace for a loader and for the copies that a framework makes of it."""

    def __init__(self, options: Options) -> None:
        # By id, since a subclass of the loader may define equality.
        loaders = self._loaders = weakref.WeakValueDictionary[int, Any]()
        self.session = Session(options, only=lambda loader: loaders.get(id(loader)) is loader)
        self.loader_recorder = self.session.loader_recorder_for(self)
        self.trace = Trace(self.loader_recorder)

    def include(self, loader: Any) -> None:
        self._loaders[id(loader)] = loader


class TracedDataLoader(DataLoader[Sample]):
    """A DataLoader that records each epoch. Errors are raised as they would be without.

    It takes DataLoader's arguments, and `detail`, `sample_id`, `values`, `carry_classes` and
    `max_bytes` as `trace` does.

    Lightning builds a loader anew from its public attributes, to add a sampler. `recorder` is how
    that copy comes to record in this loader's trace; there is no need to pass it yourself.
    """

    def __init__(
        self,
        dataset: Any,
        *args: Any,
        detail: Detail = "full",
        sample_id: SampleId | None = None,
        values: bool = True,
        carry_classes: bool = True,
        max_bytes: int | None = DEFAULT_MAX_BYTES,
        recorder: Recorder | None = None,
        **kwargs: Any,
    ) -> None:
        options = Options(detail, sample_id, values, carry_classes, max_bytes)
        self.recorder = recorder or Recorder(options)
        self.recorder.include(self)
        super().__init__(dataset, *args, **kwargs)

    @property
    def trace(self) -> Trace:
        """All epochs so far. It can be read in the loop and after a failure."""
        return self.recorder.trace

    @property
    def current(self) -> "pd.DataFrame":
        """The rows of ``trace.samples`` for the batch in hand; none outside a loop."""
        from loaderlens.analysis.frames import samples_frame

        return samples_frame(*self.recorder.loader_recorder.batch_in_hand())

    @hidden_frame
    def __iter__(self) -> Any:
        self.recorder.session.open()
        try:
            return super().__iter__()
        except BaseException as error:
            drop_hidden_frames(error)
            raise
        finally:
            self.recorder.session.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy or pickle of the loader starts a trace of its own."""
        return vars(self) | {"recorder": self.recorder.session.options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, recorder=Recorder(state["recorder"]))
        self.recorder.include(self)
