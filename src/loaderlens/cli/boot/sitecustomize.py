"""Python imports this as it starts, because `loaderlens run` put this folder on PYTHONPATH."""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the machine's own, which this one hid
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
        _start_recording()


def _start_recording() -> None:
    try:
        from loaderlens.cli.in_script import begin
    except ImportError:
        return  # the script has started a Python of another environment
    begin()


_start()
