"""What each lesson states in words, checked against the kernel that has just run it."""

# The answer that each question's explanation takes for granted.
ANSWERS = {
    "last-batch": "[4, 4, 2]",
    "length": "4",
    "shuffle": "{'same samples': True, 'same order': False}",
    "stack": "[4, 3, 8, 8]",
    "dicts": "{'age': tensor([3, 5]), 'name': ['Rex', 'Tom']}",
    "lists": "[tensor([1, 10]), tensor([2, 20]), tensor([3, 30])]",
    "floats": "torch.float64",
    "extra-key": "['x']",
    "ragged": "an error",
    "collate-input": "[('a', 0), ('b', 1)]",
    "pad-sequence": "[5, 2]",
    "two-workers": "[0, 1, 2, 3, 4, 5, 6, 7]",
    "stream": "[0, 1, 0, 1, 2, 3, 2, 3]",
    "short-batches": "[4, 4, 1, 1]",
    "own-generator": "4",
    "counter": "0",
    "persistent": "([1], [1])",
    "prefetch": "16",
    "slow-first": "[0, 1, 2, 3]",
    "processes": "4",
}

_KINDS = "sorted({{f.kind for f in {}.findings if f.severity != 'note'}})"


def _followed(text):
    """The samples of each batch in the text of `follow`."""
    lines = [line for line in text.splitlines() if " -> " in line]
    return [line.split(": ")[1].split(" -> ")[0].split(", ") for line in lines]


def _flat(batches):
    return [sample for batch in batches for sample in batch]


def what_a_loader_does(run):
    assert run.says("index 3 still gives 9")
    assert "number 3 is 9" in run.output("class Squares")
    assert run.says("Only 8 of the 10 samples arrive")
    dropped = _followed(run.output("drop_last=True"))
    assert dropped[:2] == dropped[2:]
    assert len(set(_flat(dropped))) == 8
    assert run.says("22 days")
    assert run.value("list(data.weather()[0].shape)") == [22, 3]
    assert run.value("[f.severity for f in t.findings]") == ["note"]
    assert run.value("samples[samples.batch == 2].dataset_index.tolist()") == [*range(16, 22)]


def collation(run):
    both_traps = run.output("[10.0, 20.0, 30.0]")
    assert "list-transposed" in both_traps
    assert "WARNING float64" in both_traps
    assert "dropped-key" in run.output('"mask": 1')
    assert run.says("12 pets")
    assert run.value("len(data.pets())") == 12
    assert "Error" not in run.output("ll.playground")


def ragged_data(run):
    assert run.says("32 sentences")
    assert run.value("len(sentences)") == 32
    assert run.says("fails on purpose")
    assert run.value(_KINDS.format("t")) == ["ragged-tensors"]
    assert run.says("5, 12, 3 and 10 tokens")
    assert run.value("[len(tokens) for tokens, _ in sentences[:4]]") == [5, 12, 3, 10]
    assert run.says("keeps only 9 of these 20 tokens")
    assert run.value("cut_batch(sentences[:3])[0].numel()") == 9
    assert run.value("sum(len(tokens) for tokens, _ in sentences[:3])") == 20
    assert "boxes [0, 4]" in run.output("streets[:4]")


def workers_and_streams(run):
    assert run.says("The stream has 6 samples, and the loop got 12")
    twice = _flat(_followed(run.output("DataLoader(Count(), batch_size=3, num_workers=2)")))
    assert (len(set(twice)), len(twice)) == (6, 12)
    traced = run.output("ll.trace(loader)")
    assert "duplicated-stream" in traced
    assert ("unpicklable-spawn" in traced) == (run.start_method != "fork")
    assert _flat(_followed(run.output("class WhoAmI"))) == ["'id 0 of 2'", "'id 1 of 2'"]
    assert run.says("5 files of 6 orders")
    assert run.value("[len(file) for file in data.order_files()]") == [6] * 5
    assert run.says("Only 24.")
    assert len(set(_flat(_followed(run.output("class Orders"))))) == 24
    assert "warning: " in run.output("ll.diagnose(")


def randomness_and_state(run):
    assert run.says("8 draws gave only 2 different numbers")
    draws = _flat(_followed(run.output("class Lottery")))
    assert (len(draws), len(set(draws))) == (8, 2)
    assert len(set(_flat(_followed(run.output("class FairLottery"))))) == 8
    assert _flat(_followed(run.output("class Logged"))) == list("12123434")
    assert run.says("list grew to 4 items, and yours stayed empty")
    assert run.value("dataset.served") == []
    assert run.value(_KINDS.format("t")) == ["worker-state-lost"]
    assert run.output("t.state").count("list of 4") == 2
    assert run.output("level.fill_").split() == [
        *("after", "fill_,", "shared:", "True"),
        *("after", "=,", "shared:", "False"),
    ]


def the_slow_part(run):
    # A sleep is never shorter than asked for, so lower bounds hold on any machine.
    assert run.says("a batch of 4 takes 40 ms")
    assert run.value("float(alone.batches.wait_time.min())") >= 0.039
    assert run.value("helped.workers.batches.tolist()") == [6, 6]
    assert run.says("index 21, in batch 5")
    slow = run.value("t.samples.set_index('dataset_index').loc[21, ['batch', 'duration']].tolist()")
    assert slow[0] == 5
    assert slow[1] >= 0.79


def mystery_loaders(run):
    assert run.says("All my photos are 8 by 8")
    assert run.value("{tuple(photo.shape[1:]) for photo in data.photos()}") == {(8, 8)}
    assert run.says("After three steps my loss is `nan`")
    has_nan = run.value("[bool(b.isnan().any()) for b in DataLoader(Heartbeats(), batch_size=4)]")
    assert has_nan.index(True) == 2
    assert run.says("20 of my 200 payments")
    assert run.value("torch.bincount(data.payments()[1]).tolist()") == [180, 20]


def solutions(run):
    assert run.says("from 34% to 5%")
    share = "(lambda bs: sum(int((b[0] == 0).sum()) for b in bs) / sum(b[0].numel() for b in bs))"
    for batching, percent in [("batch_size=4", 34), ("batch_sampler=groups", 5)]:
        batches = f"list(DataLoader(sentences, {batching}, collate_fn=pad_batch))"
        assert round(100 * run.value(f"{share}({batches})")) == percent
    assert run.says("Photos 13 and 22 are grey")
    assert run.value("[n for n, photo in enumerate(data.photos()) if len(photo) == 1]") == [13, 22]
    assert run.says("Recording 11 is a flat line")
    assert run.value("(data.heartbeats().std(1) == 0).nonzero().tolist()") == [[11]]


def diagnosed_kinds(run):
    """The errors and warnings that a learner finds in the mystery whose cell ran last."""
    return run.value(_KINDS.format("ll.diagnose(new_loader(), progress=False)"))
