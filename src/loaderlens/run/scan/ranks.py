"""Shares a scan among torchrun's ranks. They meet in its store, and need no process group."""

import pickle
from collections.abc import Hashable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from torch.distributed import PrefixStore  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous
from torch.utils.data import Subset
from xxhash import xxh3_64_intdigest

from loaderlens.model.scan import ScanRecord
from loaderlens.run.scan.driver import ScanPlan, run_scan
from loaderlens.run.scan.files import listed_files

_PIECE = 1 << 22  # the store refuses a value over 8 MB
_PATIENCE = timedelta(days=7)  # torchrun ends all ranks when one dies, so no wait is in vain


class Ranks:
    """Every rank makes the same calls, in the same order."""

    def __init__(self) -> None:
        store, rank, world_size = next(rendezvous("env://", timeout=_PATIENCE))
        self.rank: int = rank
        self.world_size: int = world_size
        self._store: Any = PrefixStore("loaderlens-scan", store)
        self._round = 0

    def scan(self, plans: list[ScanPlan]) -> list[ScanRecord]:
        """Rank 0 gets all the records, and the others none."""
        identities = [_identity(plan) for plan in plans]
        everyones = self._gather(identities, to_all=True)
        shared = [each for each in identities if all(each in theirs for theirs in everyones)]
        records = []
        for identity in everyones[0]:
            if identity in shared:
                shared.remove(identity)
                place = identities.index(identity)
                identities.pop(place)
                records.append(self._scan_share(plans.pop(place)))
        # Only rank 0 may validate, or each rank may hold a shard of its own.
        own = [
            run_scan(
                plan._replace(name=f"{plan.name} of rank {self.rank}"), show_progress=self.rank == 0
            )
            for plan in plans
        ]
        records += [record for theirs in self._gather(own) for record in theirs]
        return records if self.rank == 0 else []

    def leave(self) -> None:
        """Wait for rank 0 to have printed. The store may end with it."""
        if self.rank == 0:
            self._store.set("printed", "yes")
        else:
            with suppress(RuntimeError):
                self._store.wait(["printed"], _PATIENCE)

    def _scan_share(self, plan: ScanPlan) -> ScanRecord:
        def join(record: ScanRecord) -> bool:
            for other in self._gather(record)[1:]:
                record.tally.merge(other.tally)
                record.in_flight |= other.in_flight
                record.workers += other.workers
                record.ranks += 1
                if other.ending != "complete":
                    record.ending = other.ending
            return self.rank == 0

        start, stop = (plan.length * rank // self.world_size for rank in (self.rank, self.rank + 1))
        return run_scan(plan, range(start, stop), join, show_progress=self.rank == 0)

    def _gather(self, value: Any, *, to_all: bool = False) -> list[Any]:
        """Each rank's value, on rank 0 or on all."""
        self._round += 1
        data = pickle.dumps(value)
        starts = range(0, len(data), _PIECE)
        for number, start in enumerate(starts):
            self._store.set(f"{self._round}/{self.rank}/{number}", data[start : start + _PIECE])
        self._store.set(f"{self._round}/{self.rank}", str(len(starts)))
        if self.rank != 0 and not to_all:
            return []
        return [self._read(f"{self._round}/{rank}") for rank in range(self.world_size)]

    def _read(self, key: str) -> Any:
        self._store.wait([key], _PATIENCE)
        pieces = range(int(self._store.get(key)))
        return pickle.loads(b"".join(self._store.get(f"{key}/{number}") for number in pieces))


def _identity(plan: ScanPlan) -> Hashable:
    """Equal on two ranks only if an index means the same sample on both, as far as that shows."""
    dataset, choices = plan.dataset, []
    while isinstance(dataset, Subset):
        choices.append(xxh3_64_intdigest(repr([int(each) for each in dataset.indices]).encode()))
        dataset = dataset.dataset
    ends = [listed_files(plan.dataset, index) for index in (0, plan.length - 1)]
    return plan.name, plan.length, tuple(choices), tuple(map(tuple, ends))
