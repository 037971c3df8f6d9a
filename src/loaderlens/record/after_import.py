"""Calls a function once a script has imported a module, without importing it first."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_importing(name: str, then: Callable[[], None]) -> None:
    if name in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, _Lookout(name, then))


class _Lookout:
    """A finder that finds nothing itself, and notes when the module has run.

    The module may be imported by one of loaderlens's own, and then that has to finish too.
    """

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name = name
        self._then = then
        self._running = 0

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name and not name.startswith("loaderlens."):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            find = getattr(finder, "find_spec", None)
            spec: ModuleSpec | None = find and find(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def run(self, loader: Any, module: ModuleType) -> None:
        self._running += 1
        try:
            loader.exec_module(module)
        finally:
            self._running -= 1
        if not self._running and self._name in sys.modules and self in sys.meta_path:
            # Another thread may be going through the list.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            self._then()


class _Loader:
    def __init__(self, real: Any, lookout: _Lookout) -> None:
        self._real = real
        self._lookout = lookout

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._real
        if module.__spec__ is not None:
            module.__spec__.loader = self._real
        self._lookout.run(self._real, module)
