"""A learner's clicks on a question and on a check's hints."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_a_question_hides_its_answer_until_a_choice_is_clicked(lab):
    output = lab.run("from loaderlens.workshop import ask\nask('last-batch')")
    result = output.locator("[data-test=result]:visible")
    choices = output.locator("[data-test=choice]")
    expect(choices).to_have_count(4)
    expect(result).to_have_count(0)
    borders = choices.evaluate_all("all => all.map((each) => getComputedStyle(each).border)")
    assert len(set(borders)) == 1

    for choice, verdict in [(0, "Not quite."), (1, "Right.")]:
        choices.nth(choice).locator("summary").click()
        expect(choices.nth(choice).get_by_text(verdict)).to_be_visible()
        expect(result).to_have_text(["[4, 4, 2]"])


def test_hints_open_one_at_a_time(lab):
    output = lab.run(
        "from torch.utils.data import DataLoader\n"
        "from loaderlens.workshop import check\n"
        "check('weather', DataLoader(range(4)))"
    )
    first, second = output.get_by_text("Hint 1 of 2"), output.get_by_text("Hint 2 of 2")
    expect(first).to_be_visible()
    expect(second).to_be_hidden()
    first.click()
    expect(output.get_by_text("solutions.ipynb")).to_be_hidden()
    second.click()
    expect(output.get_by_text("solutions.ipynb")).to_be_visible()
