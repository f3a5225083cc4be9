"""Columns of whole numbers as one deflated stream, which `data.js` reads back.

Each column is cut into planes, the lowest byte of every value first, so that noise and pattern stay apart.
"""

import base64
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_SAMPLE = 1 << 15
_LAST_BLOCK = b"\x03\x00"


class Planes:
    def __init__(self) -> None:
        self._planes: list[np.ndarray] = []
        self._size = 0

    def add(self, values: np.ndarray, *, steps: bool = False) -> dict[str, int]:
        """Returns where the column is. With `steps`, each value is stored as a step from the one before."""
        values = values.astype(np.int64, copy=False)
        if steps:
            change = np.diff(values, prepend=0)
            values = (change << 1) ^ (change >> 63)
        low = int(values.min())
        width = ((int(values.max()) - low).bit_length() + 7) // 8
        place = {"at": self._size, "length": len(values), "width": width, "low": low, "steps": int(steps)}
        raw = (values - low).astype("<i8", copy=False).view(np.uint8)
        self._planes += [raw[plane::8].copy() for plane in range(width)]
        self._size += width * len(values)
        return place

    def packed(self) -> str:
        if self._size < 8 * _SAMPLE:
            pieces = [_deflate(b"".join(plane.tobytes() for plane in self._planes), zlib.Z_DEFAULT_STRATEGY)]
        else:
            with ThreadPoolExecutor(4) as pool:
                pieces = list(pool.map(_deflate_best, self._planes))
        return base64.b64encode(b"".join([*pieces, _LAST_BLOCK])).decode()


def _deflate_best(plane: np.ndarray) -> bytes:
    # Searching noise for repeats is slow, and makes it larger.
    sample = plane[len(plane) // 2 :][:_SAMPLE].tobytes()
    repeats = len(_deflate(sample, zlib.Z_DEFAULT_STRATEGY)) < 0.9 * len(_deflate(sample, zlib.Z_RLE))
    return _deflate(plane.tobytes(), zlib.Z_DEFAULT_STRATEGY if repeats else zlib.Z_RLE)


def _deflate(data: bytes, strategy: int) -> bytes:
    """Whole blocks of raw deflate, which can be joined end to end."""
    compressor = zlib.compressobj(4, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)
