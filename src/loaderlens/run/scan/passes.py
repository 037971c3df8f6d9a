"""The two kinds of work: every sample once, and a second look at the bad ones."""

from collections import deque
from collections.abc import Callable, Iterable

from loaderlens.model.scan import BadSample, Cause, ScanRecord, Tally
from loaderlens.run.scan.files import distinct_files
from loaderlens.run.scan.worker import SEVERAL, Chunk, Look, Touched

_CHUNK_SECONDS = 0.2
_MOST_LOST_AT_START = 32


class FirstPass:
    """Hands out chunks that take a moment each, so that a crash or an interrupt loses little."""

    def __init__(
        self, record: ScanRecord, share: range, processes: int, advance: Callable[[int, int], None]
    ) -> None:
        self._record = record
        self._processes = processes
        self._advance = advance
        self._waiting = deque([Chunk(share)] if share else [])
        self._n_left = len(share)
        self._size = 8
        self._n_lost = 0
        self._any_survived = False

    def has_more(self) -> bool:
        return bool(self._waiting)

    def take(self) -> Chunk | None:
        if not self._waiting:
            return None
        chunk = self._waiting.popleft()
        # Chunks shrink towards the end, so that all workers finish together.
        size = max(1, min(self._size, self._n_left // (2 * self._processes)))
        self._put_back(chunk.indices[size:], singly=chunk.singly)
        return chunk._replace(indices=chunk.indices[:size])

    def touched(self, job: Chunk, message: Touched) -> None:
        raise AssertionError("files are watched only in the second look")

    def finished(self, job: Chunk, tally: Tally, seconds: float) -> None:
        count = len(tally.scanned[0])
        self._put_back(job.indices[count:], singly=job.singly)
        self._size = min(8 * self._size, int(count * _CHUNK_SECONDS / max(seconds, 1e-6)) + 1)
        self._any_survived = True
        self._add(tally)

    def lost(self, job: Chunk, position: int, cause: Cause) -> None:
        if position == SEVERAL:
            self._put_back(job.indices, singly=True)
            return
        # What the worker had learnt of the chunk's earlier samples is gone with it.
        self._put_back(range(position + 1, job.indices.stop), singly=job.singly)
        self._put_back(range(job.indices.start, position), singly=job.singly)
        if cause.problem == "hang":
            detail = f"no sample after {self._record.timeout:g} s"
        else:
            detail = f"the process ended with {cause.name}"
        sample = BadSample(position, cause, detail)
        self._add(Tally([range(position, position + 1)], {position: sample}))
        self._n_lost += 1
        # Each costs a new process or a whole timeout, so a broken dataset could take days.
        if self._n_lost >= _MOST_LOST_AT_START and not self._any_survived and self._waiting:
            self._record.ending = "nothing-loads"
            self._waiting.clear()

    def _put_back(self, indices: range, *, singly: bool) -> None:
        if indices and self._record.ending == "complete":
            self._waiting.appendleft(Chunk(indices, singly))

    def _add(self, tally: Tally) -> None:
        self._record.tally.merge(tally)
        self._n_left -= len(tally.scanned[0])
        self._advance(len(tally.scanned[0]), len(self._record.tally.bad))


class SecondLook:
    """Learns each bad sample's files, and whether it is bad every time."""

    def __init__(self, samples: Iterable[BadSample]) -> None:
        self._samples = {sample.index: sample for sample in samples}
        self._waiting = deque(self._samples)
        self._touched: dict[int, list[Touched]] = {}

    def has_more(self) -> bool:
        return bool(self._waiting)

    def take(self) -> Look | None:
        return Look(self._waiting.popleft()) if self._waiting else None

    def touched(self, job: Look, message: Touched) -> None:
        self._touched.setdefault(job.dataset_index, []).append(message)

    def finished(self, job: Look, tally: Tally, seconds: float) -> None:
        sample = self._samples[job.dataset_index]
        if sample.cause.problem != "odd-structure":
            again = tally.bad.get(sample.index)
            sample.repeats = again is not None and again.cause.problem == sample.cause.problem
        self._settle_files(sample)

    def lost(self, job: Look, position: int, cause: Cause) -> None:
        sample = self._samples[job.dataset_index]
        if cause.problem == sample.cause.problem == "crash":  # a hang is not waited out again
            sample.repeats = True
        self._settle_files(sample)

    def _settle_files(self, sample: BadSample) -> None:
        touched = self._touched.pop(sample.index, [])
        if sample.file_is_certain:
            return
        read = [each.file for each in touched if not each.listed]
        if sample.cause.problem in ("error", "crash", "hang"):
            read.reverse()  # the fetch got past the earlier ones
        listed = [each.file for each in touched if each.listed]
        sample.files = distinct_files([*read, *sample.files, *listed])
