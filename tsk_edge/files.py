"""Writing outputs without losing what was there, and telling model files apart."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, require

if TYPE_CHECKING:  # the predictor imports this module, and its start-up time counts
    from zipfile import ZipFile

PathLike = str | os.PathLike[str]
ZIP_MAGIC = b"PK\x03\x04"


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes `path`'s name only once it is whole and on disk."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".tsk-edge-{os.urandom(6).hex()}.tmp")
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


def check_output(output: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input."""
    path = Path(output)
    require(not path.is_dir(), f"the output {path} is a folder; give a file name")
    require(path.parent.is_dir(), f"cannot write {path}: there is no folder {path.parent}")
    for source in inputs:
        source = "/dev/stdin" if source == "-" else source
        if source is not None and path.is_file() and os.path.exists(source) and path.samefile(source):
            raise TskEdgeError(f"the output {path} is also an input; choose another name")


def read_model_bytes(path: PathLike) -> bytes:
    size = os.stat(path).st_size
    limits.enforce(size, limits.MODEL_BYTES, f"bytes in {path}")
    with open(path, "rb") as stream:
        content = stream.read(size)
    require(content, f"{path} is empty; copy or write the model again")
    return content


def is_checkpoint(path: PathLike) -> bool:
    with open(path, "rb") as stream:
        return stream.read(4) == ZIP_MAGIC


def unpacked_size(archive: "ZipFile") -> int:
    return sum(member.file_size for member in archive.infolist())
