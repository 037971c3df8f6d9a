"""One entry of the catalogue: its prose, its two loaders, and how to trace them."""

import ast
import importlib
import inspect
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from loaderlens.model.finding import Family
from loaderlens.rules.catalogue import KINDS

if TYPE_CHECKING:
    from torch.utils.data import DataLoader

    from loaderlens.api.trace import Trace

_WORLD_SIZE = 2


@dataclass(frozen=True)
class Example:
    """A broken and a fixed loader for one kind of finding.

    Attributes
    ----------
    kind, family, severity
        The finding's name, the heading that it stands under, and its usual severity.
    title, what, why, remedy
        A headline; what you would notice; why torch does that; and what to change. All are plain
        text in which `backticks` mark code.
    source
        A script that defines ``broken()`` and ``fixed()``.
    """

    kind: str
    family: str
    severity: str

    @property
    def title(self) -> str:
        return self._paragraphs[0].removesuffix(".")

    @property
    def what(self) -> str:
        return self._paragraphs[1]

    @property
    def why(self) -> str:
        return self._paragraphs[2]

    @property
    def remedy(self) -> str:
        return self._paragraphs[3]

    @property
    def source(self) -> str:
        text = inspect.getsource(self._module)
        docstring = ast.parse(text).body[0]
        return "".join(text.splitlines(keepends=True)[docstring.end_lineno :]).lstrip()

    def broken(self, *args: int, **kwargs: int) -> "DataLoader[Any]":
        """A new loader with the fault. The rank kinds take ``rank=0, world_size=2``."""
        loader: DataLoader[Any] = self._module.broken(*args, **kwargs)
        return loader

    def fixed(self, *args: int, **kwargs: int) -> "DataLoader[Any]":
        """A new loader without the fault. The rank kinds take ``rank=0, world_size=2``."""
        loader: DataLoader[Any] = self._module.fixed(*args, **kwargs)
        return loader

    def run(self, fixed: bool = False) -> "Trace":
        """Trace the broken or the fixed loader, in the way that this kind needs.

        That is `trace` for most kinds, `diagnose` where one epoch is not enough, `watch` around
        the example's own loop, or one trace for each of two ranks, joined. A kind between
        loaders has a dict of them, and gives the trace of ``val`` from `diagnose_splits`.
        """
        from loaderlens.api.splits import diagnose_splits
        from loaderlens.api.tracing import diagnose, trace
        from loaderlens.api.watch import watch

        build = self.fixed if fixed else self.broken
        if "rank" in inspect.signature(self._module.broken).parameters:
            return self._run_ranks(fixed)
        if KINDS[self.kind].family is Family.SPLITS:
            loaders = self._module.fixed() if fixed else self._module.broken()
            return diagnose_splits(**loaders).traces["val"]
        own_loop = getattr(self._module, "fixed_loop" if fixed else "broken_loop", None)
        if loop := own_loop or getattr(self._module, "loop", None):
            loader = build()
            with suppress(*[] if fixed else [Exception]), watch() as watched:
                loop(loader)
            return watched.traces[0]
        return diagnose(build()) if KINDS[self.kind].needs_diagnose else trace(build())

    def __str__(self) -> str:
        heading = f"{self.kind} ({self.severity}): {self.title}"
        return "\n\n".join([heading, self.what, self.why, self.remedy, self.source])

    def _repr_markdown_(self) -> str:
        return (
            f"**`{self.kind}`** ({self.severity}): {self.title}. {self.what}\n\n"
            f"**Why.** {self.why}\n\n**Fix.** {self.remedy}\n\n```python\n{self.source}```"
        )

    def _run_ranks(self, fixed: bool) -> "Trace":
        from loaderlens.api.trace import Trace
        from loaderlens.api.tracing import trace
        from loaderlens.model.merge import merge
        from loaderlens.record.session import pretend_rank

        build = self.fixed if fixed else self.broken
        recordings = []
        for rank in range(_WORLD_SIZE):
            with pretend_rank(rank, _WORLD_SIZE):
                recordings.append(trace(build(rank, _WORLD_SIZE)).recording)
        return Trace(merge(recordings))

    @property
    def _module(self) -> ModuleType:
        return importlib.import_module(f"{__package__}.loaders.{self.kind.replace('-', '_')}")

    @property
    def _paragraphs(self) -> list[str]:
        # Read from the source, since `python -OO` drops docstrings.
        docstring = ast.get_docstring(ast.parse(inspect.getsource(self._module))) or ""
        return [" ".join(paragraph.split()) for paragraph in docstring.split("\n\n")]
