"""The solutions, read from their notebook, and wrong answers made by changing them."""

import re

from tests.notebooks.harness import NOTEBOOKS, all_notebooks, read_notebook

FOLDER = NOTEBOOKS / "workshop"
SOLUTIONS_NOTEBOOK = FOLDER / "solutions.ipynb"
LESSONS = [path for path in all_notebooks(FOLDER) if path != SOLUTIONS_NOTEBOOK]


def cells_calling(function, path):
    """The source of each cell that ends in `check("name", ...)` or `ask("name")`, by that name."""
    cells = [cell.source for cell in read_notebook(path).cells if cell.cell_type == "code"]
    found = [(re.search(rf'^{function}\("([^"]+)".*\Z', cell, re.M), cell) for cell in cells]
    return {match[1]: cell for match, cell in found if match}


SOLUTIONS = cells_calling("check", SOLUTIONS_NOTEBOOK)


def changed(name, old, new):
    assert old in SOLUTIONS[name], f"the solution of {name} has no {old!r}"
    return SOLUTIONS[name].replace(old, new)


# What the report on each untouched stub must say.
STUBS = {
    "weather": "Got 4 samples for 22 days",
    "full-batches": "The batches hold 5, 5, 5, 5, 2 samples",
    "houses": "`features` is a list of 3 items",
    "pets": "A batch has no `weight`",
    "pad": "`lengths` is `None`",
    "boxes": "A batch is a list of 4 items",
    "buckets": "`lengths` is `None`",
    "split": "Got 48 samples for 24 lines",
    "files": "6 never came (no. 24, 25, 26, 27, 28, 29)",
    "noise": "8 of 16 tones got the noise of an earlier one",
    "volume": "The tones still had volume 1.0",
    "load-once": "loaded 24 times for 24 samples",
    "keep-workers": "loaded 4 times for 48 samples",
    "mystery-1": "After 3 batches it raised `RuntimeError",
    "mystery-2": "16 had wrong values. That was in epoch 1",
    "mystery-3": "4 came more than once (no. 3, 7, 11, 15)",
    "mystery-4": "Got 0 samples for 24 lines",
    "mystery-5": "1 had wrong values",
    "mystery-6": "3 epochs drew 2 different payments",
    "mystery-7": "`degrees` is a tensor, float64 [4]",
}

_SHARE = "self.lines[worker.id :: worker.num_workers]"
_NO_WORKERS = ("num_workers=2", "num_workers=0", "The loader has `num_workers=0`")

