import nbclient
import nbformat
import pytest

from tests.browser.lab import REPOSITORY


@pytest.mark.notebook
@pytest.mark.extended
def test_the_first_notebook_runs_under_spawn(tmp_path):
    notebook = nbformat.read(REPOSITORY / "notebooks" / "00_start_here.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    spawn = "import multiprocessing; multiprocessing.set_start_method('spawn', force=True)"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(spawn))
    nbclient.execute(notebook, cwd=tmp_path)
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "workers started by spawn" in shown
    assert "30 samples in 8 batches" in shown
    assert "60 delivered · 30 distinct" in shown
