"""The recordings that some paths hold, and the account of those that are left out."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from tsk_edge import limits
from tsk_edge.data import open_table, table_in_stream
from tsk_edge.data.formats import audio, edge_impulse, npy, workbook
from tsk_edge.data.formats.contents import blaming
from tsk_edge.data.recorded.arrays import read_stack
from tsk_edge.data.table import Expectation, ReadOptions, Table
from tsk_edge.errors import TskEdgeError, listing, require
from tsk_edge.files import ZIP_MAGIC, PathLike, unpacked_size
from tsk_edge.wording import counted

Paths = Sequence[PathLike]
_EMPTY_ZIP = b"PK\x05\x06"
_HIDDEN = re.compile(r"\..*|__MACOSX|__pycache__", re.DOTALL)
_NO_DATA = re.compile(
    r"(readme|licen[cs]e|copying)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|pdf|docx?|html?|png|jpe?g|svg|py|ipynb|ino|pt|onnx|rules|labels)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Recording:
    name: str  # as messages and `predict` show it
    parts: tuple[str, ...]  # the folders that it lies in, and its file's name
    open: Callable[[ReadOptions, Expectation], AbstractContextManager[Table]]
    label: str | None = None
    group: str | None = None
    is_fault: bool = False  # whether the user gave it as one


def as_paths(paths: PathLike | Paths) -> Paths:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _is_archive(path: PathLike) -> bool:
    """Workbooks, checkpoints and .npz files are zip files too."""
    with open(path, "rb") as stream:
        if stream.read(4) not in (ZIP_MAGIC, _EMPTY_ZIP):
            return False
    with blaming(os.fspath(path), "a zip file, an .npz file or a workbook"), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    is_npz = names and all(name.endswith(".npy") and "/" not in name for name in names)
    is_checkpoint = any(name.endswith("/data.pkl") for name in names)
    return not (is_npz or is_checkpoint) and workbook.WORKBOOK_MEMBERS.isdisjoint(names)


def is_collection(paths: Paths, options: ReadOptions) -> bool:
    """Whether these are recordings or several files, rather than one table."""
    if len(paths) > 1 or options.faults or os.path.isdir(path := paths[0]) or options.names is not None:
        return True
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    with open(path, "rb") as stream:
        start = stream.read(256)
    return audio.is_audio(start) or edge_impulse.is_acquisition(start) or _is_archive(path) or npy.holds_a_stack(path)


def _natural_order(name: str) -> list[str]:
    """take2 comes before take10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in name.split("/")]


def _raise(error: OSError) -> None:
    raise error


def _files_under(root: PathLike) -> Iterator[str]:
    """Links are followed, but no folder is entered twice."""
    entered = set()
    for folder, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        if os.path.realpath(folder) in entered:
            folders.clear()
            continue
        entered.add(os.path.realpath(folder))
        folders.sort()
        yield from (Path(folder, file).relative_to(root).as_posix() for file in files)


def _open_regular(path: str, options: ReadOptions, expected: Expectation) -> AbstractContextManager[Table]:
    require(os.path.isfile(path), f"{path} is a broken link, or no regular file")
    return open_table(path, options, expected)


@contextmanager
def _open_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, options: ReadOptions, expected: Expectation
) -> Iterator[Table]:
    require(not member.flag_bits & 1, f"{name} is encrypted; unpack the zip file first")
    with blaming(name, "a part of its zip file"):
        stream = archive.open(member)
    with stream, table_in_stream(stream, name, member.file_size, options, expected) as table:
        yield table


