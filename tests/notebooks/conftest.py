import pytest

from tests.notebooks.harness import run_notebook, start_methods


@pytest.fixture(scope="module", params=start_methods())
def run(request):
    """The notebook that the test module names in NOTEBOOK, after Run All."""
    environment = getattr(request.module, "ENVIRONMENT", None)
    with run_notebook(request.module.NOTEBOOK, request.param, environment=environment) as finished:
        # A warning or a worker's traceback would be a red box on the reader's page.
        assert [source for source in finished.stderr if "--raises" not in source] == []
        finished.execute(
            "def faults(trace):\n"
            "    return sorted({f.kind for f in trace.findings if f.severity != 'note'})"
        )
        yield finished
