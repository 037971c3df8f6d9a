import contextlib
import time

import pytest

from loaderlens.apps.reproduce import result, runner


@pytest.fixture(scope="session")
def one_runner():
    with runner.Runner(3600) as shared:
        yield shared


@pytest.fixture
def reproduce(one_runner, monkeypatch):
    """`reproduce`, with one child for all tests, since each costs an import of torch."""

    def shared(max_seconds):
        one_runner._due = time.monotonic() + max_seconds
        return contextlib.nullcontext(one_runner)

    monkeypatch.setattr(result, "Runner", shared)
    return result.reproduce
