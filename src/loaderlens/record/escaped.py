"""Puts an exception that left a `watch` block on the record of the block's loaders."""

import msgspec

from loaderlens.model.credentials import scrubbed
from loaderlens.model.events import LoopFailure
from loaderlens.model.held_text import without_inner_text
from loaderlens.model.loop_failure import LoopReading
from loaderlens.record.loop.settings import rank_and_world_size
from loaderlens.record.session import Session
from loaderlens.values.frames.loop import read_loop


def note_exception(session: Session, error: Exception, *, from_loader: bool) -> LoopReading | None:
    """Returns the reading if the block had no loader to keep it.

    `from_loader` says that a loader has this error on record already.
    """
    live = read_loop(error, values=session.options.values)
    loop, recorders = live.reading, session.loader_recorders
    if not recorders:
        return loop
    failed = any(each.first_error() is not None for each in recorders)
    is_known = from_loader or (loop.stage == "loader" and failed)
    feeder = None if live.loader is None else session.loader_recorder_of(live.loader)
    if live.loader is None and loop.feed and loop.feed.sort in ("loader", "unknown"):
        feeder = recorders[-1] if len(recorders) == 1 or loop.feed.sort == "loader" else None
    keeper = None if is_known else feeder or recorders[-1]
    for number, recorder in enumerate(recorders):
        event = LoopFailure(
            type(error).__name__,
            scrubbed(without_inner_text(loop)) if recorder is keeper else None,
            fed=recorder is feeder,
            global_rank=rank_and_world_size()[0],
        )
        recorder.note(event)
        if session.folder is not None:
            session.folder.write_failure(number, msgspec.json.encode(event))
    return None
