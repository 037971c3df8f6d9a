import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, SubsetRandomSampler

import loaderlens as ll
from loaderlens.analysis.analysis import Analysis
from loaderlens.model.finding import ROUTINE_NOTES, Finding, notable
from loaderlens.render.findings import MAX_FINDINGS, findings_html, findings_text
from loaderlens.render.markdown import to_markdown
from loaderlens.render.page import page_html
from loaderlens.render.summary import summary_text
from loaderlens.render.verdict import caveats, loader_line
from loaderlens.text.units import duration
from tests.render import loaders
from tests.render.reading import parsed, texts, words
from tests.render.synthetic import synthetic


def test_a_duplicated_stream_shows_twenty_samples_and_five_distinct(duplicated):
    assert texts(duplicated._repr_html_(), "[data-test=workers] tr") == [
        "worker 0 5",
        "worker 1 5, all repeats",
        "worker 2 5, all repeats",
        "worker 3 5, all repeats",
    ]
    totals = "20 delivered · 5 distinct · len(dataset) = 5"
    assert texts(duplicated._repr_html_(), "[data-test=worker-totals]") == [totals]
    assert totals in repr(duplicated)


def test_the_verdict_comes_before_the_pictures(duplicated):
    parts = [part["data-test"] for part in parsed(duplicated._repr_html_()).select("[data-test]")]
    assert parts[:2] == ["verdict", "finding"]
    assert parts.index("workers") < parts.index("shapes") < parts.index("timeline")


def test_a_healthy_loader_is_called_healthy(healthy):
    assert parsed(healthy._repr_html_()).select("[data-test=verdict] .ll-good")
    assert texts(healthy._repr_html_(), ".ll-field") == [
        "batch size 2–4",
        "['image'] float32 [2–4, 3, 8, 8]",
        "['label'] int64 [2–4]",
    ]


def test_a_verdict_with_a_note_is_not_green():
    trace = ll.trace(DataLoader([(torch.rand(4), index // 40) for index in range(120)], 8))
    assert [finding.severity for finding in notable(trace.findings)] == ["note"]
    page = parsed(trace._repr_html_())
    assert not page.select(".ll-good")
    said = page.select_one("[data-test=conclusion]").text
    assert "1 note" in said and said in repr(trace)


def test_routine_notes_stand_in_the_collation_view_and_not_in_the_verdict():
    trace = ll.trace(DataLoader([(index, f"{index}.png") for index in range(8)], 4))
    assert {finding.kind for finding in trace.findings} == set(ROUTINE_NOTES)
    page = parsed(trace._repr_html_())
    assert page.select(".ll-good") and not page.select("[data-test=finding]")
    for kind in ROUTINE_NOTES:
        assert kind not in repr(trace) + trace.to_markdown()
        assert kind in str(trace.explore().get_state())


def test_a_run_cut_short_is_not_called_healthy_nor_its_workers_idle():
    trace = ll.trace(loaders.healthy(), max_batches=1)
    assert not parsed(trace._repr_html_()).select("[data-test=verdict] .ll-good")
    assert len(caveats(trace.recording)) == 1
    for text in (words(parsed(trace._repr_html_())), repr(trace)):
        assert "max_batches" in text
        assert "idle" not in text


def test_the_collation_shown_is_that_of_the_failed_batch(ragged):
    assert "Collation · batch 3 (failed) · worker 1 · 4 samples" in texts(
        ragged._repr_html_(), "h4"
    )


def test_an_idle_worker_has_a_line():
    trace = ll.trace(DataLoader(loaders.FirstWorkerOnly(), batch_size=2, num_workers=2))
    assert texts(trace._repr_html_(), "[data-test=workers] tr") == [
        "worker 0 6",
        "worker 1 0, idle",
    ]


@pytest.mark.parametrize(
    "size",
    [{}, {"seen": False}, {"epochs": 2, "ranks": 2}],
    ids=["plain", "fetches not seen", "epochs and ranks"],
)
def test_the_wording_of_each_view(size, snapshot):
    recording = synthetic(batches=2, batch_size=2, **size)
    analysis = Analysis(recording)  # without rules, whose wording is pinned with the examples
    assert summary_text(analysis) == snapshot(name="text")
    assert to_markdown(analysis) == snapshot(name="markdown")
    page = parsed(page_html(analysis))
    assert [words(each) for each in page.select("h3, h4, p, tr")] == snapshot(name="page")


def test_markup_stays_text_and_nothing_is_loaded(full_of_markup):
    page = parsed(full_of_markup._repr_html_())
    assert not page.select("script, link, iframe, [src], [href], [onerror]")
    assert loaders.MARKUP in page.select_one("[data-test=error] pre").get_text()
    assert "mathjax_ignore" in page.select_one("div")["class"]


def test_without_styles_no_legend_is_left_to_explain_missing_bars(ragged):
    page = parsed(ragged._repr_html_())
    for element in page.select("style, [hidden]"):
        element.extract()
    assert not page.select(".ll-key")
    assert "float32 [4, 3, 8, 8]" in words(page)


def test_backticks_mark_code_and_nothing_else_is_markup():
    finding = Finding("kind", "warning", "`<b>` *a*", "one ` tick", "use `x<y`", "z = 1", "It ran.")
    html = findings_html([finding])
    assert texts(html, "code") == ["<b>", "x<y"]
    assert texts(html, "p") == ["one ` tick", "Fix: use x<y", "It ran."]
    assert findings_text([finding]).splitlines() == [
        "WARNING kind: `<b>` *a*",
        "  one ` tick",
        "  Fix: use `x<y`",
        "      z = 1",
        "  It ran.",
    ]


def test_text_and_html_count_the_findings_that_they_leave_out():
    findings = [Finding("kind", "note", "", "")] * (MAX_FINDINGS + 1)
    assert findings_text(findings).endswith("1 more finding in `.findings`.")
    assert texts(findings_html(findings), "p")[-1].startswith("1 more finding in .findings")


def test_code_that_findings_share_is_given_once():
    findings = [Finding(kind, "warning", "", "", "Use this.", "z = 1") for kind in "ab"]
    assert texts(findings_html(findings), "pre") == ["z = 1", "# The same code as above."]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "batch_size=1"),
        ({"batch_size": None}, "batch_size=None"),
        ({"shuffle": True, "drop_last": True}, "batch_size=1, shuffle=True, drop_last=True"),
        ({"sampler": SubsetRandomSampler([0])}, "batch_size=1, sampler=SubsetRandomSampler(…)"),
        ({"batch_sampler": BatchSampler([0], 2, False)}, "batch_size=2, sampler=list(…)"),
        ({"batch_sampler": [[0, 1]]}, "batch_sampler=list(…)"),
        ({"collate_fn": sum}, "batch_size=1, collate_fn=sum"),
    ],
)
def test_the_loader_is_restated_as_a_call(options, expected):
    settings = ll.trace(DataLoader(loaders.Items([1, 2]), **options)).recording.settings
    assert loader_line(settings) == f"DataLoader(Items, {expected})"


@pytest.mark.parametrize(
    ("time", "text"),
    [(0, "0 s"), (4.2e-5, "42 µs"), (0.00099999, "1 ms"), (0.52, "520 ms"), (1234.5, "1,234 s")],
)
def test_times_take_the_unit_that_suits_them(time, text):
    assert duration(time) == text
