"""The texts by which torch and the system say that a resource, and no sample, is at fault."""

from typing import Literal

Resource = Literal["files", "shared memory", "forked device", "pinning"]

PHRASES: dict[str, Resource] = {
    "Too many open files": "files",  # first: torch's words for shared memory can end with it
    "items of ancdata": "files",
    "unable to allocate shared memory": "shared memory",
    "unable to write to file </torch_": "shared memory",
    "unable to resize file </torch_": "shared memory",
    "Couldn't open shared file mapping": "shared memory",
    "in forked subprocess": "forked device",
    "CUDA error: initialization error": "forked device",
    "cannot pin '": "pinning",
    "in pin memory thread": "pinning",
}


def known_phrase(message: str) -> str:
    return next((phrase for phrase in PHRASES if phrase in message), "")


def resource_of(message: str) -> Resource | None:
    return PHRASES.get(known_phrase(message))


def is_own_lack_of_files(message: str) -> bool:
    """Not one that torch passed on from a worker."""
    return resource_of(message) == "files" and "in DataLoader worker process" not in message
