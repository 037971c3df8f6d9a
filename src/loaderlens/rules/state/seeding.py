"""How to seed the generators that a dataset holds, in the terms of whoever owns them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from loaderlens.analysis.epochs import comes_from
from loaderlens.analysis.state import is_inside, is_of_dataset
from loaderlens.model.edits import SetArgument
from loaderlens.model.settings import LoaderSettings
from loaderlens.model.state import NUMPY_GENERATOR, TORCH_GENERATOR, StateEntry
from loaderlens.rules.phrases import as_code

SHARED_SEED = """info = torch.utils.data.get_worker_info()
self.passes = getattr(self, "passes", 0) + 1  # a persistent worker keeps its seed
seed = info.seed - info.id + self.passes if info else random.getrandbits(63)"""
"""For a stream's `__iter__`: a number that all workers share, and that is new in each epoch."""

_ALBUMENTATIONS = ("py_random", "random_generator")
"""The two generators that each of its transforms has."""


class Seeding(NamedTuple):
    advice: str
    code: str
    edit: SetArgument | None = None


def seeding_fix(
    settings: LoaderSettings, entries: Sequence[StateEntry], held: Collection[str]
) -> Seeding:
    """Advice and code for the generators that repeat. `held` is every attribute on record."""
    if comes_from("monai", settings.dataset_classes):
        return Seeding(
            "MONAI seeds its transforms in its own `worker_init_fn`. Use `monai.data.DataLoader`, "
            "and if you pass a `worker_init_fn`, call MONAI's from it.",
            "import monai\n\n"
            "def seed_worker(worker_id):\n    monai.data.utils.worker_init_fn(worker_id)",
        )
    reachable = all(
        is_of_dataset(e.attribute) or e.attribute.startswith("global ") for e in entries
    )
    if settings.stream and "orders" in entries[0].traits:
        seeding = _seed(entries[0], "self", "seed") if reachable else "rng = random.Random(seed)"
        return Seeding(
            "Workers must agree on a shuffle that comes before their split. Seed it at the start "
            "of `__iter__` with a number that they share, and that is new in each epoch.",
            f"{SHARED_SEED}\n{seeding}",
        )
    advice = (
        "Draw from a global generator (`torch.rand`, `np.random.uniform`, `random.random`), or "
        f"seed {'yours' if len(entries) == 1 else 'each of yours'} from `info.seed`, which is new "
        "each time a worker starts."
    )
    owners = {entry.attribute: _pipeline(entry, held) for entry in entries}
    pipelines = list(dict.fromkeys(filter(None, owners.values())))
    others = [entry for entry in entries if not owners[entry.attribute]]
    if pipelines:
        advice = (
            "albumentations keeps generators of its own. Give it new ones in each worker with "
            "`set_random_state`. `set_random_seed` would give all its transforms the same draws."
        )
    if not reachable:
        return Seeding(advice, "")
    count = len(pipelines) + len(others)
    lines, seeds = ["info = torch.utils.data.get_worker_info()"], ["info.seed"]
    if count > 1:  # with one seed, they would all draw the same numbers
        lines.append(f"seeds = np.random.SeedSequence(info.seed).generate_state({count}).tolist()")
        seeds = [f"seeds[{number}]" for number in range(count)]
    for pipeline, seed in zip(pipelines, seeds, strict=False):
        generators = f"np.random.default_rng({seed}), random.Random({seed})"
        lines.append(f"{as_code(pipeline, 'info.dataset')}.set_random_state({generators})")
    for entry, seed in zip(others, seeds[len(pipelines) :], strict=True):
        lines.append(_seed(entry, "info.dataset", seed))
    imports = ["import random"] if pipelines else []
    imports += ["import numpy as np"] if "np." in "".join(lines) else []
    function = "\n    ".join(["def seed_worker(worker_id):", *lines])
    definition = "\n".join([*imports, "import torch", "", function])
    # A `worker_init_fn` of the user's own would be lost, and a global may be another module's.
    applies = not settings.worker_init_fn and all(is_of_dataset(e.attribute) for e in entries)
    edit = SetArgument("worker_init_fn", "seed_worker", definition)
    call = "# Give the DataLoader worker_init_fn=seed_worker."
    return Seeding(advice, f"{definition}\n\n{call}", edit if applies else None)


def _pipeline(entry: StateEntry, held: Collection[str]) -> str | None:
    """The outermost of albumentations' transforms that has this generator in it."""
    if "library" not in entry.traits or entry.attribute.rpartition(".")[2] not in _ALBUMENTATIONS:
        return None
    first, second = _ALBUMENTATIONS
    owners = [path.removesuffix(f".{first}") for path in held if path.endswith(f".{first}")]
    around = [o for o in owners if f"{o}.{second}" in held and is_inside(entry.attribute, o)]
    return min(around, key=len, default=None)


def _seed(entry: StateEntry, dataset: str, seed: str) -> str:
    target = as_code(entry.attribute, dataset)
    if entry.type_name == TORCH_GENERATOR:
        return f"{target}.manual_seed({seed})"
    if entry.type_name != NUMPY_GENERATOR:
        return f"{target}.seed({seed} % 2**32)"
    own = is_of_dataset(entry.attribute) and "library" not in entry.traits
    if own and not target.endswith("]"):
        return f"{target} = np.random.default_rng({seed})"
    return f"{target}.bit_generator.state = type({target}.bit_generator)({seed}).state"