# Mistakes and dodges: text of the solution, what replaces it, and what the report must say.
WRONG = {
    "weather": [
        ("len(self.readings)", "len(self.readings) - 1", "1 never came (no. 21)"),
        ("self.rained[index]", "self.rained[0]", "had wrong values"),
        ("len(self.readings)", "0", "It gave no batch at all"),
    ],
    "full-batches": [
        ("shuffle=True, ", "", "these never came: [20, 21]"),
        (", drop_last=True", "", "The batches hold 5, 5, 5, 5, 2"),
        ("(days,", "(torch.utils.data.Subset(days, range(20)),", "these never came: [20, 21]"),
    ],
    "houses": [
        ('torch.tensor(row["price"])', 'row["price"]', "`price` is a tensor, float64 [8]"),
        ('tensor(row["price"])', 'tensor([row["price"]])', "`price` is a tensor, float32 [8, 1]"),
        ("torch.tensor(features)", "torch.zeros(3)", "24 had wrong values"),
    ],
    "pets": [
        ('pet.get("weight", 0.0)', 'pet["weight"]', "raised `KeyError: 'weight'`"),
        ("data.pets()", '[pet for pet in data.pets() if "weight" in pet]', "3 never came"),
    ],
    "pad": [
        (", batch_first=True", "", "different numbers of samples"),
        ("len(sentence) for", "max(map(len, tokens)) for", "had wrong values"),
        ("batch_first=True", "batch_first=True, padding_value=1", "something other than 0"),
        ("batch_size=4", "batch_size=1", "The batches hold 1, 1, 1"),
        (
            "pad_sequence(tokens, batch_first=True)",
            "pad_sequence([*tokens, torch.zeros(30).long()], batch_first=True)[:-1]",
            "Batch 0 is 30 wide",
        ),
    ],
    "boxes": [
        ("list(boxes)", "torch.cat(boxes)", "`boxes` is a tensor, float32 [6, 4]"),
        ("data.streets()", "[s for s in data.streets() if len(s[1])]", "3 never came"),
    ],
    "buckets": [
        ("len(sentences[index][0])", "index", "34%"),
        ("range(0, len(order), 4)", "range(4, len(order), 4)", "4 never came"),
    ],
    "split": [
        (_SHARE, "self.lines[worker.id :: 2]", "With `num_workers=3`: Got 35 samples"),
        (" if worker else self.lines", "", "With `num_workers=0`: After 0 batches it raised"),
        (_SHARE, "([] if worker.id else self.lines)", "No batch came from worker 1"),
        _NO_WORKERS,
    ],
    "files": [
        ("self.files[me::workers]", "self.files[me * 2 : me * 2 + 3]", "6 came more than once"),
        _NO_WORKERS,
    ],
    "noise": [
        ("torch.randn(8)", "torch.zeros(8)", "32 of 32 tones have no noise"),
        (
            "torch.randn(8)",
            "torch.randn(8, generator=torch.Generator().manual_seed(index))",
            "16 of 16 tones in epoch 1 got noise from epoch 0",
        ),
        _NO_WORKERS,
    ],
    "volume": [
        ("self.volume.fill_(volume)", "self.volume = torch.tensor(volume)", "still had volume 1"),
        (", persistent_workers=True", "", "starts new workers for each epoch"),
    ],
    "load-once": [
        ("self.vocabulary[word]", "library.load_vocabulary()[word]", "loaded 96 times"),
        ("self.vocabulary[word]", "0", "24 had wrong values"),
    ],
    "keep-workers": [(", num_workers=2, persistent_workers=True", "", "`num_workers=0`")],
    "mystery-1": [
        ("data.photos()", "[each for each in data.photos() if len(each) == 3]", "2 never came"),
        (".expand(3, -1, -1)", "[:1]", "float32 [4, 1, 8, 8]"),
    ],
    "mystery-2": [
        (" / 255", "", "16 had wrong values"),
        # New workers hide the fault, since each epoch changes a fresh copy.
        (
            " / 255\n\n\ndef new_loader():\n    return DataLoader(Tiles(),",
            ".div_(255)\n\n\ndef new_loader():\n    return DataLoader(Tiles(), num_workers=1,",
            "It has 1 warning",
        ),
    ],
    "mystery-3": [("batch_size=4", "batch_size=1", "The batches hold 1, 1, 1")],
    "mystery-4": [("data.log_lines()", "iter(data.log_lines())", "That was in epoch 1")],
    "mystery-5": [
        (" / (signal.std() + 1e-8)", "", "19 had wrong values"),
        ("data.heartbeats()", "[row for row in data.heartbeats() if row.std()]", "1 never came"),
    ],
    "mystery-6": [
        ("sampler=sampler", "shuffle=True", "10% of the samples are fraud"),
        ("weights[labels]", "torch.ones(2)", "drew 2 different payments"),
    ],
    "mystery-7": [
        (_SHARE, "self.lines", "Got 48 samples for 24 lines"),
        (" + random.gauss(0, 0.1)", "", "The largest change to a temperature is 0"),
    ],
}

# Right answers that differ from the solution.
ALSO_RIGHT = {
    "houses": [("batch_size=8", "batch_size=8, shuffle=True")],
    "boxes": [("list(boxes)", "boxes")],
    "split": [(_SHARE, "np.array_split(self.lines, worker.num_workers)[worker.id]")],
    "noise": [("torch.randn(8)", "torch.tensor(np.random.randn(8)).float()")],
    "mystery-5": [("/ (signal.std() + 1e-8)", "/ signal.std().clamp(min=1e-6)")],
}
