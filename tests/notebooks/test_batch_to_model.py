import pytest

NOTEBOOK = "batch_to_model.ipynb"
pytestmark = pytest.mark.notebook


def test_why_blames_the_images_and_the_mended_dataset_fits_the_model(run):
    assert run.value("[(f.kind, f.field) for f in answer.findings]") == [("loop-error", "[0]")]
    assert run.says("The loop runs now")
    assert run.value("tuple(model(t.show().batch[0]).shape)") == (8, 3)


def test_the_first_batch_is_unscaled_faces_until_it_is_mended(run):
    assert run.says("The pixels run up to 255") and run.says("40 of each")
    assert run.value("t.stats.maximum.tolist(), counts.tolist()") == ([255, 2], [40] * 3)
    assert run.says("every one is a face")
    assert run.output("t.show(batch=0)").count("0 face") == 8
    assert run.value("mended.stats.maximum.tolist(), faults(mended)") == ([1, 2], [])
    assert run.value("len(set(mended.show().batch[1].tolist()))") > 1


def test_two_splits_leak_and_one_does_not(run):
    assert run.says("No sample is on both sides now")
    assert run.value("faults(leaky), faults(apart)") == (["split-leak"], [])
