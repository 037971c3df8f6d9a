"""Traces that many tests read, each made once."""

import matplotlib
import matplotlib.pyplot as plt
import pytest

import loaderlens as ll
from tests.render import loaders

matplotlib.use("agg")


def traced(make_loader):
    return pytest.fixture(scope="package")(lambda: ll.trace(make_loader(), progress=False))


healthy = traced(loaders.healthy)
duplicated = traced(loaders.duplicated)
ragged = traced(loaders.ragged)
transposed = traced(loaders.transposed)
full_of_markup = traced(loaders.full_of_markup)


@pytest.fixture(autouse=True)
def _close_figures():
    plt.close("all")
    yield
    plt.close("all")
