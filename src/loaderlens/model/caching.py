"""`lru_cache` for functions of classes, which mypy does not accept as hashable."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def cached(function: Function) -> Function:
    """Bounded, so that classes which a notebook defines again and again are let go."""
    return cast(Function, lru_cache(maxsize=4096)(function))
