"""Turns Python's trace events during one fetch into a tree of timed steps. It reads no values."""

import sys
from collections import Counter
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field
from time import perf_counter
from types import FrameType
from typing import Any

from torch.utils.data import Dataset

from loaderlens.model.steps import StepKind
from loaderlens.run.inspection.code import Code, can_be_transform, is_model, owner_of
from loaderlens.run.inspection.statements import Statement
from loaderlens.values.summary import is_a

MAX_PASSES = 24
"""Later passes of one line or callable are only counted and timed, as part of the last."""
MAX_STEPS = 1000
MAX_LINE_EVENTS = 50_000
"""After so many in a loop, a frame's lines are not followed until it is seen beyond the loop."""

Hook = Callable[[FrameType, str, Any], Any]


@dataclass(eq=False)
class Span:
    """A step while it is traced. `key` finds the same step in another run."""

    number: int
    key: Hashable
    kind: StepKind
    name: str
    parent: "Span | None"
    code: Code
    statement: Statement | None = None
    duration: float = 0
    passes: int = 1
    raised: str = ""
    unfinished: bool = False


class Observer:
    """Is told of each step. This one does nothing, so that steps can be timed."""

    sees_library_calls = False

    def dataset_entered(self, dataset: Any, outer: Any, frame: FrameType) -> None: ...
    def began(self, span: Span, frame: FrameType, owner: Any) -> None: ...
    def ended(self, span: Span, frame: FrameType) -> None: ...
    def returned(self, span: Span, result: Any) -> None: ...
    def loop_ended(self, span: Span, frame: FrameType) -> None: ...
    def library_called(self, span: Span, code: Code, frame: FrameType) -> Hook | None: ...


@dataclass(eq=False)
class _Running:
    span: Span
    is_repeat: bool
    started: float = 0


@dataclass(eq=False)
class _Level:
    """A frame that is followed. `outer` is the step that it runs within, its own call included."""

    frame: FrameType
    code: Code
    owner: Any
    dataset: Any
    outer: Span | None
    call: _Running | None
    is_closed: bool
    statement: Statement | None = None
    line: _Running | None = None
    repeated: dict[Span, None] = field(default_factory=dict)
    events: int = 0
    raised: str = ""

    @property
    def innermost(self) -> Span | None:
        return self.line.span if self.line else self.outer


