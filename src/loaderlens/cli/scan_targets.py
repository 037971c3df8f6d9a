"""Gets hold of what ``loaderlens scan`` is to scan: a script's loaders, or a named object."""

import functools
import importlib.util
import os
import re
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from loaderlens.cli.after_import import after_importing
from loaderlens.cli.errors import UsageError

_NAMED = re.compile(r"(.+):([^\W\d][\w.]*)")

Finish = Callable[[list[Any]], NoReturn]


def reach_target(words: list[str], loaders: int, finish: Finish) -> NoReturn:
    """Run the user's code until there is something to scan, and call `finish` with that."""
    named = None if Path(words[0]).exists() else _NAMED.fullmatch(words[0])
    if named:
        sys.argv = [named[1], *words[1:]]
        finish([_look_up(named[1], named[2])])
    is_module = words[0].startswith("-m")
    if not is_module and not Path(words[0]).exists():
        raise UsageError(
            f"There is no script {words[0]}. Name a Python file, without `python` before it, a "
            "module with -m, or a dataset as FILE.py:NAME."
        )
    built: list[Any] = []
    # Scripts set variables such as OMP_NUM_THREADS before they import torch, so let them.
    after_importing("torch", lambda: _stop_at_first_batch(built, loaders, finish))
    try:
        if is_module:
            sys.argv = words[1:] if words[0] == "-m" else [words[0][2:], *words[1:]]
            sys.path[0] = str(Path.cwd())
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.argv = words
            sys.path[0] = str(Path(words[0]).resolve().parent)
            runpy.run_path(words[0], run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise UsageError(f"The script exited before its first batch: {ending.code}") from None
    if not built:
        raise UsageError(
            "The script made no DataLoader in its own process. Name the dataset, as FILE.py:NAME."
        )
    finish(built)


def _stop_at_first_batch(built: list[Any], loaders: int, finish: Finish) -> None:
    from torch.utils.data import DataLoader

    real_init, real_iter = DataLoader.__init__, DataLoader.__iter__
    pid = os.getpid()

    @functools.wraps(real_init)
    def note(loader: Any, *args: Any, **kwargs: Any) -> None:
        real_init(loader, *args, **kwargs)
        built.append(loader)

    @functools.wraps(real_iter)
    def stop(loader: Any) -> Any:
        if os.getpid() == pid and len(distinct_datasets(built)) >= loaders:
            finish(built)
        return real_iter(loader)

    DataLoader.__init__ = note  # type: ignore[method-assign, assignment]
    DataLoader.__iter__ = stop  # type: ignore[method-assign]


def distinct_datasets(targets: list[Any]) -> list[Any]:
    """Of several loaders of one dataset, the first."""
    from torch.utils.data import DataLoader

    firsts: dict[int, Any] = {}
    for target in targets:
        firsts.setdefault(id(target.dataset if isinstance(target, DataLoader) else target), target)
    return list(firsts.values())


def _look_up(source: str, name: str) -> Any:
    """A dataset or loader, or what a function or class without arguments makes."""
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise UsageError(f"There is no file {source}.")
        # Imported under its own name, so that spawned workers find its classes.
        folder, module_name = Path(source).resolve().parent, Path(source).stem
        sys.path[:1] = [str(folder), str(Path.cwd())]
        spec = importlib.util.spec_from_file_location(module_name, Path(source).resolve())
        assert spec is not None and spec.loader is not None
        found = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(found)
    else:
        sys.path[0] = str(Path.cwd())
        found = importlib.import_module(source)
    thing: Any = found
    for part in name.split("."):
        if not hasattr(thing, part):
            raise UsageError(
                f"{source} has no `{name}` when it is imported. If that is made in a function or "
                f'under `if __name__ == "__main__":`, leave out `:{name}` to run the script.'
            )
        thing = getattr(thing, part)
    makes_it = isinstance(thing, type) or (callable(thing) and not hasattr(thing, "__getitem__"))
    return thing() if makes_it else thing
