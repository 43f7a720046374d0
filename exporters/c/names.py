"""A model's header lies on the include path, where it would hide a system's header of the same name."""

from tsk_edge.errors import require

# The standard's, and what glibc, newlib and avr-libc include from those.
_C_HEADERS = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign stdarg stdatomic
    stdbool stddef stdint stdio stdlib stdnoreturn string tgmath threads time uchar wchar wctype
    _ansi _newlib_version alloca endian features features-time64 ieeefp malloc newlib pgmspace picolibc pthread reent
    sched stdc-predef stdint-gcc strings syslimits unistd
"""
_ARDUINO_HEADERS = """
    arduino binary client eeprom esp hardwareserial hardwareserial_private hid ipaddress new pins_arduino pluggableusb
    print printable server softwareserial spi stream udp usbapi usbcore usbdesc variant wcharacter wifi wire
    wiring_private wstring
"""


def check_header_name(stem: str, is_arduino: bool) -> None:
    """Letter case counts for nothing on Windows and macOS. Plain C is often copied into a sketch's folder too."""
    name = stem.lower()
    owner = "Arduino" if is_arduino or name in _ARDUINO_HEADERS.split() else "C's library"
    is_taken = name in _C_HEADERS.split() or name in _ARDUINO_HEADERS.split()
    require(
        not is_taken, f"{owner} has a {stem}.h, which the model's would hide; choose another name, such as {stem}_model"
    )
