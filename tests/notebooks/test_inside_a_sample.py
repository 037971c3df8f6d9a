import pytest

NOTEBOOK = "inside_a_sample.ipynb"
pytestmark = pytest.mark.notebook


def test_the_steps_go_from_bytes_to_floats_around_zero(run):
    assert run.says("bytes from 0 to 255, then floats from 0 to 1, then floats around 0")
    run.execute("steps = seen.steps.set_index('name')")
    assert run.value("steps.maximum[['RandomFlip', 'ToTensor']].tolist()") == [255, 1]
    assert run.value("round(seen.sample.mean().item(), 3)") == 0
    assert run.says("The two steps marked random")
    assert run.output("seen = ll.inspect").count("(random)") == 2


def test_the_replay_finds_the_blank_crop_and_epsilon_mends_it(run):
    assert run.says("One card is marked: the sample with index 13")
    marked = "[i for i, image in zip(replay.indices, replay.batch) if image.isnan().any()]"
    assert run.value(f"replay.exact, {marked}") == (True, [13])
    assert "replayed exactly" in run.output("replay.inspect(")
    # The mended run went on past the step that failed.
    assert run.value("bad_step < 3 * len(loader), still_bad") == (True, None)


def test_the_scan_names_both_damaged_files(run):
    assert run.value("[Path(path).name for path in scan.bad.path]") == [
        "photo-04.jpg",
        "photo-19.jpg",
    ]
    assert run.says("22 of the 24 photos are left")
    assert run.value("len(clean)") == 22
