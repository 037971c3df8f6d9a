"""What a repaired script calls in place of the asker's files and of torchvision's downloads.

A reader that is given a missing path gets a made-up file instead, and reads it in its own way.
"""

import builtins
import functools
import glob
import hashlib
import importlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from loaderlens.apps.reproduce.made_up import CLASSES, MadeUp
from loaderlens.values.frames.evaluate import is_library_file

FOLDER_VARIABLE = "LOADERLENS_STAND_INS"
LOG = "used.txt"
"""A line for each use: ``real`` or ``guessed``, for its shapes and types, and what it was."""

_READERS = {
    "PIL.Image:open": "image",
    "cv2:imread": "image",
    "skimage.io:imread": "image",
    "imageio:imread": "image",
    "matplotlib.pyplot:imread": "image",
    "matplotlib.image:imread": "image",
    "torchvision.io:read_image": "image",
    "torchvision.io:decode_image": "image",
    "pandas:read_csv": "csv",
    "numpy:loadtxt": "numbers",
    "numpy:genfromtxt": "numbers",
    "numpy:load": "npy",
    "numpy:fromfile": "raw",
    "torch:load": "tensor",
    "scipy.io:loadmat": "mat",
    "h5py:File": "hdf5",
}
_DATASETS = {  # a sample's shape, and the lengths for training and testing
    "MNIST": ((28, 28), 60000, 10000),
    "CIFAR10": ((32, 32, 3), 50000, 10000),
    "SVHN": ((3, 32, 32), 73257, 26032),
    "STL10": ((3, 96, 96), 5000, 8000),
}


def make_up_missing_files(
    *, libraries: Sequence[str] = (), whole: bool = False, **shapes: Any
) -> None:
    """From now on, the script's own reads of missing files get made-up ones.

    `shapes` are the fields of `MadeUp`. `whole` gives torchvision's datasets their real lengths.
    """
    folder = Path(os.environ.get(FOLDER_VARIABLE) or tempfile.mkdtemp(prefix="loaderlens-"))
    files = _Files(MadeUp(**shapes), folder)
    for place, sort in _READERS.items():
        module, name = place.split(":")
        if module.partition(".")[0] in ("PIL", "numpy", "torch", *libraries):
            with suppress(ImportError, AttributeError):
                _replace(importlib.import_module(module), name, files.reader(sort))
    _replace(builtins, "open", files.opener)
    _replace(os, "listdir", files.lister(lambda path, _: files.listed(path)))
    _replace(os, "walk", files.lister(lambda path, _: iter([(path, [], files.listed(path))])))
    _replace(glob, "glob", files.lister(lambda pattern, _: files.matching(pattern)))
    for name in ("glob", "rglob", "iterdir"):
        _replace(Path, name, files.lister(files.under))
    for name in ("exists", "isfile", "isdir"):
        _replace(os.path, name, files.checker)
    if "torchvision" in libraries:
        datasets = importlib.import_module("torchvision.datasets")
        _replace(datasets.ImageFolder, "__init__", files.image_folder)
        for name in _DATASETS:
            _replace(getattr(datasets, name), "__init__", files.dataset(name, whole))


def train_test_split(*arrays: Any, test_size: float = 0.25, **_options: Any) -> list[Any]:
    """For a machine without scikit-learn. As there, a table's rows keep their labels."""
    order = np.random.default_rng(0).permutation(len(arrays[0]))
    count = int(test_size if test_size >= 1 else np.ceil(test_size * len(order)))
    return [
        [each[row] for row in rows]
        if isinstance(each, list | range)
        else getattr(each, "iloc", each)[rows]
        for each in arrays
        for rows in (order[count:], order[:count])
    ]


def _replace(owner: Any, name: str, stand_in: Callable[..., Any]) -> None:
    """`stand_in` gets the real function first. Libraries' own calls go to the real one."""
    real = getattr(owner, name)
    real = getattr(real, "_before_stand_in", real)

    @functools.wraps(real, updated=())
    def replaced(*arguments: Any, **options: Any) -> Any:
        if name != "__init__" and is_library_file(sys._getframe(1).f_code.co_filename):
            return real(*arguments, **options)
        return stand_in(real, *arguments, **options)

    replaced._before_stand_in = real  # type: ignore[attr-defined]
    setattr(owner, name, replaced)


