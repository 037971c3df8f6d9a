"""Gets hold of what ``loaderlens scan`` is to scan: a script's loaders, or a named object."""

import functools
import importlib.util
import os
import re
import runpy
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any, NoReturn

from loaderlens.cli.errors import UsageError
from loaderlens.record.after_import import after_importing

_NAMED = re.compile(r"(.+):([^\W\d][\w.]*)")

Finish = Callable[[list[Any]], NoReturn]


def reach_target(words: list[str], loaders: int, finish: Finish) -> NoReturn:
    """Run the user's code until there is something to scan, and call `finish` with that."""
    named = None if Path(words[0]).exists() else _NAMED.fullmatch(words[0])
    if named:
        sys.argv = [named[1], *words[1:]]
        _import_until_named(named[1], named[2], finish)
    _run_until_first_batch(words, loaders, finish)


def distinct_datasets(targets: list[Any]) -> list[Any]:
    """Of several loaders of one dataset, the first."""
    from torch.utils.data import DataLoader

    firsts: dict[int, Any] = {}
    for target in targets:
        firsts.setdefault(id(target.dataset if isinstance(target, DataLoader) else target), target)
    return list(firsts.values())


def _run_until_first_batch(words: list[str], loaders: int, finish: Finish) -> NoReturn:
    is_module = words[0].startswith("-m")
    if not is_module and not Path(words[0]).exists():
        raise UsageError(
            f"There is no script {words[0]}. Name a Python file, without `python` before it, a "
            "module with -m, or a dataset as FILE.py:NAME."
        )

    finishing = False

    def finish_once() -> NoReturn:
        nonlocal finishing
        finishing = True  # `finish` may iterate loaders of its own
        finish(built)

    def finish_if_enough() -> None:
        if not finishing and len(distinct_datasets(built)) >= loaders:
            finish_once()

    built = _follow_loaders(finish_if_enough)
    try:
        if is_module:
            sys.argv = words[1:] if words[0] == "-m" else [words[0][2:], *words[1:]]
            sys.path[0] = str(Path.cwd())
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.argv = list(words)
            sys.path[0] = str(Path(words[0]).resolve().parent)
            runpy.run_path(words[0], run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise UsageError(f"The script exited before its first batch: {ending.code}") from None
    if not built:
        raise UsageError(
            "The script made no DataLoader in its own process. Name the dataset, as FILE.py:NAME."
        )
    finish_once()


def _import_until_named(source: str, name: str, finish: Finish) -> NoReturn:
    """The name is that of a dataset or loader, or of a function or class that makes one."""
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise UsageError(f"There is no file {source}.")
    # A file is imported under its own name, so that spawned workers find its classes.
    module_name = Path(source).stem if is_file else source
    found = False

    def finish_if_named() -> None:
        nonlocal found
        if found:  # the function that makes the dataset has a loop of its own
            return
        try:
            thing = attrgetter(name)(sys.modules[module_name])
        except (KeyError, AttributeError):
            return
        found = True
        is_maker = callable(thing) and not hasattr(type(thing), "__getitem__")
        finish([thing() if is_maker else thing])

    _follow_loaders(finish_if_named)  # a script without a main guard would train on import
    sys.path[0] = str(Path.cwd())
    if is_file:
        sys.path.insert(0, str(Path(source).resolve().parent))
        spec = importlib.util.spec_from_file_location(module_name, Path(source).resolve())
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[module_name])
    else:
        importlib.import_module(module_name)
    finish_if_named()
    raise UsageError(
        f"{source} has no `{name}` when it is imported. If that is made in a function or under "
        f'`if __name__ == "__main__":`, leave out `:{name}` to run the script.'
    )


def _follow_loaders(before_iterating: Callable[[], None]) -> list[Any]:
    """Returns a list to which each DataLoader is added as it is made."""
    built: list[Any] = []
    pid = os.getpid()

    def wrap_loader() -> None:
        from torch.utils.data import DataLoader

        real_init, real_iter = DataLoader.__init__, DataLoader.__iter__

        @functools.wraps(real_init)
        def note(loader: Any, *args: Any, **kwargs: Any) -> None:
            real_init(loader, *args, **kwargs)
            built.append(loader)

        @functools.wraps(real_iter)
        def stop(loader: Any) -> Any:
            if os.getpid() == pid:
                before_iterating()
            return real_iter(loader)

        DataLoader.__init__ = note  # type: ignore[method-assign, assignment]
        DataLoader.__iter__ = stop  # type: ignore[method-assign]

    # Scripts set variables such as OMP_NUM_THREADS before they import torch, so let them.
    after_importing("torch", wrap_loader)
    return built
