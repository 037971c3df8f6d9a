"""A DataLoader that keeps a trace of the user's own loop."""

import weakref
from typing import TYPE_CHECKING, Any, TypeVar

from torch.utils.data import DataLoader

from loaderlens.api.trace import Trace
from loaderlens.model.settings import Detail
from loaderlens.record.frames import drop_unseen_frames, unseen
from loaderlens.record.options import DEFAULT_MAX_BYTES, Options, SampleId
from loaderlens.record.session import Session

if TYPE_CHECKING:
    import pandas as pd

Sample = TypeVar("Sample", covariant=True)


class TracedDataLoader(DataLoader[Sample]):
    """A DataLoader that records each pass over it. Errors are raised as they would be without.

    It takes DataLoader's arguments, and `detail`, `sample_id`, `values`, `carry_classes` and
    `max_bytes` as `trace` does.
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
        **kwargs: Any,
    ) -> None:
        self._start_recording(Options(detail, sample_id, values, carry_classes, max_bytes))
        super().__init__(dataset, *args, **kwargs)

    def _start_recording(self, options: Options) -> None:
        own = weakref.ref(self)
        self._session = Session(options, only=lambda loader: loader is own())
        self._history = self._session.history_for(self)
        self._trace = Trace(self._history)

    @property
    def trace(self) -> Trace:
        """All passes so far, each as an epoch. It can be read in the loop and after a failure."""
        return self._trace

    @property
    def current(self) -> "pd.DataFrame":
        """The rows of ``trace.samples`` for the batch in hand; none outside a loop."""
        from loaderlens.api.frames import samples_frame

        return samples_frame(*self._history.batch_in_hand())

    @unseen
    def __iter__(self) -> Any:
        self._session.open()
        try:
            return super().__iter__()
        except BaseException as error:
            drop_unseen_frames(error)
            raise
        finally:
            self._session.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy or pickle of the loader starts a trace of its own."""
        own = ("_session", "_history", "_trace")
        state = {name: value for name, value in vars(self).items() if name not in own}
        return state | {"_options": self._session.options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_recording(vars(self).pop("_options"))
