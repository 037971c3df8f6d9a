import gc
import multiprocessing.util
import tempfile

import pytest

from loaderlens.model.recording import TABLES
from loaderlens.record.measure.catalogue import MEASUREMENTS


@pytest.fixture
def declare():
    """Adds a measurement and its tables to the lists, for this process and those it forks."""
    measurements, tables = list(MEASUREMENTS), list(TABLES)

    def add(measurement, *own_tables):
        MEASUREMENTS.append(measurement)
        TABLES.extend(own_tables)

    yield add
    MEASUREMENTS[:], TABLES[:] = measurements, tables


@pytest.fixture(autouse=True)
def nothing_left_behind(tmp_path_factory, monkeypatch):
    """Every test of the recorder also shows that it leaves no worker and no file."""
    multiprocessing.util.get_temp_dir()  # it lasts as long as the process, so it goes elsewhere
    folder = tmp_path_factory.mktemp("temp")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    before = set(multiprocessing.active_children())
    yield

    def leftovers():
        workers = set(multiprocessing.active_children()) - before
        return [*workers, *folder.glob("loaderlens-*")]

    if leftovers():
        gc.collect()  # pytest.raises keeps a traceback, and with it torch's iterator
    assert not leftovers()
