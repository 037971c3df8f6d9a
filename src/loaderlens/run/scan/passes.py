"""The two kinds of work: every sample once, and a second look at the bad ones."""

from collections import deque
from collections.abc import Callable, Iterable

from loaderlens.model.scan import BadSample, Cause, Problem, ScanRecord, Tally
from loaderlens.run.scan.worker import SEVERAL, Chunk, Look, Touched
from loaderlens.values.frames.paths import distinct_files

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
    """Fetches samples again, and keeps what each touched and what became of it."""

    def __init__(self, indices: Iterable[int]) -> None:
        self._waiting = deque(indices)
        self._touched: dict[int, list[Touched]] = {}
        self._problems: dict[int, Problem | None] = {}

    def has_more(self) -> bool:
        return bool(self._waiting)

    def take(self) -> Look | None:
        return Look(self._waiting.popleft()) if self._waiting else None

    def touched(self, job: Look, message: Touched) -> None:
        self._touched.setdefault(job.dataset_index, []).append(message)

    def finished(self, job: Look, tally: Tally, seconds: float) -> None:
        again = tally.bad.get(job.dataset_index)
        self._problems[job.dataset_index] = None if again is None else again.cause.problem

    def lost(self, job: Look, position: int, cause: Cause) -> None:
        self._problems[job.dataset_index] = cause.problem

    def all_files(self) -> set[str]:
        return {each.file for touched in self._touched.values() for each in touched}

    def settle(self, sample: BadSample, shared_files: set[str]) -> None:
        """Give the sample its files. Those that good samples read too are least likely at fault."""
        problem = sample.cause.problem
        if sample.index in self._problems and problem != "odd-structure":
            sample.repeats = self._problems[sample.index] is not None
        if sample.file_is_certain:
            return
        touched = self._touched.get(sample.index, [])
        read = [each.file for each in touched if not each.listed]
        if problem in ("error", "crash", "hang"):
            read.reverse()  # the fetch got past the earlier ones
        files = [*read, *sample.files, *(each.file for each in touched if each.listed)]
        sample.files = distinct_files([file for file in files if file not in shared_files] or files)
