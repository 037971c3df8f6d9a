"""A click on a sample in the explorer replays it."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

TRACE = """
import loaderlens as ll
from tests.replay import photos
t = ll.trace(photos.loader())
"""


def click_sample(lab, source, index):
    output = lab.run(f"{TRACE}{source}\nexplorer.select(batch={index // 4})\nexplorer")
    output.get_by_role("tab", name="Samples").click()
    output.locator(f'tr[data-row="{index}"]').click()
    return output


def test_a_click_shows_the_steps_and_a_picture_of_a_late_sample(lab):
    output = click_sample(lab, "explorer = t.explore()", 61)
    panel = output.locator("[data-test=replayed]")
    expect(panel).to_contain_text("Stripes[61]")
    expect(panel).to_contain_text("replayed exactly")
    expect(panel.locator("[data-test=sample] img")).to_be_visible()
    expect(output.locator('tr[data-row="62"] img')).to_be_visible()
    expect(output.locator("[data-test=replaying]")).to_be_hidden()
    lab.page.keyboard.press("ArrowDown")
    expect(panel).to_contain_text("Stripes[62]")
    lab.page.keyboard.press("Escape")
    expect(panel).to_be_hidden()


def test_a_trace_without_its_loader_says_how_to_give_it(lab):
    output = click_sample(lab, "explorer = ll.Trace(t.recording).explore()", 61)
    expect(output.locator("[data-test=replayed]")).to_contain_text("t.explore(loader=loader)")
