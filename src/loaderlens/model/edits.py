"""Fixes as data: what to change in the user's code, apart from how that code is written."""

import hashlib
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

Proof = Literal["rerun", "samples"]
Outcome = Literal["rerun", "samples", "unconfirmed", "failed", "not run"]


class Replacement(NamedTuple):
    """`old` starts on that line, and is a statement, a header or a lambda, as it was recorded.

    Neither text has the indentation of the file. An empty `new` deletes the statement.
    """

    file: str
    line: int
    old: str
    new: str


@dataclass(frozen=True)
class ReplaceCode:
    """Replace, add to or delete statements, all at once."""

    replacements: tuple[Replacement, ...]


@dataclass(frozen=True)
class SetArgument:
    """Give ``DataLoader(...)`` an argument. `value` is code, and may name a `definition`.

    For ``dataset``, it names a function, which is called on the dataset that was there.
    """

    name: str
    value: str
    definition: str = ""


@dataclass(frozen=True)
class UseCollateFn:
    """Give the loader the function `collate_fn` that this code defines."""

    code: str

    @property
    def argument(self) -> SetArgument:
        return SetArgument("collate_fn", "collate_fn", self.code)


@dataclass(frozen=True)
class LeaveOut:
    """Give the loader its dataset less the samples at these indices."""

    indices: tuple[int, ...]

    @property
    def argument(self) -> SetArgument:
        definition = (
            "import torch\n\n"
            "def without_odd_samples(whole):\n"
            f"    kept = [i for i in range(len(whole)) if i not in {list(self.indices)}]\n"
            "    return torch.utils.data.Subset(whole, kept)"
        )
        return SetArgument("dataset", "without_odd_samples", definition)


@dataclass(frozen=True)
class ReopenFiles:
    """Let each worker open anew the binary files in these attributes, such as ``dataset.file``."""

    attributes: tuple[str, ...]

    @property
    def argument(self) -> SetArgument:
        lines = ["dataset = torch.utils.data.get_worker_info().dataset"]
        for file in self.attributes:
            lines += [f"{file}.close()", f'{file} = open({file}.name, "rb")']
        function = "\n    ".join(["def reopen_files(worker_id):", *lines])
        return SetArgument("worker_init_fn", "reopen_files", f"import torch\n\n{function}")


@dataclass(frozen=True)
class ConvertField:
    """Convert a field where the dataset returns or yields it. `template` has ``{}`` for it."""

    field: str
    template: str


@dataclass(frozen=True)
class ConvertStored:
    """Convert each item that the dataset takes out of this attribute, as in ``{}.clone()``."""

    attribute: str
    template: str


@dataclass(frozen=True)
class ShardStream:
    """Let `__iter__` give each worker every n-th sample."""


@dataclass(frozen=True)
class CallSetEpoch:
    """Before each epoch of the user's loop, call `set_epoch` of this attribute of the loader."""

    attribute: str


Edit = (
    ReplaceCode
    | SetArgument
    | UseCollateFn
    | LeaveOut
    | ReopenFiles
    | ConvertField
    | ConvertStored
    | ShardStream
    | CallSetEpoch
)


def argument_of(edit: Edit) -> SetArgument | None:
    """What an edit sets in ``DataLoader(...)``, if that is where it applies."""
    if isinstance(edit, UseCollateFn | LeaveOut | ReopenFiles):
        return edit.argument
    return edit if isinstance(edit, SetArgument) else None


def key_of(edit: Edit) -> str:
    """Ties a stored proof to the very edit that was tried."""
    return hashlib.sha256(ascii(edit).encode()).hexdigest()[:16]


class Definition(Struct, frozen=True, omit_defaults=True):
    """A function, or a module's own statements. `digest` tells whether the source still is that."""

    file: str
    name: str
    line: int
    digest: int


class Place(Struct, frozen=True):
    """Where a call or a statement starts. The column counts bytes."""

    within: Definition
    line: int
    column: int


class UserCode(Struct, frozen=True, omit_defaults=True):
    """Where the user wrote the dataset's methods, ``DataLoader(...)`` and the loop over it."""

    methods: dict[str, Definition] = {}
    loader: Place | None = None
    loop: Place | None = None
