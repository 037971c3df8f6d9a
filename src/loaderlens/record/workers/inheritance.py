"""Objects that reach each process that multiprocessing starts, however it is started.

A `Process` copies its maker's private `_config`, and is pickled with it to be spawned.
"""

from typing import Any

_KEY = "loaderlens"


def handed_down(process: Any) -> list[Any]:
    return list(process._config.get(_KEY, ()))


def hand_down(process: Any, things: list[Any]) -> None:
    config = getattr(process, "_config", {})  # a thread that stands in for a process has none
    if things:
        config[_KEY] = things
    else:
        config.pop(_KEY, None)
