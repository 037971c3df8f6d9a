import pytest
from playwright.sync_api import expect

from loaderlens import examples

pytestmark = pytest.mark.browser


def test_the_menus_open_an_example_with_broken_beside_fixed(lab):
    shown = lab.run("import loaderlens as ll\ngallery = ll.gallery('singleton-batch')\ngallery")
    example = examples.get("float64")
    shown.locator(".ll-set-family select").select_option(label=example.family)
    shown.locator(".ll-set-kind select").select_option(label=example.title.replace("`", ""))

    broken, fixed = (shown.locator(f'[data-test="{side}"]') for side in ("broken", "fixed"))
    expect(broken.locator(".ll-kind").first).to_have_text("float64")
    expect(fixed).to_contain_text("No fault found")
    left, right = broken.bounding_box(), fixed.bounding_box()
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]

    explorer = shown.locator('[data-test="explorer"]')
    expect(explorer).to_contain_text("float64")
    shown.get_by_role("button", name="Explore fixed()").click()
    expect(explorer).not_to_contain_text("float64")
    expect(explorer).to_contain_text("float32")
    lab.run("gallery.close()")
