"""A finding's generated `collate_fn`, as an object that any kind of worker can be sent.

It has a module of its own so that a spawned worker need not import the widgets.
"""

from functools import cached_property
from typing import Any


class SuggestedCollate:
    """Travels as its source, which a finding of this process wrote."""

    __name__ = "collate_fn"

    def __init__(self, code: str) -> None:
        self._code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return SuggestedCollate, (self._code,)

    def __call__(self, samples: Any) -> Any:
        return self._function(samples)

    @cached_property
    def _function(self) -> Any:
        names: dict[str, Any] = {}
        exec(compile(self._code, "<suggested fix>", "exec"), names)
        return names["collate_fn"]
