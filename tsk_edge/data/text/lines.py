"""A byte stream as batches of lines, each batch handed over as soon as it has arrived."""

import codecs
import io
from collections.abc import Callable, Iterator

from tsk_edge import limits
from tsk_edge.data.table import ReadOptions
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.files import text_and_encoding

BATCH_BYTES = 1 << 20
_NO_TEXT = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _decoder(encoding: str, errors: str) -> io.IncrementalNewlineDecoder:
    try:
        "".encode(encoding)  # refuses codecs such as zip too
        return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
    except (LookupError, ValueError):
        raise TskEdgeError(f"unknown encoding {quote(encoding)}") from None


def _first_block(read: Callable[[int], bytes]) -> bytes:
    """At least one whole line, and no character cut in two: the encoding is chosen by it."""
    block, has_line = bytearray(), False
    while len(block) <= limits.LINE_CHARACTERS and (more := read(BATCH_BYTES)):
        block += more
        has_line = has_line or b"\n" in more
        is_utf_16 = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        ends_whole = len(block) % 2 == 0 if is_utf_16 else more[-1:].isascii()
        if has_line and ends_whole:
            break
    return bytes(block)


def line_batches(stream: io.BufferedReader, source: str, options: ReadOptions, live: bool) -> Iterator[list[str]]:
    read = stream.read1 if live else stream.read
    block = _first_block(read)
    require(block not in _NO_TEXT, f"{source} is empty")
    encoding = options.encoding or text_and_encoding(block)[1]
    decoder, n_lines = _decoder(encoding, "replace" if options.flag_bad_rows else "strict"), 0
    unfinished: list[str] = []
    length = 0
    while True:
        try:
            text = decoder.decode(block, final=not block).replace("\ufeff", "")
        except UnicodeError as error:
            line = n_lines + 1 + block[: getattr(error, "start", 0)].count(b"\n")
            raise TskEdgeError(
                f"{source}, line {line}: this is not {encoding} text; give --encoding, such as cp1252"
            ) from None
        if options.flag_bad_rows and (live or text.count("\0") < len(text) / 4):  # a device that restarts sends some
            text = text.replace("\0", "\ufffd")
        require(
            "\0" not in text, f"{source} is not a text table or another known format; if it is UTF-16, give --encoding"
        )
        *lines, rest = text.split("\n")
        length += len(lines[0] if lines else rest)
        limits.enforce(length, limits.LINE_CHARACTERS, f"characters in line {n_lines + 1} of {source}")
        if lines:
            lines[0], unfinished, length = "".join([*unfinished, lines[0]]), [], len(rest)
        unfinished.append(rest)
        if not block:
            yield [*lines, "".join(unfinished)]
            return
        if lines:
            n_lines += len(lines)
            yield lines
        block = read(BATCH_BYTES)
