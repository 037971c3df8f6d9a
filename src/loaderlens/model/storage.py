"""The trace file: a zip of Parquet tables and JSON. Reading one runs and unpickles nothing."""

import os
import zipfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct
from numpy.typing import NDArray

from loaderlens.model.atomic import replacing
from loaderlens.model.credentials import scrubbed
from loaderlens.model.epoch import Epoch
from loaderlens.model.errors import TooLargeError, TraceFileError
from loaderlens.model.events import AnyEvent
from loaderlens.model.integrity import TEXT_GROWTH, check_references, growth_by_items
from loaderlens.model.layouts import Layouts
from loaderlens.model.merge import empty_recording
from loaderlens.model.paths import expanded
from loaderlens.model.recording import TABLES, Control, Recording
from loaderlens.model.settings import About
from loaderlens.model.steps import InspectedFetch
from loaderlens.model.structure import Node

FORMAT = "loaderlens-trace"
FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 4 << 30
_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 1 << 20


class _Manifest(Struct):
    format: str
    format_version: int
    written_by: str = ""


class _Details(Struct):
    about: About
    epochs: tuple[Epoch, ...]
    skeletons: tuple[Node, ...]
    events: tuple[AnyEvent, ...]
    controls: tuple[tuple[str, bool, str], ...]  # name, whether it ran, why not
    tables: tuple[str, ...] = ("fetches", "samples", "facts")  # any other reads as empty
    inspections: tuple[InspectedFetch, ...] = ()
    uninspected_because: str = ""


def save_recording(recording: Recording, path: str | os.PathLike[str]) -> None:
    manifest = _Manifest(FORMAT, FORMAT_VERSION, recording.about.versions.get("loaderlens", ""))
    with (
        replacing(Path(path), "run.llens") as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
        _write(archive, "", recording)


def _write(archive: zipfile.ZipFile, prefix: str, recording: Recording) -> None:
    layouts = recording.layouts
    controls = tuple(
        (control.name, control.recording is not None, control.skipped_because)
        for control in recording.controls
    )
    tables = {kind.stored_as: recording.table(kind).columns() for kind in TABLES}
    details = _Details(
        recording.about,
        recording.epochs,
        layouts.skeletons,
        recording.events,
        controls,
        (*tables,),
        inspections=recording.inspections,
        uninspected_because=recording.uninspected_because,
    )
    archive.writestr(f"{prefix}details.json", msgspec.json.encode(scrubbed(details)))
    archive.writestr(f"{prefix}labels.jsonl", "\n".join(recording.labels))
    tables |= {"layouts": {"skeleton": layouts.skeleton_ids}, "sizes": {"size": layouts.sizes}}
    for name, columns in tables.items():
        archive.writestr(f"{prefix}{name}.parquet", _to_parquet(columns), zipfile.ZIP_STORED)
    for number, control in enumerate(recording.controls):
        if control.recording is not None:
            _write(archive, f"{prefix}controls/{number}/", control.recording)


def _to_parquet(columns: dict[str, NDArray[Any]]) -> bytes:
    encodings = {"i": "DELTA_BINARY_PACKED", "f": "BYTE_STREAM_SPLIT"}
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table(columns),
        sink,
        compression="zstd",
        use_dictionary=False,
        column_encoding={
            name: encodings.get(column.dtype.kind, "PLAIN") for name, column in columns.items()
        },
    )
    return bytes(sink.getvalue())


def load_recording(path: str | os.PathLike[str], max_bytes: int = MAX_UNPACKED_BYTES) -> Recording:
    """Read a trace file, or raise `TraceFileError` with the reason why it cannot be read."""
    source = expanded(path)
    with source.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except Exception:
            # A zip's index is at its end. A trace that was cut off still begins with its manifest.
            file.seek(0)
            if _MANIFEST.encode() in file.read(64):
                raise _damaged(source, "its end is missing or unreadable") from None
            raise _foreign(source) from None
        try:
            reader = _Reader(archive, source, max_bytes)
            reader.check_manifest()
            return reader.recording("")
        except TraceFileError:
            raise
        except Exception as error:  # zipfile, zlib, Arrow and msgspec each have their own
            raise _damaged(source, str(error)[:200] or type(error).__name__) from error


