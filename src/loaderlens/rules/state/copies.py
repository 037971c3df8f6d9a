"""What a worker keeps from the moment when it copied the dataset: old settings, and open files."""

from collections.abc import Iterator

from loaderlens.analysis.state import ProcessState, is_inside, is_of_dataset
from loaderlens.model.finding import Family, Finding, Kind
from loaderlens.model.state import StateEntry
from loaderlens.model.tables import MAIN
from loaderlens.rules.context import Context, rule
from loaderlens.rules.phrases import as_code, bare, quoted, quoted_all
from loaderlens.text.grammar import capital, numbered, plural
from loaderlens.text.units import worker_names

STALE_WORKERS = Kind("stale-workers", Family.STATE, "warning", view="state", later_epoch=True)
SHARED_FILE_HANDLE = Kind("shared-file-handle", Family.STATE, "warning", view="state")


@rule(STALE_WORKERS)
def stale_workers(ctx: Context) -> Iterator[Finding]:
    snapshots = ctx.analysis.snapshots
    persistent = {
        (e.epoch, e.global_rank) for e in ctx.recording.epochs if e.settings.persistent_workers
    }
    starts: dict[tuple[int, int], tuple[ProcessState, ProcessState]] = {}
    stale: dict[str, list[tuple[ProcessState, StateEntry, StateEntry]]] = {}
    for view in snapshots.views:
        parent = snapshots.parents.get((view.epoch, view.global_rank))
        if (
            view.worker == MAIN
            or parent is None
            or (view.epoch, view.global_rank) not in persistent
        ):
            continue
        parent_then, worker_then = starts.setdefault(
            (view.global_rank, view.worker), (parent, view)
        )
        for name, now in parent.before.items():
            then, held = parent_then.before.get(name), view.before.get(name)
            if then is None or held is None or not _is_setting_changed(then, now):
                continue
            untouched = not held.differs_from(worker_then.before.get(name, now))
            if untouched and held.differs_from(now):
                stale.setdefault(name, []).append((view, held, now))
    # A changed item also changes its container, and a replaced object all that it holds.
    names = [name for name in stale if not _is_told_better(name, stale)]
    if not names:
        return
    view, held, now = stale[names[0]][0]
    views = [view for name in names for view, _, _ in stale[name]]
    workers = sorted({view.worker for view in views})
    legible = bare(held) != bare(now)
    change = f" from {bare(held)} to {bare(now)}" if legible else ""
    also = f" The same goes for {quoted_all(names[1:])}." if len(names) > 1 else ""
    code = "loader = DataLoader(dataset, ..., persistent_workers=False)"
    if now.summary.lstrip("-").replace(".", "", 1).isdecimal() and is_of_dataset(names[0]):
        inside, outside = as_code(names[0]), as_code(names[0], "loader.dataset")
        code += (
            f"\n\n# Or share the number:\n{inside} = torch.tensor({held.summary}).share_memory_()"
            f"  # in __init__\n{outside}.fill_({now.summary})  # in your loop"
        )
    yield ctx.finding(
        STALE_WORKERS,
        title="Persistent workers did not see a change to the dataset",
        message=f"Your process changed {quoted(names[0])}{change} before epoch {view.epoch}, "
        f"but {worker_names(workers)} still used {bare(held) if legible else 'the old value'} in "
        f"{numbered('epoch', sorted({view.epoch for view in views}))}.{also} Workers copy the "
        "dataset when they start, and with `persistent_workers=True` they start only once.",
        advice="Let the workers restart for each epoch, or keep the value in shared memory and "
        "change it in place.",
        code=code,
        workers=workers,
    )


def _is_setting_changed(then: StateEntry, now: StateEntry) -> bool:
    if not now.differs_from(then):
        return False
    # Looking at dataset[0] in the main process draws numbers, opens files and fills caches.
    by_fetching = {"counter", "reset", "handles"} & set(now.traits)
    in_shared_memory = "shared" in then.traits and then.kind == now.kind and "shared" in now.traits
    live = {then.kind, now.kind} & {"generator", "file", "handle", "iterator", "channel", "lock"}
    return not (by_fetching or live or (in_shared_memory and then.shape == now.shape))


def _is_told_better(
    name: str, stale: dict[str, list[tuple[ProcessState, StateEntry, StateEntry]]]
) -> bool:
    def is_replaced(attribute: str) -> bool:
        _, held, now = stale[attribute][0]
        return bare(held) != bare(now)

    if any(is_inside(name, outer) and is_replaced(outer) for outer in stale):
        return True
    return not is_replaced(name) and any(is_inside(inner, name) for inner in stale)


@rule(SHARED_FILE_HANDLE)
def shared_file_handle(ctx: Context) -> Iterator[Finding]:
    snapshots = ctx.analysis.snapshots
    users: dict[tuple[str, int, int], list[ProcessState]] = {}
    for view in snapshots.views:
        parent = snapshots.parents.get((view.epoch, view.global_rank))
        if view.worker == MAIN or parent is None or ctx.settings.start_method != "fork":
            continue
        for name, entry in parent.before.items():
            if entry.kind == "file" and "readable" in entry.traits:
                held = (view.after or view.before).get(name)
                if held and held.digest == entry.digest:
                    users.setdefault((name, view.epoch, view.global_rank), []).append(view)
    shared: dict[str, tuple[list[ProcessState], set[int]]] = {}
    for (name, epoch, rank), views in users.items():
        parent = snapshots.parents[epoch, rank]
        sides = [side for view in (parent, *views) for side in (view.before, view.after)]
        offsets = {side[name].offset or 0 for side in sides if name in side}
        # A file that is kept open only for mmap or pread never moves.
        if len(views) > 1 and (len(offsets) > 1 or "seeks" in parent.before[name].traits):
            shared.setdefault(name, (views, offsets))
    if not shared:
        return
    name, (views, _) = next(iter(shared.items()))
    parent = snapshots.parents[views[0].epoch, views[0].global_rank]
    before, after = parent.before[name], parent.after.get(name)
    moved = ""
    if after and after.offset is not None and after.offset != before.offset:
        moved = f" It moved from byte {before.offset:,} to {after.offset:,} in your process too."
    lock = snapshots.first("lock")
    guarded = lock is not None and "shared" in lock.traits
    doubt = f" {quoted(lock.attribute)} may guard against that." if lock and guarded else ""
    workers = sorted({view.worker for views, _ in shared.values() for view in views})
    effect = (
        "each gets arbitrary pieces of the file, and records can be cut in two"
        if ctx.settings.stream
        else "when one seeks while another reads, an index gets the wrong record"
    )
    method = "__iter__(self)" if ctx.settings.stream else "__getitem__(self, index)"
    yield ctx.finding(
        SHARED_FILE_HANDLE,
        severity="note" if guarded else "warning",
        title="Workers read through one shared file position",
        message=f"{capital(quoted_all(shared))} {plural(len(shared), 'was', 'were')} opened before "
        f"the workers were forked, so {worker_names(workers)} share one position in the "
        f"file.{moved} They move it for each other: {effect}, with no error and differently in "
        f"each run.{doubt}",
        advice="Open the file inside the worker, not in `__init__`.",
        code=f'def {method}:\n    with open(self.path, "rb") as file:\n        ...',
        workers=workers,
    )
