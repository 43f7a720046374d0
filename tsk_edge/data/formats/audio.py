"""WAV and FLAC files. Samples are 16-bit counts whatever the file's depth, as a device's converter gives them."""

import io
import re

import numpy as np

from tsk_edge.data.formats.contents import Contents, enforce_cells
from tsk_edge.errors import TskEdgeError, require

_MAGIC = re.compile(rb"(RIFF|RIFX|RF64)....WAVE|fLaC[\0\x80]", re.DOTALL)
_FULL_SCALE = 32768
_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe claims this much or more
_HEADER_SLACK = 16  # some writers count the bytes before the size too


def is_audio(start: bytes) -> bool:
    return bool(_MAGIC.match(start))


def _require_whole(content: bytes, source: str) -> None:
    """libsndfile would read what is left of such a file, and say nothing."""
    if content.startswith(b"RF64"):
        claimed = int.from_bytes(content[20:28], "little")
    elif content.startswith(b"RIF"):
        claimed = int.from_bytes(content[4:8], "little" if content.startswith(b"RIFF") else "big")
    else:
        return
    is_whole = claimed + 8 <= len(content) + _HEADER_SLACK or claimed >= _UNKNOWN_SIZE
    require(is_whole, f"{source} is cut short: it has {len(content):,} of its {claimed + 8:,} bytes")


def read_audio(content: bytes, source: str) -> Contents:
    import soundfile

    _require_whole(content, source)
    try:
        with soundfile.SoundFile(io.BytesIO(content)) as sound:
            enforce_cells(sound.frames * sound.channels, source)
            samples, rate = sound.read(sound.frames, dtype="float32", always_2d=True), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise TskEdgeError(f"{source} cannot be read as sound; it may be damaged ({error.error_string})") from None
    require(len(samples), f"{source} has no samples")
    return Contents(np.multiply(samples, _FULL_SCALE, out=samples), None, [], rate=float(rate))