class Collection:
    """`open_collection` makes it. Whoever reads it does so under `tolerating`, and ends with `finish`."""

    def __init__(self, paths: Paths, options: ReadOptions, closing: ExitStack) -> None:
        paths = list(dict.fromkeys([*paths, *options.faults]))
        self.source = os.fspath(paths[0]) + (f" and {counted(len(paths) - 1, 'other path')}" if paths[1:] else "")
        self.recordings: list[Recording] = []
        self.given_labels: dict[tuple[str, ...], str | None] = {}  # by the recordings' parts
        self.left_out: dict[str, str] = {}  # the cause, by the recording's name
        self.is_array = False
        self.note, self._said, self._ignored = options.note, set[str](), list[str]()
        self.options, self._closing = replace(options, layouts={}), closing
        self._names_archives = len(paths) > 1

    def add(self, path: str, group: str | None) -> None:
        """`group` names the array that holds the groups, where the recordings are in one."""
        require(path != "-", "standard input is one table, so it goes with neither other files nor --names")
        parts = Path(os.path.abspath(path)).parts
        os.stat(path)
        if os.path.isdir(path):
            for inner in sorted(_files_under(path), key=_natural_order):
                file = os.path.join(path, inner)
                self._add_file(file, parts, inner, partial(_open_regular, file), partial(io.FileIO, file))
        elif os.path.isfile(path) and _is_archive(path):
            self._add_archive(path, (*parts[:-1], Path(path).stem))
        elif os.path.isfile(path) and npy.holds_a_stack(path):
            self.is_array = True
            for place, (table, label, its_group) in enumerate(read_stack(path, self.options, group)):
                name = f"{path}[{place}]"
                self.recordings.append(Recording(name, (*parts, str(place)), partial(table, name), label, its_group))
        else:
            self.recordings.append(Recording(path, parts, partial(_open_regular, path)))

    def add_faults(self, path: str, group: str | None) -> None:
        """They may lie among the others too."""
        n_before = len(self.recordings)
        self.add(path, group)
        faults = {each.parts: replace(each, is_fault=True) for each in self.recordings[n_before:]}
        require(faults, f"{path} holds no recordings")
        self.recordings = [each for each in self.recordings[:n_before] if each.parts not in faults] + [*faults.values()]

    def _add_archive(self, path: str, parts: tuple[str, ...]) -> None:
        archive = self._closing.enter_context(zipfile.ZipFile(path))
        limits.enforce(unpacked_size(archive), limits.TABLE_BYTES, f"bytes unpacked from {path}")
        members = [(member.filename.replace("\\", "/"), member) for member in archive.infolist()]
        for inner, member in sorted(members, key=lambda pair: _natural_order(pair[0])):
            if not inner.endswith("/"):
                name = f"{path}/{inner}" if self._names_archives else inner
                as_table = partial(_open_member, archive, member, name)
                self._add_file(name, parts, inner, as_table, partial(archive.open, member))

    def _add_file(
        self,
        name: str,
        root: tuple[str, ...],
        inner: str,
        as_table: Callable[[ReadOptions, Expectation], AbstractContextManager[Table]],
        as_stream: Callable[[], IO[bytes]],
    ) -> None:
        own = tuple(part for part in inner.split("/") if part not in ("", ".", "..")) or (inner,)
        if any(map(_HIDDEN.fullmatch, own)):
            self._ignored.append(own[-1])
        elif own[-1] == edge_impulse.LABELS_FILE:
            with blaming(name, "Edge Impulse's labels"), as_stream() as stream:
                labels = edge_impulse.read_labels(limits.read_within(stream, name))
            self.given_labels |= {(*root, *own[:-1], *path.split("/")): label for path, label in labels.items()}
        elif _NO_DATA.fullmatch(own[-1]):
            self._ignored.append(own[-1])
        else:
            self.recordings.append(Recording(name, (*root, *own), as_table))
            limits.enforce(len(self.recordings), limits.RECORDINGS, f"recordings in {self.source}")

    def settle(self) -> None:
        """Once all paths are added."""
        if self._ignored:
            kinds = listing(list(dict.fromkeys(self._ignored)), 3)
            self.note(f"Ignored {counted(len(self._ignored), 'file')} with no data: {kinds}")
        require(self.recordings, f"{self.source} holds no recordings")
        self.n_recordings = len(self.recordings)

    def options_for(self, recording: Recording) -> ReadOptions:
        """What the reader says of one file, it would say of thousands, so each remark is passed on once."""

        def note_once(message: str) -> None:
            if (remark := message.replace(recording.name, "")) not in self._said:
                self._said.add(remark)
                self.note(message)

        return replace(self.options, note=note_once)

    def open(self, recording: Recording, expected: Expectation) -> AbstractContextManager[Table]:
        return recording.open(self.options_for(recording), expected)

    def leave_out(self, recording: Recording, cause: str) -> None:
        self.left_out[recording.name] = cause if recording.name in cause else f"{recording.name}: {cause}"

    @contextmanager
    def tolerating(self, recording: Recording) -> Iterator[None]:
        """One bad recording must not cost the others."""
        try:
            yield
        except TskEdgeError as error:
            self.leave_out(recording, str(error))
        except OSError as error:
            self.leave_out(recording, error.strerror or str(error))

    def require_any(self, n_usable: int) -> None:
        if not n_usable:
            cause = next(iter(self.left_out.values()))
            if self.n_recordings == 1:
                raise TskEdgeError(cause)
            raise TskEdgeError(f"none of the {self.n_recordings:,} recordings in {self.source} can be used: {cause}")

    def finish(self) -> dict[str, int]:
        """Names what was left out, and gives the counts that stand beside the quality."""
        self.require_any(self.n_recordings - len(self.left_out))
        for cause in self.left_out.values():
            self.note(f"Warning: {cause}")
        if self.left_out:
            self.note(f"Warning: left out {len(self.left_out):,} of {counted(self.n_recordings, 'recording')}")
        return {"recordings": self.n_recordings, "left_out_recordings": len(self.left_out)}


@contextmanager
def open_collection(paths: Paths, options: ReadOptions, group: str | None = None) -> Iterator[Collection]:
    with ExitStack() as closing:
        collection = Collection(paths, options, closing)
        for path in dict.fromkeys(os.fspath(each) for each in paths):
            collection.add(path, group)
        for path in options.faults:
            collection.add_faults(path, group)
        collection.settle()
        yield collection
