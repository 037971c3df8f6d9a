import multiprocessing

import pytest


@pytest.fixture
def opened():
    """Closes the widgets that are passed through it, and checks that no worker is left."""
    widgets, before = [], set(multiprocessing.active_children())
    yield lambda widget: widgets.append(widget) or widget
    assert set(multiprocessing.active_children()) <= before
    for widget in widgets:
        widget.close()
