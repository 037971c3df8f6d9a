import pytest

from tests.failures.support import write_files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_files(folder)
    return folder


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    """For the scripts. They run in the folder that holds the data."""
    monkeypatch.chdir(files)
    return tmp_path
