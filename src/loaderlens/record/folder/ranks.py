"""Decides which loaders of different ranks are one loader of the job."""

from collections import Counter
from collections.abc import Callable, Hashable

from loaderlens.model.recording import Recording

Group = dict[int, Recording]
"""One loader's recordings, by rank."""


def match_loaders(by_rank: dict[int, list[Recording]]) -> list[Group]:
    """Each rank's loaders come in order of first use, and the groups keep that order.

    Position alone will not do: rank 0 may validate while the others go on to the next loader. Two
    loaders are one if they are built alike and iterated from the same place in the code.
    """
    groups: list[Group] = []
    for rank, loaders in by_rank.items():
        partners: dict[int, int] = {}
        # The surest test first. Each later one pairs only what is left.
        for key, same_place, same_count in (
            (_kind, True, True),
            (_kind_and_size, True, False),
            (_kind_and_size, False, True),
        ):
            _pair(groups, loaders, partners, key, same_place, same_count)
        joined = [groups[partners[n]] if n in partners else {} for n in range(len(loaders))]
        place = 0  # a new group goes right after that of this rank's previous loader
        for group, loader in zip(joined, loaders, strict=True):
            if group:
                place = next(n for n, each in enumerate(groups) if each is group)
            else:
                groups.insert(place, group)
            group[rank] = loader
            place += 1
    return groups


def _pair(
    groups: list[Group],
    loaders: list[Recording],
    partners: dict[int, int],
    key: Callable[[Recording], Hashable],
    same_place: bool,
    same_count: bool,
) -> None:
    """Pair those left over, in order. With `same_count`, only where that leaves no choice."""
    taken = set(partners.values())
    theirs = {n: next(iter(group.values())) for n, group in enumerate(groups) if n not in taken}
    ours = {n: loader for n, loader in enumerate(loaders) if n not in partners}
    places = _places(theirs) & _places(ours)

    def full_key(loader: Recording) -> Hashable:
        if not same_place:
            return key(loader)
        paths = (epoch.caller.path for epoch in loader.epochs)
        place = next((path for path in paths if path in places), None)
        return key(loader), place or object()  # with no place in common, it equals no other

    waiting: dict[Hashable, list[int]] = {}
    for number, loader in theirs.items():
        waiting.setdefault(full_key(loader), []).append(number)
    keys = {number: full_key(loader) for number, loader in ours.items()}
    counts = Counter(keys.values())
    usable = {each for each in waiting if not same_count or len(waiting[each]) == counts[each]}
    for number, each in keys.items():
        if each in usable and waiting[each]:
            partners[number] = waiting[each].pop(0)


def _places(loaders: dict[int, Recording]) -> set[str]:
    return {epoch.caller.path for loader in loaders.values() for epoch in loader.epochs}


def _kind(loader: Recording) -> Hashable:
    settings = loader.settings
    return settings.loader, settings.dataset, settings.stream, settings.collate_fn


def _kind_and_size(loader: Recording) -> Hashable:
    length = None if loader.settings.stream else loader.epochs[0].dataset_length
    samplers = tuple(sampler.name for sampler in loader.settings.samplers)
    return _kind(loader), loader.settings.batch_size, length, samplers
