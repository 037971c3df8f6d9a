"""See what a PyTorch DataLoader really does.

Names load on first use, so importing the package, as every worker does, costs almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loaderlens import examples as examples
    from loaderlens.api.comparison import Comparison as Comparison
    from loaderlens.api.comparison import compare as compare
    from loaderlens.api.explanation import Explanation as Explanation
    from loaderlens.api.explanation import explain as explain
    from loaderlens.api.load import load as load
    from loaderlens.api.load import load_all as load_all
    from loaderlens.api.trace import Trace as Trace
    from loaderlens.api.traced_loader import TracedDataLoader as TracedDataLoader
    from loaderlens.api.tracing import diagnose as diagnose
    from loaderlens.api.tracing import trace as trace
    from loaderlens.api.watch import watch as watch
    from loaderlens.apps.gallery.widget import gallery as gallery
    from loaderlens.apps.playground.launch import playground as playground
    from loaderlens.model.errors import RecordedError as RecordedError
    from loaderlens.model.errors import TraceFileError as TraceFileError
    from loaderlens.model.finding import Finding as Finding

__version__ = "0.1.0"

_HOMES = {
    "Comparison": "api.comparison",
    "Explanation": "api.explanation",
    "Finding": "model.finding",
    "RecordedError": "model.errors",
    "Trace": "api.trace",
    "TraceFileError": "model.errors",
    "TracedDataLoader": "api.traced_loader",
    "compare": "api.comparison",
    "diagnose": "api.tracing",
    "explain": "api.explanation",
    "gallery": "apps.gallery.widget",
    "load": "api.load",
    "load_all": "api.load",
    "playground": "apps.playground.launch",
    "trace": "api.tracing",
    "watch": "api.watch",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "examples":
        return importlib.import_module(f"{__name__}.examples")
    if name not in _HOMES:
        raise AttributeError(f"module 'loaderlens' has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, "examples"})


def load_ipython_extension(shell: Any) -> None:
    """``%load_ext loaderlens`` adds the ``%%loaderlens`` cell magic."""
    importlib.import_module(f"{__name__}.magic").register(shell)
