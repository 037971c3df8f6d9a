"""A stretch of time in which loaders are recorded: a `watch` block, a `trace`, a traced loader."""

import dataclasses
import logging
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from loaderlens.model.epoch import Ending
from loaderlens.model.settings import About, Driver
from loaderlens.record import gaps
from loaderlens.record.assemble import PassFiles
from loaderlens.record.dispatch import hooks, router
from loaderlens.record.history import History
from loaderlens.record.loader_facts import pretend_rank as pretend_rank
from loaderlens.record.loader_facts import rank_and_world_size, versions
from loaderlens.record.loader_pass import Pass
from loaderlens.record.options import MIN_BYTES, Options, Plan
from loaderlens.record.run_folder import RunFolder
from loaderlens.record.spool_format import TABLE_GROWTH

_NO_CAP = 1 << 60
_LEAST_CHARGE = 1 << 14
"""What a pass counts for at least: its objects in memory, its files' blocks on disk."""

logger = logging.getLogger("loaderlens")


def about(driver: Driver, options: Options) -> About:
    named = options.sample_id is not None
    return About(driver, options.detail, options.values, named, versions())


class Session:
    """Keeps a History for each loader that it sees.

    Parameters
    ----------
    only
        Record just the loaders that this accepts, in whichever thread, as one history.
    """

    def __init__(
        self,
        options: Options,
        driver: Driver = "user",
        folder: RunFolder | None = None,
        *,
        only: Callable[[Any], bool] | None = None,
    ) -> None:
        self.options = options
        self.driver = driver
        self.folder = folder
        self.only = only
        self.histories: list[History] = []
        self._by_loader: dict[int, tuple[weakref.ref[Any], History]] = {}
        self._bytes_left = int(min(options.max_bytes or _NO_CAP, _NO_CAP))
        self._passes_open = 0
        self._capped = False
        self._thread: threading.Thread | None = None
        self._older_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._pid = os.getpid()

    def open(self) -> None:
        """Start to hear of new passes."""
        self._thread = threading.current_thread()
        self._older_threads = weakref.WeakSet(threading.enumerate())
        hooks.acquire()
        _audience.sessions.append(self)

    def close(self) -> None:
        """Hear of no more. Passes that have begun go on until `finish`."""
        _audience.sessions.remove(self)
        hooks.release()

    def open_passes(self) -> list[Pass]:
        return [each for history in self.histories for each in history.open_passes()]

    def finish(self, ending: Ending) -> None:
        """End the passes for which no other session still has a use."""
        for each in self.open_passes():
            each.note_exits()
            if not _audience.wanted_elsewhere(each, self):
                each.finish(ending)

    def history_of(self, loader: Any) -> History | None:
        reference, history = self._by_loader.get(id(loader), (None, None))
        return history if reference is not None and reference() is loader else None

    def history_for(self, loader: Any) -> History:
        if self.only is not None and self.histories:
            return self.histories[0]
        history = self.history_of(loader)
        if history is None:
            history = History(about(self.driver, self.options))
            self.histories.append(history)
            self._by_loader[id(loader)] = weakref.ref(loader), history
        return history

    def _has_room(self) -> bool:
        if self._bytes_left >= MIN_BYTES:
            return True
        if not self._capped:
            self._capped = True
            logger.warning("loaderlens: %s %s", gaps.CAP_REACHED.message, gaps.CAP_REACHED.advice)
            for history in self.histories:
                history.note(gaps.CAP_REACHED)
        return False

    def _lives_here(self) -> bool:
        """A forked child can record only to a folder, and only in files of its own."""
        if self._pid != os.getpid() and self.folder is not None:
            self._pid = os.getpid()
            self.histories, self._by_loader = [], {}
        return self._pid == os.getpid()

    def _folder_for(self, history: History) -> Path:
        assert self.folder is not None
        number = self.histories.index(history)
        return self.folder.new_pass(*rank_and_world_size(), number, history.passes_begun)


