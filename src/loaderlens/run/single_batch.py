"""Records the collation of samples that belong to no loader, as `explain` needs."""

import dataclasses
import tempfile
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import torch

from loaderlens.model.epoch import Epoch
from loaderlens.model.recording import Recording
from loaderlens.model.settings import LoaderSettings
from loaderlens.model.tables import MAIN
from loaderlens.model.text import name_of
from loaderlens.record.fetch.recorder import FetchRecorder
from loaderlens.record.loop.log import LoopLog
from loaderlens.record.loop.settings import collator_of
from loaderlens.record.options import DEFAULT_MAX_BYTES, FetchConfig, Options
from loaderlens.record.session import about
from loaderlens.record.spool import format as fmt
from loaderlens.record.spool.assemble import EpochFiles, assemble
from loaderlens.record.tracebacks import describe_error, hidden_frame


@dataclasses.dataclass
class _Fetcher:
    dataset: Any
    collate_fn: Any
    auto_collation: bool

    @hidden_frame
    def fetch(self, index: Any) -> Any:
        if self.auto_collation:
            return self.collate_fn(list(map(self.dataset.__getitem__, index)))
        return self.collate_fn(self.dataset[index])


def record_one_batch(
    samples: list[Any], collate_fn: Any, *, batched: bool, in_worker: bool
) -> tuple[Recording, Any, Exception | None]:
    """Run `collate_fn` once, here, on these very samples. Returns the record, batch and error.

    With `batched` false, `collate_fn` gets the first sample alone. `in_worker` is only a label.
    """
    worker, origin = 0 if in_worker else MAIN, perf_counter_ns()
    batch, error = None, None
    with tempfile.TemporaryDirectory(prefix="loaderlens-") as name:
        folder = Path(name)
        log = LoopLog(folder, DEFAULT_MAX_BYTES)
        config = FetchConfig(folder, DEFAULT_MAX_BYTES, 0, True, True, None)
        recorder = FetchRecorder(config, worker, stream=False)
        index = list(range(len(samples))) if batched else 0
        try:
            batch = recorder.fetch(_Fetcher(samples, collate_fn, batched), _Fetcher.fetch, index, 0)
        except Exception as raised:
            error = raised
        finally:
            end = perf_counter_ns()
            outcome = fmt.GOT_BATCH if error is None else fmt.GOT_ERROR
            log.delivery(outcome, 0, worker, 0, origin, end)
            recorder.close()
            log.close()
        files = EpochFiles.read(folder)

    settings = LoaderSettings(
        dataset="samples",
        batched=batched,
        batch_size=len(samples) if batched else None,
        num_workers=int(in_worker),
        collator=collator_of(collate_fn),
        collate_fn=name_of(collate_fn),
        default_dtype=str(torch.get_default_dtype()).removeprefix("torch."),
    )
    described = None if error is None else describe_error(error, values=True)
    epoch = Epoch(
        epoch=0,
        global_rank=0,
        world_size=1,
        settings=settings,
        start=0,
        end=(end - origin) / 1e9,
        ending="error" if described else "exhausted",
        error=described,
    )
    opened = fmt.Opened(fmt.SPOOL_VERSION, about("trace", Options()), origin)
    files.messages = [opened, fmt.Progress(epoch)]
    recording = assemble(files, 0)
    assert recording is not None
    return recording, batch, error
