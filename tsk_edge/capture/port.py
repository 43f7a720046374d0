"""Lines from a serial port, each with the time at which it came."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tsk_edge.capture.lines import Line, parse
from tsk_edge.errors import TskEdgeError, listing, needs_extra

_POLL_SECONDS = 0.05
_LONGEST_LINE = 1 << 16  # bytes; noise may hold no line's end at all
_LINE_END = re.compile(rb"[\r\n]")


class PortError(TskEdgeError):
    """Nothing more will come."""


class Port:
    def __init__(self, device: Any) -> None:
        self.name, self.baud = device.port, device.baudrate
        self._device, self._rest, self._is_first = device, b"", True

    @property
    def unfinished(self) -> str:
        return self._rest.decode(errors="replace")

    def read(self) -> list[Line]:
        """The lines that have come whole. It waits only a moment for them."""
        try:
            received = self._device.read(1)
            received += self._device.read(self._device.in_waiting)
        except OSError:
            raise PortError(f"{self.name} is gone: its cable was pulled, or another program reads it too") from None
        arrival = time.monotonic()
        *whole, rest = _LINE_END.split(self._rest + received)
        self._rest = rest[:_LONGEST_LINE]
        texts = [line.decode(errors="replace").strip() for line in whole]
        if texts and self._is_first:
            self._is_first = False
            if parse(texts[0]):  # the port may have opened in the middle of its first number
                del texts[0]
        return [Line(arrival, text) for text in texts if text]


def _why_not_open(name: str, error: Exception) -> str:
    from serial.tools.list_ports import comports

    code = getattr(error, "errno", None)
    if code == errno.ENOENT:
        found = [port.device for port in comports()]
        return "there is no such port; " + (f"there are {listing(found)}" if found else "is the board plugged in?")
    if code in (errno.EBUSY, errno.EAGAIN):
        return "another program is using it; close the serial monitor"
    if code == errno.EACCES:
        return "permission denied; on Linux, join the group that owns it, which is usually dialout"
    return "it is not a serial port" if os.path.isfile(name) or os.path.isdir(name) else str(error)


@contextmanager
def open_port(name: str, baud: int) -> Iterator[Port]:
    with needs_extra("capture"):
        import serial

    try:
        device = serial.Serial(name, baud, timeout=_POLL_SECONDS, exclusive=True)
    except (OSError, ValueError) as error:
        raise TskEdgeError(f"cannot open {name}: {_why_not_open(name, error)}") from None
    with device:
        yield Port(device)
