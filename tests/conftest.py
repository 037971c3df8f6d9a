import multiprocessing

import pytest

# A fork server that has torch loaded starts a worker in a tenth of a second, not in three.
if "forkserver" in multiprocessing.get_all_start_methods():
    multiprocessing.set_forkserver_preload(["torch", "loaderlens.record.workers.main", "pytest"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a JupyterLab, or a module's costly fixtures, stay in one process."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            group = "browser" if item.get_closest_marker("browser") else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group))