def _is_missing(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and not os.access(path, os.F_OK)


class _Files:
    def __init__(self, made_up: MadeUp, folder: Path) -> None:
        self.made_up, self.folder = made_up, folder
        self.noted: set[str] = set()
        self.folders: set[str] = set()

    def note(self, what: str, *, real: bool = False) -> None:
        if what not in self.noted:
            self.noted.add(what)
            with (self.folder / LOG).open("a", encoding="utf-8") as log:
                log.write(f"{'real' if real else 'guessed'} {what}\n")

    def file(self, sort: str, path: Any, options: dict[str, Any]) -> str:
        name = os.fspath(path)
        digest = hashlib.sha256(f"{sort} {name}".encode(errors="replace")).hexdigest()[:16]
        file = self.folder / (
            digest + {"image": Path(name).suffix[:5], "mat": ".mat"}.get(sort, "")
        )
        if not file.exists():
            self.note(
                {"image": "images", "csv": "tables", "text": "text files", "records": "JSON"}.get(
                    sort, "arrays"
                )
            )
            own = self.folder / f"{digest}.{os.getpid()}"  # workers may make the same one
            getattr(self.made_up, sort)(own, name, **options)
            own.replace(file)
        return str(file)

    def reader(self, sort: str) -> Callable[..., Any]:
        def read(real: Any, *arguments: Any, **options: Any) -> Any:
            writes = sort == "hdf5" and "w" in str([*arguments[1:2], options.get("mode")])
            if arguments and _is_missing(arguments[0]) and not writes:
                arguments = (self.file(sort, arguments[0], options), *arguments[1:])
            return real(*arguments, **options)

        return read

    def opener(self, real: Any, file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
        if _is_missing(file) and mode.startswith("r"):
            ending = Path(file).suffix.lower()
            if ending in (".jpg", ".jpeg", ".png"):
                file = self.file("image", file, {})
            elif ending == ".json":
                file = self.file("records", file, {})
            elif ending in (".txt", ".csv", ".tsv"):
                file = self.file("text", file, {})
        return real(file, mode, *rest, **options)

    def lister(self, make: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        def list_folder(real: Any, *arguments: Any, **options: Any) -> Any:
            path = arguments[0] if arguments else None
            is_pattern = isinstance(path, str) and real.__module__ == "glob"
            if not _is_missing(path) or (is_pattern and real(*arguments, **options)):
                return real(*arguments, **options)
            self.note("the names in folders")
            return make(path, arguments[1:])

        return list_folder

    def listed(self, path: Any, ending: str = "") -> list[str]:
        """In a folder that is itself made up, a few, lest folders of folders grow large."""
        is_inner = str(Path(path).parent) in self.folders
        self.folders.add(str(Path(path)))
        return self.made_up.names(ending)[: 2 if is_inner else None]

    def matching(self, pattern: str) -> list[str]:
        folder, _, name = pattern.replace("\\", "/").rpartition("/")
        ending = "" if "*" in Path(name).suffix else Path(name).suffix
        return [
            f"{folder.replace('**', '*').replace('*', each[0]) or '.'}/{each}"
            for each in self.listed(folder, ending)
        ]

    def under(self, folder: Path, patterns: Sequence[str]) -> Any:
        return map(Path, self.matching(f"{folder}/{patterns[0] if patterns else '*'}"))

    def checker(self, real: Any, path: Any) -> Any:
        return real(path) or (_is_missing(path) and str(Path(path).parent) in self.folders)

    def image_folder(self, real: Any, dataset: Any, root: Any, *rest: Any, **options: Any) -> None:
        if _is_missing(root) or Path(root).resolve() == Path.cwd():
            name, root = os.fspath(root), Path(tempfile.mkdtemp(dir=self.folder))
            self.note("a folder of images")
            for number, each in enumerate(self.made_up.names(".png")):
                folder = root / f"class_{number % CLASSES}"
                folder.mkdir(exist_ok=True)
                self.made_up.image(folder / each, f"{name}/{number}")
        real(dataset, root, *rest, **options)

    def dataset(self, base: str, whole: bool) -> Callable[..., None]:
        """Only the arrays are made up: `__getitem__` is torchvision's own."""

        def initialize(real: Any, dataset: Any, *arguments: Any, **options: Any) -> None:
            import torch

            given = inspect.signature(real).bind(dataset, *arguments, **options).arguments
            transforms = {name: given.get(name) for name in ("transform", "target_transform")}
            parent = importlib.import_module("torchvision.datasets").VisionDataset
            parent.__init__(dataset, given["root"], **transforms)
            dataset.split = given.get("split", "train")
            dataset.train = given.get("train", dataset.split != "test")
            shape, *lengths = _DATASETS[base]
            length, step = lengths[0 if dataset.train else 1], self.made_up.rows
            # `rows` is a multiple of the batch size, so the last batch keeps its size.
            length = length if whole else min(length, length % step + step * (1 + 200 // step))
            classes = 100 if "CIFAR100" in str(type(dataset).__mro__) else 10
            generator = np.random.default_rng(int(dataset.train))
            data: Any = generator.integers(256, size=(length, *shape), dtype=np.uint8)
            labels: Any = generator.permutation(length) % classes
            if base == "MNIST":
                dataset.data, dataset.targets = torch.from_numpy(data), torch.from_numpy(labels)
            else:
                dataset.data, dataset.targets, dataset.labels = data, labels.tolist(), labels
                dataset.classes = [f"class_{number}" for number in range(classes)]
            self.note(f"{type(dataset).__name__}, with {length:,} samples", real=True)

        return initialize
