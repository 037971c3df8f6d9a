"""Plants a marker in each place that the recorder reaches, and searches all that can be sent."""

import re
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

import loaderlens as ll
from loaderlens.record.state.snapshot import take_snapshot
from tests.render.reading import parsed

API_KEY = "SECRETglobal1"
FILLING = "Zq81" * 6
GREETING = "HELDglobal"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr("loaderlens.model.credentials._remembered", {})


def key(place):
    return f"hf_SECRET{place}{FILLING}"


def url(place):
    return f"https://ada:SECRET{place}@host/a.tar?sig=SECRET{place}"


class Tagger:
    def __init__(self):
        self.password, self.source = "SECRETtransform", url("transform")

    def __call__(self, sample):
        return sample


class Planted(Dataset):
    owner, classes = "HELDclass", ("SHOWNclass", key("class"))

    def __init__(self):
        self.token, self.root, self.raw = "SECRETtoken-1", Path("/HELDpath"), b"HELDbytes"
        self.config = {"password": "SECRETconfig", "HELDkey": "HELDitem", key("attribute"): 1}
        self.arguments = SimpleNamespace(name="HELDnamespace", db=url("namespace"))
        self.transform = Tagger()
        self.last_url, self.access_token, self.phase = url("first"), "SECRETold", "SHOWNbefore"

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.last_url = url("changed")
        self.access_token, _ = "SECRETrefreshed", 0
        self.phase = "SHOWNafter"
        size = len(API_KEY + GREETING + self.token + self.owner + self.config["password"])
        if "3.png" in index:
            raise OSError(f"SHOWNerror {url('error')} {self.token}", {"api_key": "SECRETsource"})
        sample = {"text": "SHOWNsample", "url": url("sample"), "password": "SECRETfield"}
        sample["long"] = key("long") + FILLING * 40
        return self.transform(sample | {key("dict"): size, "end": "x " * 40 + key("end")})


class Names:
    def __init__(self):
        self.source, self.secret = "HELDsampler", "SECRETsampler"

    def __len__(self):
        return 4

    def __iter__(self):
        return (f"SHOWNindex/{n}.png?token=SECRETindex{n}" for n in range(4))


def collating(note="HELDclosure", password="SECRETclosure"):
    return lambda samples: samples if note and password else None


def markers(trace, folder):
    """The markers in each thing that can be sent."""
    trace.save(folder / "run.llens")
    with zipfile.ZipFile(folder / "run.llens") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    spooled = b"".join(path.read_bytes() for path in folder.glob("run-*/**/*") if path.is_file())
    outputs = {
        "page": trace.to_html(),
        "markdown": trace.to_markdown(),
        "cell": trace._repr_html_() + repr(trace) + trace.state.to_csv(),
        "file": saved.decode("latin-1"),
        "folder": spooled.decode("latin-1"),
    }
    marker = r"(?:SECRET|HELD|SHOWN)[a-z]+|Zq81"
    return {name: set(re.findall(marker, text)) for name, text in outputs.items()}


@pytest.mark.parametrize("values", [True, False])
@pytest.mark.parametrize("how", ["watch", "watch workers", "diagnose"])
def test_nothing_private_leaves_unseen(how, values, tmp_path):
    workers = {"num_workers": 1, "multiprocessing_context": "fork"} if "workers" in how else {}
    loader = DataLoader(Planted(), 2, sampler=Names(), collate_fn=collating(), **workers)
    if how == "diagnose":
        trace = ll.diagnose(loader, values=values)
        assert trace.recording.inspections
    else:
        with ll.watch(tmp_path, values=values) as watched, pytest.raises(OSError, match="SECRET"):
            list(loader)
        (trace,) = watched.traces
    found = markers(trace, tmp_path)
    shown = {f"SHOWN{place}" for place in ["before", "after", "error", "sample", "index"]}
    in_source = {"SHOWNerror", "SHOWNsample", "SHOWNafter"} if how == "diagnose" else {"SHOWNerror"}
    allowed = {*shown, "SHOWNclass"} if values else in_source
    assert {name: seen - allowed for name, seen in found.items() if seen - allowed} == {}
    if values:
        # After the error, a worker may not have got to its last snapshot.
        certain = shown - {"SHOWNbefore", "SHOWNafter"} if "workers" in how else shown
        assert found["page"] & found["file"] >= certain
    top = parsed(trace.to_html()).select_one("[data-test]")
    assert (top["data-test"], top["data-holds"]) == ("contents", str(values).lower())


