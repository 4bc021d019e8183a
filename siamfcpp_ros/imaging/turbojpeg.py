"""Decodes a part of a JPEG with libjpeg-turbo 3. No Python binding offers that, so this calls the library itself."""

import contextlib
import ctypes
import functools
import importlib.util

import numpy as np

# The system's, and that of the makers' own package. Ubuntu's is too old, up to 24.04 at least.
PLACES = "libturbojpeg.so.0", "/opt/libjpeg-turbo/lib64/libturbojpeg.so.0"
DECOMPRESS, BGR, WARNING = 1, 1, 0  # TJINIT_DECOMPRESS, TJPF_BGR and TJERR_WARNING


class _Fraction(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("num", "denom"))


class _Rectangle(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in "xywh")


@functools.cache
def library() -> ctypes.CDLL | None:
    wheel = importlib.util.find_spec("turbojpeg")  # its extension module links to a copy
    for place in (*PLACES, *([wheel.origin] if wheel and wheel.origin else [])):
        with contextlib.suppress(OSError, AttributeError):
            found = ctypes.CDLL(place)
            found.tj3Init.restype = ctypes.c_void_p
            return found
    return None


def decode_part(content: np.ndarray, reduction: int, x: int, y: int, width: int, height: int) -> np.ndarray | None:
    """That part of the reduced picture as BGR, or None if the library cannot give it. `x` must start a block."""
    if (turbo := library()) is None or not (handle := ctypes.c_void_p(turbo.tj3Init(DECOMPRESS))):
        return None
    source = ctypes.c_void_p(content.ctypes.data), ctypes.c_size_t(content.size)
    pixels = np.zeros((height, width, 3), np.uint8)
    try:
        if (
            turbo.tj3DecompressHeader(handle, *source)
            or turbo.tj3SetScalingFactor(handle, _Fraction(1, reduction))
            or turbo.tj3SetCroppingRegion(handle, _Rectangle(x, y, width, height))
        ):
            return None
        failed = turbo.tj3Decompress8(handle, *source, ctypes.c_void_p(pixels.ctypes.data), 3 * width, BGR)
        return None if failed and turbo.tj3GetErrorCode(handle) != WARNING else pixels
    finally:
        turbo.tj3Destroy(handle)