class Tracer:
    """Follows one fetch.

    `held` has the ids of the callables that the dataset holds, and of their code. `codes` may be
    shared between runs, so that a timed run does not pay for reading source.
    """

    def __init__(
        self, dataset: Any, held: Container[int], codes: dict[int, Code], observer: Observer
    ) -> None:
        self.spans: list[Span] = []
        self.left_out = 0
        self.duration = 0.0
        self.was_displaced = False
        self._dataset, self._held, self._codes, self._observer = dataset, held, codes, observer
        self._levels: list[_Level] = []
        self._passes: Counter[Hashable] = Counter()
        self._latest: dict[Hashable, Span] = {}

    def run(self, fetch: Callable[[], Any]) -> Any:
        """Call `fetch` with a debugger's or coverage's hook set aside, and put that back."""
        theirs, ours = sys.gettrace(), self._on_call
        started = perf_counter()
        sys.settrace(ours)
        try:
            return fetch()
        finally:
            present = sys.gettrace()
            # A debugger that the fetch itself started, as with `breakpoint()`, stays in charge.
            self.was_displaced = present is not ours
            sys.settrace(theirs if present is ours or present is None else present)
            self.duration = perf_counter() - started
            self._abandon_levels()

    def _abandon_levels(self) -> None:
        """Python drops a hook in which an interrupt arrives, so these frames never returned."""
        for level in self._levels:
            for running in filter(None, (level.call, level.line)):
                running.span.unfinished = True
                running.span.duration += perf_counter() - running.started
        self._levels.clear()

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Hook | None:
        code = self._codes.get(id(frame.f_code))
        if code is None:
            code = self._codes[id(frame.f_code)] = Code(frame)
        top = self._levels[-1] if self._levels else None
        if code.role == "ignored" or (top and top.is_closed):
            return None
        if top and top.events > MAX_LINE_EVENTS:
            self._look_beyond_loop(top)
        if code.role == "function" and not code.is_users and not self._is_held_step(top, code):
            return self._library_call(top, code, frame)
        owner = None if code.role == "function" else owner_of(frame)
        if code.role == "fetch" and (owner is self._dataset or is_a(owner, Dataset)):
            return self._enter_dataset(top, code, frame, owner)
        if code.role == "call" and top and owner is top.owner and not code.is_users:
            return None  # its base class's `__call__`, or the `forward` that it leads to
        if code.role == "call" and (code.is_users or self._is_transform(top, owner)):
            return self._enter(top, code, frame, owner, "transform", type(owner).__name__)
        if code.is_users:
            return self._enter(top, code, frame, owner, "function", code.name)
        if code.role == "function":
            return self._enter(top, code, frame, owner, "transform", code.name)
        return None

    def _is_transform(self, top: _Level | None, owner: Any) -> bool:
        within_steps = top is not None and (top.code.is_users or top.code.role == "call")
        return can_be_transform(owner) and (within_steps or id(owner) in self._held)

    def _is_held_step(self, top: _Level | None, code: Code) -> bool:
        """A library's transform may also hold its own methods and helpers."""
        if id(code.code) not in self._held:
            return False
        within_library = top is not None and top.call is not None and not top.code.is_users
        return not (within_library and ("." in code.name or code.name.startswith("_")))

    def _library_call(self, top: _Level | None, code: Code, frame: FrameType) -> Hook | None:
        if not self._observer.sees_library_calls or top is None or not top.code.is_users:
            return None
        running = top.line or top.call
        if frame.f_back is not top.frame or running is None or running.is_repeat:
            return None
        return self._observer.library_called(running.span, code, frame)

    def _enter_dataset(
        self, top: _Level | None, code: Code, frame: FrameType, dataset: Any
    ) -> Hook | None:
        outer = top.dataset if top else self._dataset
        self._observer.dataset_entered(dataset, outer, frame)
        if top is None or top.innermost is None:  # only wrappers such as `Subset` lie above it
            return self._follow(_Level(frame, code, dataset, dataset, None, None, is_closed=False))
        if dataset is outer:
            return self._enter(top, code, frame, dataset, "function", code.name)
        return self._enter(top, code, frame, dataset, "dataset", type(dataset).__name__)

    def _enter(
        self,
        top: _Level | None,
        code: Code,
        frame: FrameType,
        owner: Any,
        kind: StepKind,
        name: str,
    ) -> Hook | None:
        call = self._begin((code, name), kind, name, top.innermost if top else None, code)
        if call is None:
            return None
        if not call.is_repeat:
            self._observer.began(call.span, frame, owner)
        dataset = owner if kind == "dataset" else top.dataset if top else self._dataset
        is_closed = call.is_repeat or (not code.is_users and is_model(owner))
        call.started = perf_counter()
        return self._follow(_Level(frame, code, owner, dataset, call.span, call, is_closed))

    def _follow(self, level: _Level) -> Hook:
        frame, code = level.frame, level.code
        self._levels.append(level)
        frame.f_trace_lines = code.is_users and not code.is_lambda and not level.is_closed
        is_resumed = code.is_generator and frame.f_lineno != code.code.co_firstlineno
        if is_resumed and frame.f_trace_lines:
            self._on_line(level)
        return self._on_event

    def _begin(
        self, place: Hashable, kind: StepKind, name: str, parent: Span | None, code: Code
    ) -> _Running | None:
        if self._passes[place] >= MAX_PASSES:
            span = self._latest[place]
            span.passes += 1
            return _Running(span, is_repeat=True)
        if len(self.spans) >= MAX_STEPS:
            self.left_out += 1
            return None
        self._passes[place] += 1
        span = Span(len(self.spans), (place, self._passes[place]), kind, name, parent, code)
        self.spans.append(span)
        self._latest[place] = span
        return _Running(span, is_repeat=False)

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Hook | None:
        level = self._levels[-1] if self._levels else None
        if level is None or level.frame is not frame:
            return None  # a generator that an earlier run followed
        if event == "line":
            level.raised = ""
            self._on_line(level)
        elif event == "return":
            self._on_return(level, argument)
        elif event == "exception" and not issubclass(argument[0], StopIteration | GeneratorExit):
            level.raised = argument[0].__name__
            if level.line:
                level.line.span.raised = level.raised
        return self._on_event

    def _on_line(self, level: _Level) -> None:
        level.events += 1
        if level.events > MAX_LINE_EVENTS:
            level.frame.f_trace_lines = False
        statement = level.code.statements.get(level.frame.f_lineno)
        if statement is None or statement is level.statement:
            return
        self._end_line(level)
        level.statement = statement
        line = level.line = self._begin(statement, "line", "", level.outer, level.code)
        if line is None:
            return
        if line.is_repeat:
            level.repeated[line.span] = None
        else:
            self._end_loops(level)
            level.events, level.frame.f_trace_lines = 0, True
            line.span.statement = statement
            self._observer.began(line.span, level.frame, None)
        line.started = perf_counter()

    def _look_beyond_loop(self, level: _Level) -> None:
        statement = level.code.statements.get(level.frame.f_lineno)
        if statement is not level.statement and self._passes[statement] < MAX_PASSES:
            self._on_line(level)

    def _end_line(self, level: _Level) -> None:
        line, level.line = level.line, None
        if line:
            line.span.duration += perf_counter() - line.started
            if not line.is_repeat:
                self._observer.ended(line.span, level.frame)

    def _end_loops(self, level: _Level) -> None:
        for span in level.repeated:
            self._observer.loop_ended(span, level.frame)
        level.repeated.clear()

    def _on_return(self, level: _Level, result: Any) -> None:
        if level.events > MAX_LINE_EVENTS:
            self._look_beyond_loop(level)
        # A frame that an exception leaves reports that it returns None.
        has_failed = bool(level.raised) and result is None
        line, call = level.line, level.call
        if line and result is not None:
            self._observer.returned(line.span, result)
        self._end_line(level)
        self._end_loops(level)
        if call:
            call.span.duration += perf_counter() - call.started
            if has_failed:
                call.span.raised = level.raised
            elif not call.is_repeat:
                self._observer.returned(call.span, result)
            if not call.is_repeat:
                self._observer.ended(call.span, level.frame)
        level.frame.f_trace_lines = True
        self._levels.pop()
