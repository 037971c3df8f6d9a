"""The recorder's words for what it could not see."""

import torch

from loaderlens.model.events import Gap
from loaderlens.model.text import safe_str
from loaderlens.record.spool.budget import CapReachedError

CAP_REACHED = Gap(
    "Recording stopped at its cap on disk and memory. The loader went on unchanged.",
    "Pass a larger `max_bytes` to record more.",
    hides_fetches=True,
)
WORKERS_ALREADY_RUNNING = Gap(
    "This loader's persistent workers were running before tracing began, so its batches were "
    "seen but not their samples. Restarting the workers would have changed their random streams.",
    "Build the loader again, and trace it before anything else iterates it.",
    hides_fetches=True,
)
ITERATOR_MADE_EARLIER = Gap(
    "This loader's iterator had started its workers before tracing began, so its batches were "
    "seen but not their samples.",
    "Put `iter(loader)` inside `with loaderlens.watch():`, and whatever else makes the iterator, "
    "such as `accelerator.prepare` or `state_dict` on a `StatefulDataLoader`.",
    hides_fetches=True,
)
NO_TORCH_ITERATOR = Gap(
    "This loader did not start one of torch's iterators while it was traced, so its batches were "
    "seen but not their samples.",
    "If it makes its iterator when it is built, build it inside `with loaderlens.watch():`.",
    hides_fetches=True,
)
INDICES_NOT_READ = Gap(
    "The batch sampler gives objects of its own to `__getitems__`. Reading them would have run "
    "their code, so the batches were seen but not their samples.",
    "Have the batch sampler yield lists.",
    hides_fetches=True,
)
FETCHES_MISSING = Gap(
    "Some batches reached the loop with no record of their fetch. The disk may have been full.",
    hides_fetches=True,
)
NEVER_ITERATED = Gap(
    "This loader has not been iterated. If you gave it to a framework such as Accelerate, that "
    "built a new loader from its parts and iterated that one.",
    "Iterate it, or put the framework's loop inside `with loaderlens.watch() as watched:`.",
    hides_fetches=True,
)


def names_moved(names: list[str]) -> Gap:
    return Gap(
        f"torch {torch.__version__} lacks private names that loaderlens records by "
        f"({', '.join(names)}), so batches were seen but not their samples.",
        "Upgrade loaderlens, or trace with a version of torch that it supports.",
        hides_fetches=True,
    )


def recording_stopped(error: BaseException) -> Gap:
    if isinstance(error, CapReachedError):
        return CAP_REACHED
    if isinstance(error, OSError):
        return Gap(
            f"Recording stopped because its files could not be written ({error.strerror}). "
            "The loader went on unchanged.",
            "Free some disk space, or set TMPDIR to a folder that has room.",
            hides_fetches=True,
        )
    return Gap(
        f"Recording stopped at an error in loaderlens ({type(error).__name__}: "
        f"{safe_str(error, 200)}). The loader went on unchanged.",
        hides_fetches=True,
    )


def damaged(file_name: str) -> Gap:
    return Gap(
        f"The recording's file `{file_name}` is cut off or damaged. What came before is shown.",
        hides_fetches=True,
    )


def sample_id_not_sent(error: BaseException) -> Gap:
    return Gap(
        f"`sample_id` could not be sent to the workers ({safe_str(error, 200)}), so samples have "
        "no names.",
        "Use a function that refers to no open file, lock or connection.",
    )
