"""Work that is done as an object is deleted, without losing an interrupt that comes meanwhile.

Python prints an exception from `__del__` or from a weak reference's callback, and drops it. So an
interrupt is caught there, and raised again in the code that deleted the object.
"""

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from loaderlens.model.errors import TimeUp

INTERRUPTS = (KeyboardInterrupt, SystemExit, TimeUp)


def on_deletion(thing: Any, step: Callable[[], object]) -> "weakref.ref[Any]":
    """A reference to `thing` that calls `step` when it is deleted, if the reference still lives."""

    # A function can be interrupted before its first line. A generator resumes inside its `try`.
    def stages() -> Iterator[object]:
        try:
            yield None
            step()
        except INTERRUPTS as interrupt:
            yield raised_on_return(interrupt)
        else:
            yield None

    next(waiting := stages())
    return weakref.ref(thing, partial(next, waiting))


def raised_on_return(interrupt: BaseException) -> object:
    """Return this from a finalizer. When Python discards it, this thread gets the interrupt.

    Asking for that in the finalizer itself, or in any Python code of its own, would raise it there.
    """
    # Only a class can be sent to a thread, so this one gives the very exception when it is called.
    same = type(type(interrupt).__name__, (type(interrupt),), {"__new__": lambda *_: interrupt})
    thread = ctypes.c_ulong(threading.get_ident())
    send = partial(ctypes.pythonapi.PyThreadState_SetAsyncExc, thread, ctypes.py_object(same))
    return type("Sender", (), {"__del__": staticmethod(send)})()
