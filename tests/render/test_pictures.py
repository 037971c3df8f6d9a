import pytest
import torch
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.analysis.analysis import Analysis
from loaderlens.render.pictures import Pictures
from loaderlens.render.samples import find_samples, previews_of, samples_html
from loaderlens.render.state import state_html
from loaderlens.render.timeline import Window, ticks
from tests.render import loaders
from tests.render.reading import parsed, texts
from tests.render.synthetic import synthetic


def pictures(recording, number=0):
    return Pictures(Analysis(recording), recording.epochs[number])


def traced(items, sample_id=None, **options):
    return ll.trace(DataLoader(loaders.Items(items), **options), sample_id=sample_id).recording


def kinds(track):
    return [mark.kind for mark in track.marks]


def spans(track, kind, length):
    return [
        (round(mark.left * length, 6), round((mark.left + mark.width) * length, 6))
        for mark in track.marks
        if mark.kind == kind and mark.row < 0
    ]


def test_short_and_failed_batches_stand_out(healthy, ragged):
    assert kinds(pictures(healthy.recording).shapes.tracks()[1]) == ["usual"] * 7 + ["short"]
    assert kinds(pictures(ragged.recording).shapes.tracks()[1]) == ["usual"] * 3 + ["failed"]


@pytest.mark.parametrize(
    ("odd_one", "description"),
    [
        ({"x": torch.zeros(5)}, "float32 [1, 3–5]"),
        ({"x": torch.zeros(3).double()}, "float32 [1, 3] or float64 [1, 3]"),
        ({"y": torch.zeros(3)}, "float32 [1, 3], not in 1 batch"),
    ],
)
def test_a_batch_unlike_the_others_is_odd(odd_one, description):
    track = pictures(traced([odd_one] + [{"x": torch.zeros(3)}] * 4)).shapes.tracks()[-1]
    assert (track.field, track.note) == ("['x']", description)
    assert kinds(track) == ["odd"] + ["usual"] * 4


def test_lengths_that_always_vary_are_not_odd():
    track = pictures(traced([torch.zeros(length) for length in (2, 4, 8, 6)])).shapes.tracks()[1]
    assert kinds(track) == ["usual"] * 4
    assert [mark.height for mark in track.marks] == [0.25, 0.5, 1, 0.75]


def test_a_binned_bar_stands_for_its_worst_batch():
    items = [torch.zeros(4 if index == 437 else 3) for index in range(640)]
    marks = pictures(traced(items)).shapes.tracks()[1].marks
    assert len(marks) == 64
    assert [(m.fetch, m.left) for m in marks if m.kind == "odd"] == [(437, 43 / 64)]


def test_an_odd_field_among_many_gets_bars():
    items = [dict.fromkeys(range(200), 1) for _ in range(4)]
    items[2][150] = 1.0
    assert "[150]" in [track.field for track in pictures(traced(items)).shapes.tracks()]


def test_the_timeline_draws_the_recorded_times():
    timeline = pictures(synthetic(batches=4)).timeline
    (_, second, loop), binned = timeline.tracks(timeline.whole)
    assert not binned
    assert timeline.sentence == "The loop waited 2 s of 4 s."
    assert spans(second, "fetch", 4) == [(1, 1.5), (3, 3.5)]
    assert spans(second, "collate", 4) == [(1.5, 1.75), (3.5, 3.75)]
    assert spans(loop, "waiting", 4) == [(n + 0.25, n + 0.75) for n in range(4)]
    assert spans(loop, "working", 4) == [(0.75, 1.25), (1.75, 2.25), (2.75, 3.25)]
    assert spans(loop, "margin", 4) == [(0, 0.25), (3.75, 4)]


def test_a_batch_that_was_ready_early_is_prefetched():
    recording = synthetic(batches=2)
    recording.fetches.wait_start[1] = recording.fetches.wait_end[1] = 1.9
    timeline = pictures(recording).timeline
    tracks, _ = timeline.tracks(timeline.whole)
    assert [spans(track, "prefetched", 2) for track in tracks] == [[], [(1.75, 1.9)], []]


def test_binning_keeps_the_share_of_time_and_zooming_brings_samples_back():
    timeline = pictures(synthetic(batches=10_000)).timeline
    (*_, loop), binned = timeline.tracks(timeline.whole)
    waiting = sum(mark.width * mark.height for mark in loop.marks if mark.kind == "waiting")
    assert binned
    assert waiting == pytest.approx(0.5)
    (first, *_), binned = timeline.tracks(Window(5000, 5001))
    assert not binned
    assert [mark.row for mark in first.marks if mark.row >= 0] == [20000, 20001, 20002, 20003]


def test_each_rank_has_its_own_clock():
    recording = synthetic(ranks=2)
    assert [pictures(recording, rank).timeline.whole for rank in (0, 1)] == [(0, 8), (0, 8)]


def test_ticks_are_round_and_distinct_when_zoomed_far_in():
    labels = [label for _, label in ticks(Window(100.0001, 100.0006))]
    assert labels[-2:] == ["100.0004 s", "100.0005 s"]
    assert len(set(labels)) == len(labels)


def test_the_map_puts_each_index_under_its_worker_with_its_batch(healthy):
    second = pictures(healthy.recording).sample_map.tracks()[1]
    cells = {round(mark.left * 30): mark.label for mark in second.marks}
    assert cells == {index: str(index // 4) for index in range(30) if index // 4 % 2}


def test_the_map_lines_up_the_repeats_of_a_stream(duplicated):
    tracks = pictures(duplicated.recording).sample_map.tracks()
    assert [kinds(track) for track in tracks] == [["new"] * 5] + [["repeat"] * 5] * 3
    assert len({tuple(mark.left for mark in track.marks) for track in tracks}) == 1


def test_samples_are_found_by_index_name_and_fingerprint():
    view = pictures(traced(["cat.png", "Café.png", "cat"], sample_id=str)).view
    queries = ["1", "cat", ".PNG", "café", "dog", "9" * 30, "-1234567"]
    assert [find_samples(view, query).tolist() for query in queries] == [
        *([1], [2], [0, 1], [1]),
        *([], [], []),
    ]
    view = pictures(synthetic()).view
    assert find_samples(view, f"{view.samples.fingerprint[7]:016x}"[:8]).tolist() == [7]


def test_images_have_thumbnails(healthy):
    html = samples_html(healthy.recording, range(4), previews_of(healthy.recording))
    sources = {image["src"] for image in parsed(html).select("img")}
    assert len(sources) == 4
    assert all(source.startswith("data:image/png;base64,iVBOR") for source in sources)


def test_the_parent_stands_beside_each_copy():
    trace = ll.trace(DataLoader(loaders.Logbook(), batch_size=2, num_workers=2))
    html = state_html(pictures(trace.recording).view)
    assert texts(html, "thead th")[:4] == ["attribute", "main (the parent)", "worker 0", "worker 1"]
    (line,) = [row for row in parsed(html).select("tbody tr") if "fetched" in row.th.text]
    assert ["→" in cell.text for cell in line.select("td")] == [False, True, True]
