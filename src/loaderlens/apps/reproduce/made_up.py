"""Writes files with made-up contents, in the shapes that a post reveals."""

import csv
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_LABEL = re.compile(r"(?i)label|target|class|categ|^y$|^y_|_y$|sentiment")
_FILE = re.compile(r"(?i)file|path|im(a?ge?)?(_|$|s$)|name|(^|_)id$|mask")
_TEXT = re.compile(r"(?i)text|sentence|review|caption|title|comment|question")
_WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog")
CLASSES = 3


@dataclass(frozen=True)
class MadeUp:
    """Each method fills `file` for the missing path `name`, the same way each time."""

    rows: int = 40
    images: Sequence[tuple[int, ...]] = ()
    arrays: Sequence[tuple[int, ...]] = ((40, 8),)
    columns: Sequence[str] = ("feature*8", "label")
    table: Sequence[str] = ()

    def image(self, file: Path, name: str, **_options: Any) -> None:
        height, width, channels = _one_of(self.images or [(256, 320, 3)], name)
        coarse = _generator(name).integers(256, size=(6, 8, channels), dtype=np.uint8)
        picture = Image.fromarray(coarse.squeeze()).resize((width, height))
        is_photo = channels != 4 and not name.lower().endswith(".png")
        picture.save(file, "JPEG" if is_photo else "PNG")

    def csv(self, file: Path, name: str, **options: Any) -> None:
        has_header = options.get("header", 0) is not None and options.get("names") is None
        separator = options.get("sep") or options.get("delimiter") or ","
        if self.table:
            lines = [*self.table[:1], *islice(cycle(self.table[1:]), self.rows)]
            file.write_text("\n".join(lines) + "\n", encoding="utf-8")
            return
        names = list(options.get("names") or self._names())
        generator = _generator(name)
        columns = [self._column(str(each), generator) for each in names]
        with file.open("w", newline="", encoding="utf-8") as output:
            writer = csv.writer(output, delimiter=separator if len(separator) == 1 else " ")
            writer.writerows([names] if has_header else [])
            writer.writerows(zip(*columns, strict=True))

    def numbers(self, file: Path, name: str, **options: Any) -> None:
        separator = options.get("delimiter") or " "
        self.csv(file, name, sep=separator, header=0 if options.get("skiprows") else None)

    def text(self, file: Path, name: str, **_options: Any) -> None:
        is_table = name.endswith(".csv")
        self.csv(file, name, sep="," if is_table else " ", header=0 if is_table else None)

    def records(self, file: Path, name: str, **_options: Any) -> None:
        columns = {key: self._column(key, _generator(key + name)) for key in self._names()}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        file.write_text(json.dumps(rows, default=np.generic.item), encoding="utf-8")

    def npy(self, file: Path, name: str, **_options: Any) -> None:
        with file.open("wb") as output:
            if name.endswith(".npz"):
                np.savez(output, **self._named_arrays(name))
            else:
                np.save(output, self._array(Path(name).stem, name))

    def raw(self, file: Path, name: str, **_options: Any) -> None:
        self._array("", name).tofile(file)

    def tensor(self, file: Path, name: str, **_options: Any) -> None:
        import torch

        torch.save(torch.from_numpy(self._array(Path(name).stem, name)), file)

    def mat(self, file: Path, name: str, **_options: Any) -> None:
        import_module("scipy.io").savemat(str(file), self._named_arrays(name), appendmat=False)

    def hdf5(self, file: Path, name: str, **_options: Any) -> None:
        with import_module("h5py").File(file, "w") as output:
            output.update(self._named_arrays(name))

    def names(self, ending: str = "") -> list[str]:
        ending = ending or (".jpg" if self.images else ".npy")
        return [f"{number % CLASSES}_{number}{ending}" for number in range(self.rows)]

    def _names(self) -> list[str]:
        """``pixel*784`` stands for that many columns."""
        parts = [each.partition("*") for each in self.columns]
        return [
            f"{name}{number}" if count else name
            for name, _, count in parts
            for number in range(int(count) if count.isdecimal() else 1)
        ]

    def _column(self, name: str, generator: np.random.Generator) -> list[Any]:
        if _LABEL.search(name):
            return list(generator.permutation(self.rows) % 2)
        if self.images and _FILE.search(name):
            return self.names()
        if _TEXT.search(name):
            sizes = generator.integers(3, 9, self.rows)
            return [" ".join(generator.choice(_WORDS, size)) for size in sizes]
        if name.startswith("pixel"):
            return list(generator.integers(256, size=self.rows))
        return list(generator.random(self.rows).round(4))

    def _named_arrays(self, name: str) -> dict[str, Any]:
        return {key: self._array(key, name) for key in self.columns if "*" not in key}

    def _array(self, key: str, name: str) -> NDArray[Any]:
        shape, generator = _one_of(self.arrays, name), _generator(key + name)
        if _LABEL.search(key):
            return generator.permutation(shape[0]) % 2
        return generator.random(shape, dtype=np.float32)


def _generator(name: str) -> np.random.Generator:
    """Its own, so that the post's global generators are not drawn from."""
    return np.random.default_rng(zlib.crc32(name.encode(errors="replace")))


def _one_of(shapes: Sequence[tuple[int, ...]], name: str) -> tuple[int, ...]:
    return shapes[-1] if _generator(name).random() < 0.3 else shapes[0]
