"""What runs in a worker, around torch's own worker loop."""

import dataclasses
import faulthandler
import multiprocessing.queues
import os
import pickle
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from loaderlens.model.events import Unpicklable
from loaderlens.record import torch_hooks
from loaderlens.record.dispatch import hooks, this_thread
from loaderlens.record.fetch.recorder import FetchRecorder
from loaderlens.record.options import FetchConfig
from loaderlens.record.spool import format as fmt
from loaderlens.record.tracebacks import describe_error, drop_hidden_frames, hidden_frame
from loaderlens.record.workers.pickling import find_unpicklable
from loaderlens.record.workers.stacks import StackFile


@dataclasses.dataclass
class WorkerConfig:
    """`fetching` is for the first epoch. `pipe` brings a persistent worker the later ones."""

    worker: int
    parent_pid: int
    stream: bool
    fetching: FetchConfig
    pipe: Any


class PickledCallable:
    """A `sample_id` that crosses to a worker by value, so that a lambda will do."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._function: Any = None

    def __call__(self, sample: Any) -> Any:
        if self._function is None:
            self._function = pickle.loads(self._data)
        return self._function(sample)


@hidden_frame
def run_worker(config: WorkerConfig, job: tuple[Callable[..., Any], Any, Any]) -> None:
    """The process's target. torch's own target and arguments are passed on as they are."""
    target, args, kwargs = job
    worker = _Worker(config)
    worker.start([*args, *kwargs.values()])
    try:
        target(*args, **kwargs)
    except BaseException as error:
        drop_hidden_frames(error)
        raise
    finally:
        worker.stop()


class _Worker:
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        # Some loaders run torch's worker loop in a thread, where signals are not ours to handle.
        self._own_process = os.getpid() != config.parent_pid
        self._lock = threading.Lock()
        self._recorder: FetchRecorder | None = None
        self._values = config.fetching.values
        self._stacks: StackFile | None = None
        self._parts: torch_hooks.FetcherParts | None = None
        self._queues: list[Any] = []
        self._next_epoch: FetchConfig | None = None

    def start(self, arguments: list[Any]) -> None:
        if self._own_process:
            faulthandler.disable()  # an inherited one would be overridden by torch's handlers
        self._open(self._config.fetching)
        for argument in arguments:
            if issubclass(type(argument), multiprocessing.queues.Queue | queue.Queue):
                self._listen_to(argument)
        this_thread.worker = self
        hooks.acquire()
        if self._config.pipe is not None:
            threading.Thread(target=self._await_messages, name="loaderlens", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._close()
        hooks.release()
        this_thread.worker = None
        for each in self._queues:
            vars(each).pop("get", None)

    @hidden_frame
    def create_fetcher(self, create: Callable[[], Any], parts: torch_hooks.FetcherParts) -> Any:
        with self._lock:
            recorder = self._recorder
            if recorder is None or self._parts is not None:
                return create()
            self._parts = parts
            if self._stacks is not None:
                self._stacks.catch_crashes()
            recorder.snapshot("before", parts.dataset, parts.collate_fn)
            recorder.before_start(parts)

            @hidden_frame
            def fetch(fetcher: Any, real_fetch: Any, index: Any) -> Any:
                with self._lock:
                    return recorder.fetch(fetcher, real_fetch, index, this_thread.task)

            return recorder.start(create, fetch)

    def _open(self, config: FetchConfig) -> None:
        self._values = config.values
        # Without its files a worker just works, and the loop's record says that it was not seen.
        with suppress(OSError):
            self._recorder = FetchRecorder(config, self._config.worker, stream=self._config.stream)
            if self._own_process:
                self._stacks = StackFile(config.folder, self._config.worker)

    def _close(self) -> None:
        recorder, parts, stacks = self._recorder, self._parts, self._stacks
        self._recorder = self._parts = self._stacks = None
        if recorder is not None:
            if parts is not None:
                recorder.snapshot("after", parts.dataset, parts.collate_fn)
            recorder.close()
        if stacks is not None:
            stacks.close()

    def _await_messages(self) -> None:
        # torch tells a persistent worker nothing when an epoch ends, so the parent does.
        with suppress(EOFError, OSError):
            while self._config.pipe.poll(None):
                with self._lock:
                    if not self._take_messages():
                        return

    def _take_messages(self) -> bool:
        """A config announces an epoch; a number ends one, and is sent back. False at the end."""
        pipe = self._config.pipe
        try:
            while pipe is not None and pipe.poll():
                message = pipe.recv()
                self._close()
                self._next_epoch = message if isinstance(message, FetchConfig) else None
                if self._next_epoch is None:
                    pipe.send(message)
        except (EOFError, OSError):
            return False
        return True

    def _resume(self) -> None:
        """Tasks from here on are of a new epoch, however far this worker lags behind the loop.

        Its config was sent before torch's call to resume, and torch waits for the answer to that.
        """
        with self._lock:
            self._take_messages()
            self._close()
            config, self._next_epoch = self._next_epoch, None
            if config is not None:
                self._open(config)

    def _listen_to(self, channel: Any) -> None:
        """Learn the number of each task, and hear of a batch that could not be sent back."""
        real_get = type(channel).get

        @hidden_frame
        def get(*args: Any, **kwargs: Any) -> Any:
            message = real_get(channel, *args, **kwargs)
            task = torch_hooks.task_of(message)
            if task is not None:
                this_thread.task = task
            elif torch_hooks.begins_epoch(message):
                self._resume()
            return message

        channel.get = get
        self._queues.append(channel)
        report = getattr(channel, "_on_queue_feeder_error", None)
        if report is not None and self._own_process:

            def on_error(error: Exception, message: Any) -> None:
                with suppress(Exception):
                    self._note_unsent(error, message)
                report(error, message)

            channel._on_queue_feeder_error = on_error

    def _note_unsent(self, error: Exception, message: Any) -> None:
        task, recorder = torch_hooks.task_of(message), self._recorder
        if task is None or recorder is None:
            return
        path, type_name = find_unpicklable(message[1], "") or ("", type(message[1]).__name__)
        described = describe_error(error, values=self._values)
        recorder.note(fmt.Unsent(task, Unpicklable("batch", path, type_name, described)))
