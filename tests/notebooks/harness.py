"""Runs a notebook as Run All does, in a real kernel that then stays open for questions."""

import ast
import multiprocessing
import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

REPOSITORY = Path(__file__).parents[2]
NOTEBOOKS = REPOSITORY / "notebooks"
CELL_SECONDS = 280

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_CHOOSE_START_METHOD = """
import multiprocessing as _multiprocessing
if "forkserver" in _multiprocessing.get_all_start_methods():
    _multiprocessing.set_forkserver_preload(["torch", "loaderlens.record.workers.main"])
if {method!r} is not None:
    _multiprocessing.set_start_method({method!r}, force=True)
del _multiprocessing
"""


def start_methods():
    """Parameters for a test or fixture: this platform's default, and the others as `extended`."""
    default, *others = multiprocessing.get_all_start_methods()
    slow = [pytest.mark.extended, pytest.mark.timeout(1500)]
    return [pytest.param(default), *(pytest.param(method, marks=slow) for method in others)]


def all_notebooks(folder=NOTEBOOKS):
    return sorted(
        path for path in folder.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts
    )


def read_notebook(path):
    """`path` is absolute, or starts at the notebooks folder."""
    return nbformat.read(NOTEBOOKS / path, as_version=4)


class Run:
    """A notebook that has run to its end. `folder` is the kernel's working folder."""

    def __init__(self, client, folder, start_method):
        self._client = client
        self.cells = list(client.nb.cells)
        self.folder = folder
        self.start_method = start_method

    def execute(self, source):
        """Run one more cell, and return what it printed and showed, as text."""
        cells = self._client.nb.cells
        cells.append(nbformat.v4.new_code_cell(source))
        return _as_text(self._client.execute_cell(cells[-1], len(cells) - 1).outputs)

    def value(self, expression):
        """Evaluate in the kernel to a Python literal."""
        printed = self.execute(f"print(); print(repr(({expression})))")
        return ast.literal_eval(printed.splitlines()[-1])

    def cell(self, snippet):
        """The one code cell whose source contains `snippet`."""
        found = [cell for cell in self.code_cells if snippet in cell.source]
        assert len(found) == 1, f"{len(found)} code cells contain {snippet!r}"
        return found[0]

    def output(self, snippet):
        """What the one code cell that contains `snippet` printed and showed, as text."""
        return _as_text(self.cell(snippet).outputs)

    def says(self, phrase):
        """Whether the prose has this phrase, whatever its line breaks and bold type."""
        prose = " ".join(cell.source for cell in self.cells if cell.cell_type == "markdown")
        return phrase in " ".join(prose.replace("**", "").split())

    @property
    def code_cells(self):
        return [cell for cell in self.cells if cell.cell_type == "code"]

    @property
    def stderr(self):
        """Each cell's source and what it wrote to stderr, for the cells that did."""
        written = {
            cell.source: _as_text(out for out in cell.outputs if out.get("name") == "stderr")
            for cell in self.code_cells
        }
        return {source: text for source, text in written.items() if text}


@contextmanager
def run_notebook(path, start_method=None, *, before="", environment=None):
    """Run All in a temporary folder. An error that would stop Run All raises CellExecutionError.

    `path` is absolute or starts at the notebooks folder, and the files beside it are copied along.
    `before` is code to run first, and `environment` adds variables to the kernel's.
    """
    path = NOTEBOOKS / path
    with tempfile.TemporaryDirectory(prefix="loaderlens-notebook-") as name:
        folder = Path(name, "notebook")
        folder.mkdir()
        for file in path.parent.iterdir():
            if file.is_file():
                shutil.copy(file, folder)
        notebook = read_notebook(path)
        client = NotebookClient(
            notebook,
            kernel_name="python3",
            timeout=CELL_SECONDS,
            startup_timeout=120,
            force_raise_errors=True,  # JupyterLab stops at an error, whatever a cell's tags say
            resources={"metadata": {"path": str(folder)}},
        )
        client.reset_execution_trackers()
        with client.setup_kernel(env=_environment(name) | (environment or {})):
            run = Run(client, folder, start_method)
            run.execute(_CHOOSE_START_METHOD.format(method=start_method) + before)
            for index, cell in enumerate(run.cells):
                client.execute_cell(cell, index)
            yield run


def _environment(home):
    paths = [str(REPOSITORY / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    inherited = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    return inherited | {
        "IPYTHONDIR": str(Path(home, "ipython")),
        "PYTHONPATH": os.pathsep.join(paths),
    }


def _as_text(outputs):
    parts = [
        out.text
        if out.output_type == "stream"
        else out.get("data", {}).get("text/plain", "") + "\n"
        for out in outputs
    ]
    return _COLOURS.sub("", "".join(parts))
