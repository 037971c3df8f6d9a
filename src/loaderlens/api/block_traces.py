"""The traces of one block or folder, in which an evaluation loader knows the other splits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from loaderlens.analysis.splits.partners import with_partners
from loaderlens.analysis.splits.roles import role_of
from loaderlens.api.trace import Trace
from loaderlens.model.recording import Recording

if TYPE_CHECKING:
    from loaderlens.record.loop.loader import LoaderRecorder


def traces_of(recordings: Sequence[Recording]) -> list[Trace]:
    return [Trace(with_partners(recordings, number)) for number in range(len(recordings))]


class WatchedTrace(Trace):
    """Follows its loader, and the other `recorders` of its block."""

    def __init__(self, source: "LoaderRecorder", recorders: "list[LoaderRecorder]") -> None:
        super().__init__(source)
        self._own, self._recorders = source, recorders
        self._joined: tuple[list[Recording], Recording] | None = None

    @property
    def recording(self) -> Recording:
        own = self._own.recording()
        if role_of(own) != "evaluated":
            return own
        recorders = list(self._recorders)
        now = [own if each is self._own else each.recording() for each in recorders]
        if self._joined is None or self._joined[0] != now:
            self._joined = now, with_partners(now, recorders.index(self._own))
        return self._joined[1]
