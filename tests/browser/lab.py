"""A real JupyterLab in a real Chromium, for tests, benchmarks and screenshots.

The server listens on loopback only, wants a token, and keeps all its files in a temporary folder.
Set LOADERLENS_CHROMIUM to use a browser that is not on PATH.
"""

import ast
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import psutil
from playwright.sync_api import sync_playwright

REPOSITORY = Path(__file__).parents[2]
TIMEOUT_SECONDS = 120
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}

_KERNEL_READY = """() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel
    ?.status === "idle" """
_OPEN = """async (path) => {
    await jupyterapp.commands.execute("docmanager:open", {path, kernel: {name: "python3"}});
    jupyterapp.shell.collapseLeft();
}"""
_RUN_NEW_CELL = """async ([source, id]) => {
    const notebook = jupyterapp.shell.currentWidget.content;
    const index = notebook.widgets.length;
    notebook.model.sharedModel.insertCell(index, {cell_type: "code", source, metadata: {}});
    notebook.activeCellIndex = index;
    notebook.deselectAll();
    notebook.widgets[index].node.dataset.testCell = id;
    await notebook.widgets[index].ready;
    await jupyterapp.commands.execute("notebook:run-cell");
    return notebook.widgets[index].model.outputs.toJSON();
}"""
_RUN_ALL = """async () => {
    await jupyterapp.commands.execute("notebook:run-all-cells");
    const cells = jupyterapp.shell.currentWidget.content.widgets;
    return cells.flatMap((cell) => cell.model.outputs?.toJSON() ?? []);
}"""
_EVALUATE = """async ([code, expression]) => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
    const request = {code, silent: true, user_expressions: {value: `repr(${expression})`}};
    return (await kernel.requestExecute(request).done).content;
}"""
_CLEAR = """() => {
    const cells = jupyterapp.shell.currentWidget.content.model.sharedModel;
    cells.deleteCellRange(0, cells.cells.length);
}"""


class NoBrowserError(RuntimeError):
    """There is no Chromium to drive."""


class Lab:
    """One browser tab on one notebook. `folder` is the server's root and the kernel's folder."""

    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.page_errors = []
        self._cells = 0
        page.on("pageerror", lambda error: self.page_errors.append(str(error)))

    def open(self, notebook):
        """Copy a notebook here, open it in a tab with a kernel of its own, and work in that."""
        if Path(notebook).parent != self.folder:
            shutil.copy(notebook, self.folder)
        self.page.evaluate(_OPEN, Path(notebook).name)
        self.page.wait_for_function(_KERNEL_READY)

    def close_notebook(self):
        """Shut the current notebook's kernel down, and go back to the tab before it."""
        self.page.evaluate("""async () => {
            const panel = jupyterapp.shell.currentWidget;
            await panel.sessionContext.shutdown();
            panel.dispose();
        }""")

    def run(self, source):
        """Run a new cell to its end, and return the locator of its output."""
        self._cells += 1
        _raise_errors(self.page.evaluate(_RUN_NEW_CELL, [source, self._cells]))
        return self.page.locator(f'[data-test-cell="{self._cells}"] .jp-Cell-outputArea')

    def run_all(self):
        """Run every cell, and return the locator of the notebook."""
        _raise_errors(self.page.evaluate(_RUN_ALL))
        return self.notebook

    @property
    def notebook(self):
        """The locator of the current notebook."""
        return self.page.locator(f"#{self.page.evaluate('jupyterapp.shell.currentWidget.id')}")

    def value(self, expression, after=""):
        """Evaluate to a Python literal in the kernel, once the code `after` has run there."""
        reply = self.page.evaluate(_EVALUATE, [after, expression])
        result = reply["user_expressions"]["value"] if reply["status"] == "ok" else reply
        assert result["status"] == "ok", "\n".join(result.get("traceback", ["aborted"]))
        return ast.literal_eval(ast.literal_eval(result["data"]["text/plain"]))

    def clear(self):
        """Delete all cells. The kernel keeps its variables."""
        self.page.evaluate(_CLEAR)

    def set_theme(self, theme):
        """Switch to "light" or "dark"."""
        name = f"JupyterLab {theme.title()}"
        self.page.evaluate(
            "(theme) => jupyterapp.commands.execute('apputils:change-theme', {theme})", name
        )
        self.page.wait_for_selector(f'body[data-jp-theme-name="{name}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


@contextmanager
def open_lab(width=900, height=1400, scale=1):
    """Start a server, a browser and a kernel on an empty notebook, and end them all afterwards."""
    with tempfile.TemporaryDirectory(prefix="loaderlens-lab-") as name, sync_playwright() as driver:
        chromium = _find_chromium(driver)
        folder = Path(name, "notebooks")
        folder.mkdir()
        nbformat.write(nbformat.v4.new_notebook(), folder / "scratch.ipynb")
        with (
            _server(Path(name), folder) as url,
            driver.chromium.launch(executable_path=chromium) as browser,
        ):
            viewport = {"width": width, "height": height}
            page = browser.new_context(viewport=viewport, device_scale_factor=scale).new_page()
            page.set_default_timeout(TIMEOUT_SECONDS * 1000)
            page.goto(url)
            page.wait_for_function("() => window.jupyterapp?.restored.then(() => true)")
            lab = Lab(page, folder)
            lab.open(folder / "scratch.ipynb")
            page.wait_for_selector("#jupyterlab-splash", state="detached")
            page.set_default_timeout(30_000)
            yield lab


def _find_chromium(driver):
    if chosen := os.environ.get("LOADERLENS_CHROMIUM"):
        return chosen
    names = ("chromium", "chromium-browser", "google-chrome", driver.chromium.executable_path)
    for name in names:
        if found := shutil.which(name):
            return found
    raise NoBrowserError("no Chromium: put one on PATH, or set LOADERLENS_CHROMIUM to its path")


@contextmanager
def _server(home, folder):
    for plugin, settings in SETTINGS.items():
        file = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    token = secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_TOKEN": token,
        # Cells may import the tests' datasets.
        "PYTHONPATH": os.pathsep.join([str(REPOSITORY), str(REPOSITORY / "src")]),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={folder}"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
    ]
    with (home / "server.log").open("w") as log:
        server = psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
    try:
        yield f"{_wait_for_url(server, home)}lab?token={token}"
    finally:
        _stop(server)


def _wait_for_url(server, home):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        for file in (home / "runtime").glob("jpserver-*.json"):
            if (text := file.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")


def _stop(server):
    if server.poll() is not None:
        return
    family = [server, *server.children(recursive=True)]
    server.terminate()
    for process in psutil.wait_procs(family, timeout=10)[1]:
        process.kill()


def _raise_errors(outputs):
    errors = [output for output in outputs if output["output_type"] == "error"]
    assert not errors, "\n".join(errors[0]["traceback"])
