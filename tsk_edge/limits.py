"""Sizes past which input is refused. docs/data.md lists them for users."""

from typing import IO

from tsk_edge.errors import TskEdgeError

FEATURES = 1_000_000
COLUMNS = FEATURES + 100
RULES = 20_000
CLASSES = 1_000
TARGETS = 1_000
CATEGORY_VALUES = 1_000
WINDOW_SAMPLES = 65_536
CLIP_FRAMES = 65_536
SLICES = 64
EVENT_FRAMES = 512
SOURCES = 100_000
CAPTURED_LINES = 1_000_000
MODEL_NUMBERS = 200_000_000
MODEL_BYTES = 1 << 30
MODEL_TEXT_BYTES = 8 << 20
MODEL_TEXT_NUMBERS = 20_000_000  # once its rules are padded to one length
LINE_CHARACTERS = 32 << 20
TABLE_BYTES = 4 << 30
RECORDINGS = 1_000_000
RECORDING_BYTES = 1 << 30  # of a sound or a JSON file, which is read whole
DRIFT_CELLS = 250_000_000  # rows in the window, times signals
REQUEST_BYTES = 8 << 20
REQUEST_ROWS = 100_000
REQUEST_OUTPUTS = 1_000_000
REQUEST_CELLS = 20_000_000  # records times the model's columns, counting those left out
REQUEST_UNPACKED_TIMES = 16  # parsed JSON, as a multiple of REQUEST_BYTES or of a larger body
REQUEST_EXTRA_NAMES = 10_000  # in one record, beyond the model's columns
REQUEST_ANSWER_BYTES = 64 << 20
REQUEST_EXPLAINED_ROWS = 100
REQUEST_BAD_ROWS = 10_000  # that are flagged
REQUEST_HEAD_BYTES = 16 << 10
REQUEST_HEADERS = 100


def enforce(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise TskEdgeError(f"too many {what}: the limit is {limit:,}")


def read_within(stream: IO[bytes], source: str) -> bytes:
    """All of a recording's file, which may be packed and not say its size."""
    content = bytearray()
    while block := stream.read(1 << 20):
        content += block
        enforce(len(content), RECORDING_BYTES, f"bytes in {source}")
    return bytes(content)
