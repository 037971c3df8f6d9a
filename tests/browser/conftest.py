"""One server, browser and kernel serve all browser tests."""

import pytest
from playwright.sync_api import expect

from tests.browser.lab import NoBrowserError, open_lab

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def shared_lab():
    try:
        with open_lab() as lab:
            yield lab
    except NoBrowserError as reason:
        pytest.skip(str(reason))


@pytest.fixture
def lab(shared_lab):
    """The shared JupyterLab, with no cells. A script error in the page fails the test."""
    shared_lab.clear()
    shared_lab.page_errors.clear()
    yield shared_lab
    assert shared_lab.page_errors == []