class Numbered(Planted):
    def __getitem__(self, index):
        return super().__getitem__(f"{index}.png")


def test_an_inspection_and_a_scan_show_no_credential():
    dataset = Numbered()
    results = [ll.inspect(dataset, 0), ll.inspect(dataset, 3), ll.scan(dataset, num_workers=1)]
    texts = [repr(result) + result._repr_html_() for result in results]
    assert "SHOWNerror" in texts[1] and "SHOWNerror" in texts[2]
    assert [re.findall(r"SECRET\w+|Zq81", text) for text in texts] == [[], [], []]


@pytest.mark.parametrize("values", [True, False])
@pytest.mark.parametrize("collate_fn", [None, collating()])
def test_a_shown_batch_has_no_credential(collate_fn, values):
    trace = ll.trace(DataLoader(Numbered(), 2, collate_fn=collate_fn), values=values)
    text = "".join(repr(shown) + shown._repr_html_() for shown in map(trace.show, (0, 1)))
    found = set(re.findall(r"(?:SECRET|HELD|SHOWN)[a-z]+|Zq81", text))
    assert found - {"SHOWNerror"} == ({"SHOWNsample"} if values else set())


def train(loader, run):
    note, password = run.owner, run.config["password"]
    for batch in loader:
        int(batch["text"][0] + run.token, run.config, note, password, batch, run.last_url, API_KEY)


@pytest.mark.parametrize("values", [True, False])
def test_an_error_in_the_loop_leaves_nothing_unseen(values, tmp_path):
    dataset = Numbered()
    with pytest.raises(TypeError), ll.watch(tmp_path, values=values) as watched:
        train(DataLoader(dataset, 2), dataset)
    found = markers(watched.traces[0], tmp_path)
    seen = found["cell"] if values else set()
    assert not [marker for marker in seen if marker.startswith(("SECRET", "Zq81"))]
    allowed = seen | {"SHOWNclass", "SHOWNsample"} if values else {"HELDkey"}
    assert {name: held - allowed for name, held in found.items() if held - allowed} == {}


class Staged(Dataset):
    def __init__(self):
        self.settings, self.part = {"stage": "early", "steady": "same"}, "whole"

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index


def take_part(worker):
    get_worker_info().dataset.part = f"part {worker}"


def test_a_value_that_varies_is_known_on_every_side(tmp_path):
    dataset = Staged()
    loader = DataLoader(dataset, num_workers=1, persistent_workers=True, worker_init_fn=take_part)
    with ll.watch(tmp_path):
        list(loader)
        dataset.settings["stage"] = "late"
        list(loader)
    state = ll.load(tmp_path).state.set_index(["attribute", "epoch", "worker"]).before
    assert state["dataset.part"].tolist() == ["'whole'", "'part 0'"] * 2
    assert state["dataset.settings['stage']"].tolist() == ["'late'", "'early'"]


@pytest.mark.parametrize(
    "hold",
    [
        lambda pin: {"password": pin},
        lambda pin: {"passcode": int(pin)},
        lambda pin: {"auth": ("ada", pin)},
        lambda pin: {"secret": torch.tensor(int(pin))},
        lambda pin: {"config": {"db": {"password": pin}}},
        lambda pin: {"logins": [SimpleNamespace(password=pin)]},
        lambda pin: {"shards": [f"ftp://ada:{pin}@host/a"]},
    ],
)
def test_no_digest_depends_on_a_short_secret(hold):
    one, other = (
        take_snapshot(SimpleNamespace(**hold(pin)), None, values=True) for pin in ("1234", "9876")
    )
    assert one == other
