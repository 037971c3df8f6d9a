"""How long the explorer takes to step to another batch, against a bare ipywidgets HTML update.

Run as ``python -m benchmarks.explorer``. Both widgets live in one JupyterLab page and take turns.
A step is timed in the browser, from a click until the frame that shows its answer has been drawn.
"""

import argparse
import random
import statistics

from tests.browser.lab import Lab, open_lab

SET_UP = """
import time, ipywidgets, torch, loaderlens as ll
from torch.utils.data import DataLoader, TensorDataset

def traced(size):
    dataset = TensorDataset(torch.rand(size, 8), torch.arange(size))
    return ll.trace(DataLoader(dataset, batch_size=32), max_seconds=None)

def bare_widget():
    button, text = ipywidgets.Button(description="next"), ipywidgets.HTML("0")
    button.on_click(lambda _: setattr(text, "value", str(int(text.value) + 1)))
    return ipywidgets.VBox([button, text])
"""
OPEN = """
t.findings
began = time.perf_counter()
explorer = t.explore()
opening = time.perf_counter() - began
display(bare_widget(), explorer)
"""
TIME_A_STEP = """(output, [button, answer]) => new Promise((done) => {
    const began = performance.now();
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
    });
    observer.observe(output.querySelector(answer), {childList: true, subtree: true});
    output.querySelector(button).click();
})"""
BARE = [".widget-button", ".widget-html-content"]
EXPLORER = ["[data-action=next-batch]", "[data-test=caption]"]
WARM_UP = 3


def measure(lab: Lab, size: int, steps: int) -> None:
    """Print a line for each view that a step redraws."""
    lab.clear()
    lab.run(f"t = traced({size})")
    output = lab.run(OPEN)
    output.locator("[data-test=timeline]").wait_for()
    opening, sent = lab.value("(opening, len(str(explorer.get_state()).encode()))")
    # Without a random pause, clicks would fall into step with the display's frames.
    pauses = random.Random(0)

    def step(widget: list[str]) -> float:
        lab.page.wait_for_timeout(pauses.uniform(40, 60))
        return output.evaluate(TIME_A_STEP, widget)

    for view in ("collation", "samples"):
        lab.value("None", after=f"explorer.view = {view!r}; explorer.batch = 0")
        pairs = [(step(BARE), step(EXPLORER)) for _ in range(WARM_UP + steps)][WARM_UP:]
        bare, ours = map(statistics.median, zip(*pairs, strict=True))
        low, _, high = statistics.quantiles([b / a for a, b in pairs], n=4)
        print(
            f"{size:>9,}  {view:<9}  {bare:5.0f} ms  {ours:5.0f} ms  {ours / bare:5.2f}  "
            f"{low:4.2f}–{high:4.2f}  {opening * 1000:5.0f} ms  {sent / 1000:4.0f} kB",
            flush=True,
        )
    lab.value("None", after="explorer.close()")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40, help="pairs of steps to time")
    parser.add_argument("--large", type=int, default=1_000_000, help="samples in the large trace")
    arguments = parser.parse_args()
    small = 32 * (arguments.steps + WARM_UP + 1)
    with open_lab() as lab:
        lab.run(SET_UP)
        print("  samples  view           bare  explorer  ratio  quartiles  to open   output")
        for size in (small, max(arguments.large, small)):
            measure(lab, size, arguments.steps)


if __name__ == "__main__":
    main()
