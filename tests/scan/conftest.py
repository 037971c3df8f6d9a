import multiprocessing

import pytest


@pytest.fixture(scope="module", autouse=True)
def fork_by_default():
    """Most datasets here hold lambdas. The tests of other start methods name theirs."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)