class _Audience:
    """Decides which of the open sessions get a pass."""

    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self._sharing: weakref.WeakKeyDictionary[Pass, list[Session]] = weakref.WeakKeyDictionary()

    def begin(self, loader: Any) -> Pass | None:
        sessions = [each for each in self._listening(loader) if each._has_room()]
        if not sessions:
            return None
        try:
            new_pass = begin_pass(loader, sessions)
        except Exception as error:
            for session in sessions:
                session.history_for(loader).note(gaps.recording_stopped(error))
            return None
        self._sharing[new_pass] = sessions
        return new_pass

    def wanted_elsewhere(self, shared: Pass, leaving: Session) -> bool:
        others = [each for each in self._sharing.get(shared, []) if each is not leaving]
        return any(each in self.sessions or each.only is not None for each in others)

    def _listening(self, loader: Any) -> list[Session]:
        """Innermost first."""
        thread = threading.current_thread()
        sessions = [each for each in self.sessions[::-1] if each._lives_here()]
        chosen = [each for each in sessions if each.only is not None and each.only(loader)]
        general = [each for each in sessions if each.only is None]
        # A thread with no block of its own belongs to the blocks during which it was started.
        near = [each for each in general if each._thread is thread] or [
            each for each in general if thread not in each._older_threads
        ]
        # What `trace` drives, control runs too, is no part of the program that others watch.
        driving = [each for each in near if each.driver == "trace"]
        return driving[:1] + chosen[:1] if driving else chosen[:1] + near


def begin_pass(loader: Any, sessions: list[Session]) -> Pass:
    """One pass that serves all of these sessions, with the most private of their options."""
    options = _common_options([session.options for session in sessions])
    histories = [session.history_for(loader) for session in sessions]
    # A share of what is left, so that passes which are open together stay under the cap.
    allowance = min(each._bytes_left // (2 + each._passes_open) for each in sessions)
    keeper = next((n for n, session in enumerate(sessions) if session.folder is not None), None)
    folder, problem = None, None
    try:
        if keeper is None:
            folder = Path(tempfile.mkdtemp(prefix="loaderlens-"))
        else:
            folder = sessions[keeper]._folder_for(histories[keeper])
    except OSError as error:
        problem = gaps.recording_stopped(error)
    first = histories[keeper or 0]
    plan = Plan(
        folder,
        allowance,
        about(sessions[0].driver, options),
        options,
        first.origin,
        first.passes_begun,
    )
    tidy = weakref.finalize(plan, _remove, folder if keeper is None else None, os.getpid())

    def on_finish(ended: Pass) -> None:
        try:
            files = PassFiles.read(folder, ended.log.messages)
        finally:
            tidy()
        if not ended.asked:
            _remove(folder, os.getpid())
        used = files.size_in_memory(TABLE_GROWTH[options.detail]) + _LEAST_CHARGE
        for session, history in zip(sessions, histories, strict=True):
            # Blocks with folders may be nested, and each folder is to hold the pass.
            if ended.asked and folder and session.folder and history is not first:
                with suppress(OSError):
                    shutil.copytree(folder, session._folder_for(history), dirs_exist_ok=True)
            history.settle(ended, files)
            session._passes_open -= 1
            session._bytes_left += allowance - used * ended.asked

    new_pass = Pass(loader, plan, on_finish)
    if problem is not None:
        new_pass.go_blind(problem)
    for session, history in zip(sessions, histories, strict=True):
        session._passes_open += 1
        session._bytes_left -= allowance
        history.add(new_pass)
    return new_pass


def _common_options(all_options: list[Options]) -> Options:
    return dataclasses.replace(
        all_options[0],
        detail="full" if any(each.detail == "full" for each in all_options) else "light",
        sample_id=next((each.sample_id for each in all_options if each.sample_id), None),
        values=all(each.values for each in all_options),
    )


def _remove(folder: Path | None, owner: int) -> None:
    if folder is not None and os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


_audience = router.audience = _Audience()