def _foreign(source: Path) -> TraceFileError:
    return TraceFileError(
        f"{source} is not a loaderlens trace. Pass a file that `Trace.save` wrote, "
        "or a folder that `watch` recorded in."
    )


def _damaged(source: Path, reason: str) -> TraceFileError:
    return TraceFileError(f"{source} is damaged ({reason}). Copy it again, or save the trace anew.")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, source: Path, max_bytes: int) -> None:
        self._archive = archive
        self._source = source
        self._max_bytes = max_bytes
        self._unpacked = 0

    def check_manifest(self) -> None:
        names = self._archive.namelist()
        if (
            _MANIFEST not in names
            or self._archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES
        ):
            raise _foreign(self._source)
        try:
            manifest = msgspec.json.decode(self._member(_MANIFEST), type=_Manifest)
        except msgspec.MsgspecError:
            raise _foreign(self._source) from None
        if manifest.format != FORMAT or manifest.format_version < 1:
            raise _foreign(self._source)
        if manifest.format_version > FORMAT_VERSION:
            raise TraceFileError(
                f"{self._source} was saved by a newer loaderlens, in format version "
                f"{manifest.format_version}; this one reads up to {FORMAT_VERSION}. "
                "Upgrade loaderlens to open it."
            )

    def recording(self, prefix: str) -> Recording:
        text = self._text(f"{prefix}details.json", b",[{")
        details = msgspec.json.decode(text, type=_Details)
        labels = self._text(f"{prefix}labels.jsonl", b"\n").decode()
        layouts = Layouts(
            details.skeletons,
            self._table(f"{prefix}layouts", {"skeleton": np.dtype(np.int32)})["skeleton"],
            self._table(f"{prefix}sizes", {"size": np.dtype(np.int64)})["size"],
        )
        stored = [kind for kind in TABLES if kind.stored_as in details.tables]
        recording = empty_recording(details.about, details.events).with_tables(
            [kind(**self._table(prefix + kind.stored_as, kind.dtypes())) for kind in stored],
            epochs=details.epochs,
            layouts=layouts,
            labels=tuple(labels.split("\n")) if labels else (),
            controls=tuple(
                Control(name, self.recording(f"{prefix}controls/{number}/") if ran else None, why)
                for number, (name, ran, why) in enumerate(details.controls)
            ),
            inspections=details.inspections,
            uninspected_because=details.uninspected_because,
        )
        check_references(recording)
        return recording

    def _table(self, name: str, dtypes: dict[str, np.dtype[Any]]) -> dict[str, NDArray[Any]]:
        file = pq.ParquetFile(pa.BufferReader(self._member(f"{name}.parquet")))
        expected = {column: pa.from_numpy_dtype(dtype) for column, dtype in dtypes.items()}
        if {field.name: field.type for field in file.schema_arrow} != expected:
            raise ValueError(f"the table {name} has other columns than its format has")
        metadata = file.metadata
        rows = sum(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self._count(max(rows, metadata.num_rows) * sum(dtype.itemsize for dtype in dtypes.values()))
        columns = {}
        for column in dtypes:
            values = file.read([column], use_threads=False)[column]
            if values.null_count or len(values) != rows:
                raise ValueError(f"the table {name} has gaps")
            columns[column] = values.to_numpy()
        return columns

    def _text(self, name: str, separators: bytes) -> bytes:
        text = self._member(name, TEXT_GROWTH)
        self._count(growth_by_items(text, separators))
        return text

    def _member(self, name: str, growth: int = 1) -> bytes:
        member = self._archive.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is packed in an unknown way")
        self._count(member.file_size * growth)
        with self._archive.open(member) as stream:
            # Asking for the stated size bounds the work if the statement is false.
            return stream.read(member.file_size + 1)

    def _count(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > self._max_bytes:
            raise TooLargeError(
                f"{self._source} unpacks to more than {self._max_bytes:,} bytes. If you trust it "
                "and have the memory"
            )
