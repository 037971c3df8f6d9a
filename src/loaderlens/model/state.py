"""A process's view of the dataset's attributes and of the global random generators."""

from msgspec import Struct


class StateEntry(Struct, frozen=True):
    """One attribute, such as ``dataset.transforms[0].state``."""

    attribute: str
    summary: str
    digest: int
