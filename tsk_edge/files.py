"""Writing outputs without losing what was there, and telling model files apart."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, require

if TYPE_CHECKING:  # the predictor imports this module, and its start-up time counts
    from zipfile import ZipFile

PathLike = str | os.PathLike[str]
ZIP_MAGIC = b"PK\x03\x04"


class Kind(NamedTuple):
    """Of output. It replaces only a file that has one of the suffixes, or that starts as the pattern says."""

    name: str
    suffixes: tuple[str, ...]
    pattern: bytes


CHECKPOINT = Kind("a checkpoint", (".pt", ".pth", ".ckpt"), rb"PK.{0,300}/data\.pkl")
ONNX = Kind("an ONNX file", (".onnx",), rb".{0,9}\x12\x08tsk-edge")
REPORT = Kind("an HTML page", (".html", ".htm"), rb"<!doctype html")
C_CODE = Kind("C code from tsk-edge", (), rb"/\* .{0,90}by tsk-edge")  # the user's own code has the same suffixes
ARDUINO = Kind("an Arduino library from tsk-edge", (), rb".{0,400}ritten by tsk-edge")  # the archive, or a file of it
TEXT_MODEL = Kind("a model that tsk-edge wrote", (), rb".{0,80}tsk-edge")  # and so have the user's own rules
# And so has the user's data. A line of words alone holds none.
PREDICTIONS = Kind("a file of predictions", (), rb"([^\n]*,)?(prediction|unfamiliar)[,\r\n]|[\w .-]{0,80}\s*\Z")
_DESCRIPTORS = re.compile(r"/dev/fd|/proc/\d+(/task/\d+)?/fd")
_MOST_LINKS = 40


def is_stream(path: PathLike) -> bool:
    """A pipe, a device or, like /dev/stdout, a file that the shell has opened. None of them must be replaced."""
    if os.path.exists(path) and not os.path.isfile(path):
        return True
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if _DESCRIPTORS.fullmatch(os.path.realpath(link.parent)):
            return True
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return False


def _draft_beside(path: PathLike) -> Path:
    return Path(os.path.realpath(path)).with_name(f".tsk-edge-{os.urandom(6).hex()}.tmp")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes `path`'s name only once it is whole and on disk."""
    if is_stream(path):
        try:
            with open(path, "ab") as stream:
                yield stream
        except OSError as error:
            error.filename = error.filename or os.fspath(path)
            raise
        return
    target, draft = Path(os.path.realpath(path)), _draft_beside(path)
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, draft, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _check_replaceable(path: Path, kind: Kind) -> None:
    status = path.stat()
    # Renaming needs no right to the old file, and root has every right: so the file's own mode is asked.
    require(status.st_mode & 0o222 and os.access(path, os.W_OK), f"{path} is read-only; choose another name")
    if status.st_size and path.resolve().suffix.lower() not in kind.suffixes:
        with open(path, "rb") as stream:
            is_of_the_kind = re.match(kind.pattern, stream.read(1 << 16), re.DOTALL)
        require(is_of_the_kind, f"{path} exists and is not {kind.name}; choose another name, or remove it")


def check_output(output: PathLike, kind: Kind, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace something of value."""
    path = Path(output)
    require(not path.is_dir(), f"the output {path} is a folder; give a file name")
    require(path.parent.is_dir(), f"cannot write {path}: there is no folder {path.parent}")
    for source in inputs:
        source = "/dev/stdin" if source == "-" else source
        if source is not None and path.is_file() and os.path.exists(source) and path.samefile(source):
            raise TskEdgeError(f"the output {path} is also an input; choose another name")
    if is_stream(path):
        return
    if path.exists():
        _check_replaceable(path, kind)
    try:
        draft = _draft_beside(path)
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise TskEdgeError(f"cannot write {path}: {error.strerror}") from None


def read_model_bytes(path: PathLike) -> bytes:
    size = os.stat(path).st_size
    limits.enforce(size, limits.MODEL_BYTES, f"bytes in {path}")
    with open(path, "rb") as stream:
        content = stream.read(size)
    require(content, f"{path} is empty; copy or write the model again")
    return content


def is_text_model(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".rules", ".fis")


def is_checkpoint(path: PathLike) -> bool:
    with open(path, "rb") as stream:
        return stream.read(4) == ZIP_MAGIC


def unpacked_size(archive: "ZipFile") -> int:
    return sum(member.file_size for member in archive.infolist())


def text_and_encoding(content: bytes) -> tuple[str, str]:
    """The text has no byte-order mark."""
    try:
        return content.decode("utf-8-sig"), "utf-8"
    except UnicodeDecodeError:
        from bs4.dammit import UnicodeDammit  # it is slow to import

        guess = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"])
        return guess.unicode_markup or "", str(guess.original_encoding)
