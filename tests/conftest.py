import multiprocessing

import pytest

# A fork server that has torch loaded starts a worker in a tenth of a second, not in three.
if "forkserver" in multiprocessing.get_all_start_methods():
    multiprocessing.set_forkserver_preload(["torch", "loaderlens.record.workers.main", "pytest"])


@pytest.fixture
def new_children():
    """Lists the live child processes, less those that earlier tests' loaders still hold."""
    earlier = set(multiprocessing.active_children())
    return lambda: [each for each in multiprocessing.active_children() if each not in earlier]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a JupyterLab, or a module's costly fixtures, stay in one process."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            group = "browser" if item.get_closest_marker("browser") else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group))
